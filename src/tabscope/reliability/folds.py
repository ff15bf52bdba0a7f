"""Splits of the context that do not leak: at random, by group, or forward in time."""

from dataclasses import dataclass

import numpy as np

from tabscope.core.errors import InputError

FOLDS = 5
HELD_OUT_SHARE = 0.25

FoldRows = tuple[np.ndarray, np.ndarray]  # the rows given to the model, and the rows held out


@dataclass(frozen=True)
class Structure:
    """What makes rows depend on each other: a time per row, a group number per row, or neither."""

    time: np.ndarray | None = None
    group: np.ndarray | None = None

    @property
    def name(self) -> str:
        """The kind of folds that this leads to."""
        parts = ["time"] * (self.time is not None) + ["group"] * (self.group is not None)
        return " and ".join(parts) or "random"


def _blocks(keys: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Cut rows, in order of their keys, at these shares. Equal keys stay together."""
    return np.searchsorted(edges * len(keys), np.searchsorted(np.sort(keys), keys), "right")


def _order(rows: int, structure: Structure, rng: np.random.Generator) -> np.ndarray:
    if structure.time is not None:
        return structure.time
    if structure.group is not None:
        return rng.permutation(structure.group.max() + 1)[structure.group]
    return rng.permutation(rows)


def hold_out(rows: int, structure: Structure, seed: int) -> FoldRows:
    """A context and a query from one table, chosen without a look at any label."""
    keys = _order(rows, structure, np.random.default_rng([seed, 0]))
    held = _blocks(keys, np.array([1 - HELD_OUT_SHARE])) == 1
    if not held.any():
        raise InputError(
            f"The table has too few different values of {structure.name} to hold some out. "
            "Pass a query, or choose a finer column."
        )
    return np.flatnonzero(~held), np.flatnonzero(held)


def make_folds(y: np.ndarray, classes: int, structure: Structure, seed: int) -> list[FoldRows]:
    """Five folds. In time, the later half is cut in five, and each part is predicted from its past."""
    keys = _order(len(y), structure, np.random.default_rng([seed, 1]))
    if structure.time is not None:
        fold = _blocks(keys, np.linspace(0.5, 1, FOLDS + 1)[:-1]) - 1
    elif structure.group is not None:
        fold = _blocks(keys, np.arange(1, FOLDS) / FOLDS)
    else:
        fold = np.lexsort((keys, y) if classes else (keys,)).argsort() % FOLDS
    splits = []
    for index in range(FOLDS):
        held = fold == index
        given = ~held if structure.time is None else fold < index
        if structure.group is not None:
            given &= ~np.isin(structure.group, structure.group[held])
        if held.any() and given.sum() >= FOLDS and len(np.unique(y[given])) > 1:
            splits.append((np.flatnonzero(given), np.flatnonzero(held)))
    if len(splits) < 2:
        raise InputError(
            f"The context cannot be cut into {structure.name} folds in which the target varies. "
            "Add rows, or choose a finer column for --time or --group."
        )
    return splits
