"""Queries that have gone wrong in known ways."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, Ridge

import tabscope


@pytest.fixture
def audit(loans):
    def run(query=lambda q: q, context=lambda c: c, target="default", **options):
        return tabscope.audit(
            context(loans(400)), target, query(loans(250, 1)), **options
        ).to_dict()

    return run


def codes(data):
    return {flag["code"]: flag for flag in data["flags"]}


def test_a_sound_query_is_reliable_and_raises_no_flag(audit):
    data = audit()
    assert (data["verdict"], data["flags"]) == ("reliable", [])


@pytest.mark.parametrize(
    "change",
    [
        lambda q: q["income"] / 1000,
        lambda q: q["income"] * 12,
        lambda q: 0 * q["income"],
        lambda q: q["income"].to_numpy()[::-1],
    ],
    ids=["in thousands", "per year", "zeroed", "shuffled"],
)
def test_a_broken_column_is_degraded_named_first_and_estimated(audit, change):
    data = audit(lambda q: q.assign(income=change(q)))
    assert (data["verdict"], data["attribution"]["columns"][0]["name"]) == ("degraded", "income")
    assert "'income'" in data["reasons"][0]
    truth = data["observed"]["value"]
    assert abs(data["estimate"]["value"] - truth) < 0.6 * abs(
        data["baselines"]["cross_validation"] - truth
    )


def test_a_broken_column_that_does_not_matter_is_only_mentioned(audit):
    data = audit(lambda q: q.assign(age=45).drop(columns="default"))
    assert data["verdict"] == "reliable"
    assert any("'age' has one value" in reason for reason in data["reasons"])


def test_an_easier_population_is_not_degraded(loans):
    rich = loans(1000, 1).query("income > 45000")
    data = tabscope.audit(loans(400), "default", rich).to_dict()
    assert data["verdict"] == "reliable"
    assert data["estimate"]["value"] < data["baselines"]["cross_validation"] - 0.02


@pytest.mark.parametrize("target", ["default", "spending"])
def test_shuffled_labels_are_unreliable(audit, target):
    data = audit(context=lambda c: c.assign(**{target: c[target].to_numpy()[::-1]}), target=target)
    assert data["verdict"] == "unreliable"


def test_limits_are_the_users_to_set(audit):
    assert audit(max_error=0.02)["verdict"] == "degraded"
    with pytest.raises(tabscope.InputError, match=r"for 5%, give 0\.05"):
        audit(max_error=5)


def test_few_distinct_rows_cannot_be_assessed(audit):
    assert audit(lambda q: pd.concat([q[:5]] * 40))["verdict"] == "cannot_assess"


def test_many_people_with_a_few_yes_or_no_columns_are_not_copies():
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.integers(2, size=(600, 3)), columns=list("abc"))
    people["ill"] = 4 * people["a"] + rng.logistic(size=600) > 2
    assert tabscope.audit(people[:400], "ill", people[400:].iloc[:, :3]).verdict == "reliable"
    copies = pd.concat([people.drop_duplicates(list("abc"))] * 50)
    assert tabscope.audit(copies, "ill", people[400:].iloc[:, :3]).verdict == "cannot_assess"


def test_what_flatters_an_audit_is_flagged_and_said_first(audit, loans):
    overlap = audit(lambda q: pd.concat([q[:200], loans(400)[:30]]))
    assert codes(overlap)["overlap"]["rows"] == list(range(200, 230))
    leak = audit(*[lambda t: t.assign(loss=(t["default"] == "yes") * t["debt"])] * 2)
    assert codes(leak)["target_leak"]["columns"] == ["loss"]
    assert "gives the target away" in leak["reasons"][0]
    twice = tabscope.audit(pd.concat([loans(150)] * 3), "default").to_dict()
    assert codes(twice).keys() & {"duplicates", "overlap"} == {"duplicates"}


def test_untidy_tables_run_with_a_flag_each(audit):
    def query(q):
        q = q.astype({"debt": object}).assign(income=np.nan, branch=1)
        q.loc[3, "debt"], q.loc[4, "debt"], q.loc[5, "region"] = "n.k.", np.inf, "West"
        return q.iloc[:, ::-1]

    data = audit(query, lambda c: c.assign(default=[None, "odd", "YES", *c["default"][3:]]))
    found = {code: (flag["columns"], flag["rows"]) for code, flag in codes(data).items()}
    assert found.items() >= {
        "empty_in_query": (["income"], []),
        "unparsed": (["debt"], [3, 4]),
        "unseen_category": (["region"], [5]),
        "no_label": (["default"], [0]),
        "rare_class": (["default"], [1]),
        "merged_labels": (["default"], [2]),
        "extra_columns": (["branch"], []),
        "reordered_columns": ([], []),
    }.items()  # fmt: skip
    assert data["verdict"] == "degraded"


def test_groups_expose_a_model_that_only_recognises_customers():
    rng = np.random.default_rng(0)
    customer = np.arange(480) // 8
    x = rng.standard_normal((60, 4))[customer] + 0.02 * rng.standard_normal((480, 4))
    table = pd.DataFrame(x).assign(customer=customer, y=rng.integers(2, size=60)[customer])
    assert tabscope.audit(table, ignore="customer").estimate["value"] < 0.1
    grouped = tabscope.audit(table, group="customer")
    assert (grouped.verdict, grouped.estimate["value"] > 0.25) == ("unreliable", True)


def test_time_holds_out_the_latest_rows(loans):
    table = loans(200).assign(
        day=pd.date_range("2024-01-01", periods=200)[::-1].strftime("%d/%m/%Y")
    )
    result = tabscope.audit(table, "default", time="day")
    assert result.predictions["row"].tolist() == list(range(50))
    assert result.to_dict()["provenance"]["settings"]["folds"] == "time"


def test_the_long_tail_of_a_category_is_not_drift(audit):
    def with_job(table):
        return table.assign(
            job=[f"job{n}" for n in np.random.default_rng(len(table)).zipf(1.35, len(table))]
        )

    data = audit(with_job, with_job)
    assert len(codes(data)["unseen_category"]["rows"]) > 30
    assert not any(column["changed"] for column in data["attribution"]["columns"])


def test_choosing_safer_loans_is_not_called_a_fault(loans):
    table = loans(1500, 1).drop(columns="default")
    for safer in (table.query("income > 55000"), table.query("debt < 0.22")):
        data = tabscope.audit(loans(400), "default", safer).to_dict()
        assert data["verdict"] != "degraded"
        assert not any(column["fault"] for column in data["attribution"]["columns"])


def test_a_change_of_units_is_named_with_its_fix_and_its_gain(audit, loans):
    data = audit(lambda q: q.assign(income=q["income"] / 1000))
    column = data["attribution"]["columns"][0]
    assert column["fix"] == "multiply by 1,000"
    gain = data["observed"]["value"] - audit()["observed"]["value"]
    assert column["gain"] == pytest.approx(gain, abs=0.08)


def test_a_difference_that_may_do_harm_is_uncertain_until_labels_settle_it(loans):
    def older(table):
        return table.assign(
            spending=table["spending"] * 1.25, age=table["age"] + 15, debt=table["debt"] + 0.04
        )

    query = older(loans(400, 1))
    first = tabscope.audit(loans(400), "default", query.drop(columns="default"))
    assert (first.verdict, "labels should settle it" in first.reasons[1]) == ("uncertain", True)
    asked = query.index.isin(first.rows_to_label(first.to_dict()["labels_needed"]))
    reversed_rule = query["default"].map({"yes": "no", "no": "yes"})
    again = tabscope.audit(loans(400), "default", query.assign(default=reversed_rule.where(asked)))
    assert again.verdict == "degraded"
    assert again.estimate == first.estimate


def test_labels_that_prove_failure_decide_the_verdict(audit):
    data = audit(lambda q: q.assign(default=q["default"].map({"yes": "no", "no": "yes"})))
    assert (data["verdict"], data["estimate"]["value"] < 0.2) == ("degraded", True)


def test_a_rise_that_chance_explains_is_not_degraded(loans):
    query = loans(40, 1)
    wrong = tabscope.audit(loans(400), "default", query).predictions["prediction"]
    wrong[:10] = wrong[:10].map({"yes": "no", "no": "yes"})
    data = tabscope.audit(loans(400), "default", query.assign(default=wrong)).to_dict()
    assert data["observed"]["value"] > data["baselines"]["cross_validation"] + 0.05
    assert data["verdict"] != "degraded"


def test_rows_of_one_customer_are_not_taken_for_a_shift():
    def customers(rng, first, count):
        own = rng.normal(size=(count, 3)).repeat(12, 0)
        table = pd.DataFrame(
            own + [0, 0, 0.3] * rng.normal(size=own.shape), columns=["p", "q", "r"]
        )
        y = table.p + table.r + 0.5 * rng.normal(size=len(table)) > 0
        return table.assign(customer=np.arange(first, first + count).repeat(12), y=y)

    rngs = map(np.random.default_rng, range(5))
    pairs = [(customers(rng, 0, 80), customers(rng, 80, 25).drop(columns="y")) for rng in rngs]
    verdicts = [
        tabscope.audit(context, "y", query, group="customer").verdict for context, query in pairs
    ]
    assert verdicts.count("reliable") >= 4


@pytest.mark.parametrize("model", ["builtin", Ridge()])
def test_a_skewed_target_that_is_learned_is_not_unreliable(model):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 3))
    table = (
        pd.DataFrame(x)
        .add_prefix("x")
        .assign(y=np.exp(0.5 * x[:, 0] + 1.2 * rng.normal(size=2000)))
    )
    assert tabscope.audit(table, "y", model=model).verdict != "unreliable"


@pytest.fixture(scope="module")
def calls():
    """Four in a hundred say yes, mostly after a long call."""
    rng = np.random.default_rng(0)
    length = np.exp(rng.normal(5, 0.8, 3500))
    yes = rng.logistic(size=3500) + 2.2 * np.log(length) > 15.4
    return pd.DataFrame({"length": length.round(), "age": rng.integers(20, 70, 3500), "y": yes})


def test_a_fall_in_recall_of_a_rare_class_is_not_reliable(calls):
    query = calls[2000:].assign(length=(calls["length"] * 0.6).round())
    data = tabscope.audit(calls[:2000], "y", query.drop(columns="y"), threshold=0.1).to_dict()
    assert data["verdict"] in ("uncertain", "degraded")
    assert any("recall" in reason for reason in data["reasons"][:3])
    assert "log loss" in next(reason for reason in data["reasons"] if "learns" in reason)


def test_the_rows_likeliest_to_be_mislabelled_are_not_just_the_rare_class(calls):
    context = calls[:2000].copy()
    longest = context.query("y")["length"].nlargest(3).index
    context.loc[longest, "y"] = False
    found = tabscope.audit(context, "y", calls[2000:2200]).to_dict()["attribution"]["context_rows"]
    rows = [entry["row"] for entry in found]
    assert len(set(longest) & set(rows)) >= 2
    assert context["y"][rows].mean() < 0.5


def test_a_model_far_better_than_the_judge_is_not_held_to_the_judges_doubt():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((500, 12))
    table = pd.DataFrame(x).assign(y=x.sum(1) + 0.02 * rng.standard_normal(500))
    for y in (table["y"], x.sum(1)):
        data = tabscope.audit(table.assign(y=y), "y", model=LinearRegression()).to_dict()
        assert data["verdict"] == "reliable"
        assert data["estimate"]["value"] == pytest.approx(data["observed"]["value"], abs=0.005)


@pytest.mark.parametrize(
    ("mean", "convert", "fix"),
    [
        (50, lambda f: (f - 32) / 1.8, None),
        (45, lambda f: (f - 32) / 1.8, None),
        (50, lambda f: (f - 32) / 1.8 + 273.15, None),
        (50, lambda f: f**2, None),
        (50, lambda f: f / 3.2808, "multiply by 3.28"),
        (50, lambda f: 1000 * (f + 3), "divide by 1,000"),
    ],
)
def test_a_fix_is_named_only_if_it_would_mend_the_column(mean, convert, fix):
    def table(seed):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame({"heat": rng.normal(mean, 8, 400), "other": rng.normal(size=400)})
        return rows.assign(y=(rows["heat"] - mean) / 2 + rng.logistic(size=400) > 0)

    query = table(1).drop(columns="y")
    result = tabscope.audit(table(0), "y", query.assign(heat=convert(query["heat"])))
    column = result.to_dict()["attribution"]["columns"][0]
    assert (result.verdict, column["name"], column["fix"]) == ("degraded", "heat", fix)
    assert ("To mend" in " ".join(result.reasons)) == (" times " in column["fault"]) == bool(fix)
