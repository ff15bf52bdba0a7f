"""A stored field that is null, missing or of the wrong type is refused by name, or does no harm."""

import json
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import pandas as pd
import pytest
import safetensors.torch

import tabscope
from tabscope.estimation import calibration
from tabscope.lab.pretrain.checkpoint import RunState, load_checkpoint
from tabscope.lab.pretrain.corpus import Corpus
from tabscope.lab.studies.catalogue import STUDIES
from tabscope.lab.studies.runner import RunStore
from tabscope.lab.studies.study import redraw
from tabscope.models import load_model
from tabscope.monitor.store import Store


def places(value, path=()):
    """The path to each field at any depth. Of a list or a long mapping, the first stands for all."""
    if isinstance(value, dict | list):
        keys = list(value) if isinstance(value, dict) else range(len(value))
        alike = isinstance(value, list) or path[-1:] in [("labels",), ("descriptors",)]
        for key in keys[: 1 if alike else None]:
            yield (*path, key)
            yield from places(value[key], (*path, key))


def damages(data):
    """Each way to spoil one field, by name, with the data so spoilt."""
    text = json.dumps(data)
    for *parents, key in places(data):
        value = reduce(getitem, parents, data)[key]
        for how in ("null", "missing", "mistyped"):
            parent = reduce(getitem, parents, spoilt := json.loads(text))
            if how == "missing":
                del parent[key]
            else:
                parent[key] = None if how == "null" else [7] if isinstance(value, str) else "7"
            if spoilt != data and not (how == "mistyped" and value is None):
                yield (how, ".".join(map(str, (*parents, key)))), spoilt


def accepted(path, opened, write=None, data=None):
    """The damages that ``opened`` lets by. Any error but ``InputError`` fails the test."""
    passed = {}
    for damage, spoilt in damages(data or json.loads(path.read_bytes())):
        (write or path.write_text)(json.dumps(spoilt))
        try:
            opened()
            passed[damage] = spoilt
        except tabscope.InputError as error:
            assert path.name in str(error) or path.parent.name in str(error)
    return passed


def mistyped(passed):
    return {where for how, where in passed if how == "mistyped"}


def test_an_audit(stored):
    path = stored / "audit.json"
    passed = accepted(path, lambda: repr(tabscope.Audit.load(path)))
    free = ("predictions.", "provenance.settings.")  # their values may be of any plain type
    assert all(where.startswith(free) for where in mistyped(passed))
    for (_, where), spoilt in passed.items():
        path.write_text(json.dumps(spoilt))
        assert len((audit := tabscope.Audit.load(path)).predictions) == 200
        if not where.startswith((*free, "provenance.versions.")):
            assert "<h1>Reliable" in audit.to_html()


def test_a_calibration(tmp_path):
    path = Path(shutil.copy(calibration.SHIPPED, tmp_path))
    passed = accepted(path, lambda: calibration.Calibration.load(path, "regression"))
    assert not mistyped(passed)
    assert not [where for _, where in passed if "above" in where or "below" in where]


def test_a_released_monitors_state(stored):
    monitor = tabscope.Monitor("labelled.csv", "default", 150, id="loan_id", state="monitor-state")

    def opened():  # as a new Monitor would, without cross-validating again
        monitor._store = Store(Path("monitor-state"), monitor._begin)
        return monitor.to_dict()

    passed = accepted(path := stored / "monitor-state" / "state.json", opened)
    assert all(where.startswith("setup.setting.") for where in mistyped(passed))  # its own defaults
    for spoilt in passed.values():
        path.write_text(json.dumps(spoilt))
        opened()
        assert monitor.update(pd.read_csv("week3.csv")[:1]) == []
        path.with_name("state.db").unlink()
    assert "in 2 windows" in monitor.to_html()


def test_a_models_description(stored):
    passed = accepted(stored / "training-run" / "model.json", lambda: load_model("training-run"))
    read = {where.partition(".")[0] for how, where in passed if how != "missing"}
    assert not read & {"format", "shape", "sha256", "licence"}


def test_a_checkpoints_header(stored):
    path = stored / "training-run" / "checkpoint.safetensors"
    with safetensors.safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["run"])
    tensors = safetensors.torch.load(path.read_bytes())
    network = load_model("training-run").weights.network
    fresh = RunState(header["settings"], header["corpus"], 1)
    passed = accepted(
        path,
        lambda: load_checkpoint(path.parent, fresh, Corpus([], []), network, []),
        lambda text: safetensors.torch.save_file(tensors, path, {"run": text}),
        header,
    )
    assert passed.keys() == {("missing", "losses.0"), ("null", "losses.0.0")}


def test_a_studys_description(stored):
    passed = accepted(
        stored / "study" / "study.json", lambda: redraw(STUDIES["main"], stored / "study")
    )
    assert {how for how, _ in passed} == {"missing"}


def test_a_run(tmp_path):
    (store := RunStore(tmp_path)).put("run", [{"auc": 0.5, "table": "a"}])
    assert accepted(tmp_path / "run.json", lambda: store.get("run")).keys() == {
        ("missing", "sha256")
    }


@pytest.mark.parametrize(
    "damage",
    [lambda t: t.drop(columns="run"), lambda t: t.drop(columns="mar"), lambda t: t.assign(mar="x")],
)
def test_a_studys_results(run, stored, damage):
    damage(pd.read_csv("study/results.csv")).to_csv("study/results.csv", index=False)
    status, _, said = run("study", "main", "--out", "study", "--redraw")
    assert (status, "results.csv" in said) == (2, True)
