"""A belief that has also asked the judge, after showing it the query's labels."""

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.estimation.blend import anchored, mixture
from tabscope.estimation.case import Belief
from tabscope.estimation.forecast import Forecast
from tabscope.estimation.tilts import tilts_of
from tabscope.models.adapting import adapt
from tabscope.models.conditioning import InContext

# The judge learns where the model is wrong, which no tilt can. It needs a few labels for that, and
# gives way to many, since nothing is left on which to check it. At 30 it has under half of the say.
_MOST_SAY, _FEW, _MANY = 0.7, 5, 70


def informed(forecast: Forecast, belief: Prediction, labels: np.ndarray) -> Prediction:
    """``belief`` is the blend, tilted to fit the labels."""
    case, known = forecast.case, ~np.isnan(labels)
    count, judge = int(known.sum()), case.basis.judge
    # The judge has no place for a new class, and knows less than a model that has been adapted.
    if count in (0, len(labels)) or case.knows_best or (case.query.classes and (labels < 0).any()):
        return belief
    assert isinstance(judge.model, InContext)
    adapted = adapt(
        judge.model.network, case.damaged, case.mended.x[known], labels[known], case.basis.seed
    )
    opinion = adapted.predict(case.mended)
    error = max(anchored(case, Belief(judge.reference.prediction, opinion)), 1e-6 * case.basis.unit)
    plain = np.zeros(1 + max(2, case.query.classes))
    opinion = tilts_of(opinion, case.prediction.point).belief(np.r_[error, plain])
    say = _MOST_SAY * count / (count + _FEW) * _MANY / (count + _MANY)
    return mixture([belief, opinion], np.array([1 - say, say]))
