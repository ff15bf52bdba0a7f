"""Whether two tables hold the same rows, under other column names or in another order."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabscope.tables import Preparation

_SHARED_ROWS, _SHARED_NAMES = 0.05, 0.75
_FRACTIONS = 3  # rows of whole numbers recur by chance once their columns may be reordered


@dataclass(frozen=True)
class Fingerprint:
    """A hash of every cell."""

    cells: pd.DataFrame
    fractional: np.ndarray  # the rows that have enough fractional values

    @classmethod
    def of(cls, x: np.ndarray, preparation: Preparation) -> "Fingerprint":
        """The fingerprint of a table, from its encoded rows."""
        first_features = np.flatnonzero(np.diff(preparation.owners, prepend=-1))
        x, cells = np.nan_to_num(x[:, first_features], nan=-1), {}
        for column, values in zip(preparation.used, x.T, strict=True):
            if column.kind == "category":
                values = np.append(column.categories.to_numpy(object), "")[values.astype(int)]
            else:
                values = values.clip(-1e38, 1e38).astype(np.float32) + np.float32(0)
            cells[column.name.casefold()] = pd.util.hash_array(values)
        return cls(pd.DataFrame(cells), (x % 1 != 0).sum(1) >= _FRACTIONS)

    def overlaps(self, other: "Fingerprint") -> bool:
        """Whether 5% of the smaller table's distinct rows are in the larger.

        Columns are paired by name and, if their counts agree, by position and in any order.
        """
        widths = (self.cells.shape[1], other.cells.shape[1])
        names = self.cells.columns.intersection(other.cells.columns)
        named = len(names) >= max(3, _SHARED_NAMES * min(widths))
        if named and _share_rows(self.cells[names].to_numpy(), other.cells[names].to_numpy()):
            return True
        if widths[0] != widths[1]:
            return False
        ours, theirs = self.cells.to_numpy(), other.cells.to_numpy()
        return _share_rows(ours, theirs) or _share_rows(
            np.sort(ours[self.fractional]), np.sort(theirs[other.fractional])
        )

    def resembles(self, other: "Fingerprint") -> bool:
        """Whether three quarters of the wider table's column names are in the other.

        Names that only number the columns, such as ``V12``, do not count.
        """
        names = self.cells.columns.intersection(other.cells.columns)
        numbered = names.str.fullmatch(r"[a-z]*[ _]?\d+")
        stems = set(names[numbered].str.replace(r"\d+", "", regex=True))
        worded = len(names) - (numbered.sum() if len(stems) == 1 else 0)
        widest = max(self.cells.shape[1], other.cells.shape[1])
        return bool(worded >= 3 and len(names) >= _SHARED_NAMES * widest)


def _share_rows(first: np.ndarray, second: np.ndarray) -> bool:
    mix = np.random.default_rng(0).integers(2**63, size=first.shape[1], dtype=np.uint64) | 1
    ours, theirs = np.unique(first @ mix), np.unique(second @ mix)
    shared = len(np.intersect1d(ours, theirs, assume_unique=True))
    return shared >= max(10, _SHARED_ROWS * min(len(ours), len(theirs)))
