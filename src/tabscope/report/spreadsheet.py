"""Tables for other programs to open."""

import re
from pathlib import Path

import pandas as pd

from tabscope.core.errors import InputError
from tabscope.report.words import printable

_FORMULA = re.compile(r"[=@]|[+-](?!\d*\.?\d+(?:[eE][+-]?\d+)?$)")


def _inert(value: object) -> object:
    if not isinstance(value, str):
        return value
    return ("'" if _FORMULA.match(value.lstrip()) else "") + printable(value)


def table_bytes(frame: pd.DataFrame, path: Path) -> bytes:
    """Parquet or CSV, by the name. In CSV, text that would run as a formula gets an apostrophe."""
    if path.suffix.lower() == ".parquet":
        return frame.to_parquet(index=False)
    safe = frame.rename(columns=_inert)
    for name in safe.select_dtypes(exclude="number"):
        safe[name] = safe[name].map(_inert)
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    return safe.to_csv(index=False, sep=separator, lineterminator="\n").encode()


def check_table_name(path: Path) -> None:
    """Refuse a name that promises a format which ``table_bytes`` does not write."""
    if path.suffix.lower() not in ("", ".csv", ".tsv", ".txt", ".parquet"):
        raise InputError(f"Cannot write a {path.suffix} table. Name a .csv, .tsv or .parquet file.")
