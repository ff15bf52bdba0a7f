"""With no shift, the intervals of long tables cover, and narrow as the reference grows."""

import numpy as np
import pandas as pd
import pytest
from long_tables import scored, stored

import tabscope
from tabscope.core.prediction import Prediction


def intervals(rows, seed, classes=2, rare=False):
    options = stored(classes) | ({"threshold": 0.1} if rare else {})
    auditor = tabscope.Auditor(scored(rows, 3 * seed, classes, rare), "y", seed=seed, **options)
    for number in (1, 2):
        query = scored(40_000, 3 * seed + number, classes, rare)
        score, y = query["score"].to_numpy(), query["y"].to_numpy(float)
        prediction = Prediction.of_values(score)
        if classes:
            prediction = Prediction(np.column_stack([1 - score, score]))
        truth = auditor.assessor.scores(prediction, y, None, None)
        for name, entry in auditor.audit(query.drop(columns="y")).metrics.items():
            covered = entry["low"] <= truth[name] <= entry["high"]
            yield {"metric": name, "covered": covered, "width": entry["high"] - entry["low"]}


@pytest.mark.parametrize(("classes", "rare"), [(2, False), (2, True), (0, False)])
@pytest.mark.slow
def test_the_intervals_cover(classes, rare):
    found = pd.DataFrame(
        [own for seed in range(12) for own in intervals(40_000, seed, classes, rare)]
    )
    coverage = found.groupby("metric")["covered"].mean()
    assert coverage.mean() >= 0.85, coverage
    assert coverage.min() >= 0.7, coverage


def test_the_interval_of_auc_narrows_with_the_reference():
    short, long = (
        np.mean([own["width"] for own in intervals(rows, 0) if own["metric"] == "auc"])
        for rows in (5000, 80_000)
    )
    assert long < 0.55 * short
