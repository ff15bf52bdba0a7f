"""The column that says how much each row counts in every metric."""

from dataclasses import dataclass

import numpy as np

from tabscope.core.errors import InputError
from tabscope.core.sample import NO_WEIGHT
from tabscope.tables.conventions import Convention, numbers_of
from tabscope.tables.table import Table


@dataclass(frozen=True)
class WeightColumn:
    """Reads any table's weights as the context's were read."""

    name: str
    convention: Convention
    unit: float  # near the context's mean weight. It is a power of two, so dividing loses nothing

    @classmethod
    def of(cls, context: Table, name: str) -> "WeightColumn":
        """Check the context's own."""
        name = context.require(name, "the weight")
        convention = numbers_of(context, name).convention
        weights = _checked(context, name, convention)
        if not weights.any():
            raise all_zero(name, context.name)
        return cls(name, convention, float(2.0 ** np.floor(np.log2(weights.mean()))))

    def read(self, table: Table) -> np.ndarray:
        """The weight of each row, as a sample's ``importance``."""
        weights = _checked(table, table.require(self.name, "the weight"), self.convention)
        return (weights / self.unit).clip(NO_WEIGHT)


def all_zero(column: str, table: str) -> InputError:
    """The error for a table in which no row has any weight."""
    return InputError(
        f"The weights in column {column!r} of {table} are all zero, so no row counts."
    )


def _checked(table: Table, name: str, convention: Convention) -> np.ndarray:
    weights = numbers_of(table, name, convention).values
    wrong = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if wrong.size:
        cell = (
            repr(str(table.frame[name].iloc[wrong[0]])) if table.filled(name)[wrong[0]] else "none"
        )
        raise InputError(
            f"Column {name!r} of {table.name} needs a weight of 0 or more in every row, and row "
            f"{table.frame.index[wrong[0]]} (counting from 0) has {cell}."
        )
    return weights
