"""What is known of a query before any of its labels."""

from dataclasses import dataclass, replace

import numpy as np

from tabscope.auditing.attribution import Blame, blame_columns
from tabscope.core.prediction import Prediction
from tabscope.core.progress import announce
from tabscope.core.sample import Sample
from tabscope.drift.usable import Usable, usable_predictions
from tabscope.estimation.calibration import Widths
from tabscope.estimation.comparison import Comparison
from tabscope.estimation.fitted_context import FittedContext
from tabscope.estimation.label_free import LabelFreeEstimate

_FEWEST_PLAIN = 20


def compared(
    fitted: FittedContext, query: Sample, prediction: Prediction
) -> tuple[Comparison, Usable]:
    """The rows of a query that have a usable prediction, beside the context."""
    usable = usable_predictions(prediction, fitted.reference.prediction, query.weights)
    if len(usable.rows) < len(query.x):
        query = query.take(usable.rows)
        if len(query.plain_rows) < _FEWEST_PLAIN:  # next to none of a long table's are left
            query = replace(query, plain=None)
    return Comparison.of(fitted, query, usable.prediction, usable.fault), usable


@dataclass(frozen=True)
class Evidence:
    """All but ``missing`` is about the query's ``rows``, which are those that have a prediction."""

    label_free: LabelFreeEstimate
    blames: list[Blame]
    rows: np.ndarray  # their positions in the query
    missing: np.ndarray  # for each row of the whole query, whether it has no usable prediction
    clipped: bool = False  # whether scores that are no probabilities were too many to leave out

    @classmethod
    def of(
        cls,
        fitted: FittedContext,
        query: Sample,
        prediction: Prediction,
        widths: Widths,
        by_chance: bool = True,
    ) -> "Evidence":
        """``prediction`` is the audited model's. For ``by_chance``, see ``blame_columns``."""
        announce("Estimating the error")
        comparison, usable = compared(fitted, query, prediction)
        label_free = LabelFreeEstimate.of(comparison, widths)
        announce("Looking for causes")
        blames = blame_columns(comparison, by_chance)
        return cls(label_free, blames, usable.rows, usable.missing, usable.clipped)

    @property
    def comparison(self) -> Comparison:
        """Those rows beside the context."""
        return self.label_free.comparison

    @property
    def risks(self) -> np.ndarray:
        """The expected error of each row."""
        return self.label_free.risks

    def labels_of(self, y: np.ndarray) -> np.ndarray:
        """From the labels of the whole query, those that can be scored: one for each of ``rows``."""
        return np.where(self.missing, np.nan, y)[self.rows]

    def adapted(self, prediction: Prediction, learned: set[int]) -> "Evidence":
        """The evidence on the model once labelled rows have joined its context, and it predicts this.

        The ``learned`` columns were as broken in those rows, and so mislead it no longer.
        """
        blames = [
            replace(blame, relied_on=blame.relied_on and blame.column not in learned)
            for blame in self.blames
        ]
        misled = any(blame.fault and blame.relied_on for blame in blames)
        comparison = self.comparison.answered(prediction, knows_best=not misled)
        label_free = LabelFreeEstimate.of(comparison, self.label_free.widths)
        return replace(self, label_free=label_free, blames=blames)
