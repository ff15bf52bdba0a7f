"""Regular expressions over a column of text. Arrow runs them; pandas would loop in Python."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute


def contains(written: pd.Series, pattern: str) -> np.ndarray:
    """Which cells have a match."""
    found = compute.match_substring_regex(pa.array(written), pattern)
    return np.array(found.fill_null(False), bool)


def groups(written: pd.Series, pattern: str) -> pd.DataFrame:
    """The named groups of the cells that match, under those cells' labels."""
    found = compute.extract_regex(pa.array(written), pattern)
    parts = pa.table(found.flatten(), names=[field.name for field in found.type])
    return parts.to_pandas().astype("string[pyarrow]").set_axis(written.index).dropna()
