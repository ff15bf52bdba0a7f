"""Calls in a warm process: ``calls.py NAME FOLDER`` times one for each line of standard input.

Only names that release 0.1.0 has too are used, so that the same file times both.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from timing import timed

import tabscope


def _tables(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    return pd.read_csv(folder / "context.csv"), pd.read_csv(folder / "query.csv")


def audit(folder: Path) -> Callable[[], object]:
    """With its page."""
    context, query = _tables(folder)
    return lambda: tabscope.audit(context, "y", query).to_html()


def window(folder: Path) -> Callable[[], object]:
    """Each call is given 200 rows that the monitor has not seen."""
    context, query = _tables(folder)
    monitor, starts = tabscope.Monitor(context, "y"), iter(range(0, len(query), 200))
    return lambda: monitor.update(query[(start := next(starts)) : start + 200])


def zigzag(case: str) -> Callable[[], object]:
    """One of ``zigzag_cases``."""
    import zigzag_cases

    return getattr(zigzag_cases, case)()


if __name__ == "__main__":
    name, folder = sys.argv[1], Path(sys.argv[2])
    call = globals()[name](folder) if name in ("audit", "window") else zigzag(name)
    for _ in sys.stdin:
        print(timed(call, repeats=1)[0], flush=True)
