"""Rows as numbers. A sample splits and resamples itself, so related rows always stay together."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError
from tabscope.core.randomness import stream
from tabscope.core.results import TaskName

FOLDS = 5
HELD_OUT_SHARE = 0.25
NO_WEIGHT = 2.0**-100  # stands for a weight of zero, so that any rows have a mean
_CELLS_AT_ONCE = 500_000

Split = tuple[np.ndarray, np.ndarray]  # the rows given to a model, and the rows held out


@dataclass(frozen=True)
class Structure:
    """What makes rows depend on each other: a time per row, a group number per row, or neither."""

    time: np.ndarray | None = None
    group: np.ndarray | None = None

    @property
    def name(self) -> str:
        """The kind of folds that this leads to."""
        keys = {"time": self.time, "group": self.group}
        return " and ".join(name for name, key in keys.items() if key is not None) or "random"

    def take(self, rows: np.ndarray) -> "Structure":
        """That of these rows."""
        return Structure(*(None if key is None else key[rows] for key in (self.time, self.group)))

    def clusters(self, rows: int, stretch: int | None = None) -> np.ndarray:
        """For each row, the number of what is resampled with it: its group, its stretch or itself.

        A stretch has the square root of the rows by default, so both their number and their length
        grow with the table. Equal times stay together.
        """
        if self.group is not None:
            return pd.factorize(self.group)[0]
        if self.time is None:
            return np.arange(rows)
        earlier = np.searchsorted(np.sort(self.time), self.time)
        return pd.factorize(earlier // (stretch or round(rows**0.5)))[0]

    def _order(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        if self.time is not None:
            return self.time
        if self.group is not None:
            return rng.permutation(self.group.max() + 1)[self.group]
        return rng.permutation(rows)

    def hold_out(self, rows: int, seed: int) -> Split:
        """A context and a query from one table, chosen without a look at any label."""
        keys = self._order(rows, stream(seed, "hold out"))
        held = _blocks(keys, np.array([1 - HELD_OUT_SHARE])) == 1
        if not held.any():
            raise InputError(
                f"The table has too few different values of {self.name} to hold some out. "
                "Pass a query, or choose a finer column."
            )
        return np.flatnonzero(~held), np.flatnonzero(held)


def _blocks(keys: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Cut rows, in order of their keys, at these shares. Equal keys stay together."""
    return np.searchsorted(edges * len(keys), np.searchsorted(np.sort(keys), keys), "right")


def in_parts(x: np.ndarray) -> list[np.ndarray]:
    """Views of a few megabytes each, so that no step has to copy a long table whole."""
    return np.array_split(x, max(1, min(len(x), x.size // _CELLS_AT_ONCE)))


def digest(*arrays: np.ndarray) -> str:
    """A hash of numbers as the model receives them, whatever file they came from."""
    sha256 = hashlib.sha256()
    for array in arrays:
        sha256.update(str(array.shape).encode())
        for part in in_parts(array):
            sha256.update(np.where(np.isnan(part), np.inf, part + 0.0).tobytes())
    return sha256.hexdigest()


def resampled(clusters: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Weights (draws, rows) of a Bayesian bootstrap, in which no rare class can vanish."""
    return rng.standard_exponential((draws, clusters.max() + 1), np.float32)[:, clusters]


def effective_rows(weights: np.ndarray) -> float:
    """How many rows of equal weight would give a mean as sure as these do."""
    return float(weights.sum() ** 2 / (weights @ weights or 1.0))


@dataclass(frozen=True)
class Sample:
    """Rows, unscaled and in the table's column order. A query's labels are kept elsewhere."""

    x: np.ndarray  # (rows, features) float64, NaN for gaps
    y: np.ndarray  # class numbers or values; NaN in a query
    classes: int  # 0 for regression
    categorical: np.ndarray  # which features are codes of categories
    positions: np.ndarray  # where each feature's column stood in the table, less its target
    dated: tuple[int, ...] = ()  # the features that are dates, or parts of them
    clocks: tuple[int, ...] = ()  # the numbers that may count time, such as a column "day"
    structure: Structure = Structure()
    frame: pd.DataFrame | None = None  # the same rows as the user has them, if a model needs that
    # Of a sample of a longer table: how many rows each stands for, and which were drawn plainly.
    weights: np.ndarray | None = None
    plain: np.ndarray | None = None
    importance: np.ndarray | None = (
        None  # the user's weight of each row, in a unit that makes it near 1
    )

    @classmethod
    def of_numbers(cls, x: np.ndarray, y: np.ndarray, classes: int) -> "Sample":
        """A sample with no categories."""
        return cls(x, y, classes, np.zeros(x.shape[1], bool), np.arange(x.shape[1]))

    @property
    def task(self) -> TaskName:
        """``classification`` or ``regression``."""
        return "classification" if self.classes else "regression"

    @property
    def owners(self) -> np.ndarray:
        """For each feature, the number of its column among those that are used."""
        return np.unique(self.positions, return_inverse=True)[1]

    def query(
        self,
        x: np.ndarray,
        structure: Structure | None = None,
        frame: pd.DataFrame | None = None,
        importance: np.ndarray | None = None,
    ) -> "Sample":
        """Unlabelled rows of the same columns."""
        return replace(
            self,
            x=x,
            y=np.full(len(x), np.nan),
            structure=structure or Structure(),
            frame=frame,
            weights=None,
            plain=None,
            importance=importance,
        )

    @property
    def row_weights(self) -> np.ndarray:
        """How many rows of the table each row stands for."""
        return np.ones(len(self.x)) if self.weights is None else self.weights

    @property
    def table_rows(self) -> int:
        """How many rows they stand for together."""
        return round(self.row_weights.sum())

    @property
    def row_importance(self) -> np.ndarray:
        """The user's weight of each row, or 1."""
        return np.ones(len(self.x)) if self.importance is None else self.importance

    @property
    def masses(self) -> np.ndarray | None:
        """What each row counts for in a score: the rows that it stands for, times the user's weight.

        None if all count once.
        """
        return self.weights if self.importance is None else self.row_masses

    @property
    def row_masses(self) -> np.ndarray:
        """The same, even if all count once."""
        return self.row_weights * self.row_importance

    def evenness(self, rows: np.ndarray | slice = slice(None)) -> float:
        """The effective rows for each row of the table, or of a part. Uneven weights lower it from 1."""
        if self.importance is None or not len(self.importance[rows]):
            return 1.0
        counts, importance = self.row_weights[rows], self.importance[rows]
        return float((counts @ importance) ** 2 / (counts @ importance**2) / counts.sum())

    def mean(self, values: np.ndarray) -> float:
        """The table's weighted mean of a value that is known for each of these rows."""
        return float(np.average(values, weights=self.masses))

    @cached_property
    def plain_rows(self) -> np.ndarray:
        """The positions of rows among which none is favoured, as a test of two samples needs."""
        return np.arange(len(self.x)) if self.plain is None else np.flatnonzero(self.plain)

    def evenly(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """These positions in a random order, whose first few are like the rows that they stand for."""
        if self.weights is None:
            return rng.permutation(rows)
        return rows[np.argsort(rng.standard_exponential(len(rows)) / self.weights[rows])]

    def plain_sample(self) -> "Sample":
        """The sample of those rows."""
        if self.plain is None:
            return self
        return replace(self.take(self.plain_rows), weights=None, plain=None)

    def with_classes(self, classes: int) -> "Sample":
        """The same rows, with room for further classes."""
        return replace(self, classes=classes)

    def take(self, rows: np.ndarray) -> "Sample":
        """The sample of these rows."""
        frame = None if self.frame is None else self.frame.iloc[rows]
        structure = self.structure.take(rows)
        return replace(
            self,
            x=self.x[rows],
            y=self.y[rows],
            structure=structure,
            frame=frame,
            weights=None if self.weights is None else self.weights[rows],
            plain=None if self.plain is None else self.plain[rows],
            importance=None if self.importance is None else self.importance[rows],
        )

    def extended(self, x: np.ndarray, y: np.ndarray) -> "Sample":
        """With more labelled rows, of which no time, group or frame is known."""
        x, y = np.vstack([self.x, x]), np.concatenate([self.y, y.astype(self.y.dtype)])

        def padded(own: np.ndarray | None) -> np.ndarray | None:
            if own is None:
                return None
            return np.pad(
                own, (0, len(x) - len(own)), constant_values=own.mean() if len(own) else 1
            )

        return replace(
            self,
            x=x,
            y=y,
            structure=Structure(),
            frame=None,
            weights=padded(self.weights),
            plain=None,
            importance=padded(self.importance),
        )

    def with_feature(self, values: np.ndarray) -> "Sample":
        """With one more feature, a number, after the others."""
        return replace(
            self,
            x=np.column_stack([self.x, values]),
            categorical=np.append(self.categorical, False),
            positions=np.append(self.positions, self.positions.max() + 1),
        )

    def keep(self, features: np.ndarray) -> "Sample":
        """The sample of these features."""
        return replace(
            self,
            x=self.x[:, features],
            categorical=self.categorical[features],
            positions=self.positions[features],
            dated=tuple(np.flatnonzero(np.isin(features, self.dated))),
            clocks=tuple(np.flatnonzero(np.isin(features, self.clocks))),
        )

    @cached_property
    def _order_of_values(self) -> np.ndarray:
        """The rows by a sum of their values, which two different rows almost never share."""
        sums = np.zeros(len(self.x))
        weights = 1 + np.random.default_rng(0).random(self.x.shape[1:])
        for column, weight in zip(self.x.T, weights, strict=True):
            sums += weight * np.where(np.isnan(column), -1000, np.arcsinh(column))
        return np.lexsort((self.y, sums))

    @property
    def ranks(self) -> np.ndarray:
        """A number for each row, from 0, which the order that they came in cannot sway."""
        return self._order_of_values.argsort()

    def shuffled(self, rng: np.random.Generator) -> np.ndarray:
        """The positions of the rows in a random order, which the order that they came in cannot sway."""
        return self._order_of_values[rng.permutation(len(self.x))]

    def pick(self, size: int, seed: int, including: np.ndarray | tuple[()] = ()) -> np.ndarray:
        """Up to ``size`` random rows, in their order, with ``including`` and one of every class."""
        order = np.random.default_rng(seed).permutation(len(self.y))
        optional = ~np.isin(order, including)
        if self.classes:
            optional[np.unique(self.y[order], return_index=True)[1]] = False
        return np.sort(order[np.argsort(optional, kind="stable")[:size]])

    def folds(self, seed: int) -> list[Split]:
        """Five. In time, the later half is cut in five, and each part is predicted from its past."""
        y, time, group = self.y, self.structure.time, self.structure.group
        keys = self.structure._order(len(y), stream(seed, "folds"))
        if time is not None:
            fold = _blocks(keys, np.linspace(0.5, 1, FOLDS + 1)[:-1]) - 1
        elif group is not None:
            fold = _blocks(keys, np.arange(1, FOLDS) / FOLDS)
        else:
            fold = np.lexsort((keys, y) if self.classes else (keys,)).argsort() % FOLDS
        splits = []
        for index in range(FOLDS):
            held = fold == index
            given = ~held if time is None else fold < index
            if group is not None:
                given &= ~np.isin(group, group[held])
            if held.any() and given.sum() >= FOLDS and len(np.unique(y[given])) > 1:
                splits.append((np.flatnonzero(given), np.flatnonzero(held)))
        if len(splits) < 2:
            raise InputError(
                f"The context cannot be cut into {self.structure.name} folds in which the target "
                "varies. Add rows, or choose a finer column for --time or --group."
            )
        return splits
