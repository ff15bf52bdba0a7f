"""The doubt follows the size of a shift, and not how plainly a long query shows it."""

import numpy as np
import pytest
from long_tables import scored, stored

import tabscope
from tabscope.estimation import doubt
from tabscope.estimation.calibration import Calibration


def shifted(classes, strength):
    """A long query in which people of higher incomes are the likelier to apply."""
    rows = scored(60_000, 1, classes)
    z = np.log(rows["income"] / rows["income"].median()) / np.log(rows["income"]).std()
    kept = np.random.default_rng(0).logistic(size=len(rows)) < strength * z
    return rows[kept].reset_index(drop=True)


@pytest.mark.parametrize("classes", [2, 0])
def test_a_slight_shift_that_a_long_query_proves_leaves_the_interval_narrow(classes):
    auditor, widths = tabscope.Auditor(scored(6000, 0, classes), **stored(classes)), []
    for strength in (0, 0.35, 6):
        query = shifted(classes, strength)
        result = auditor.audit(query.drop(columns="y"))
        estimate = result.estimate
        errors = query["y"] - (query["score"] >= 0.5 if classes else query["score"])
        assert estimate["low"] <= errors.abs().mean() <= estimate["high"]
        changed = [own for own in result.to_dict()["attribution"]["columns"] if own["changed"]]
        assert bool(changed) == bool(strength)
        assert strength > 1 or result.verdict == "reliable"
        widths.append(estimate["high"] - estimate["low"])
    none, slight, large = widths
    assert none < slight < 0.4 * large, widths


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_the_doubt_grows_with_each_sign_from_nothing_and_never_with_the_reference(task):
    widths = Calibration.load(None, task).widths
    assert not doubt.sides(np.zeros(2), 1000, widths).any()
    for sign in np.eye(2):
        small, large = (doubt.sides(size * sign, 1000, widths).sum() for size in (0.01, 0.3))
        assert 0 < small < 0.1 * large
        assert doubt.sides(0.3 * sign, 80_000, widths).sum() <= large


def test_the_same_doubt_carries_a_small_error_less_far_and_no_error_out_of_its_range():
    sides = np.array([0.05, 0.05])
    of_small, of_large = (doubt.reaches(np.array(rate), sides, True) for rate in (0.01, 0.3))
    assert (of_small < 0.3 * of_large).all()
    assert doubt.reaches(np.array(0.3), 100 * sides, True) == pytest.approx([0.3, 0.7])
    in_units, in_thousands = (doubt.reaches(np.array(mae), sides, False) for mae in (2000.0, 2.0))
    assert in_units == pytest.approx(1000 * in_thousands)
