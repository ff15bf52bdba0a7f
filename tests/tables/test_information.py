"""What a column says about the target reaches the model, however it was written."""

import numpy as np
import pandas as pd
import pytest

import tabscope
from tabscope.tables import ReadOptions, load
from tabscope.tables.prepared import Prepared

ROWS = 300


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def prepared(tmp_path):
    def prepare(columns, task=None, na_rep="", **options):
        pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False, na_rep=na_rep)
        return Prepared.of(load(tmp_path / "t.csv", "t", ReadOptions(**options)), "y", task, {})

    return prepare


def error(prepared):
    """Of the built-in model, given two thirds of the rows."""
    x, y = prepared.context.x, prepared.context.y
    return 1 - tabscope.Classifier().fit(x[:200], y[:200]).score(x[200:], y[200:])


@pytest.mark.parametrize(
    "values",
    [
        ("Y", ""),
        ("1", ""),
        ("2024-01-05", ""),
        ("NA", "EU"),
        ("NA", "", "EU"),
        ("N/A", "", "some"),
        ("Aa", "AA"),
        ("Baa", "BAA", "Caa"),
        ("Polish", "polish", "wax"),
        ("mW", "MW", "kW"),
        ("1a", "1", "2", "2a"),
        ("1b", "1", "2", "2b"),
        (str(2**62 + 1), str(2**62 + 2)),
    ],
)
def test_values_that_decide_the_label_stay_apart(rng, prepared, values):
    flag = rng.choice(values, ROWS)
    found = prepared({"x": rng.normal(size=ROWS), "flag": flag, "y": flag == values[0]})
    assert error(found) < 0.05


def test_a_flag_that_goes_blank_in_the_query_is_a_broken_column(rng):
    flag = rng.choice(["Y", None], 500, p=[0.7, 0.3])
    table = pd.DataFrame({"flag": flag, "x": rng.normal(size=500), "y": flag == "Y"})
    query = table[300:].assign(flag=table["flag"].where(rng.random(500) < 0.3))
    found = tabscope.audit(table[:300], "y", query).to_dict()
    assert (found["verdict"], found["attribution"]["columns"][0]["name"]) == ("degraded", "flag")
    assert found["estimate"]["value"] == pytest.approx(found["observed"]["value"], abs=0.15)


@pytest.mark.parametrize("kind", ["flag", "number"])
def test_gaps_that_are_filled_in_the_query_are_a_broken_column(rng, kind):
    gap = rng.random(500) < 0.5
    value = np.ones(500) if kind == "flag" else rng.normal(size=500)
    table = pd.DataFrame({"v": np.where(gap, np.nan, value), "x": rng.normal(size=500), "y": gap})
    found = tabscope.audit(table[:300], "y", table[300:].assign(v=value[300:])).to_dict()
    assert (found["verdict"], found["attribution"]["columns"][0]["name"]) == ("degraded", "v")
    assert found["estimate"]["value"] == pytest.approx(found["observed"]["value"], abs=0.2)


@pytest.mark.parametrize(("before", "after"), [("a", None), (None, "a"), (1, 2), (np.nan, 2)])
def test_a_column_that_was_constant_or_empty_and_is_no_longer_is_flagged(rng, before, after):
    table = pd.DataFrame({"v": [before] * 30, "x": rng.normal(size=30), "y": [0, 1] * 15})
    found = Prepared.of(load(table, "t"), "y", None, {})
    query = load(table.assign(v=[before, after] * 15), "q")
    assert not found.flags
    assert [f["code"] for f in found.preparation.encode(query).flags] == ["constant_in_context"]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        (["Yes", "yes", "NO", "no"], False),
        (["North", "north", "SOUTH", "South"], False),
        (["Aa", "AA", "b"], True),
    ],
)
def test_case_that_says_nothing_is_ignored_and_named_if_it_might_be_meant(
    rng, prepared, values, named
):
    columns = {"v": rng.choice(values, ROWS), "y": rng.integers(2, size=ROWS)}
    found = prepared(columns)
    assert len(found.preparation.columns[0].categories) == 2
    assert bool(found.doubts) == named
    assert all("'AA', 'Aa'" in doubt and "--case keep" in doubt for doubt in found.doubts)
    assert len(prepared(columns, case="keep").preparation.columns[0].categories) == len(values)


@pytest.mark.parametrize(
    "classes", [["APAC", "EU", "NA"], ["AA", "Aa", "aa"], ["hId", "had", "hid"]]
)
def test_classes_that_the_features_tell_apart_are_kept(rng, prepared, classes):
    x = rng.normal(size=ROWS)
    found = prepared({"x": x, "y": np.array(classes)[np.digitize(x, [-0.4, 0.4])]})
    assert (found.target.classes, len(found.context.y), found.doubts) == (classes, ROWS, [])


def test_labels_that_one_office_types_otherwise_are_still_one_class(rng, prepared):
    office, y = rng.integers(2, size=ROWS), rng.choice(["approved", "declined"], ROWS)
    found = prepared({"office": office, "y": np.where(office, np.char.upper(y), y)})
    assert len(found.target.classes) == 2


def test_na_among_answers_is_a_missing_label_and_says_so(rng, prepared):
    x = rng.normal(size=ROWS)
    columns = {"x": x, "y": np.array(["NO", "YES", "NA"])[np.digitize(x, [0, 1])]}
    assert prepared(columns).target.classes == ["NO", "YES"]
    assert "--na value" in prepared(columns).doubts[0]
    assert prepared(columns, na="value").target.classes == ["NA", "NO", "YES"]


@pytest.mark.parametrize(
    ("gap", "na_rep", "options", "categories", "remedy"),
    [
        (np.nan, "", {}, 3, None),
        (np.nan, "NA", {}, 2, "--na value"),
        (0, "", {}, 3, "--na gap"),
        (0, "", {"na": "gap"}, 2, None),
    ],
)
def test_na_among_codes_follows_how_the_file_writes_gaps(
    rng, prepared, gap, na_rep, options, categories, remedy
):
    columns = {"country": rng.choice(["ZA", "NA", "BW"], ROWS), "x": rng.choice([1, 2, gap], ROWS)}
    found = prepared(columns | {"y": rng.integers(2, size=ROWS)}, na_rep=na_rep, **options)
    assert len(found.preparation.columns[0].categories) == categories
    assert [remedy in doubt for doubt in found.doubts] == [True] * bool(remedy)


WRITTEN = {
    "duration": lambda a: str(pd.Timedelta(a * 97, "s")),
    "python duration": lambda a: str(pd.Timedelta(a * 97, "s").to_pytimedelta()),
    "ISO duration": lambda a: pd.Timedelta(a * 97, "s").isoformat(),
    "spelt duration": lambda a: f"{a // 60}h {a % 60}m" if a >= 60 else f"{a} min",
    "clock": lambda a: f"{a // 60:02}:{a % 60:02}",
    "twelve hours": lambda a: f"{pd.Timestamp(a * 60, unit='s'):%I:%M %p}",
    "race times": lambda a: f"{a // 720}:{a * 5 // 60 % 60:02}:{a * 5 % 60:02}".removeprefix("0:"),
    "rupees": lambda a: f"₹{a:,}",
    "Rs": lambda a: f"Rs. {a}",
    "reais": lambda a: f"R$ {a},50",
    "currency code": lambda a: f"USD {a}",
    "code after": lambda a: f"{a}.00 CHF",
    "two currencies": lambda a: f"{'EUR' if a % 2 else 'USD'} {a}",
    "unit": lambda a: f"{a} kg",
    "mixed units": lambda a: f"{a} g" if a < 1000 else f"{a / 1000} kg",
    "multiples": lambda a: f"${a}k" if a < 1000 else f"${a / 1000}M",
    "degrees": lambda a: f"{a - 300}°C",
    "area": lambda a: f"{a} m²",
    "unknown unit": lambda a: f"{a} mmHg",
    "plural": lambda a: f"{a} parcel{'s' * (a % 3 > 0)}",
    "pair": lambda a: f"{a % 7}/{a}",
    "sentence": lambda a: f"about {a} or so",
    "keyword": lambda a: f"call {a % 97} on {a % 89}: {'refund' if a > 700 else 'thanks'}",
    "prefix": lambda a: f"{'EU' if a > 700 else 'US'}-{a * 7919 % 100_003}",
    "gap in remarks": lambda a: f"it was {a * 7919 % 100_003}" if a > 700 else "",
}


@pytest.mark.parametrize("way", WRITTEN)
def test_a_column_that_predicts_is_used_however_it_is_written(rng, prepared, way):
    amount = rng.permutation(1400)[:ROWS] + 10
    written = [WRITTEN[way](int(a)) for a in amount]
    assert error(prepared({"v": written, "z": rng.normal(size=ROWS), "y": amount > 700})) < 0.08


@pytest.mark.parametrize(
    ("name", "shuffled", "used"),
    [
        ("rank", True, True),
        ("day", False, True),
        ("risk_index", True, True),
        ("order_no", False, False),
        ("Id", True, False),
    ],
)
def test_a_run_of_numbers_that_predicts_is_used_unless_it_is_plainly_an_id(
    rng, prepared, name, shuffled, used
):
    run = rng.permutation(ROWS) if shuffled else np.arange(ROWS)
    found = prepared({name: run, "x": rng.normal(size=ROWS), "y": run > 150})
    assert found.preparation.columns[0].used == used
    assert repr(name) in found.doubts[0]


def test_identifiers_and_remarks_that_say_nothing_stay_out(prepared):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        words = rng.choice([a + b for a in "abcdefgh" for b in "aeiou"], (ROWS, 5))
        columns = {"n": rng.permutation(ROWS), "code": [f"T{n}" for n in rng.permutation(ROWS)]}
        columns |= {"remark": list(map(" ".join, words)), "x": rng.normal(size=ROWS)}
        found = prepared(columns | {"y": rng.integers(2 + seed % 5, size=ROWS)})
        assert [column.name for column in found.preparation.used] == ["x"]


def test_a_dozen_codes_are_a_regression_with_a_note(rng, prepared):
    columns = {"x": rng.normal(size=ROWS), "y": rng.integers(12, size=ROWS)}
    assert "--task classification" in prepared(columns).doubts[0]
    assert not prepared(columns, task="regression").doubts
    assert not prepared(columns | {"y": rng.integers(500, size=ROWS)}).doubts


@pytest.mark.parametrize(
    "classes", [["01", "02"], ["01", "1"], ["10 mg", "20 mg"], [str(2**62 + 1), str(2**62 + 2)]]
)
def test_classes_keep_their_digits_and_units(rng, prepared, classes):
    found = prepared({"x": rng.normal(size=40), "y": classes * 20})
    assert (found.target.classes, found.context.y.tolist()) == (classes, [0, 1] * 20)
