"""How every row of a table is spread over each column's values, with its gaps."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabscope.counting import grids
from tabscope.counting.batch import Batch
from tabscope.tables import Preparation, Table
from tabscope.tables.columns import Column

MOST_VALUES = 10_000  # that are counted by name. The rarest beyond that are only in the totals
_WIDE = 200  # features, beyond which a grid is cut short


def commonest(counts: Counter[str]) -> Counter[str]:
    """The counts, less the rarest if there are too many."""
    return counts if len(counts) <= MOST_VALUES else Counter(dict(counts.most_common(MOST_VALUES)))


def value_counts(keys: pd.Series) -> Counter[str]:
    """How often each key occurs."""
    return Counter(keys.value_counts().head(MOST_VALUES).to_dict())


def shown_factor(column: Column) -> int:
    """What its values are multiplied by in a report: a percentage is held as a fraction."""
    units = column.convention.units if column.convention else ()
    return 100 if column.kind == "number" and units == ("%",) else 1


@dataclass(frozen=True)
class ColumnCounts:
    """For each feature, the rows in each cell of its grid or of each category, and last its gaps.

    ``unseen`` has, by column, the categories that the context lacks. They are among those gaps.
    """

    by_feature: list[np.ndarray]
    unseen: dict[str, Counter[str]]

    def __add__(self, other: "ColumnCounts") -> "ColumnCounts":
        names = self.unseen.keys() | other.unseen.keys()
        both = {n: self.unseen.get(n, Counter()) + other.unseen.get(n, Counter()) for n in names}
        return ColumnCounts(
            [ours + theirs for ours, theirs in zip(self.by_feature, other.by_feature, strict=True)],
            {name: commonest(counts) for name, counts in both.items()},
        )

    @property
    def gaps(self) -> np.ndarray:
        """For each feature, the rows that have no number."""
        return np.array([counts[-1] for counts in self.by_feature])


@dataclass(frozen=True)
class ColumnCounter:
    """Counts any rows on the cells that one context sets."""

    columns: list[Column]  # the one that each feature came from
    grids: list[np.ndarray | None]  # None for a category

    @classmethod
    def of(cls, preparation: Preparation, x: np.ndarray) -> "ColumnCounter":
        """``x`` is the context's rows."""
        used, owners = preparation.used, preparation.owners
        columns, found = [used[owner] for owner in owners], list[np.ndarray | None]()
        for feature, column in enumerate(columns):
            values = shown_factor(column) * x[:, feature]
            ordered = np.sort(values[np.isfinite(values)])
            if column.kind == "category":
                found.append(None)
            elif column.kind == "date" and not (feature and owners[feature - 1] == owners[feature]):
                found.append(grids.of_dates(ordered))
            elif len(columns) > _WIDE:
                found.append(grids.of_numbers(ordered, decades=1))
            else:
                found.append(grids.of_numbers(ordered))
        return cls(columns, found)

    def count(self, batch: Batch) -> ColumnCounts:
        """Of a batch whose flags name the rows with a category that the context lacks."""
        by_feature = []
        for column, grid, values in zip(self.columns, self.grids, batch.sample.x.T, strict=True):
            if grid is None:
                gap = len(column.categories)
                by_feature.append(np.bincount(np.fmin(values, gap).astype(int), minlength=gap + 1))
            else:
                factor = shown_factor(column)
                by_feature.append(grids.counted(grid, values if factor == 1 else factor * values))
        unseen = {
            flag["columns"][0]: self._unseen(batch.table, flag["columns"][0], flag["rows"])
            for flag in batch.flags
            if flag["code"] == "unseen_category"
        }
        return ColumnCounts(by_feature, unseen)

    def as_known(self, counts: ColumnCounts) -> ColumnCounts:
        """Counts that were taken before their unseen categories were given codes."""
        by_feature = list(counts.by_feature)
        for feature, column in enumerate(self.columns):
            if unseen := counts.unseen.get(column.name):
                *known, gaps = by_feature[feature]
                added = [unseen[key] for key in column.categories[len(known) :]]
                by_feature[feature] = np.array([*known, *added, gaps - sum(added)])
        return ColumnCounts(by_feature, {})

    def _unseen(self, table: Table, name: str, rows: list[int]) -> Counter[str]:
        column = next(column for column in self.columns if column.name == name)
        own = table.take(table.frame.index.get_indexer(rows))
        return value_counts(column.spelling.keys(own, own.require(name, "a feature")))
