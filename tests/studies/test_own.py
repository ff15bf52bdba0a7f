"""A researcher's own job, family and network, through a study to a page."""

import json
import os
import subprocess
import sys
import threading
from collections import OrderedDict
from types import MappingProxyType
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import torch
from bs4 import BeautifulSoup
from matplotlib.figure import Figure

import tabscope
from tabscope import InputError, lab, synthetic
from tabscope.core.fingerprint import fingerprint
from tabscope.lab.studies import runner
from tabscope.lab.studies.runner import Job, RunStore, run_jobs

SOURCE = """
import functools, dataclasses
import numpy as np, pandas as pd, torch

SCALE = 1
WEIGHTS = np.arange(2000.0)
TENSOR = torch.zeros(2000, dtype=torch.bfloat16)
FRAME = pd.DataFrame({"a": [0, 0]})
NAMES = {"north", "south", "east"}

@dataclasses.dataclass
class Rule:
    offset: float = 0

    @property
    def extra(self):
        return 0.0

    @staticmethod
    def more():
        return 0 * 1

RULE = Rule(offset=0)

@functools.cache
def cached():
    return 0 + 0

@torch.no_grad()
def helper(n, power=1):
    return SCALE * n**power

def closed_over(shift):
    return lambda: shift

shifted = closed_over(0)

def job(n):
    inner = [helper(m) for m in [n]][0] + 10
    data = WEIGHTS[1000] + float(TENSOR[1000]) + FRAME["a"].sum() + len(NAMES)
    return {"value": inner + data + RULE.offset + RULE.extra + RULE.more() + cached() + shifted()}
"""


def defined(source):
    """The job, as a notebook's cell would define it."""
    names = {"__name__": "__main__"}
    exec(source, names)
    return names["job"]


@pytest.fixture
def made(monkeypatch):
    """The labels of each run that is really made."""
    labels, execute = [], runner._execute
    monkeypatch.setattr(
        runner, "_execute", lambda job, *rest: labels.append(job.labels) or execute(job, *rest)
    )
    return labels


@pytest.mark.parametrize(
    "edit",
    [
        ("+ 10", "+ 11"),
        ("+ 10", "- 10"),
        ("SCALE = 1", "SCALE = 2"),
        ("power=1", "power=2"),
        ("SCALE * n", "SCALE + n"),
        ("closed_over(0)", "closed_over(1)"),
        ("0 + 0", "0 + 1"),
        ("Rule(offset=0)", "Rule(offset=1)"),
        ("return 0.0", "return 1.0"),
        ("0 * 1", "1 * 1"),
        ("FRAME =", "WEIGHTS[1000] = 0\nFRAME ="),
        ("FRAME =", "TENSOR[1000] = 1\nFRAME ="),
        ("[0, 0]", "[0, 1]"),
        (', "east"', ""),
    ],
    ids=lambda edit: edit[1],
)
def test_an_edited_job_never_returns_its_old_records(tmp_path, edit):
    old, new = defined(SOURCE), defined(SOURCE.replace(*edit))
    found = [lab.study(job, {"n": [3]}, tmp_path)["value"].item() for job in (old, new)]
    assert found == [old(3)["value"], new(3)["value"]]
    assert found[0] != found[1]


def test_a_job_given_straight_to_the_runner_is_keyed_by_its_code_too(tmp_path):
    store = RunStore(tmp_path)
    jobs = [Job(defined(f"def job(): return [{{'n': {n}}}]"), {}) for n in (1, 2)]
    assert [run_jobs([job], store, 1)[0]["n"] for job in jobs] == [1, 2]


def test_a_comment_or_a_longer_grid_repeats_no_run(tmp_path, made):
    lab.study(defined(SOURCE), {"n": [1, 2]}, tmp_path)
    results = lab.study(defined(f"# A note.\n{SOURCE}\nUNUSED = 1"), {"n": [1, 2, 3]}, tmp_path)
    assert made == [{"n": 1}, {"n": 2}, {"n": 3}]
    assert results["value"].tolist() == [1014, 1015, 1016]
    pd.testing.assert_frame_equal(results, pd.read_csv(tmp_path / "results.csv"))


def test_another_process_finds_the_same_fingerprint_until_an_imported_module_is_edited(tmp_path):
    (tmp_path / "script.py").write_text(
        "from tabscope.core.fingerprint import fingerprint\n"
        "NAMES = set('abcdefgh')\n"
        "def job():\n    import helper\n    return helper.value(), NAMES\n"
        "print(fingerprint(job))"
    )
    found = []
    for hash_seed, value in enumerate([1, 1, 20]):
        (tmp_path / "helper.py").write_text(f"def value(): return {value}")
        environment = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
        found.append(
            subprocess.check_output([sys.executable, tmp_path / "script.py"], env=environment)
        )
    assert found[0] == found[1] != found[2]


def test_what_cannot_be_pickled_or_holds_itself_still_has_a_fingerprint():
    def holding(number):
        held = [threading.Lock(), sys.stdout, iter([]), number]
        held.append(held)
        return held

    assert fingerprint(holding(1)) == fingerprint(holding(1)) != fingerprint(holding(2))


@pytest.mark.parametrize("form", [MappingProxyType, dict.values, dict.items, OrderedDict])
def test_a_view_of_settings_counts_by_what_it_shows(form):
    assert len({fingerprint(form({"rate": rate})) for rate in (1, 1, 2)}) == 2


def test_values_without_a_name_are_numbered(tmp_path):
    grid = {"given": [(1, 2), np.ones(3), pd.DataFrame({"name": ["a", "b"]})]}
    results = lab.study(lambda given: {"rows": len(given)}, grid, tmp_path)
    assert results["given"].tolist() == ["(1, 2)", "ndarray 2", "DataFrame 3"]


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: str(path.parent)])
def test_a_file_in_the_grid_counts_by_its_bytes_which_are_recorded(tmp_path, form):
    (tmp_path / "data").mkdir()
    path = tmp_path / "data" / "rows.csv"
    job = defined(f"def job(source): return {{'size': len(open({str(path)!r}).read())}}")
    for text in ("a", "bb"):
        path.write_text(text)
        assert lab.study(job, {"source": [form(path)]}, tmp_path / "out")["size"].item() == len(
            text
        )
    about = json.loads((tmp_path / "out" / "study.json").read_text())
    assert about["tables"] == {"rows.csv": runner.file_hash(path)}


def test_a_study_inside_a_folder_of_its_grid_still_resumes(tmp_path, made):
    for _ in range(2):
        lab.study(lambda folder: {"n": 1}, {"folder": [tmp_path]}, tmp_path / "out")
    assert len(made) == 1


def test_the_smallest_topology_study_has_a_page(tmp_path):
    lab.topology_study("builtin", "hopf", tmp_path, levels=[0], seeds=1, n_context=20, n_query=10)
    page = (tmp_path / "index.html").read_text()
    assert ("none in builtin" in page, ">nan" in page, "not the published" in page) == (
        True,
        False,
        True,
    )


def test_values_are_named_and_numbers_are_taken_from_numpy_and_torch(tmp_path):
    def job(way, size):
        return [
            {"value": way(torch.ones(size, requires_grad=True)), "part": p} for p in np.arange(2)
        ]

    results = lab.study(
        job, {"way": [torch.sum, torch.mean], "size": {"few": 2, "more": 4}}, tmp_path
    )
    assert results.groupby(["way", "size"])["value"].agg(list).to_dict() == {
        ("sum", "few"): [2, 2],
        ("sum", "more"): [4, 4],
        ("mean", "few"): [1, 1],
        ("mean", "more"): [1, 1],
    }
    assert (
        "By way, value runs from 1.00 [1.00, 1.00] at mean to 3.00"
        in (tmp_path / "index.html").read_text()
    )


@pytest.mark.parametrize(
    ("returned", "grid", "said"),
    [
        (1.0, {"n": [1]}, "must return a dict"),
        ([], {"n": [1]}, "must return a dict"),
        ({"curve": np.ones(3)}, {"n": [1]}, "'curve' is a ndarray"),
        ({"n": 2}, {"n": [1]}, "cannot return 'n'"),
        ({"run": 2}, {"n": [1]}, "cannot return 'run'"),
        ({}, {"n": "one"}, "list of values"),
        ({}, {"n": []}, "no values"),
        ({}, {"n": [1, 1]}, "same name"),
        ({}, [1, 2], "grid must"),
    ],
)
def test_a_wrong_grid_or_record_is_refused(tmp_path, returned, grid, said):
    with pytest.raises(InputError, match=said):
        lab.study(lambda n: returned, grid, tmp_path)
    assert not (tmp_path / "results.csv").exists()


def test_a_page_opens_with_findings_and_contents_and_its_figures_are_files(tmp_path):
    def page(results, title="<b>Squares</b>"):
        figure = Figure()
        figure.subplots().plot(results["n"], results["square"])
        table = results.set_index("n")["square"]
        return [lab.Section("First"), lab.Section(title, "", table, [figure], finding="They grow.")]

    lab.study(lambda n: {"square": n * n}, {"n": [1, 2]}, tmp_path, page=page)
    shown = BeautifulSoup((tmp_path / "index.html").read_text(), "html.parser")
    headings = shown.select("h2")
    assert [h.text for h in headings] == ["Findings", "Contents", "First", "<b>Squares</b>"]
    assert shown.select_one("ul li").text.startswith("They grow.")
    assert [link["href"] for link in shown.select("nav a")] == [f"#{h['id']}" for h in headings[2:]]
    saved = tmp_path / shown.select_one("a[download]")["href"]
    assert ElementTree.parse(saved).getroot().tag == "{http://www.w3.org/2000/svg}svg"

    (tmp_path / "figures" / "mine.svg").touch()
    lab.study(lambda n: {"square": n * n}, {"n": [1, 2]}, tmp_path, page=lambda r: page(r, "New"))
    assert {path.name for path in saved.parent.iterdir()} == {"mine.svg", "2-new-1.svg"}


def line(slope):
    return synthetic.Family("line", lambda u, level: (u.T, slope * (u[0] - 0.5)))


def test_a_network_and_a_family_of_ones_own_are_studied_and_rerun_when_they_change(tmp_path, made):
    layer, head = torch.nn.Tanh(), torch.nn.Linear(1, 1)

    def predict(x_context, y_context, x_query):
        return head(layer(x_query)[:, :1]).sigmoid()

    def studied(family):
        made.clear()
        models = {"mine": tabscope.TorchModel(predict, [layer]), "ours": "builtin"}
        options = {"levels": [0, 3], "seeds": 2, "n_context": 30, "n_query": 20}
        results = lab.topology_study(
            models, family, tmp_path, measure=lambda _, s: {"spread": s.std()}, **options
        )
        return results, [labels["model"] for labels in made]

    results, models = studied(line(2))
    assert models == ["mine"] * 4 + ["ours"] * 4
    task = synthetic.make(line(2), 3, 1, 30, 20)
    predicted = predict(None, None, torch.tensor(task.x_query).float())
    assert results["distance"][3] == pytest.approx(synthetic.oracle_distance(task, predicted), 1e-3)
    page = (tmp_path / "index.html").read_text()
    assert all(f">{text}<" in page for text in ("mine", "spread", "loops in the inputs"))
    assert studied(line(2))[1] == []
    assert len(studied(line(3))[1]) == 8
    head.bias.data += 1
    assert studied(line(3))[1] == ["mine"] * 4


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"models": ["builtin", "builtin"]}, "Two models"),
        ({"models": torch.nn.Identity()}, "does not learn in context"),
        ({"families": ["circle", "cube"]}, "no family"),
        ({"levels": [0, 9]}, "level"),
        ({"seeds": 0}, "seeds"),
        ({"n_query": 4}, "n_query"),
        ({"measure": lambda *_: {"mar": 0}}, "already have 'mar'"),
    ],
)
def test_a_wrong_topology_study_is_refused_with_no_run_kept(tmp_path, given, said):
    usual = {"models": "builtin", "families": "circle", "out": tmp_path, "n_context": 30}
    with pytest.raises(InputError, match=said):
        lab.topology_study(**usual | given)
    assert not list(tmp_path.rglob("*.json"))
