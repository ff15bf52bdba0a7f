import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.utils.estimator_checks import parametrize_with_checks

import tabscope


@parametrize_with_checks([tabscope.Classifier(), tabscope.Regressor()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_more_than_ten_classes():
    x, y = make_blobs(900, 6, centers=23, random_state=0)
    classifier = tabscope.Classifier().fit(x[:600], y[:600])
    assert classifier.score(x[600:], y[600:]) > 0.95
    np.testing.assert_allclose(classifier.predict_proba(x[600:]).sum(1), 1)


def test_a_thousand_columns_of_which_the_last_matters():
    x = np.random.default_rng(0).standard_normal((500, 1000))
    classifier = tabscope.Classifier().fit(x[:300], x[:300, -1] > 0)
    assert classifier.score(x[300:], x[300:, -1] > 0) > 0.9
    assert "kept those of the 1,000" in classifier.predictor_.identity().notes[0]


@pytest.mark.slow
def test_a_hundred_thousand_rows_of_a_thousand_columns_take_under_four_gigabytes():
    program = """
import resource, numpy as np, tabscope
x = np.random.default_rng(0).standard_normal((100_500, 1000), dtype=np.float32)
y = x[:, 0] + x[:, 999] > 0
classifier = tabscope.Classifier().fit(x[500:], y[500:])
assert "random sample of the 100,000" in classifier.predictor_.identity().notes[0]
print(classifier.score(x[:500], y[:500]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    score, kilobytes = map(float, subprocess.check_output([sys.executable, "-c", program]).split())
    assert score > 0.9
    assert kilobytes < 4e6


def test_quantiles_are_ordered_and_follow_the_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, (600, 1))
    regressor = tabscope.Regressor().fit(x, 100 + x[:, 0] * rng.standard_normal(600))
    calm, wild = regressor.predict_quantiles([[0.1], [0.9]], [0.1, 0.5, 0.9])
    assert wild[0] < calm[0] < calm[1] < calm[2] < wild[2]
    with pytest.raises(tabscope.InputError, match="between 0 and 1"):
        regressor.predict_quantiles(x, [50])


@pytest.mark.parametrize("model", ["builtin", "builtin-cell"])
def test_audit_predict_and_the_estimator_agree(loans, run, tmp_path, model):
    context, query = loans(150).assign(serial=range(150)), loans(40, 1).drop(columns="default")
    context.to_csv(tmp_path / "c.csv", index=False)
    query.to_parquet(tmp_path / "q.parquet")
    out = tmp_path / "p.parquet"
    arguments = (
        "--target",
        "default",
        "--query",
        tmp_path / "q.parquet",
        "--out",
        out,
        "--model",
        model,
    )
    assert run("predict", tmp_path / "c.csv", *arguments)[0] == 0
    audited = tabscope.audit(context, "default", query, model).predictions
    pd.testing.assert_frame_equal(pd.read_parquet(out), audited, check_exact=True)
    classifier = tabscope.Classifier(model).fit(context.drop(columns="default"), context["default"])
    np.testing.assert_array_equal(
        classifier.predict_proba(query.iloc[:, ::-1]), audited[["p(no)", "p(yes)"]]
    )
