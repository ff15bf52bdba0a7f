"""What each correction of the estimate earns: the same query, with each taken out in turn."""

from dataclasses import replace
from typing import Any

import numpy as np

from tabscope.auditing.assessment import Assessment
from tabscope.core.results import Record
from tabscope.estimation.estimates import Estimator
from tabscope.estimation.label_free import LabelFreeEstimate
from tabscope.estimation.posterior import Posterior
from tabscope.estimation.prior import Prior
from tabscope.estimation.tuning import TUNED, Shift
from tabscope.lab.evaluation.fitting import interval_score
from tabscope.lab.evaluation.labelling import Case, asked

LABELS = (0, 30, 200)
OTHER_METRICS = ("auc", "rmse")

# For each, its name on the page and the tuned values that take it out.
CORRECTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "none": ("nothing: as shipped", {}),
    "challengers": ("the forest and the linear model", {"forest_weight": 0, "added_when_novel": 0}),
    "novelty": ("their added weight on novel rows", {"added_when_novel": 0}),
    "own": ("the model's own confidence", {"own_weight": 0}),
    "distrust": ("the distrust of the reference", {"distrust": 0}),
    "recalibration": ("the recalibration on the reference", {"recalibration": 1e-4}),
    "slopes": ("the slopes", {"slope": 0, "value_slope": 0}),
    "leans": ("the leans, and a regression's centre", {"lean": 0, "centre": 0}),
    "bands": ("the bands' own shifts", {"band": 0, "value_band": 0}),
    "sizes": ("the several sizes of shift", {"shifts": (Shift(1, 0, 1),)}),
    "held": ("the bias on the reference", {"held_correction": 0}),
    "labels": ("the bias on the query's labels", {"even_labels": np.inf}),
    "least": ("the least width", {"least_noise": 0}),
}


def without_each(case: Case, first: Assessment, modelled: np.ndarray) -> Record:
    """The miss and the interval score of the error and of one other metric, with so many ``LABELS``."""
    assessor, comparison, record = case.assessor, first.evidence.comparison, {}
    metrics = assessor.metrics[:1] + [m for m in assessor.metrics if m.name in OTHER_METRICS]
    truths, order = case.truths, asked(first, max(LABELS))
    for key, (_, changes) in CORRECTIONS.items():
        label_free = LabelFreeEstimate.of(comparison, assessor.widths, replace(TUNED, **changes))
        prior = Prior(label_free, assessor.design)
        for count in (count for count in LABELS if count < len(modelled)):
            labels = np.full(len(modelled), np.nan)
            labels[order[:count]] = case.y[modelled[order[:count]]]
            estimator = Estimator(Posterior(prior, labels), assessor.decision)
            estimates = estimator.estimates(metrics, assessor.whole)
            for kind, (name, found) in zip(("error", "other"), estimates.items(), strict=False):
                if found and (truth := truths[name]) is not None:
                    low, high, value, true = np.array([found.low, found.high, found.value, truth])
                    start, unit = f"without_{key}_{count}_{kind}", comparison.fitted.unit
                    record[f"{start}_miss"] = abs(value - true) / unit
                    record[f"{start}_score"] = interval_score(low, high, true) / unit
    return record
