"""Add labelled rows of a new kind to a context, marked so that a model can weigh old against new."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.models.conditioning import Conditioned, condition
from tabscope.models.cutting import Cut
from tabscope.models.protocol import Identity, Network, Predictor
from tabscope.tables import Preparation, Table
from tabscope.tables.prepared import as_context


@dataclass(frozen=True)
class Adapted(Predictor):
    """A predictor of rows like the new ones."""

    inner: Conditioned
    marked: bool = True  # whether a last feature tells the new rows from the old

    def identity(self) -> Identity:
        """The weights in use."""
        return self.inner.identity()

    def predict(self, query: Sample) -> Prediction:
        """Every row is taken to be new."""
        return self.inner.predict(
            query.with_feature(np.ones(len(query.x))) if self.marked else query
        )


def row_keys(x: np.ndarray) -> np.ndarray:
    """A hash of each row, which the last digits that a file may lose do not change."""
    with np.errstate(over="ignore"):
        rounded = np.where(np.isnan(x), np.inf, x + 0.0).astype(np.float32)
    return pd.util.hash_pandas_object(pd.DataFrame(rounded), index=False).to_numpy()


def takes_any_columns(network: Network) -> bool:
    """Whether a feature may be added to those that a network is given."""
    return getattr(network, "takes_any_columns", True)


def adapt(network: Network, context: Sample, x: np.ndarray, y: np.ndarray, seed: int) -> Adapted:
    """Where not all rows fit, the old ones give way, down to a quarter of what the network reads.

    If the new rows are still too many, a sample of them is read, which their order does not change.
    """
    most = network.max_context or len(context.y) + len(y)
    cut = Cut.of(context, max(most // 4, most - len(y)), seed)
    context, room = context.take(cut.rows), most - len(cut.rows)
    if len(y) > room:
        order = np.lexsort((y, row_keys(x)))
        new = context.take(np.arange(0)).extended(x[order], y[order])
        cut = Cut.of(new, room, seed)  # it is the new rows' class shares that are predicted
        x, y = new.x[cut.rows], new.y[cut.rows]
    both = context.extended(x, y)
    marked = takes_any_columns(network)
    if marked:
        both = both.with_feature(1.0 * (np.arange(len(both.y)) >= len(context.y)))
    inner = condition(network, both, seed)
    return Adapted(inner if cut.weights is None else replace(inner, cut=cut), marked)


def with_new_categories(
    preparation: Preparation, context: Sample, new_rows: Table
) -> tuple[Preparation, Sample]:
    """A preparation that has a code for each category of the new rows, and the context under it.

    Encode the new rows, and all that are then predicted, with this preparation.
    """
    extended = preparation.extended(new_rows)
    was_used = {column.name for column in preparation.used}
    old = np.array([column.name in was_used for column in extended.used])[extended.owners]
    if old.all():
        return extended, context
    x = np.zeros((len(context.x), len(old)))  # a column that was constant held its first category
    x[:, old] = context.x
    return extended, as_context(extended, x, context.y, context.classes)
