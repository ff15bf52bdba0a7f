"""Many states on one page."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest

import tabscope

STORED = Path(__file__).parents[1] / "data" / "stored"
NASTY = "<b>[red]\x1b[2J"


@pytest.fixture(scope="module")
def made(regional, tmp_path_factory):
    folder, regions = tmp_path_factory.mktemp("states"), [NASTY, *["North"] * 9]

    def monitor(name):
        options = {"id": "id", "predictions": "score", "segment": "region", "state": folder / name}
        return tabscope.Monitor(regional(400, 0, regions), "default", 300, **options)

    monitor("a-sound").update(regional(300, 1, regions))
    monitor("b-empty").update(regional(30, 1, regions))
    failing = monitor("c-failing")
    failing.update(regional(300, 1, regions, failing=[NASTY]))
    failing.update(regional(300, 2, regions).drop(columns="default"))
    return folder


@pytest.fixture
def states(made, tmp_path, monkeypatch):
    shutil.copytree(made, tmp_path / "states")
    monkeypatch.chdir(tmp_path / "states")
    return sorted(Path().iterdir())


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_worst_comes_first_with_its_windows_segments_and_age(
    states, run, tmp_path, monkeypatch
):
    before, now = contents(Path()), time.time()
    monkeypatch.setattr(time, "time", lambda: now + 3.5 * 86400)
    status, shown, _ = run(
        "overview", *states, states[0] / "state.db", "--html", tmp_path / "o.html"
    )
    page = (tmp_path / "o.html").read_text()
    assert (status, contents(Path())) == (0, before)
    assert shown.startswith("3 monitors (performance alarm 1, no window yet 1, reliable 1)")
    assert re.search(r"^c-failing +performance alarm +X. +error rate .* 3 days ago$", shown, re.M)
    for text in (shown, page):
        assert text.index("c-failing") < text.index("b-empty") < text.index("a-sound")
        assert "\x1b" not in text
    assert r"Failing segments: region '<b>[red]\x1b[2J'." in " ".join(shown.split())
    assert "&lt;b&gt;[red]" in page and "<b>[red]" not in page
    assert run("overview", Path.cwd())[1] == shown


@pytest.mark.parametrize(
    ("fail_on", "names", "status"),
    [
        ("performance", "a-sound c-failing", 3),
        ("degraded", "c-failing", 3),
        ("unreliable", "c-failing", 0),
        ("performance", "a-sound b-empty", 0),
        ("performance", "a-sound missing", 3),
    ],
)
def test_fail_on(states, run, fail_on, names, status):
    assert run("overview", *names.split(), "--fail-on", fail_on)[0] == status


def _changed(statement):
    def damage(path):
        with sqlite3.connect(path) as file:
            file.execute(statement)

    return damage


DAMAGES = {
    "cut short": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: path.write_bytes(b""),
    "overwritten": lambda path: path.write_bytes(b"junk" * 999),
    "gone": lambda path: shutil.rmtree(path.parent),
    "of a later release": _changed("PRAGMA user_version = 99"),
    "without its windows": _changed("DROP TABLE windows"),
    "with a window that is no JSON": _changed("UPDATE windows SET json = 'x'"),
    "without a reason's figures": _changed(
        "UPDATE windows SET json = json_remove(json, '$.harm.figures')"
    ),
    "with days that have no dates": _changed(
        "UPDATE about SET json = json_set(json, '$.setup.window', 'day')"
    ),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_state_is_named_and_the_rest_are_shown(states, run, damage):
    DAMAGES[damage](Path("c-failing", "state.db"))
    status, shown, said = run("overview", *states)
    assert (status, "c-failing" in said) == (0, True)
    assert re.search(r"^c-failing +cannot be read", shown, re.M)
    assert re.search(r"^a-sound +reliable", shown, re.M)
    status, _, said = run("overview", "c-failing")
    assert (status, "c-failing" in said) == (2, True)


def test_the_states_of_every_release_are_shown_and_left_as_they_are(run, tmp_path):
    copy = shutil.copytree(STORED, tmp_path / "stored")
    folders = {path.parent for name in ("state.db", "state.json") for path in copy.rglob(name)}
    before = contents(copy)
    status, shown, _ = run("overview", *folders, "--html", tmp_path / "o.html")
    assert (status, contents(copy)) == (0, before)
    assert shown.startswith(f"{len(folders)} monitors (") and len(folders) >= 9
    assert "cannot be read" not in shown


def test_it_loads_no_model(states):
    program = """
import sys
from tabscope.cli import main
try:
    main(["overview", "."])
finally:
    print(sorted({"torch", "onnxruntime", "numba"} & sys.modules.keys()))"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("\n[]\n")
