"""Asking for labels, and counting those needed, when a rare class's recall is what matters."""

from dataclasses import replace

import numpy as np
import pytest
from long_tables import labelled_only, scored, stored
from sklearn.metrics import recall_score

import tabscope
from tabscope.auditing.assessment import Labels
from tabscope.auditing.limits import Limits
from tabscope.tables import load

pytestmark = pytest.mark.usefixtures("no_repair")

THRESHOLD = 0.03


def recall_of(table):
    return recall_score(table["y"], table["score"] >= THRESHOLD)


@pytest.fixture(scope="module")
def auditor():
    """About one row in seventy is positive."""
    return tabscope.Auditor(scored(8000, 0, rare=True), threshold=THRESHOLD, **stored())


@pytest.mark.parametrize("rows", [4000, 20_000])
def test_the_rows_that_are_asked_for_hold_more_positives_than_random_ones(auditor, rows):
    query = scored(rows, 1, rare=True)
    asked = auditor.audit(query.drop(columns="y")).rows_to_label(200)
    # The scores are true chances, so they count the positives without the noise of a few labels.
    # Random rows would give 1, within about a tenth.
    assert query["score"][asked].mean() >= 1.4 * query["score"].mean()


@pytest.mark.parametrize("seed", range(1, 5))
def test_asked_for_labels_do_not_clear_a_recall_that_has_truly_fallen(auditor, seed):
    rows = scored(20_000, seed, rare=True)
    query = rows[(rows["score"] < THRESHOLD) | (rows.index % 3 == 0)].reset_index(drop=True)
    blind = auditor.audit(query.drop(columns="y"))
    assert recall_of(query) < blind.metrics["recall"]["limit"] - 0.05
    result = auditor.audit(labelled_only(query, blind.rows_to_label(200)))
    assert (blind.verdict, result.verdict) == ("degraded", "degraded")
    assert result.deciding_metric == "recall"
    assert result.metrics["error_rate"]["value"] < result.metrics["error_rate"]["reference"]


def labels_needed(auditor, rows):
    """For a query with 100 labels, and limits on its recall that come ever nearer the estimate."""
    query = labelled_only(scored(rows, 1, rare=True), np.arange(100))
    assessor = auditor.assessor
    sample = auditor.inputs.read_query(load(query, "the query")).sample
    evidence, labels = assessor.evidence(sample), Labels(query["y"].to_numpy())
    recall = assessor.assess(evidence, labels).metrics["recall"]

    def needed(share):
        """With a limit this share of the way from the estimate to the top of its interval."""
        limit = recall.value + share * (recall.high - recall.value)
        held_to_it = replace(assessor, asked=Limits(require=[f"recall>={limit}"]))
        judgement = held_to_it.assess(evidence, labels).judgement
        assert judgement.verdict == "uncertain"
        return judgement.labels_needed

    return [needed(share) for share in (0.55, 0.45, 0.35, 0.01)]


def test_more_labels_are_needed_as_the_limit_nears_the_estimate(auditor):
    counts = labels_needed(auditor, 5000)
    assert (np.diff(counts) > 0).all(), counts
    assert 2 * counts[0] <= counts[-1] <= 4900


@pytest.mark.parametrize("rows", [112, 400])
def test_no_more_labels_are_needed_than_there_are_rows_without_one(auditor, rows):
    assert all(0 < count <= rows - 100 for count in labels_needed(auditor, rows))


def test_a_long_query_is_asked_for_no_riskier_rows_than_others_of_their_band():
    """Or the sampled rows that are left, which stand for the whole band, would look too safe."""

    def with_a_poor_model(rows, seed):
        table = scored(rows, seed, rare=True)
        return table.assign(score=(table["income"] / 200_000).clip(upper=1)), table["score"]

    auditor = tabscope.Auditor(with_a_poor_model(4000, 0)[0], threshold=0.25, **stored())
    query, chances = with_a_poor_model(20_000, 1)
    asked = auditor.audit(query.drop(columns="y")).rows_to_label(300)
    bands = auditor.assessor.design.edges.searchsorted(query["score"], "right")
    # Among rows taken at random, this is 0.5 within about 0.02.
    assert abs(chances.groupby(bands).rank(pct=True)[asked].mean() - 0.5) < 0.04
