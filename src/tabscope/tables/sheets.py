"""A sheet of rows for a person to label, and whether one that comes back is of the same rows."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError
from tabscope.tables import ReadOptions, Table, load
from tabscope.tables.categories import Spelling
from tabscope.tables.conventions import dates_of, numbers_of
from tabscope.tables.ids import ROW, as_text, ids, may_show_as, places_of, without_zeros
from tabscope.tables.table import loose

_MOST_DECIMALS = 12
_SHOWN_IN_FULL = 1e11  # a spreadsheet shows a larger number with as few as three digits
_MINUTE, _DAY = 60, 86400


def sheet_for(rows: list[int], query: Table, target: str, id: str | None) -> pd.DataFrame:
    """These rows for a person to label. The model's answer is left off, as it would sway them."""
    if loose(target) == ROW and id is None:
        raise InputError(
            f"The target is called {ROW!r}, so the sheet needs an id. Name one with --id."
        )
    part = query.take(query.frame.index.get_indexer(rows))
    columns: dict[str, object] = {ROW: rows}
    if id is not None:
        columns[part.require(id, "the id")] = ids(part, id)
    columns[target] = None
    for name in part.frame.columns:
        if name not in columns and name != part.find(ROW):
            columns[name] = part.frame[name].to_numpy()
    return pd.DataFrame(columns)


def row_numbers(sheet: Table) -> np.ndarray:
    """What a sheet's column ``row`` says of each row, or -1 where that is no row number."""
    name = sheet.find(ROW)
    if name is None:
        return np.full(len(sheet.frame), -1)
    values = sheet.own(sheet.cells[name].fullest("number").values)
    usable = (values >= 0) & (values < 2**53) & (values == np.floor(values))
    return np.where(usable, values, -1).astype(int)


class Agreement(NamedTuple):
    """For each row of a sheet, how its cell in one column stands to the query's of that number."""

    written: np.ndarray  # the sheet has a value
    same: np.ndarray  # the query has that value in that row
    occurs: np.ndarray  # it has that value in any row

    @property
    def differs(self) -> np.ndarray:
        """Where the sheet has another value."""
        return self.written & ~self.same


def numbers_agree(
    shown: np.ndarray, own: np.ndarray, places: np.ndarray, slack: np.ndarray | None = None
) -> Agreement:
    """Compare numbers with those at ``places`` in ``own``, by default to the digits that they show."""
    if slack is None:
        slack = np.zeros(len(shown))
        for decimals in range(_MOST_DECIMALS, -1, -1):
            slack[np.round(shown, decimals) == shown] = 0.5 * 10.0**-decimals
        slack += np.abs(shown) * np.where(np.abs(shown) < _SHOWN_IN_FULL, 1e-7, 5e-3)
    ordered = np.sort(own[~np.isnan(own)])
    occurs = ordered.searchsorted(shown - slack) < ordered.searchsorted(shown + slack, "right")
    return Agreement(~np.isnan(shown), np.abs(shown - own[places]) <= slack, occurs)


def _agreement(sheet: Table, query: Table, name: str, places: np.ndarray) -> Agreement:
    own = query.require(name, "a column of the sheet")
    if sheet.kind(name) == query.kind(own) == "number":
        numbers = numbers_of(query, own)
        shown = numbers_of(sheet, name, numbers.convention).values
        return numbers_agree(shown, numbers.values, places)
    if sheet.kind(name) == query.kind(own) == "date":
        dates = dates_of(query, own)
        shown = dates_of(sheet, name, dates.convention).values
        slack = np.where(shown % _DAY == 0, _DAY - 1, _MINUTE - 1)
        slack[(shown % _DAY == 0) & (dates.values[places] % _DAY == 0)] = 0
        return numbers_agree(shown, dates.values, places, slack)
    ours, theirs = (
        without_zeros(Spelling().keys(table, column).fillna("").str.lstrip("'"))
        for table, column in ((query, own), (sheet, name))
    )
    occurs, ours = places_of(theirs, ours) >= 0, ours.iloc[places]
    same = (ours.array == theirs.array).to_numpy(bool)
    same[~occurs] = list(map(may_show_as, ours[~occurs], theirs[~occurs]))
    return Agreement((theirs != "").to_numpy(bool), same, occurs)


def agreements(
    sheet: Table, query: Table, places: np.ndarray, skipped: Collection[str | None]
) -> Iterator[tuple[str, Agreement]]:
    """Each column that both tables have, for a sheet of the query's rows at ``places``."""
    for name in sheet.frame.columns:
        if name not in skipped and query.find(name):
            with suppress(InputError):  # a column whose format is in doubt shows nothing
                yield name, _agreement(sheet, query, name, places)


def of_other_rows(columns: Iterable[Agreement], rows: int) -> np.ndarray:
    """Which rows of a sheet are not the query's rows of those numbers.

    One cell that belongs to another row shows that. A value that the query has nowhere may have
    been edited or converted, so it takes half of a row's cells.
    """
    moved, written, differing = np.zeros(rows, bool), np.zeros(rows), np.zeros(rows)
    for column in columns:
        moved |= column.differs & column.occurs
        written += column.written
        differing += column.differs
    return moved | (2 * differing >= np.maximum(written, 1))


def check_unfilled(
    path: Path, target: str, columns: Collection[str] | None = None, query: Table | None = None
) -> None:
    """Refuse to write a new sheet over one in which somebody has entered anything.

    Given the new sheet's ``columns``, answers are found in any column that was added. Given its
    ``query``, they are also found where they were typed over that query's cells.
    """
    if not (path.is_file() and path.stat().st_size):
        return
    sheet = load(path, "the sheet", ReadOptions(header=True, footers=False))
    filled = {loose(name) for name, cells in sheet.frame.items() if (as_text(cells) != "").any()}
    added = set() if columns is None else filled - set(map(loose, columns))
    answered = not sheet.find(target) or loose(target) in filled or bool(added)
    if answered or (query is not None and _typed_over(sheet, query)):
        raise InputError(
            f"{path} holds labels or another table, which would be lost. Choose another name."
        )


def _typed_over(sheet: Table, query: Table) -> bool:
    """Whether a sheet of this query has words, or anything in a gap, that the query lacks."""
    places = query.frame.index.get_indexer(row_numbers(sheet))
    if (places < 0).any():
        return False
    columns = dict(agreements(sheet, query, places, [sheet.find(ROW)]))
    changed = [name for name, column in columns.items() if column.differs.any()]
    if 2 * len(changed) > len(columns):  # it was written for another query
        return False
    for name in changed:
        in_a_gap = ~query.filled(query.require(name, "a column of the sheet"))[places]
        if sheet.kind(name) == "category" or (columns[name].differs & in_a_gap).any():
            return True
    return False
