"""The loop: ask for a few labels, take them back, and repair."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import tabscope
from tabscope import InputError
from tabscope.models import load_model
from tabscope.tables import ReadOptions, Target, labels, load, sheets

Y = "default"


@pytest.fixture(scope="module")
def context(loans):
    return loans(150)


@pytest.fixture(scope="module")
def query(loans):
    return loans(80, 1)


@pytest.fixture(scope="module")
def blind(context, query):
    return tabscope.audit(context, Y, query.drop(columns=Y))


def flipped(table):
    return table.assign(default=table[Y].map({"yes": "no", "no": "yes"}))


def partly(table, rows, target=Y):
    return table.assign(**{target: table[target].where(table.index.isin(rows))})


def test_labels_count_the_same_however_they_come_and_a_second_round_adds(context, query, blind):
    rows = blind.rows_to_label(12)
    assert (len(set(rows)), blind.with_labels, blind.to_dict()["repair"]) == (12, None, None)
    within = tabscope.audit(context, Y, partly(query, rows))
    sheet = blind.to_label(12).assign(default=query[Y][rows].to_numpy())
    apart = tabscope.audit(context, Y, query.drop(columns=Y), labels=[sheet[:5], sheet[5:]])
    assert (within.with_labels["labels"], within.estimate) == (12, blind.estimate)
    assert (apart.with_labels, apart.metrics) == (within.with_labels, within.metrics)
    assert not set(within.rows_to_label(20)) & set(rows)
    assert sorted(within.rows_to_label(500) + rows) == list(range(80))


def test_all_labels_give_the_truth_decide_the_verdict_and_show_the_repair(context, query, tmp_path):
    result = tabscope.audit(context, Y, flipped(query))
    wrong = (result.predictions["prediction"] != flipped(query)[Y]).mean()
    assert [result.with_labels[end] for end in ("low", "value", "high")] == pytest.approx(
        [wrong] * 3
    )
    repair = result.to_dict()["repair"]
    assert (result.verdict, repair["before"]) == ("degraded", pytest.approx(wrong))
    assert repair["low"] > 0.2
    with pytest.raises(InputError, match="Every row of the query that can be labelled has a label"):
        result.write_to_label(tmp_path / "sheet.csv")


@pytest.mark.parametrize(
    ("meaning", "verdict", "scored"),
    [(None, "uncertain", 40), ("placeholder", "reliable", 40), ("class", "degraded", 80)],
)
def test_a_label_that_is_no_class(context, query, blind, meaning, verdict, scored):
    right = blind.predictions["prediction"].where(query.index < 40, "pending")
    result = tabscope.audit(context, Y, query.assign(default=right), new_labels=meaning)
    assert (result.verdict, result.with_labels["labels"]) == (verdict, scored)
    assert "'pending', in 40 rows" in " ".join(result.reasons + result.to_dict()["notes"])


# ---- The sheet


def joined(query, sheet, id=None):
    """The labels that a sheet gives, by query row."""
    target = Target.fit(load(query, "the context"), Y)
    table = load(query.drop(columns=Y), "the query")
    found = labels.gather(table, False, sheet, target, id, ReadOptions())[0]
    return found["text"].dropna().str.lower().to_dict()


def filled(query, id, rows=(3, 10, 11, 40, 77)):
    sheet = sheets.sheet_for(list(rows), load(query.drop(columns=Y), "the query"), Y, id)
    return sheet.assign(default=query[Y][list(rows)].to_numpy())


SAVED = {
    "Excel": lambda s, path: s.to_excel(path, index=False, engine="openpyxl"),
    "semicolons": lambda s, path: s.to_csv(
        path, index=False, sep=";", decimal=",", encoding="utf-8-sig"
    ),
    "sorted": lambda s, path: s.sort_values("debt").iloc[:, ::-1].to_csv(path, index=False),
    "rounded": lambda s, path: s.round({"debt": 1, "income": 0}).to_csv(path, index=False),
    "shouted": lambda s, path: s.assign(default=s[Y].str.upper() + " ").to_csv(path, index=False),
    "without zeros": lambda s, path: (
        s.astype({"key": int}).drop(columns="row").to_csv(path, index=False)
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_partly_filled_sheet_comes_back_as_people_save_it(query, tmp_path, way):
    query = query.assign(key=[f"{row + 5:05}" for row in query.index])
    sheet, path = filled(query, "key"), tmp_path / ("s.xlsx" if way == "Excel" else "s.csv")
    sheet.loc[[0, 4], Y] = None
    SAVED[way](sheet, path)
    for id in ["key"] if way == "without zeros" else ["key", None]:
        assert joined(query, path, id) == query[Y][[10, 11, 40]].to_dict()


def test_ids_that_a_spreadsheet_rounded_give_way_to_the_row_numbers(query):
    query = query.assign(key=[str(10**17 + row) for row in query.index])
    sheet = filled(query, "key").assign(key="1E+17")
    assert joined(query, sheet, "key") == query[Y][sheet["row"]].to_dict()


def test_a_sheet_of_other_rows_is_not_joined_by_their_numbers(query):
    query = query.assign(key=[f"L{row}" for row in query.index])
    sheet, resorted = filled(query, "key"), query[::-1].reset_index(drop=True)
    with pytest.raises(InputError, match="hold other values than the query's rows"):
        joined(resorted, sheet)
    assert joined(resorted, sheet, "key") == resorted[Y][79 - sheet["row"]].to_dict()


COLUMNS = {
    "categories": lambda rng: rng.choice(list("pqrstu"), 80),
    "flags": lambda rng: 1 * (rng.random(80) < 0.3),
    "booleans": lambda rng: rng.random(80) < 0.3,
    "years": lambda rng: rng.integers(2015, 2025, 80),
    "dates": lambda rng: (
        pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(9, size=80), "D")
    ),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_sheet_is_not_joined_to_a_query_in_another_order(query, tmp_path, kind):
    rng, path = np.random.default_rng(0), tmp_path / "sheet.csv"
    query = query[[Y]].assign(same=1, **{name: COLUMNS[kind](rng) for name in "abcdef"})
    filled(query, None, range(0, 80, 2)).to_csv(path, index=False)
    assert joined(query, path) == query[Y][::2].to_dict()
    for order in (rng.permutation(80), np.r_[:50, 51:80]):
        with pytest.raises(InputError, match="hold other values than the query's rows"):
            joined(query.iloc[order].reset_index(drop=True), path)


def test_two_rows_that_changed_places_get_no_label_and_a_mended_column_is_no_bar(query):
    sheet = filled(query, None, range(40))
    swapped = query.iloc[np.r_[1, 0, 2:80]].reset_index(drop=True)
    assert joined(swapped, sheet) == query[Y][2:40].to_dict()
    assert joined(query.assign(income=query["income"] * 1000), sheet) == query[Y][:40].to_dict()


@pytest.mark.parametrize("answers", [{"checked": "yes"}, {"region": "yes"}, {Y: "unknown"}])
def test_a_sheet_with_answers_in_any_column_is_not_overwritten(blind, tmp_path, answers):
    path = tmp_path / "sheet.csv"
    for count in (10, 20):
        blind.write_to_label(path, count)
    pd.read_csv(path).assign(**answers).to_csv(path, index=False)
    work = path.read_bytes()
    with pytest.raises(InputError, match="holds labels"):
        blind.write_to_label(path)
    assert path.read_bytes() == work


def test_the_unfilled_sheet_of_another_query_is_overwritten(blind, loans, tmp_path):
    filled(loans(80, 2), None).assign(default=None).to_csv(tmp_path / "sheet.csv", index=False)
    blind.write_to_label(tmp_path / "sheet.csv")
    assert len(pd.read_csv(tmp_path / "sheet.csv")) == 30


@pytest.mark.parametrize(
    ("sheet", "id", "message"),
    [
        ({Y: ["no"]}, None, "cannot be joined"),
        ({"row": [80], Y: ["no"]}, None, "No row of the labels is a row of the query"),
        ({"row": [1], "label": ["no"]}, None, "no column 'default'"),
        ({"age": [30], Y: ["no"]}, "age", "names more than one row"),
    ],
)
def test_labels_that_cannot_be_joined_are_explained(query, sheet, id, message):
    with pytest.raises(InputError, match=message):
        joined(query, pd.DataFrame(sheet), id)


def test_a_stored_audit_still_chooses_rows(blind, tmp_path):
    blind.write_json(tmp_path / "a.json")
    sheet = tabscope.Audit.load(tmp_path / "a.json").to_label(7)
    pd.testing.assert_frame_equal(sheet, blind.to_label(7)[["row", Y]])


def test_the_loop_on_the_command_line(run, context, query, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    context.to_csv("c.csv", index=False)
    query.drop(columns=Y).to_csv("q.csv", index=False)
    tables, sheet = ("c.csv", "--target", Y, "--query", "q.csv"), tmp_path / "sheet.csv"
    sheet.write_text(f"row,{Y}\n1,\n")
    assert run("audit", *tables, "--to-label", sheet, "--budget", 40)[0] == 0
    rows = pd.read_csv(sheet)
    assert (len(rows), list(rows)[:3], rows[Y].count()) == (40, ["row", Y, "income"], 0)
    rows.assign(default=flipped(query)[Y][rows["row"]].to_numpy()).to_csv(sheet, index=False)

    work = sheet.read_bytes()
    for taken in (sheet, "q.csv"):
        assert run("audit", *tables, "--to-label", taken, "--json", "a.json")[0] == 2
    assert (sheet.read_bytes(), (tmp_path / "a.json").exists()) == (work, False)

    again = ("--labels", sheet, "--to-label", "more.csv", "--json", "a.json")
    assert run("audit", *tables, *again, "--fail-on", "uncertain")[0] == 3
    assert json.loads((tmp_path / "a.json").read_text())["with_labels"]["labels"] == 40
    assert not set(pd.read_csv("more.csv")["row"]) & set(rows["row"])

    assert run("predict", *tables, "--labels", sheet, "--out", "p.csv")[0] == 0
    wrong = pd.read_csv("p.csv")["prediction"] != flipped(query)[Y]
    assert wrong.drop(rows["row"]).mean() < 0.5


@pytest.mark.parametrize("meaning", [[], ["--new-labels", "class"]])
def test_predict_learns_a_new_class_only_when_told(
    run, context, query, tmp_path, monkeypatch, meaning
):
    monkeypatch.chdir(tmp_path)
    context.to_csv("c.csv", index=False)
    query.to_csv("q.csv", index=False)
    pd.DataFrame({"row": range(9), Y: "fraud"}).to_csv("l.csv", index=False)
    tables = ("c.csv", "--target", Y, "--query", "q.csv", "--labels", "l.csv")
    status, _, said = run("predict", *tables, "--out", "p.csv", *meaning)
    assert (status, "'fraud'" in said) == (0, True)
    assert ("p(fraud)" in pd.read_csv("p.csv")) == bool(meaning)


def test_fail_on_uncertain_is_stricter_than_degraded(run, context, query, tmp_path):
    context.to_csv(tmp_path / "c.csv", index=False)
    query.assign(default="pending").to_csv(tmp_path / "q.csv", index=False)
    command = (
        "audit",
        tmp_path / "c.csv",
        "--target",
        Y,
        "--query",
        tmp_path / "q.csv",
        "--fail-on",
    )
    assert (run(*command, "uncertain")[0], run(*command, "degraded")[0]) == (3, 0)


# ---- adapt


def test_adapting_in_steps_is_adapting_at_once_and_fit_forgets(context, query):
    x, new_x, new_y = context.drop(columns=Y), query.drop(columns=Y), flipped(query)[Y]
    new_y = new_y.mask(query["debt"] > 0.4, "fraud")
    new_x, new_y = (part.loc[query["debt"].sort_values().index] for part in (new_x, new_y))
    once, steps = (tabscope.Classifier().fit(x, context[Y]) for _ in range(2))
    before = once.predict_proba(new_x)
    assert once.adapt(new_x, new_y) is once
    steps = pickle.loads(pickle.dumps(steps.adapt(new_x[:30], new_y[:30]))).adapt(
        new_x[30:], new_y[30:]
    )
    assert steps.classes_.tolist() == ["fraud", "no", "yes"]
    np.testing.assert_array_equal(steps.predict_proba(new_x), once.predict_proba(new_x))
    assert once.score(new_x, new_y) > 0.7
    np.testing.assert_array_equal(once.fit(x, context[Y]).predict_proba(new_x), before)


def test_a_new_class_is_learned_beside_a_long_context_with_a_rare_one():
    rng, network = np.random.default_rng(0), load_model("builtin")
    network.max_context, x, new = 200, rng.normal(size=(3000, 2)), rng.normal(5, size=(40, 2))
    model = tabscope.Classifier(network).fit(x, x[:, 0] > 2.3).adapt(new[:30], [2] * 30)
    assert model.predict(new[30:]).tolist() == [2] * 10


def test_a_regressor_adapts(context, query):
    x, y = query.drop(columns="spending"), query["spending"] + 30_000
    model = tabscope.Regressor().fit(context.drop(columns="spending"), context["spending"])
    assert model.score(x[30:], y[30:]) < 0 < model.adapt(x[:30], y[:30]).score(x[30:], y[30:])


@pytest.mark.parametrize(("y", "message"), [(["yes", None], "in row 1"), ([0, 1], "same type")])
def test_labels_that_cannot_be_learned_leave_the_model_as_it_was(context, y, message):
    model = tabscope.Classifier().fit(x := context.drop(columns=Y), context[Y])
    before = model.predict_proba(x)
    with pytest.raises(InputError, match=message):
        model.adapt(x[:2], y)
    np.testing.assert_array_equal(model.predict_proba(x), before)


# ---- Tiny and degenerate inputs


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("target", "stored", "rows", "labelled"),
    [
        (Y, lambda t: 1 / (1 + (t["income"] / 29_000) ** 5), 1, 1),
        (Y, lambda t: 1.0 * (t[Y] == "yes"), 40, 12),
        (Y, lambda t: 0.0, 40, 1),
        ("spending", lambda t: t["spending"], 40, 12),
        ("spending", lambda t: 9000.0, 40, 1),
    ],
    ids=["one row", "perfect", "constant", "no error", "constant value"],
)
def test_a_degenerate_case_gives_ordered_numbers(context, query, target, stored, rows, labelled):
    context, query = (table.assign(p=stored(table)) for table in (context, query[:rows]))
    query = partly(query, range(labelled), target)
    result = tabscope.audit(context, target, query, predictions="p", segment="region")
    json.dumps(result.to_dict(), allow_nan=False)
    assert result.with_labels["labels"] == labelled
    for entry in (result.estimate, result.with_labels, *result.metrics.values()):
        assert entry["value"] is None or entry["low"] <= entry["value"] <= entry["high"]
    assert len(result.rows_to_label(100)) == rows - labelled
    assert repr(result).startswith(result.verdict.upper()[:6])
