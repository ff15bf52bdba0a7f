"""The public ``Auditor``."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import tabscope
from tabscope.auditing.checks import row_hashes
from tabscope.models.builtin.model import RowModel


class Counted(LogisticRegression):
    fits = 0

    def fit(self, X, y):
        Counted.fits += 1
        return super().fit(X[["debt"]], y)

    def decision_function(self, X):
        return super().decision_function(X[["debt"]])


def test_each_query_is_audited_as_by_the_one_call_whatever_came_before(loans):
    options = {"seed": 3, "segment": "region", "require": ["auc>=0.7"], "na": "gap"}
    auditor = tabscope.Auditor(loans(200), "default", **options)
    labels = loans(80, 2)[["default"]][:30].assign(row=range(30))
    broken = loans(80, 2).drop(columns="default").assign(income=0.0)
    for query, given in ((loans(60, 1), None), (broken, labels), (loans(60, 1), None)):
        alone = tabscope.audit(loans(200), "default", query, labels=given, **options)
        assert auditor.audit(query, given).to_dict() == alone.to_dict()


def test_the_work_on_the_context_is_done_once(loans):
    auditor = tabscope.Auditor(loans(200), "default", Counted())
    before = Counted.fits
    for seed in (1, 2):
        auditor.audit(loans(60, seed))
    assert Counted.fits == before == 6


def test_a_bad_query_is_refused_before_that_work(loans):
    before = Counted.fits
    with pytest.raises(tabscope.InputError, match="lacks the context's 'debt'"):
        tabscope.audit(loans(200), "default", loans(60, 1).drop(columns="debt"), Counted())
    assert Counted.fits == before


def test_an_unknown_option_is_refused(loans):
    with pytest.raises(TypeError, match="no option 'tolerence'"):
        tabscope.Auditor(loans(200), "default", tolerence=0.1)


@pytest.mark.parametrize("group", [None, "age"])
@pytest.mark.parametrize(
    ("count", "lengths", "readings"),
    [(4200, [1024, 1024], [0, 0, 1, 1, 1]), (1200, [960, 720, 720], [0, 1, 1, 2, 2])],
)
def test_beside_another_model_the_judge_shares_readings_and_never_a_held_out_row(
    loans, monkeypatch, group, count, lengths, readings
):
    read, condition = [], RowModel.condition
    monkeypatch.setattr(
        RowModel, "condition", lambda *given: read.append(given[1]) or condition(*given)
    )
    context = loans(count).assign(score=lambda rows: rows["debt"].clip(0, 1))
    fitted = tabscope.Auditor(context, "default", predictions="score", group=group).assessor.fitted
    assert [len(rows.y) for rows in read] == pytest.approx(lengths, abs=40 * (count < 4096))
    for fold, rows in zip(fitted.folds, [read[index] for index in readings], strict=True):
        held = fitted.context.take(fold.held)
        assert not np.isin(row_hashes(held.x), row_hashes(rows.x)).any()
        assert not group or not np.isin(held.structure.group, rows.structure.group).any()


def test_the_repair_that_an_audit_promises_learns_categories_that_only_the_query_has():
    def table(count, seed, sites):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame({"a": rng.normal(size=count), "site": rng.choice(sites, count)})
        return rows.assign(y=rows["site"].isin(["north", "east"]) ^ (rng.random(count) < 0.03))

    result = tabscope.audit(table(300, 0, ["north", "south"]), "y", table(100, 1, ["east", "west"]))
    repair = result.to_dict()["repair"]
    assert repair["before"] > 0.3 > 0.1 > repair["after"]
