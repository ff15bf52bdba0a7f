"""A result's metrics as one long table, with a row for each window, segment and metric."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from tabscope.core.results import Record
from tabscope.report import scores, standing
from tabscope.report.spreadsheet import check_table_name, table_bytes

LABELS = ("segment_column", "segment", "metric")
FIGURES = ("reference", "value", "low", "high", "observed", "limit")
COLUMNS = ("window", *LABELS, *FIGURES, "state")


def _rows(whole: dict[str, Record], result: Record) -> Iterator[Record]:
    """The whole's entries first, with no segment."""
    groups = [(None, None, whole)]
    for of_column in scores.segment_columns(result):
        for part in of_column["estimates"]:
            of_first_format = {end: part.get(end) for end in ("value", "low", "high")}
            entries = part["metrics"] or {result["estimate"]["metric"]: of_first_format}
            groups.append((of_column["column"], part["segment"], entries))
    for column, segment, entries in groups:
        for metric, entry in entries.items():
            names = {"segment_column": column, "segment": segment, "metric": metric}
            yield dict.fromkeys(COLUMNS) | entry | names


def rows_of_window(window: Record) -> Iterator[Record]:
    """Each has all the ``COLUMNS``, with None for what is not known."""
    metrics = window["metrics"] or [window["estimate"]["metric"]]
    whole = {metric: standing.entry_of(window, metric) for metric in metrics}
    return (row | {"window": window["index"]} for row in _rows(whole, window))


def _frame(rows: Iterable[Record], window_type: str) -> pd.DataFrame:
    frame = pd.DataFrame(list(rows), columns=list(COLUMNS))
    return frame.astype({"window": window_type} | dict.fromkeys(FIGURES, float))


def of_audit(audit: Record) -> pd.DataFrame:
    """An audit has no window."""
    whole = audit["metrics"] or {score.metric: score.entry for score in scores.of_audit(audit)}
    return _frame(_rows(whole, audit), "Int64")


def of_windows(windows: Iterable[Record]) -> pd.DataFrame:
    """A window goes by its index."""
    return _frame((row for window in windows for row in rows_of_window(window)), "int64")


def as_bytes(frame: pd.DataFrame, path: Path) -> bytes:
    """Such a table in the format that ``path`` names. A column of text is text even if it is empty."""
    check_table_name(path)
    return table_bytes(frame.astype(dict.fromkeys([*LABELS, "state"], "string")), path)
