"""``predict --recent``: a repair that lasts from one query to the next."""

import pandas as pd
import pytest

from tabscope.inference import predicting


@pytest.fixture
def predict(loans, run, tmp_path):
    """Predict with these tables as the query and as ``recent``. Gives the file's rows, and the notes."""
    loans(150).to_csv(tmp_path / "context.csv", index=False)

    def predicted(query, *recent, options=(), status=0):
        query.to_csv(tmp_path / "query.csv", index=False)
        arguments = ["--target", "default", "--query", tmp_path / "query.csv", *options]
        for number, table in enumerate(recent):
            table.to_csv(tmp_path / f"recent{number}.csv", index=False)
            arguments += ["--recent", tmp_path / f"recent{number}.csv"]
        found, _, said = run(
            "predict", tmp_path / "context.csv", *arguments, "--out", tmp_path / "out.csv"
        )
        assert found == status, said
        return None if status else pd.read_csv(tmp_path / "out.csv"), said

    return predicted


@pytest.fixture
def changed(loans):
    """Rows from after a change that turned every outcome over."""
    rows = loans(260, 1).assign(loan=[f"L{number}" for number in range(260)])
    return rows.assign(default=rows["default"].map({"yes": "no", "no": "yes"}))


def test_recent_rows_repair_a_query_as_its_own_labelled_rows_would(predict, changed, monkeypatch):
    recent, query = changed[:160], changed[160:].drop(columns="default")
    truth = changed["default"][160:].to_numpy()
    repaired, said = predict(query, recent[:100], recent[100:])
    assert "160 recent rows joined the context." in said
    assert (
        (repaired["prediction"] != truth).mean()
        < 0.35
        < 0.7
        < (predict(query)[0]["prediction"] != truth).mean()
    )
    together = predict(pd.concat([recent, query]))[0][160:]
    assert repaired["p(yes)"].tolist() == pytest.approx(together["p(yes)"].tolist(), abs=1e-5)
    monkeypatch.setattr(predicting, "MOST_HELD_QUERY", 50)
    pd.testing.assert_frame_equal(predict(query, recent)[0], repaired, atol=1e-5)


@pytest.mark.parametrize("options", [["--id", "loan"], []])
def test_a_row_that_is_in_both_is_not_predicted_from_its_own_label(predict, changed, options):
    query, other = changed[:40].drop(columns="default"), changed[:40].copy()
    other.loc[0, "default"] = {"yes": "no", "no": "yes"}[other.loc[0, "default"]]
    first, second = (
        predict(query, own, options=options)[0]["p(yes)"] for own in (changed[:40], other)
    )
    assert first[0] == second[0] and (first != second).sum() > 20


def test_the_last_label_of_an_id_counts_and_new_classes_are_learned(predict, changed):
    query = changed[200:].drop(columns="default")
    mistyped = changed[:60].assign(default="yes")
    corrected = changed[:80].assign(default=lambda t: t["default"].mask(t["age"] > 50, "settled"))
    corrected.loc[70:, "default"] = None
    options = ["--id", "loan", "--new-labels", "class"]
    both, said = predict(query, mistyped, corrected, options=options)
    pd.testing.assert_frame_equal(both, predict(query, corrected, options=options)[0])
    assert "p(settled)" in both and "70 recent rows joined" in said and "10 rows of" in said


def test_a_table_of_labels_alone_or_of_rows_alone_is_refused(predict, changed):
    query = changed.drop(columns="default")
    assert "has no column 'default'" in predict(query, query, status=2)[1]
    assert "'income'" in predict(query, changed[["loan", "default"]], status=2)[1]
