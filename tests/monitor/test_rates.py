"""Seeded simulations of how often the monitor alarms."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import signal, special, stats

import tabscope
from tabscope.estimation.fitted_context import FittedContext
from tabscope.models import load_model
from tabscope.models.in_context import InContext
from tabscope.monitor import alarm
from tabscope.report import terminal
from tabscope.report.timeline import windows_summary
from tabscope.tables import load
from tabscope.tables.prepared import Prepared


def test_false_alarms_agree_with_the_stated_rate(loans):
    model, p_values = load_model("builtin"), []
    for seed in range(40):
        branch = np.random.default_rng(seed).zipf(1.5, 550).astype(str)  # many are never seen again
        table = load(loans(550, seed).assign(branch=np.char.add("b", branch)), "the stream")
        prepared = Prepared.of(table.take(np.arange(150)), "default", None, {})
        fitted, rng = (
            FittedContext.of(InContext(model), prepared.context, seed),
            np.random.default_rng(seed),
        )
        windows = np.split(prepared.preparation.encode(table).x[150:], 10)
        p_values += [
            alarm.examine(fitted, fitted.context.query(x), 0.05, rng).p_value for x in windows
        ]
    for rate in (0.05, 0.2):
        assert stats.binomtest(int(np.sum(np.array(p_values) <= rate)), 400, rate).pvalue > 0.01


def stream_of(kind, rows, seed, first=0):
    """Rows in runs of time, or in groups of eight, that are alike in a column and in their luck."""
    rng, place = np.random.default_rng(seed), first + np.arange(rows)
    if kind == "group":
        shared = rng.normal(size=(rows, 2))[(place - first) // 8]
    else:
        shared = 0.6 * signal.lfilter([1], [1, -0.8], rng.normal(size=(rows, 2)), axis=0)
    a, b, c = 0.7 * shared[:, 0] + 0.7 * rng.normal(size=rows), *rng.normal(size=(2, rows))
    p = special.expit(2 * a + 2 * b)
    y = special.expit(2 * a + 2 * b + 0.5 * shared[:, 1]) > rng.random(rows)
    table = pd.DataFrame({"a": a, "b": b, "c": c, "p": p, "y": y})
    if kind == "group":
        return table.assign(customer=place // 8)
    return table.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(3 * place, "h"))


def watching(kind, seed, rows=1000, **more):
    roles = {"group": {"group": "customer"}, "time": {"time": "day"}}[kind]
    options = {"predictions": "p", "positive": True} | roles | more
    return tabscope.Monitor(stream_of(kind, rows, seed), "y", **options)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["time", "group"])
def test_related_rows_alarm_at_the_stated_rate_and_when_a_column_moves(kind):
    quiet, moved = [], []
    for seed in range(12):
        watcher = watching(kind, seed, 800, false_alarm_rate=0.1)
        rows = stream_of(kind, 2000, 100 + seed, 800).drop(columns="y")
        quiet += watcher.update(rows[:1600])
        moved += watcher.update(rows[1600:1800].assign(c=lambda t: t.c + 1))
        moved += watcher.update(rows[1800:].assign(a=lambda t: t.a + 1))
    assert stats.binomtest(sum(w.alarm for w in quiet), len(quiet), 0.1).pvalue > 0.05
    assert sum(w.kind == "performance" for w in quiet) <= 1
    assert sum(w.alarm for w in moved) >= 22


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["rows", "time", "group"])
def test_the_sample_of_a_long_window_alarms_at_the_stated_rate_and_when_a_column_moves(kind):
    def rows_of(count, seed, first=0):
        if kind == "rows":  # one of each group
            return stream_of("group", 8 * count, seed)[::8].drop(columns="customer")
        return stream_of(kind, count, seed, first)

    def alarms(watcher, rows):
        assessor, query = watcher._reference.fit(), watcher._inputs.read_query(rows).sample
        prediction = assessor.predict(query)
        drawn = assessor.queries.design.draw(np.arange(len(rows)), prediction)
        sample = replace(query.take(drawn.rows), weights=drawn.weights, plain=drawn.plain)
        rng = np.random.default_rng(0)
        return (
            alarm.examine(assessor.fitted, sample, 0.1, rng, prediction[drawn.rows]).p_value <= 0.1
        )

    quiet, moved = [], []
    roles = {"group": {"group": "customer"}, "time": {"time": "day"}, "rows": {}}[kind]
    for seed in range(20):
        watcher = tabscope.Monitor(rows_of(600, seed), "y", predictions="p", seed=seed, **roles)
        rows = rows_of(30_000, 100 + seed, 600)
        quiet.append(alarms(watcher, rows))
        moved.append(alarms(watcher, rows.assign(c=rows["c"] + 0.5)))
    assert stats.binomtest(sum(quiet), len(quiet), 0.1).pvalue > 0.02
    assert all(moved)


@pytest.mark.parametrize(
    ("kind", "quiet"), [("time", 3), pytest.param("group", 200, marks=pytest.mark.slow)]
)
def test_the_monitor_catches_a_small_lasting_rise_and_nothing_before_it(kind, quiet):
    watcher, rng = watching(kind, 0), np.random.default_rng(0)
    rows = stream_of(kind, 200 * (quiet + 20), 1, 1000)
    before = watcher.update(rows[: 200 * quiet])
    assert not any(w.lasting_since is not None for w in before)
    assert sum(w.kind == "performance" for w in before) <= 0.05 * quiet

    later, limit = rows[200 * quiet :].copy(), watcher.to_dict()["reference"]["limit"]
    right = np.flatnonzero(later["y"] == (later["p"] > 0.5))
    spoilt = rng.permutation(right)[: len(right) - round((1 - limit - 0.03) * len(later))]
    later["y"] ^= np.isin(np.arange(len(later)), spoilt)
    after = (watcher.update(later[at : at + 200])[0] for at in range(0, 4000, 200))
    caught = next(w for w in after if w.lasting_since is not None)
    assert (caught.kind, caught.verdict) == ("performance", "degraded")
    assert "above its limit" in caught.reasons[0]
    assert [entry["state"] for entry in caught.limits] == ["broken"]
    assert (caught.metrics["error_rate"]["state"], caught.labels_needed) == ("broken", None)
    codes = [reason["code"] for reason in caught.reason_codes]
    assert codes[0] == "lasting_rise"
    assert not {"limit_met", "limit_in_doubt", "labels_needed"} & set(codes)
    printed = terminal.plain(windows_summary([vars(caught)], 200))
    assert f"at most {limit:.1%}: not met" in printed


def test_an_error_exactly_at_the_limit_is_not_past_it():
    def rows(count, wrong, seed):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal(count)
        missed = rng.permutation(count) < wrong
        return pd.DataFrame({"x": x, "p": np.where(x > 0, 0.82, 0.18), "y": (x > 0) ^ missed})

    watcher = tabscope.Monitor(rows(300, 54, 0), "y", 100, predictions="p", tolerance=0.05)
    assert 0.2299 < watcher.to_dict()["reference"]["limit"] < 0.23  # 0.18 + 0.05
    windows = [watcher.update(rows(100, wrong, wrong))[0] for wrong in (80, 23, 24)]
    assert [window.kind for window in windows] == ["performance", None, "performance"]
