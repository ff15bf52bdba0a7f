"""The formats that a library reads, each checked against the limits before it is filled out."""

import io
import json
import zipfile

import arff
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineError

from tabscope.core.errors import InputError, quoted
from tabscope.tables.limits import check_bytes, check_size


def parquet_frame(data: bytes, name: str) -> pd.DataFrame:
    """An index with a name becomes a column."""
    file = parquet.ParquetFile(pa.BufferReader(data))
    check_size(name, file.metadata.num_rows, file.metadata.num_columns)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    check_bytes(name, sum(group.total_byte_size for group in groups))
    frame = file.read().to_pandas()
    return frame.reset_index([level for level in frame.index.names if level is not None])


def arff_frame(text: str, name: str) -> pd.DataFrame:
    """Weka's format."""
    try:
        content = arff.loads(text, return_type=arff.DENSE_GEN)
        check_size(name, text.count("\n") - len(content["attributes"]), len(content["attributes"]))
        return pd.DataFrame(content["data"], columns=[a for a, _ in content["attributes"]])
    except arff.ArffException as error:
        raise InputError(f"Cannot read {name} as ARFF: {error}") from error


def json_frame(text: str, name: str) -> pd.DataFrame:
    """One object to a line, or one array of them."""
    try:
        lines = (json.loads(line) for line in text.split("\n") if line.strip())
        rows = json.loads(text) if text.lstrip().startswith("[") else list(lines)
        names = {key for row in rows for key in dict.keys(row)}
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"Cannot read {name} as JSON Lines, an object to a row: {error}"
        ) from error
    check_size(name, len(rows), len(names))
    return pd.DataFrame(rows)


def sheet_grid(data: bytes, name: str, sheet: str | None) -> pd.DataFrame:
    """The cells of this sheet, or of the only one that holds a table."""
    if zipfile.is_zipfile(io.BytesIO(data)):
        check_bytes(name, sum(f.file_size for f in zipfile.ZipFile(io.BytesIO(data)).infolist()))
    try:
        sheets = pd.read_excel(
            io.BytesIO(data), None, header=None, dtype=str, na_filter=False, engine="calamine"
        )
    except CalamineError as error:
        raise InputError(
            f"Cannot read {name} as a workbook: {error}. If it is a zip archive or has a "
            "password, open it and save the table as CSV."
        ) from error
    candidates = [
        sheet for sheet, grid in sheets.items() if min(grid.shape) > 1 or len(sheets) == 1
    ]
    sheet = sheet or (candidates[0] if len(candidates) == 1 else None)
    if sheet not in sheets:
        raise InputError(f"{name} has the sheets {quoted(sheets)}. Choose one with --sheet.")
    return sheets[sheet].astype("string[pyarrow]").fillna("")
