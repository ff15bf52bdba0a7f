import json
import os
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from checkpoints import checkpoint

import tabscope
from tabscope.studies import runner
from tabscope.studies.catalogue import STUDIES

RESULTS = Path(__file__).parents[2] / "results"


def quick(name, out):
    return "study", name, "--preset", "quick", "--out", out, "--jobs", 1


@pytest.fixture(scope="module")
def study_folders(tmp_path_factory):
    """Side by side, so that they share the models that they train."""
    return tmp_path_factory.mktemp("studies")


@pytest.mark.parametrize("name", STUDIES)
def test_the_quick_preset_runs_and_its_page_redraws_from_the_csv(run, study_folders, name):
    out = study_folders / name
    assert run(*quick(name, out))[0] == 0
    page = (out / "index.html").read_text()
    assert "<table>" in page
    assert not re.search(r">[^<]*\bnan\b", page)
    shutil.rmtree(out / "runs")
    assert run("study", name, "--out", out, "--redraw")[0] == 0
    assert (out / "index.html").read_text() == page


def test_the_csv_alone_is_enough_to_resume(run, tmp_path, monkeypatch):
    run(*quick("half", tmp_path))
    before = (tmp_path / "results.csv").read_text()
    shutil.rmtree(tmp_path / "runs")
    monkeypatch.setattr(runner, "_execute", None)
    assert run(*quick("half", tmp_path))[0] == 0
    assert (tmp_path / "results.csv").read_text() == before
    assert "holds the study 'half'" in run(*quick("large", tmp_path))[2]


@pytest.mark.parametrize("second", ["half", "large"])
def test_a_folder_is_refused_while_a_study_is_in_it(run, tmp_path, monkeypatch, second):
    execute, refusals = runner._execute, []

    def meanwhile(*given):
        monkeypatch.undo()
        refusals.append(run(*quick(second, tmp_path), "--seed", 1))
        return execute(*given)

    monkeypatch.setattr(runner, "_execute", meanwhile)
    assert run(*quick("half", tmp_path))[0] == 0
    assert [(status, "in use by another" in said) for status, _, said in refusals] == [(2, True)]
    assert set(pd.read_csv(tmp_path / "results.csv")["seed"]) == {0}


def test_models_stand_side_by_side_and_keep_to_the_scopes_they_have(run, tmp_path):
    models = ("--model", "builtin-cell", "--model", checkpoint(tmp_path, "tabdpt"))
    assert run(*quick("scopes", tmp_path / "out"), *models)[0] == 0
    scopes = pd.read_csv(tmp_path / "out" / "results.csv").groupby("model")["scope"].nunique()
    assert scopes.to_dict() == {"builtin-cell": 3, "tabdpt:tabdpt-True.safetensors": 2}


@pytest.mark.parametrize(
    "folder", sorted(RESULTS.glob("*/study.json")), ids=lambda path: path.parent.name
)
def test_committed_results_are_those_of_the_shipped_weights(folder):
    for name, digest in json.loads(folder.read_text())["weights"].items():
        assert runner.weights_hash(name) == digest


@pytest.mark.slow
@pytest.mark.parametrize(
    "folder", sorted(RESULTS.glob("*/study.json")), ids=lambda path: path.parent.name
)
def test_committed_results_redraw(run, tmp_path, folder):
    out = shutil.copytree(
        folder.parent, tmp_path / "copy", ignore=shutil.ignore_patterns("runs", "*.html")
    )
    assert run("study", folder.parent.name, "--out", out, "--redraw")[0] == 0
    assert "not the published TabPFN" in (out / "index.html").read_text()


@pytest.fixture
def tables(loans, tmp_path):
    (folder := tmp_path / "tables").mkdir()
    for seed in range(3):
        loans(200, seed).to_csv(folder / f"loans{seed}.csv", index=False)
    return folder


def test_evaluate(run, tables, loans, tmp_path):
    (tables / "regression").mkdir()
    loans(150).assign(band=lambda t: t["income"] // 20000).to_csv(
        tables / "regression" / "bands.csv", index=False
    )
    status, printed, _ = run("evaluate", tables, "--json", tmp_path / "e.json", "--jobs", 1)
    summary = json.loads((tmp_path / "e.json").read_text())
    contenders = summary["classification"]["contenders"]
    assert (status, "Regression, 1 table" in printed) == (0, True)
    assert contenders.keys() == {"builtin", "forest", "lightgbm", "catboost", "linear", "knn"}
    assert contenders["forest"]["elo"] == 1000
    assert all(
        0.6 < entry["auc"]["low"] <= entry["auc"]["iqm"] <= entry["auc"]["high"]
        for entry in contenders.values()
    )


def test_calibrate_ties_a_combiner_to_the_weights(run, tables, loans, tmp_path):
    loans(200).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "c.toml").write_text("size = 1\ntokens_per_step = 300\n[sampler]\nmax_context = 64")
    run(
        "pretrain",
        tmp_path / "t.csv",
        "--out",
        model := tmp_path / "m",
        "--steps",
        30,
        "--config",
        tmp_path / "c.toml",
    )
    options = ("--out", fitted := tmp_path / "fit.json", "--other-targets", 0, "--jobs", 1)
    assert run("calibrate", tables, "--model", model, *options)[0] == 0
    methods = [
        tabscope.audit(loans(99), "default", model=model, calibration=c).estimate["method"]
        for c in (None, fitted)
    ]
    assert methods == ["rule", "combiner"]
    with pytest.raises(tabscope.InputError, match="not fitted for this model's weights"):
        tabscope.audit(loans(99), "default", calibration=fitted)
    assert "3 or more tables" in run("calibrate", tables / "loans0.csv", *options)[2]


@pytest.mark.slow
@pytest.mark.skipif("NANNYML_PYTHON" not in os.environ, reason="needs an environment with NannyML")
def test_nannyml_runs_in_its_own_environment(run, tmp_path):
    assert run(*quick("backtest", tmp_path), "--nannyml", os.environ["NANNYML_PYTHON"])[0] == 0
    plain = pd.read_csv(tmp_path / "results.csv").query("shift == 'none'")
    assert (plain["nannyml"] - plain["cross_validation"]).abs().max(skipna=False) < 0.25
