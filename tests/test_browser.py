"""Each kind of page in Chromium: on a phone, on paper, and with hostile text in it."""

import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import tabscope
from tabscope.cli import main
from tabscope.lab.studies.catalogue import STUDIES
from tabscope.lab.studies.study import Setup, run_study
from tabscope.report.timeline import monitor_page

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
NASTY = "<img src=x.png onerror=alert(1)> $a^$ " + "a_very_long_name_" * 3
PHONE, PAPER = 360, 718  # pixels; A4 less its margins

pytestmark = pytest.mark.skipif(not CHROMIUM and "CI" not in os.environ, reason="needs Chromium")

# What sticks out past the right edge, unless it is in a box that scrolls.
STICKS_OUT = """() => [...document.querySelectorAll('main *')].filter(e => {
    const box = e.closest('.scroll'), scrolls = box && getComputedStyle(box).overflowX == 'auto'
    return !scrolls && !e.ownerSVGElement && e.getBoundingClientRect().right > innerWidth + 1
}).map(e => e.outerHTML.slice(0, 80))"""
SCROLLING = """() => [...document.querySelectorAll('.scroll')].filter(
    e => e.scrollWidth > e.clientWidth + 1).map(e => e.innerText.slice(0, 80))"""
FOLDED = (
    "() => [...document.querySelectorAll('details table')].filter(e => !e.checkVisibility()).length"
)
# The size at which the smallest text is drawn, in the figures too.
SMALLEST = """() => Math.min(...[...document.querySelectorAll('p, td, th, li, svg text')]
    .filter(e => e.checkVisibility()).map(
    e => parseFloat(getComputedStyle(e).fontSize) * (e.ownerSVGElement?.getScreenCTM().a ?? 1)))"""
# The charts' texts that are cut off by their picture's edge, or run into another.
CRAMPED = """() => [...document.querySelectorAll('figure svg')].flatMap(svg => {
    const frame = svg.getBoundingClientRect()
    const texts = [...svg.querySelectorAll('text')].filter(e => e.checkVisibility() && e.textContent)
    return texts.filter(text => {
        const a = text.getBoundingClientRect()
        const meets = b => a.left < b.right && b.left < a.right
            && a.top < b.bottom - 2 && b.top < a.bottom - 2
        return a.left < frame.left - 1 || a.right > frame.right + 1
            || texts.some(other => other != text && meets(other.getBoundingClientRect()))
    }).map(e => e.textContent)
})"""


@pytest.fixture(scope="module")
def pages(loans, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    context, query = (
        loans(rows, seed).rename(columns={"income": NASTY}).replace({"North": NASTY, "yes": NASTY})
        for rows, seed in ((150, 0), (180, 1))
    )
    query.loc[60:, NASTY] /= 1000
    query.loc[:90, "region"] = "new " + NASTY
    tabscope.audit(context, "default", query, segment="region").write_html(folder / "audit.html")
    # Stored predictions of large values, with 20 segments and some labels: the widest tables.
    wide, new = (
        t.assign(
            spending=100 * t["spending"],
            guess=38 * t[NASTY],
            branch=np.resize([NASTY, *(f"Branch {n}" for n in range(19))], len(t)),
        )
        for t in (context, query)
    )
    new["spending"] = new["spending"].where(new.index % 3 == 0)
    tabscope.audit(wide, "spending", new, predictions="guess", segment="branch").write_html(
        folder / "segments.html"
    )
    options = {"segment": "region", "name": NASTY, "state": folder / "state", "threshold": 0.4}
    monitor = tabscope.Monitor(context, "default", window=60, **options)
    monitor.update(query)
    with pytest.raises(SystemExit):
        main(["overview", str(folder / "state"), NASTY, "--html", str(folder / "overview.html")])
    monitor.write_html(folder / "monitor.html")
    # The most crowded timeline: 120 days of large errors, with wide names and an adapted model.
    days = monitor.to_dict()
    first = days["windows"][0]
    first["drift"] += [first["drift"][0] | {"name": name} for name in ("WM" * 30, "年収" * 30)]
    first["adaptation"] = {"model": NASTY, "before": 3e7, "after": 2e7, "judged": 0, "labels": 9}
    days["reference"]["metric"], days["window"] = "mae", "day"
    starts = np.datetime64("2025-08-01") + np.arange(120)
    days["windows"] = [first | {"index": n, "start": str(day)} for n, day in enumerate(starts)]
    (folder / "days.html").write_text(monitor_page(days), encoding="utf-8")
    run_study(STUDIES["task-count"], Setup(quick=True, out=folder / "study", processes=1))
    return {path.stem: path for path in folder.rglob("*.html")}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(params=["audit", "segments", "monitor", "overview", "index"])
def page(request, pages, browser):
    with browser.new_context(offline=True, viewport={"width": PHONE, "height": 740}) as context:
        page, events = context.new_page(), []
        page.on("request", lambda asked: events.append(asked.url))
        page.on("console", lambda said: events.append(said.text))  # a blocked request is said here
        page.on("dialog", lambda dialog: events.append(dialog.message))
        page.goto(pages[request.param].as_uri(), wait_until="load")
        yield page
        assert events == [page.url]


def test_a_page_asks_for_nothing_and_users_text_is_only_text(page):
    assert page.locator("script, img, iframe, link[rel=stylesheet]").count() == 0
    assert ("onerror=alert(1)> $a^$" in page.inner_text("main")) == ("index" not in page.url)


def test_a_page_fits_a_phone_and_can_be_read_there(page):
    page.evaluate("document.querySelectorAll('details').forEach(e => e.open = true)")
    assert page.evaluate(STICKS_OUT) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
    if "index" not in page.url:  # only a study's tables may scroll sideways
        assert page.evaluate(SCROLLING) == []
    assert page.evaluate(SMALLEST) >= 7.5


@pytest.mark.parametrize("width", [PHONE, 1000])
@pytest.mark.parametrize("page", ["audit", "segments", "monitor", "days"], indirect=True)
def test_no_text_in_a_chart_is_cut_off_or_covered(page, width):
    page.set_viewport_size({"width": width, "height": 740})
    page.evaluate("document.querySelectorAll('details').forEach(e => e.open = true)")
    assert page.evaluate(CRAMPED) == []


def test_a_page_prints_whole(page):
    page.set_viewport_size({"width": PAPER, "height": 1000})
    page.emulate_media(media="print")
    assert page.evaluate(STICKS_OUT) == []
    assert page.evaluate(FOLDED) == 0
    assert 1 <= page.pdf(format="A4").count(b"/Type /Page\n") <= 10
