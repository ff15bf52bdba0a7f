"""The distributions of changed columns, and the maps of both tables: right, and giving no row away."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from slow_twins import counted_from_labels

import tabscope
from tabscope.auditing.sections import bins


def table(found):
    return {b.label: (b.context, b.query) for b in found}


def stored(result):
    return {
        d["column"]: (d["measure"], {b["label"]: (b["context"], b["query"]) for b in d["bins"]})
        for d in result.to_dict()["distributions"]
    }


def of_values(context, query, scale):
    sides = (pd.Series(side).value_counts() for side in (context, query))
    return bins.of_values(bins.side_by_side(*sides), scale)


def drawn_values(rng):
    size = rng.choice([0, 3, 20, 60, 500])
    values = [
        rng.standard_normal(size),
        np.exp(2 * rng.standard_normal(size)),
        rng.standard_cauchy(size),
        rng.poisson(rng.choice([1, 30]), size).astype(float),
        np.where(rng.random(size) < 0.4, 0, rng.random(size)),
    ][rng.integers(5)]
    return values * 10.0 ** rng.choice([-3, 0, 0, 4]) + rng.choice([0, 0, -50])


@pytest.mark.parametrize("seed", range(200))
def test_each_bin_holds_what_its_label_says_and_never_only_a_few_rows(seed):
    rng = np.random.default_rng(seed)
    context, query = drawn_values(rng), drawn_values(rng)
    found = of_values(context, query, bins.NUMBERS)
    assert len(found) <= 18
    assert [b.context for b in found] == counted_from_labels(found, context)
    assert [b.query for b in found] == counted_from_labels(found, query)
    assert sum(b.context + b.query for b in found) == len(context) + len(query)
    assert not [b for b in found if b.kind != "pooled" and 0 < max(b.context, b.query) < 5]


def test_an_extreme_value_leaves_no_trace():
    values = np.sort(np.random.default_rng(0).normal(50, 10, 300))
    wild = np.r_[-7e5, values[1:-1], 1.7e308]
    assert of_values(values, wild, bins.NUMBERS) == of_values(values, values, bins.NUMBERS)


def test_a_code_for_a_gap_stands_alone_and_does_not_squash_the_rest():
    ages = np.random.default_rng(0).uniform(20, 70, 200)
    found = table(of_values(ages, np.r_[ages[:180], [-999] * 20], bins.NUMBERS))
    assert next(iter(found.items())) == ("exactly -999", (0, 20))
    assert "30 to 35" in found


@pytest.mark.parametrize(
    ("span", "label"),
    [
        ("8h", "2024-03-01 02:00 to 2024-03-01 03:00"),
        ("8D", "2024-03-03 to 2024-03-04"),
        ("700D", "2024-07 to 2024-10"),
        ("14000D", "2030 to 2035"),
    ],
)
def test_dates_are_cut_by_the_calendar(span, label):
    dates = pd.Series(pd.Timestamp("2024-03-01") + pd.Timedelta(span) * np.linspace(0, 1, 400))
    seconds = (dates - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    low, high = map(pd.Timestamp, label.split(" to "))
    rows = dates.between(low, high, "left").sum()
    assert table(of_values(seconds, seconds, bins.DATES))[label] == (rows, rows)


def test_rare_levels_are_pooled_and_one_that_moved_is_kept():
    context = pd.Series([*"abcdefghijkl" * 20, *["small"] * 5, "only Ann", None])
    query = pd.Series([*"abcdefghijkl" * 10, *["small"] * 50, *["fresh"] * 30, "only Bob"])
    found = bins.of_levels(
        bins.side_by_side(context.value_counts(), query.value_counts()), str.upper
    )
    assert table(found).items() >= {"SMALL": (5, 50), "FRESH": (0, 30)}.items()
    assert [(b.label, b.context, b.query) for b in found[8:]] == [
        ("7 other values", 121, 60),
        ("1 new value", 0, 1),
    ]
    assert [b.label for b in found if b.kind == "new"] == ["FRESH"]


@pytest.fixture(scope="module")
def untidy(loans):
    context, query = loans(200), loans(100, 1).drop(columns="default")
    context["note"] = [f"case {n} is {w} now" for n, w in enumerate(context["default"])]
    query["note"] = [f"case {n} is yes now" for n in range(100)]
    context["opened"] = pd.date_range("2024-01-01", periods=200)
    query["opened"] = pd.Series(pd.date_range("2024-08-01", periods=100)).where(query.index < 40)
    query["region"] = ["Atlantis", *[" NORTH"] * 59, *["New <West>"] * 40]
    query["income"] /= 1000
    query["debt"] += 0.2
    for side in (context, query):
        side["debt"] = side["debt"].map("{:.1%}".format)
        side["income"] = side["income"].map("${:,.2f}".format)
    query.loc[:2, "income"] = "refused"
    return context, query, tabscope.audit(context, "default", query)


def test_columns_are_shown_in_their_own_units_and_names(untidy):
    context, query, result = untidy
    found = stored(result)
    assert found.keys() == {"income", "debt", "region", "opened", "note"}
    assert (found["income"][0], found["income"][1]["unreadable"]) == ("in $", (0, 3))
    debts = (side["debt"].str[:-1].astype(float) for side in (context, query))
    rows = tuple(side.between(40, 50, "left").sum() for side in debts)
    assert (found["debt"][0], found["debt"][1]["40 to 50"]) == ("in %", rows)
    regions = context["region"].value_counts()
    assert found["region"][1] == {
        "North": (regions["North"], 59),
        "South": (regions["South"], 0),
        "East": (regions["East"], 0),
        "New <West>": (0, 40),
        "1 new value": (0, 1),
    }
    assert found["opened"][1].items() >= {"2024-02 to 2024-03": (29, 0), "gaps": (0, 60)}.items()
    assert found["note"][0] in ("has yes", "has no")


def test_the_page_draws_them_and_names_no_rare_cell(untidy):
    page = untidy[2].to_html()
    assert re.search(r"New &lt;West&gt; <small[^>]*>new</small>.*?</i></td>.*?</i>40%", page, re.S)
    assert page.count('<table class="bins">') == 5
    assert not re.search("Atlantis|refused", page + json.dumps(untidy[2].to_dict()))


def test_a_short_query_has_no_distributions(loans):
    result = tabscope.audit(loans(100), "default", loans(19, 1).assign(income=7.5))
    assert (stored(result), "<h3>income</h3>" in result.to_html()) == ({}, True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data["distributions"][0]["bins"].pop(),
        lambda data: data["distributions"][0]["bins"][0].update(query=-1),
        lambda data: data["layer_maps"]["query"]["tint"].pop(),
        lambda data: data["layer_maps"]["context"]["layers"].reverse(),
    ],
)
def test_damage_to_the_pictures_is_refused(untidy, tmp_path, damage):
    damage(data := untidy[2].to_dict())
    (tmp_path / "a.json").write_text(json.dumps(data))
    with pytest.raises(tabscope.InputError, match="is damaged"):
        tabscope.Audit.load(tmp_path / "a.json")


def rare_defaults(rows, seed, shift=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((rows, 3)), columns=["risk", "a", "b"])
    frame[["a", "b"]] += shift
    return frame.assign(y=np.where(2 * frame["risk"] + rng.logistic(size=rows) > 5, "yes", "no"))


def neighbours_from_the_other_table(maps):
    rows = maps["random_rows"]
    points = np.vstack([maps[side]["points"][0][:rows] for side in ("context", "query")])
    distances = np.square(points[:, None] - points).sum(-1) + 1e9 * np.eye(2 * rows)
    return np.mean((distances.argsort(1)[:, :5] < rows) != (np.arange(2 * rows) < rows)[:, None])


def test_the_maps_show_a_rare_class_and_part_only_tables_that_differ():
    context = rare_defaults(2000, 0)
    same, moved = (
        tabscope.audit(context, "y", rare_defaults(800, 1, shift)).to_dict()["layer_maps"]
        for shift in (0, 1.5)
    )
    positives = (context["y"] == "yes").sum()
    assert positives < 0.04 * len(context)
    assert sum(same["context"]["tint"]) >= positives // 5  # all of one fold's
    assert sum(same["query"]["tint"]) >= 12
    assert set(same["query"]["tint"][same["random_rows"] :]) == {1}
    assert (same["parted"], moved["parted"]) == (False, True)
    assert neighbours_from_the_other_table(same) == pytest.approx(0.5, abs=0.07)
    assert neighbours_from_the_other_table(moved) < 0.35
