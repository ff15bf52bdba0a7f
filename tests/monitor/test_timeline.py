"""What the timeline's page and its summary say."""

import copy
import html
import re

import numpy as np
import pytest

import tabscope
from tabscope.core.results import amount
from tabscope.report import standing, terminal, timeline_plots
from tabscope.report.timeline import monitor_page, windows_summary


@pytest.fixture(scope="module")
def made(loans):
    context, batch = (loans(120, s).assign(guess=lambda t: 0.38 * t.income) for s in (0, 1))
    monitor = tabscope.Monitor(context, "spending", window=60, predictions="guess")
    monitor.update(batch.drop(columns="spending"))
    return monitor.to_dict()


@pytest.fixture
def timeline(made):
    timeline = copy.deepcopy(made)
    for window in timeline["windows"]:
        window |= {"verdict": "reliable", "alarm": False, "kind": None, "to_label": []}
    return timeline


def said(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", page[page.index("<main>") :])).split())


def test_an_uncertain_window_leads_with_the_rows_to_label(timeline):
    latest = timeline["windows"][-1]
    latest |= {"verdict": "uncertain", "reasons": ["It may be."], "to_label": ["<b>7", "L9"]}
    page, printed = monitor_page(timeline), terminal.plain(windows_summary(timeline["windows"], 60))
    assert 'class="verdict uncertain"' in page
    assert "Window 1. It may be. Label 2 rows." in said(page)
    assert ("<b>7, L9" in said(page), "<b>7" in page, "Pieces" in page) == (True, False, False)
    assert re.search(r"^1 .* uncertain +none", printed, re.M)
    r2 = amount(latest["metrics"]["r2"]["value"], "r2")
    assert re.search(rf"^R² .* {r2} ", printed, re.M)
    assert f"<b>{r2}</b>" in page


def test_an_input_alarm_is_shown_quietly(timeline):
    timeline["windows"][-1] |= {"alarm": True, "kind": "input", "reason": "It differs."}
    page = monitor_page(timeline)
    assert '<section class="verdict reliable">\n<h1>No sign of harm' in page
    assert "Input alarm: It differs." in said(page)


def test_harm_in_the_latest_labelled_window_is_never_green(timeline):
    observed = {"metric": "mae", "value": 98765.0, "rows": 9}
    timeline["windows"][0] |= {
        "alarm": True,
        "kind": "performance",
        "reason": "Bad.",
        "observed": observed,
    }
    page = monitor_page(timeline)
    assert 'class="verdict performance"' in page
    assert "latest labelled window Window 0. Bad. Adapt the model." in said(page)
    assert "98,765 9 labels" in said(page)


def test_the_drift_picture_names_every_column_and_a_long_history_is_cut(timeline):
    first = timeline["windows"][0]
    timeline["windows"] = [first | {"index": index} for index in range(130)]
    page = monitor_page(timeline)
    picture = page[page.index('id="drift"') : page.index("<h2>Window ")]
    assert all(f">{column['name']}<" in picture for column in first["drift"])
    assert (
        "in 130 windows" in page,
        page.count("</td></tr>", page.index('id="windows"'), page.index("How this")),
    ) == (True, 120)


def test_the_charts_show_each_windows_own_figures(timeline):
    first, second = windows = [w | {"name": str(w["index"])} for w in timeline["windows"]]
    first |= {"kind": "input", "observed": {"value": 98765.0, "rows": 9}}
    second |= {"kind": "performance"}
    second["drift"][0] |= {"changed": True, "drift": 1.0, "fault": "scale"}
    found = timeline_plots.charts(timeline | {"windows": windows})
    assert set(found) == {"error", "drift"}

    error = found["error"]
    figures = {series.label: list(series.y) for series in error.series}
    assert figures["before labels"] == [window["estimate"]["value"] for window in windows]
    assert figures["after labels"] == pytest.approx([98765, np.nan], nan_ok=True)
    assert np.isfinite(figures["input alarm"]).tolist() == [True, False]
    assert figures["limit"] == [timeline["reference"]["limit"]] * 2
    band, *bars = error.boxes
    assert (band.left, band.right, error.y.last > 98765) == (0.5, 1.5, True)
    ends = [(window["estimate"]["low"], window["estimate"]["high"]) for window in windows]
    assert [(bar.low, bar.high) for bar in bars] == ends

    drift = found["drift"]
    (crosses,) = drift.series
    darkest = min(drift.boxes, key=lambda box: box.colour)
    assert drift.y.names[0] == second["drift"][0]["name"]
    assert (list(crosses.x), list(crosses.y)) == ([1], [0])
    assert darkest.left < 1 < darkest.right and darkest.low < 0 < darkest.high


def test_a_rare_class_leads_with_its_recall_and_no_alarm_is_drawn_over_an_error_that_fell(scored):
    def rows(count, seed):
        table = scored(count, seed)
        score = 1 / (1 + np.exp(6 - 3 * table["a"]))
        is_positive = np.random.default_rng([seed, 1]).random(count) < score
        return table.assign(score=score, default=np.where(is_positive, "yes", "no"))

    monitor = tabscope.Monitor(rows(1000, 0), "default", 600, predictions="score", threshold=0.1)
    monitor.update(rows(600, 1))
    harmed = rows(600, 2)
    harmed.loc[harmed.index[harmed["score"] < 0.01][:24], "default"] = "yes"
    harmed.loc[harmed["score"] > 0.2, "default"] = np.where(harmed["score"] > 0.5, "yes", "no")[
        harmed["score"] > 0.2
    ]
    (window,) = monitor.update(harmed)
    assert [window.metrics[name]["state"] for name in ("recall", "error_rate")] == ["broken", "met"]
    assert window.reason.startswith("The recall ")

    timeline = monitor.to_dict()
    found = timeline_plots.charts(
        timeline | {"windows": standing.in_order(timeline["windows"], 600)}
    )
    recall = next(iter(found.values()))
    figures = {series.label: list(series.y) for series in recall.series}
    assert figures["with labels"] == [own.metrics["recall"]["value"] for own in monitor.windows]
    assert figures["limit"] == [window.metrics["recall"]["limit"]] * 2
    bands = [
        [box.left for box in chart.boxes if box.right - box.left == 1]
        for chart in (recall, found["error"])
    ]
    assert bands == [[0.5], []]
    page = monitor.to_html()
    assert page.index("<h2>Recall</h2>") < page.index("<h2>The error</h2>")
    printed = terminal.plain(windows_summary(timeline["windows"], 600))
    assert printed.split()[:4] == ["window", "recall", "labels", "error"]
