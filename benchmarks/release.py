"""This tree against release 0.1.0, which is taken from git. The two run in turn, on one thread."""

import compileall
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path

import pandas as pd
from sklearn.datasets import make_classification
from timing import THREADS, in_turn, process

RELEASE, ROOT = "e52956a", Path(__file__).parents[1]
_SCRATCH = tempfile.TemporaryDirectory()


@cache
def _sources() -> tuple[str, str]:
    """The release's and ours. Each has its bytecode, as once installed, and its kernels."""
    archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(_SCRATCH.name, filter="data")
    sources = f"{_SCRATCH.name}/src", str(ROOT / "src")
    for source in sources:
        compileall.compile_dir(source, quiet=1)
        penguins = ROOT / "examples" / "penguins.csv"
        process("-m", "tabscope", "audit", penguins, "--target", "sex", PYTHONPATH=source)
    return sources


@contextmanager
def tables(query_rows: int, shifted: bool = False, rows: int = 1200) -> Iterator[Path]:
    """A folder with a context of 50 columns, and a query. ``shifted`` selects the query's rows."""
    x, y = make_classification(
        rows + query_rows * (1 + shifted), 50, n_informative=10, random_state=0
    )
    table = pd.DataFrame(x.round(4)).add_prefix("x").assign(y=y)
    query = table[rows:].drop(columns="y")
    if shifted:
        query = query.loc[query.iloc[:, :8].sum(axis=1).nlargest(query_rows).index].sort_index()
    with tempfile.TemporaryDirectory() as name:
        table[:rows].to_csv(Path(name, "context.csv"), index=False)
        query.to_csv(Path(name, "query.csv"), index=False)
        yield Path(name)


def audit_command(folder: Path) -> list[object]:
    """Python's arguments for the audit of those tables, with its page."""
    given = [folder / "context.csv", "--target", "y", "--query", folder / "query.csv"]
    return ["-m", "tabscope", "audit", *given, "--html", folder / "page.html"]


def _line(then: float, now: float) -> str:
    return f"{now:.3g} s against {then:.3g} s: {then / now:.2f} times as fast"


def _whole(folder: Path, repeats: int) -> str:
    audits = (partial(process, *audit_command(folder), PYTHONPATH=source) for source in _sources())
    then, now = in_turn(*audits, rounds=repeats)
    return f"{_line(then[0], now[0])}, in {now[1]:,.0f} MB against {then[1]:,.0f}"


def _warm(name: str, folder: Path = Path(), rounds: int = 3) -> str:
    """The two take turns, since a shared machine's speed wanders. It gives the middle pair."""
    command = [sys.executable, Path(__file__).with_name("calls.py"), name, folder]
    settings, pipe = os.environ | dict.fromkeys(THREADS, "1"), subprocess.PIPE
    with ExitStack() as stack:
        sides = [
            stack.enter_context(
                subprocess.Popen(
                    command,
                    stdin=pipe,
                    stdout=pipe,
                    text=True,
                    env=settings | {"PYTHONPATH": source},
                )
            )
            for source in _sources()
        ]
        pairs = [[_one_call(side) for side in sides] for _ in range(1 + rounds)][1:]
    return _line(*sorted(pairs, key=lambda pair: pair[0] / pair[1])[rounds // 2])


def _one_call(side: subprocess.Popen[str]) -> float:
    print(file=side.stdin, flush=True)
    return float(side.stdout.readline())


def whole() -> Iterator[str]:
    """Against 0.1.0: the whole process of an audit of 1,200 + 800 rows, with its page"""
    for shifted in (False, True):
        with tables(800, shifted) as folder:
            yield f"{'shifted' if shifted else 'unshifted'}: {_whole(folder, 3)}"


def warm() -> Iterator[str]:
    """Against 0.1.0: the same audit in a warm process, and a monitor's window of 200 rows"""
    for shifted in (False, True):
        for name, rows, rounds in (("audit", 800, 9), ("window", 2000, 9)):
            with tables(rows, shifted) as folder:
                found = _warm(name, folder, rounds)
            yield f"{name}, {'shifted' if shifted else 'unshifted'}: {found}"


def long() -> Iterator[str]:
    """Against 0.1.0: the whole process of an audit of a long query"""
    with tables(60_000) as folder:
        yield f"60,000 rows: {_whole(folder, 1)}"
    with tables(200_000) as folder:  # the release's time grows with the square of the rows
        seconds, peak, _ = process(*audit_command(folder))
    yield f"200,000 rows, this tree alone: {seconds:.3g} s, in {peak:,.0f} MB"


def large() -> Iterator[str]:
    """Against 0.1.0: the whole process of an audit of 10,000 + 3,000 rows"""
    with tables(3000, rows=10_000) as folder:
        yield _whole(folder, 1)


def zigzags() -> Iterator[str]:
    """Against 0.1.0: zigzag at k = 30 on 1,500 points with churn 0.05, and on 12,000 equal points"""
    for name in ("dense_graphs", "equal_points"):
        yield f"{name}: {_warm(name)}"
