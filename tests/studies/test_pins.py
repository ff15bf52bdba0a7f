import json

import pins
import pytest

from tabscope.lab.studies import revisions
from tabscope.lab.studies.runner import Job
from tabscope.lab.studies.topology import runs

PINNED = json.loads(pins.PINS.read_bytes())


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return pins.cases(tmp_path_factory.mktemp("pins"))


@pytest.mark.parametrize("name", PINNED)
def test_a_run_gives_what_it_gave_at_this_revision(cases, name):
    changes = pins.differences(PINNED[name], pins.records(cases[name]))
    assert not changes, f"Stored runs of {name} are stale. If the change is meant, run make repin."


def test_every_revision_has_a_pinned_run(cases):
    assert revisions.REVISIONS.keys() == PINNED.keys() == cases.keys()


def test_a_job_function_without_a_revision_cannot_be_run(monkeypatch):
    monkeypatch.delitem(revisions.REVISIONS, "topology.runs.scopes_run")
    with pytest.raises(LookupError, match="scopes_run has no pinned run"):
        _ = Job(runs.scopes_run, {}).key


@pytest.mark.parametrize(
    ("raised", "changed"),
    [("topology.runs.suite_run", [True, True, False]), ("tabicl", [False, True, False])],
)
def test_a_revision_changes_only_its_own_keys(monkeypatch, raised, changed):
    jobs = [
        Job(runs.suite_run, {}, {"model": "builtin"}),
        Job(runs.suite_run, {}, {"model": "tabicl:weights.ckpt"}),
        Job(runs.scopes_run, {}, {"model": "builtin"}),
    ]
    before = [job.key for job in jobs]
    monkeypatch.setitem(revisions.REVISIONS, raised, revisions.REVISIONS[raised] + 1)
    assert [job.key != key for job, key in zip(jobs, before, strict=True)] == changed


def test_repinning_raises_what_changed_and_leaves_what_was_only_rounded(tmp_path):
    files = tmp_path / "pins.json", tmp_path / "revisions.json"
    for file in files:
        file.write_text("{}")
    record = {"auc": 0.8, "births": "0.5 0.25", "gap": None}
    later = {
        "rounded": record | {"auc": 0.80001},
        "moved": record | {"auc": 0.81},
        "packed": record | {"births": "0.5 0.3"},
        "narrower": {"auc": 0.8, "births": "0.5 0.25"},
        "asked": record,
    }
    pins.repin({name: [record] for name in later}, (), *files)
    pins.repin({name: [new] for name, new in later.items()}, ["asked"], *files)
    pinned, numbers = (json.loads(file.read_text()) for file in files)
    assert numbers == dict.fromkeys(later, 2) | {"rounded": 1}
    assert (pinned["rounded"], pinned["moved"]) == ([record], [later["moved"]])
