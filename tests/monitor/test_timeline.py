"""What the timeline's page and its summary say."""

import copy
import html
import re

import pytest

import tabscope
from tabscope.core.results import amount
from tabscope.report import terminal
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
