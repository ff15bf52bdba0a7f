"""An in-context estimator that was fitted before the audit, and so holds rows of its own."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tabscope.core.sample import Sample
from tabscope.models.own.estimator import EstimatorModel
from tabscope.models.own.text_files import whole
from tabscope.models.protocol import Model
from tabscope.tables import Table
from tabscope.tables.prepared import Prepared

_TRIAL_ROWS = 50
_ROUNDING = 1e-4  # of a probability, or of the standard deviation of a regression's target
_BEYOND_CHANCE = 0.05  # of a context's rows


def holds_this_context(
    own: EstimatorModel, copied: Model, context: Sample, table: Table, roles: set[str]
) -> bool:
    """Whether a copy that is given the context predicts as it does, and can stand for it.

    Where the query was held out from the table, the estimator may have been fitted on all of that.
    """
    # TabDPT's regressor draws its ensemble by chance, but keeps its labels.
    if not context.classes and np.array_equal(getattr(own.estimator, "y_train", ()), context.y):
        return True
    rows = np.arange(min(_TRIAL_ROWS, len(context.y)))
    answers = own.condition(context, 0).predict(context.take(rows))

    def agrees(given: Sample, places: np.ndarray) -> bool:
        predictor = copied.condition(given, getattr(own.estimator, "seed", 0))
        theirs = predictor.predict(given.take(places))
        if not context.classes:
            return np.allclose(theirs.point, answers.point, rtol=0, atol=_ROUNDING * given.y.std())
        return given.classes == context.classes and np.allclose(
            theirs.distribution, answers.distribution, rtol=0, atol=_ROUNDING
        )

    if agrees(context, rows):
        return True
    everything, target = whole(table), own.columns.target
    if len(everything.frame) == len(table.frame):
        return False
    left_out = {name: "not a feature" for name in roles if name in everything.frame}
    prepared = Prepared.of(everything, target.name, target.task, left_out)
    return agrees(prepared.context, prepared.table.frame.index.get_indexer(table.frame.index[rows]))


def _matched(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Mark the keys that are among the others, each of which serves once."""
    series = pd.Series(keys)
    available = series.map(pd.Series(others).value_counts()).fillna(0)
    return (series.groupby(keys).cumcount() < available).to_numpy(bool)


@dataclass(frozen=True, kw_only=True)
class HoldsRows(EstimatorModel):
    """A fitted ``tabscope.Classifier`` or ``Regressor``, which can tell and forget its rows."""

    context_keys: np.ndarray

    def has_seen(self, context: Sample) -> bool:
        """Whether it shares more rows with the context than the context's own repeats explain."""
        keys, held = self.context_keys, self.estimator.keys_held()
        shared = _matched(keys, np.concatenate(held))
        if shared.all() or any(len(part) and _matched(part, keys).all() for part in held):
            return True
        by_chance = pd.Series(keys).duplicated(keep=False).mean()
        return bool(shared.mean() > by_chance + _BEYOND_CHANCE)

    def refittable(self) -> Model:
        """The same estimator, which forgets those of the context's rows that a fold is not given."""

        def forgetting(estimator: Any, rows: Any, *_: object) -> Any:
            withheld = self.context_keys[~_matched(self.context_keys, estimator.keys_of(rows))]
            old, new = estimator.keys_held()
            return estimator.keeping(~_matched(old, withheld), ~_matched(new, withheld))

        return replace(self, frozen=False, learn=forgetting)


def as_fitted(own: EstimatorModel, context: Sample) -> EstimatorModel:
    """The estimator as it is, with the record of its rows if it keeps one."""
    if not hasattr(own.estimator, "keys_held"):
        return own
    assert context.frame is not None
    keys = own.estimator.keys_of(own.columns.shown(context.frame))
    return HoldsRows(**vars(own), context_keys=keys)
