"""A table as it was given, before any column is interpreted."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError, quoted
from tabscope.core.results import Kind
from tabscope.tables.cells import WAYS, Cells
from tabscope.tables.limits import check_columns
from tabscope.tables.options import ReadOptions
from tabscope.tables.survey import Survey, WholeColumn


def loose(name: object) -> str:
    """A column's name without its case and spacing. An unnamed column goes by its number."""
    words = unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split()
    return re.sub(r"^column(?=\d+$)", "", " ".join(words))


def _stacked(columns: Sequence[pd.Series]) -> pd.Series:
    """One column from its stretches, in the type that it would have had if it was read at once."""
    if len({column.dtype for column in columns}) == 1:
        return pd.concat(columns)
    filled = [column for column in columns if column.notna().any()] or list(columns)
    if all(isinstance(column.dtype, pd.CategoricalDtype) for column in filled):
        categories = filled[0].cat.categories.append([c.cat.categories for c in filled[1:]])
        dtype = pd.CategoricalDtype(categories.unique(), filled[0].cat.ordered)
        return pd.concat([column.astype(object).astype(dtype) for column in columns])
    if {column.dtype.kind for column in columns} & {"b"}:  # with gaps, they are text
        columns = [c.astype(str).astype(object) if c.dtype.kind == "b" else c for c in columns]
    elif len({column.dtype for column in filled}) == 1 and filled[0].dtype.kind not in "iu":
        columns = [
            c if c.notna().any() else c.astype(object).astype(filled[0].dtype) for c in columns
        ]
    return pd.concat(columns)


def _stacked_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    whole = pd.concat(frames)
    for place, dtype in enumerate(frames[0].dtypes):
        if isinstance(dtype, pd.CategoricalDtype) and whole.dtypes.iloc[place] != "category":
            whole.isetitem(place, _stacked([frame.iloc[:, place] for frame in frames]).array)
    return whole


@dataclass(frozen=True)
class Table:
    """A frame indexed by row number, with the name that messages call it by."""

    frame: pd.DataFrame
    name: str
    options: ReadOptions = field(default_factory=ReadOptions)
    notes: tuple[str, ...] = ()  # on how it was read; each completes "The table ..."
    separator: str | None = None
    named: bool = True  # False if the columns came without names, and were numbered
    declared: dict[str, Kind] = field(default_factory=dict)  # what the format says of a column
    original: pd.DataFrame | None = None  # the user's own frame, whole, if it came as one
    as_given: Callable[[pd.DataFrame], Any] = pd.DataFrame  # makes rows of that its kind again
    cells: dict[str, Cells] = field(default_factory=dict)  # whole, and shared with every part
    places: np.ndarray | None = None  # of its rows in ``cells`` and ``original``; None for all
    survey: Survey | None = None  # of the long table, if these are some of its rows
    surveyed_as: dict[str, str] = field(default_factory=dict)  # its names for renamed columns

    def __post_init__(self) -> None:
        check_columns(self.name, self.frame.shape[1])
        if not self.cells:
            columns = self.frame.reset_index(drop=True).items()
            self.cells.update((name, Cells(column)) for name, column in columns)

    def with_distinct_names(self) -> "Table":
        """The table with its second ``age`` called ``age_2``, if the options allow that."""
        repeated = [name for name, count in Counter(self.frame.columns).items() if count > 1]
        if not repeated:
            return self
        if not self.options.rename_repeats:
            raise InputError(
                f"{self.name} has more than one column named {quoted(repeated)}. Pass "
                "--rename-repeats to number them, or --no-header if the first row is data."
            )
        names, taken, last = [], set(self.frame.columns), Counter[str]()
        for name in self.frame.columns:
            last[name] += 1
            while last[name] > 1 and f"{name}_{last[name]}" in taken:
                last[name] += 1
            names.append(name if last[name] == 1 else f"{name}_{last[name]}")
            taken.add(names[-1])
        return self.renamed(names, f"repeats {quoted(repeated)}, so the later ones were numbered")

    def renamed(self, names: list[str], note: str) -> "Table":
        """The table under other column names, with a note that says why."""
        pairs = list(zip(self.frame.columns, names, strict=True))
        surveyed_as = {new: self.surveyed_as.get(old, old) for old, new in pairs}
        declared = {new: self.declared[old] for old, new in pairs if old in self.declared}
        own, notes = self.detached(), (*self.notes, note)
        frame = own.frame.set_axis(names, axis=1)
        return replace(
            own, frame=frame, notes=notes, declared=declared, cells={}, surveyed_as=surveyed_as
        )

    def find(self, name: object) -> str | None:
        """The column of this name, or else the only one that differs in case or spacing alone."""
        if str(name) in self.frame.columns:
            return str(name)
        matches = self._by_loose_name.get(loose(name), [])
        return matches[0] if len(matches) == 1 else None

    def require(self, name: object, role: str) -> str:
        """Like ``find``, but a missing column is an error."""
        if (found := self.find(name)) is not None:
            return found
        close = difflib.get_close_matches(str(name), list(self.frame.columns), n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {quoted(self.frame.columns)}."
        raise InputError(f"{self.name} has no column {str(name)!r} ({role}). {hint}")

    def take(self, rows: np.ndarray) -> "Table":
        """The rows at these positions, which keep their numbers."""
        places = np.arange(len(self.frame)) if self.places is None else self.places
        return replace(self, frame=self.frame.iloc[rows], places=places[rows])

    def sliced(self, rows: slice) -> "Table":
        """A stretch of the rows, which keep their numbers, with cells of their own and no copy."""
        places = rows if self.places is None else self.places[rows]
        columns = {name: cells.column.iloc[places] for name, cells in self.cells.items()}
        return replace(
            self,
            frame=self.frame.iloc[rows],
            original=None if self.original is None else self.original.iloc[places],
            cells={name: Cells(column.reset_index(drop=True)) for name, column in columns.items()},
            places=None,
        )

    def beside(self, other: "Table") -> "Table":
        """With the columns of another table, which has the same rows."""
        original = self.original
        if original is not None and other.original is not None:
            original = pd.concat([original, other.original.set_axis(original.index)], axis=1)
        frame = pd.concat([self.frame, other.frame.set_axis(self.frame.index)], axis=1)
        return replace(self, frame=frame, original=original, cells=self.cells | other.cells)

    def numbered(self, numbers: pd.Index) -> "Table":
        """The same rows under other numbers, as a batch has those of its place in a long table."""
        return replace(self, frame=self.frame.set_axis(numbers))

    def detached(self) -> "Table":
        """The same rows, keeping no others alive. Their columns are interpreted afresh."""
        if self.places is None:
            return self
        original = None if self.original is None else self.original.iloc[self.places]
        taken = dict(self.frame.reset_index(drop=True).items())
        cells = {
            name: Cells(taken[name] if name in taken else self.own_column(name))
            for name in self.cells
        }
        return replace(self, original=original, cells=cells, places=None)

    def own_column(self, name: str) -> pd.Series:
        """This table's rows of a column of ``cells``, numbered from 0."""
        column = self.cells[name].column
        return (column if self.places is None else column.iloc[self.places]).reset_index(drop=True)

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> "Table":
        """The rows of tables with the same columns, which keep their numbers."""
        tables = [table.detached() for table in tables]
        first = tables[0]
        if len(tables) == 1:
            return first
        columns = {
            name: _stacked([table.cells[name].column for table in tables]).reset_index(drop=True)
            for name in first.cells
        }
        originals = [table.original for table in tables if table.original is not None]
        notes = [note for table in tables for note in table.notes]
        whole = replace(
            first,
            frame=pd.DataFrame(columns, copy=False),
            original=_stacked_frames(originals) if len(originals) == len(tables) else None,
            notes=tuple(reversed(dict.fromkeys(reversed(notes)))),  # the last batch has them all
            cells={},
        )
        numbers = first.frame.index.append([table.frame.index for table in tables[1:]])
        return replace(whole, frame=whole.frame[first.frame.columns].set_axis(numbers))

    def without(self, columns: Iterable[str]) -> "Table":
        """The table less these columns."""
        return replace(self, frame=self.frame.drop(columns=list(columns)))

    def own(self, values: np.ndarray) -> np.ndarray:
        """This table's rows of an array that comes from ``cells``. It must not be changed."""
        return values if self.places is None else values[self.places]

    def filled(self, column: str) -> np.ndarray:
        """Where a column of numbers or dates has something written."""
        return self.own(self.cells[column].filled)

    def kind(self, column: str) -> Kind:
        """What a column holds, by its file's word or else by its cells."""
        return "category" if self.declared.get(column) == "category" else self.cells[column].kind

    def way_of_others(self, column: str, kind: str) -> str | None:
        """The decimal mark, or order of dates, of the other columns that leave no doubt."""
        ways = [way for way in WAYS[kind] if self._shown[way] not in ([], [column])]
        return ways[0] if len(ways) == 1 else None

    def agrees_so_far(self, column: str, kind: str, way: str) -> bool:
        """Whether this is a batch, and no earlier one has put this way of reading in doubt."""
        name = self.surveyed_as.get(column, column)
        return self.survey is not None and self.survey.is_settled(name, kind, way)

    def whole_column(self, column: str, kind: str) -> WholeColumn | None:
        """For a batch, the evidence of the long table. That may take a pass over it."""
        if self.survey is None:
            return None
        # These would ask next, and each take a pass of its own.
        in_doubt = (
            self.surveyed_as.get(name, name)
            for name, cells in self.cells.items()
            if cells.kind == kind and len(cells.best_ways(kind)) == len(WAYS[kind])
        )
        return self.survey.column(self.surveyed_as.get(column, column), kind, also=in_doubt)

    @cached_property
    def _shown(self) -> dict[str, list[str]]:
        shown = defaultdict(list)
        for name, cells in self.cells.items():
            if cells.kind in WAYS and len(ways := cells.best_ways(cells.kind)) == 1:
                shown[ways[0]].append(name)
        return shown

    @cached_property
    def gap_spellings(self) -> set[str]:
        """How the table writes a gap among numbers and dates, where it can be nothing else."""
        measured = (cells for cells in self.cells.values() if cells.kind != "category")
        gaps = (cells.column[~cells.filled].drop_duplicates() for cells in measured)
        return {"" if pd.isna(gap) else str(gap).strip() for column in gaps for gap in column}

    @cached_property
    def _by_loose_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for column in self.frame.columns:
            names.setdefault(loose(column), []).append(column)
        return names
