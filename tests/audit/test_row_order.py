"""Unless time or group says that it matters, the order of the rows changes no finding."""

import numpy as np
import pandas as pd
import pytest

import tabscope
from tabscope.core.sample import Sample


def related(count, seed):
    """Four columns that move together, of which `a` decides the label."""
    rng = np.random.default_rng(seed)
    common = rng.normal(size=count)
    rows = pd.DataFrame({name: common + 0.4 * rng.normal(size=count) for name in "abcd"})
    rows["score"] = 1 / (1 + np.exp(-4 * rows["a"]))
    return rows.assign(y=1 * (rng.random(count) < rows["score"]))


def findings(result):
    data = result.to_dict()
    changed = {c["name"]: c["fault"] for c in data["attribution"]["columns"] if c["changed"]}
    return data["verdict"], changed, [(flag["code"], len(flag["rows"])) for flag in data["flags"]]


@pytest.fixture(scope="module")
def auditor():
    return tabscope.Auditor(related(1000, 0), predictions="score")


def test_a_shuffle_of_the_rows_does_not_depend_on_the_order_that_they_came_in():
    rng = np.random.default_rng(0)
    for _ in range(20):
        x = rng.choice([np.nan, 0, 1, -2.5, 1e12], size=(50, 3))
        rows = Sample.of_numbers(x, rng.integers(2, size=50), 2)
        sides = [rows, rows.take(rng.permutation(50))]
        first, second = (side.take(side.shuffled(np.random.default_rng(1))) for side in sides)
        np.testing.assert_array_equal(np.c_[first.x, first.y], np.c_[second.x, second.y])


def test_a_bad_join_is_found_wherever_it_begins(auditor):
    query = related(9000, 1).drop(columns="y")
    query.loc[4000:, "a"] = np.random.default_rng(0).permutation(query["a"][4000:])
    query["score"] = 1 / (1 + np.exp(-4 * query["a"]))
    verdict, changed, _ = findings(auditor.audit(query))
    assert (verdict, list(changed)) == ("degraded", ["a"])


def test_a_sorted_query_has_not_drifted_and_has_the_same_estimate(auditor):
    query = related(9000, 1).drop(columns="y")
    plain, in_order = auditor.audit(query), auditor.audit(query.sort_values("a"))
    assert findings(plain) == findings(in_order) == ("reliable", {}, [])
    assert in_order.estimate["value"] == pytest.approx(plain.estimate["value"])


def test_a_count_of_days_moves_on_in_any_order_but_hours_in_other_units_do_not():
    context = related(1000, 0).assign(
        day=np.arange(1000) // 10, hours_per_week=lambda t: 40 + 5 * t["b"]
    )
    query = related(200, 1).assign(
        day=99 + np.arange(200) // 4, hours_per_week=lambda t: 40 + 5 * t["b"]
    )
    query = query.drop(columns="y")
    for rows in (context, context.sample(frac=1, random_state=0)):
        auditor = tabscope.Auditor(rows, predictions="score")
        assert findings(auditor.audit(query)) == ("reliable", {}, [])
        in_minutes = query.assign(hours_per_week=60 * query["hours_per_week"])
        assert list(findings(auditor.audit(in_minutes))[1]) == ["hours_per_week"]
