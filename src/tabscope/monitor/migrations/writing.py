"""Rows and labels that were stored one by one, written in today's blocks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tabscope.monitor.blocks import Place
from tabscope.monitor.cutting import counted_period
from tabscope.monitor.history import History
from tabscope.monitor.records import Delivery
from tabscope.monitor.rows import Rows, vectors
from tabscope.tables.ids import TEXT

_TYPES = {
    "number": pa.int64(),
    "adaptation": pa.int64(),
    **dict.fromkeys(("key", "id", "unseen", "text", "sent_as"), pa.string()),
}
_VECTORS = ("x", "prediction", "adapted")


def as_y(y: Sequence[float | None], text: Sequence[str | None], classify: bool) -> np.ndarray:
    """Labels as ``tables.labels`` has them. One that is no class was stored without a number."""
    numbers = np.array(y, float)
    return np.where(np.isnan(numbers) & pd.notna(np.array(text, object)) & classify, -1, numbers)


def write_rows(history: History, columns: dict[str, Sequence[Any]]) -> None:
    """Write rows, from their ``period``, their ``in_window``, and the columns of ``Rows``.

    A cell that is not known is None, and a hash is in hexadecimal.
    """
    columns = dict(columns)
    windows = pd.Series(columns.pop("in_window"), dtype=float).fillna(history.count).astype(int)
    periods = pd.Series(columns.pop("period"), dtype=TEXT)
    if not isinstance(history.about.setup.get("window"), str):
        periods = windows.map(counted_period)
    if history.about.setup.get("id") is None:
        del columns["key"], columns["id"]
    try:
        hashes = [int(own, 16) if own else None for own in columns.pop("hash")]
        arrays = {"hash": pa.array(hashes, pa.uint64())}
        arrays["y"] = as_y(columns.pop("y"), columns["text"], history.about.classify)
        for name, cells in columns.items():
            kind = _TYPES.get(name, pa.float64())
            arrays[name] = vectors(cells) if name in _VECTORS else pa.array(cells, kind)
    except (ValueError, TypeError, OverflowError) as error:
        raise history.damaged("its rows are not numbers") from error
    rows = Rows.of(**arrays)
    for (window, period), places in windows.groupby([windows, periods]).indices.items():
        place = Place(int(window) if window < history.count else None, period)
        history.rows.add(rows.take(places), place)


def write_deliveries(history: History, deliveries: Sequence[Delivery], piece_rows: int) -> None:
    """Write them. Each batch was hashed whole, so no piece of a later one may be shorter than it."""
    for delivery in deliveries:
        history.put_delivery(delivery)
    firsts = sorted(delivery.first_row or 0 for delivery in deliveries)
    longest = int(np.diff([0, *firsts, history.about.rows]).max())
    history.change_about(migrated=True, piece_rows=max(piece_rows, longest))
