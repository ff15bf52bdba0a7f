"""Which segment each row is in: that of its value or, in a column of many numbers, its quarter."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from tabscope.counting.columns import commonest
from tabscope.tables import Preparation, Table
from tabscope.tables.categories import Spelling
from tabscope.tables.conventions import Convention, numbers_of
from tabscope.tables.distinct import distinct_cells

GAP = "\t"  # the key of rows without a value, which no value's key can be
MOST_REPORTED = 20
# With more different numbers than these, they are cut in quarters. Whole ones may be codes.
_MOST_EXACT, _MOST_EXACT_IF_WHOLE = 12, 25
MOST_FOLLOWED = 64  # of each table that is looked at


@dataclass(frozen=True)
class Segmenter:
    """Only the ``followed`` segments are scored. The others are counted, and share one number."""

    column: str
    spelling: Spelling
    convention: Convention | None = None
    cuts: np.ndarray | None = None
    quarter_names: dict[str, str] = field(default_factory=dict)
    followed: tuple[str, ...] = ()

    @classmethod
    def of(cls, column: str, look: Table, preparation: Preparation, is_whole: bool) -> "Segmenter":
        """Decide from a ``look`` at some rows. ``is_whole`` says that they are the whole query."""
        name = look.require(column, "the segment")
        feature = next((own for own in preparation.used if look.find(own.name) == name), None)
        spelling = feature.spelling if feature else Spelling.of(look, name)
        found = cls(column, spelling, feature.convention if feature else None)
        if look.kind(name) == "number":
            values = pd.Series(found._numbers(look, name))
            are_whole = (values.dropna() % 1 == 0).all()
            if values.nunique() > (_MOST_EXACT_IF_WHOLE if are_whole else _MOST_EXACT):
                cuts = values.quantile([0.25, 0.5, 0.75]).unique()
                names = _by_their_ends(values, cuts) if is_whole else _by_their_cuts(cuts)
                found = replace(found, cuts=cuts, quarter_names=names)
        return found.following(found.largest_of(look))

    def _numbers(self, table: Table, name: str) -> np.ndarray:
        values = numbers_of(table, name, self.convention).values
        return np.where(np.isfinite(values), values, np.nan)

    def codes(self, table: Table) -> tuple[np.ndarray, list[str]]:
        """For each row the place of its key, and the keys."""
        name = table.require(self.column, "the segment")
        if self.cuts is None:
            codes, distinct = distinct_cells(table, name)
            return codes, self.spelling.keys(distinct, name).fillna(GAP).tolist()
        values, count = self._numbers(table, name), len(self.cuts) + 1
        codes = np.where(np.isnan(values), count, self.cuts.searchsorted(values))
        return codes, [*map(str, range(count)), GAP]

    def largest_of(self, table: Table) -> list[str]:
        """The segments of these rows that are worth following."""
        return largest(self.split(table)[1], MOST_FOLLOWED)

    def following(self, keys: list[str]) -> "Segmenter":
        """With these followed too. Those that already are keep their numbers."""
        return replace(self, followed=tuple(dict.fromkeys([*self.followed, *keys])))

    def split(self, table: Table) -> tuple[np.ndarray, Counter[str]]:
        """The number of each row's segment among the followed, and the size of every segment."""
        codes, keys = self.codes(table)
        sizes = pd.Series(np.bincount(codes, minlength=len(keys))).groupby(keys).sum()
        places = pd.Index(self.followed, dtype=object).get_indexer(keys) % (len(self.followed) + 1)
        return places.astype(np.uint16)[codes], commonest(Counter(sizes[sizes > 0].to_dict()))

    def names(self, table: Table) -> dict[str, str]:
        """What a report calls the segments of these rows: a value goes by its first spelling."""
        names = self.quarter_names
        if self.cuts is None:
            name = table.require(self.column, "the segment")
            keys = self.spelling.keys(table, name)
            names = self.spelling.text(table, name).groupby(keys).first().to_dict()
        return names | {GAP: gap_name(names.values())}


def gap_name(others: Collection[str]) -> str:
    """What the rows without a value are called, beside segments that have these names."""
    name = "(gap)"
    while name in others:
        name = f"({name})"
    return name


def largest(sizes: Counter[str], most: int = MOST_REPORTED) -> list[str]:
    """The keys of the largest segments. Ties go by the key, and not by the order of the rows."""
    return sorted(sizes, key=lambda key: (-sizes[key], key))[:most]


def _written(numbers: np.ndarray) -> dict[float, str]:
    """Each number to six digits, or to as many more as tell them all apart."""
    for digits in range(6, 18):
        texts = {number: f"{number:.{digits}g}" for number in numbers.tolist()}
        if len(set(texts.values())) == len(texts):
            break
    return texts


def _by_their_ends(values: pd.Series, cuts: np.ndarray) -> dict[str, str]:
    known = values.dropna()
    ends = known.groupby(cuts.searchsorted(known)).agg(["min", "max"])
    text = _written(ends.to_numpy().ravel())
    return {str(key): f"{text[low]} to {text[high]}" for key, (low, high) in ends.iterrows()}


def _by_their_cuts(cuts: np.ndarray) -> dict[str, str]:
    texts = list(_written(cuts).values())
    between = (f"over {low}, up to {high}" for low, high in pairwise(texts))
    names = [f"up to {texts[0]}", *between, f"over {texts[-1]}"]
    return {str(key): name for key, name in enumerate(names)}
