"""A belief that has also asked the judge, after showing it the query's labels."""

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.estimation.blend import anchored, mixture
from tabscope.estimation.comparison import Belief
from tabscope.estimation.label_free import LabelFreeEstimate
from tabscope.estimation.tilts import tilts_of

# The judge learns where the model is wrong, which no tilt can. It needs a few labels for that, and
# gives way to many, since nothing is left on which to check it. At 30 it has under half of the say.
_MOST_SAY, _FEW, _MANY = 0.7, 5, 70


def informed(label_free: LabelFreeEstimate, belief: Prediction, labels: np.ndarray) -> Prediction:
    """``belief`` is the blend, tilted to fit the labels."""
    comparison, known = label_free.comparison, ~np.isnan(labels)
    count, judge = int(known.sum()), comparison.fitted.judge
    # The judge has no place for a new class, and knows less than a model that has been adapted.
    if (
        count in (0, len(labels))
        or comparison.knows_best
        or (comparison.query.classes and (labels < 0).any())
    ):
        return belief
    adapted = judge.model.adapt(
        comparison.damaged, comparison.mended.x[known], labels[known], comparison.fitted.seed
    )
    opinion = adapted.predict(comparison.mended)
    error = max(
        anchored(comparison, Belief(judge.reference.prediction, opinion)),
        1e-6 * comparison.fitted.unit,
    )
    plain = np.zeros(1 + max(2, comparison.query.classes))
    opinion = tilts_of(opinion, comparison.prediction.point).belief(np.r_[error, plain])
    say = _MOST_SAY * count / (count + _FEW) * _MANY / (count + _MANY)
    return mixture([belief, opinion], np.array([1 - say, say]))
