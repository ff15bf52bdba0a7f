"""A monitor's state of format 3, which had a row of SQLite for each row, opens and carries on.

The one with ids was adapting. Its first 40 labels were corrected, it has taken 90 rows and served
ten more, and the ten after those have early labels.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import tabscope
from tabscope import InputError

Y = "default"


@pytest.fixture
def rows(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "data/stored/format3", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return pd.read_csv("stream.csv", dtype={"id": str})


def opened(state, reference="reference.csv", **options):
    return tabscope.Monitor(reference, Y, predictions="score", state=state, **options)


def windows_of(name):
    gained = {"segments": [], "failing_segments": []}
    return [window | gained for window in json.loads(Path(name).read_bytes())["windows"]]


def test_a_state_with_ids_loses_nothing(rows):
    before = Path("with-ids/state.db").read_bytes()
    monitor = opened("with-ids", id="id", adapt=True)
    earlier = windows_of("with-ids.json")
    assert (monitor.to_dict()["windows"], monitor.waiting, monitor.window) == (earlier, 10, 40)
    assert Path("with-ids/state.db").read_bytes() == before

    with pytest.raises(
        InputError, match="'0000' has already been given to a row with other values"
    ):
        monitor.update(rows.assign(run="February"))
    monitor.update(rows[:40].assign(default=rows[Y].map({"yes": "no", "no": "yes"})))
    assert monitor.add_labels(rows[["id", Y]][:40]) == monitor.windows[:1]
    assert monitor.to_dict()["windows"] == earlier

    monitor.add_labels(rows[["id", Y]][40:80])  # with which it would now predict otherwise
    served = monitor.update_and_predict(rows[90:].drop(columns=Y))
    assert served["p(yes)"][:10].tolist() == pytest.approx(
        pd.read_csv("served-ahead.csv")["p(yes)"]
    )
    assert [window.observed["rows"] for window in monitor.windows] == [40, 40, 10]


def test_a_state_without_ids_knows_its_batch(rows):
    monitor, rows = opened("without-ids"), rows.drop(columns="id")
    assert (monitor.update(rows[:50]), monitor.waiting) == ([], 10)
    assert monitor.to_dict()["windows"] == windows_of("without-ids.json")
    (window,) = monitor.update(rows[50:100])
    assert (window.first_row, window.observed["rows"]) == (40, 40)


def test_another_reference_is_refused(rows):
    with pytest.raises(InputError, match="another reference"):
        opened("without-ids", pd.read_csv("reference.csv").drop(columns="c"))


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE rows SET x = substr(x, 9)",
        "UPDATE rows SET prediction = substr(prediction, 2) WHERE number = 3",
        "UPDATE rows SET others = substr(others, 9)",
        "UPDATE rows SET hash = 'none'",
        "DROP TABLE early_labels",
    ],
)
def test_a_damaged_one_is_named(rows, damage):
    with closing(sqlite3.connect("with-ids/state.db")) as file, file:
        file.execute(damage)
    with pytest.raises(InputError, match=r"state\.db is damaged"):
        opened("with-ids", id="id")
