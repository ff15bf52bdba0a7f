"""Labels of approved cases only: a lender never learns of the rows that it declines."""

import numpy as np
import pytest
from long_tables import labelled_only, scored, stored
from rendered import said
from sklearn.metrics import recall_score, roc_auc_score

import tabscope
from tabscope import InputError

pytestmark = pytest.mark.usefixtures("no_repair")

DECLINED_FROM = 0.7


def approved(query):
    return query["score"] < DECLINED_FROM


def selection_in(result):
    """The reason's figures and its sentence, or None."""
    pairs = zip(result.to_dict()["reason_codes"], result.reasons, strict=True)
    found = [(own["figures"], words) for own, words in pairs if own["code"] == "selected_labels"]
    return found[0] if found else None


@pytest.fixture(scope="module")
def auditor():
    return tabscope.Auditor(scored(1000, 0), **stored())


@pytest.fixture(scope="module")
def query():
    return scored(1000, 1)


def test_with_no_shift_the_intervals_hold_the_truth_and_the_observed_scores_do_not():
    covered = []
    for seed in range(5):
        auditor = tabscope.Auditor(scored(1000, 3 * seed), seed=seed, **stored())
        for number, rows in ((1, 1500), (2, 30_000)):
            query = scored(rows, 3 * seed + number)
            metrics = auditor.audit(labelled_only(query, approved(query))).metrics
            truths = {
                "recall": recall_score(query["y"], query["score"] >= 0.5),
                "auc": roc_auc_score(query["y"], query["score"]),
            }
            entries = [(metrics[name], truth) for name, truth in truths.items()]
            covered.append([own["low"] <= truth <= own["high"] for own, truth in entries])
            assert all(own["observed"] < own["low"] for own, _ in entries)
            assert all(abs(own["value"] - truth) < 0.03 for own, truth in entries)
    assert np.sum(covered, 0).min() >= 8, covered


def test_the_selection_is_said_and_stored(auditor, query, tmp_path):
    result = auditor.audit(labelled_only(query, approved(query)))
    figures, sentence = selection_in(result)
    declined = (~approved(query)).sum()
    assert figures == {"rows": declined, "end": "highest", "withheld": True}
    assert sentence.startswith(
        f"The {declined} rows with the highest scores have next to no labels, as when only approved "
        "cases are followed up, and none of them is asked for."
    )
    assert sentence in " ".join(repr(result).split())
    assert sentence in said(result.to_html())
    result.write_json(tmp_path / "audit.json")
    assert tabscope.Audit.load(tmp_path / "audit.json").reasons == result.reasons
    with pytest.raises(InputError, match="that can be labelled has a label"):
        result.write_to_label(tmp_path / "sheet.csv")


@pytest.mark.parametrize("rows", [1000, 20_000, 60_000], ids=["short", "long", "streamed"])
def test_no_declined_row_is_asked_for(auditor, rows):
    query = scored(rows, 1)
    known = approved(query) & (query.index % 3 > 0)
    result = auditor.audit(labelled_only(query, known))
    asked = result.rows_to_label(rows)
    assert len(asked) >= 200
    assert (approved(query) & ~known)[asked].all()
    assert selection_in(result)[0]["rows"] == pytest.approx((~approved(query)).sum(), rel=0.05)


def test_no_more_labels_are_called_for_than_can_be_had(auditor, query):
    known = approved(query) & (query.index % 20 > 0)
    recall = auditor.audit(labelled_only(query, known)).metrics["recall"]
    options = stored() | {"require": [f"recall>={0.8 * recall['value'] + 0.2 * recall['high']}"]}
    result = tabscope.audit(scored(1000, 0), "y", labelled_only(query, known), **options)
    assert result.verdict == "uncertain"
    assert (result.to_dict()["labels_needed"] or 0) <= (approved(query) & ~known).sum()


def test_where_only_flagged_cases_were_looked_into_the_others_are_asked_for(auditor, query):
    result = auditor.audit(labelled_only(query, ~approved(query)))
    figures, sentence = selection_in(result)
    assert figures == {"rows": approved(query).sum(), "end": "lowest", "withheld": False}
    assert "as when only flagged cases are looked into" in sentence
    assert result.rows_to_label(1000) == list(query.index[approved(query)])


@pytest.mark.parametrize("how", ["at random", "asked for", "the highest few", "all"])
def test_other_labels_are_no_selection(auditor, query, how):
    if how == "asked for":
        rows = auditor.audit(query.drop(columns="y")).rows_to_label(200)
    elif how == "the highest few":
        rows = query["score"].nlargest(40).index
    else:
        rows = query.index if how == "all" else query.sample(400, random_state=0).index
    result = auditor.audit(labelled_only(query, rows))
    assert selection_in(result) is None
    assert len(result.rows_to_label(1000)) == 1000 - len(rows)
