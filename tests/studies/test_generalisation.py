import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from tabscope.lab.studies.generalisation import (
    comparison,
    grids,
    mechanism_pages,
    runs,
    table_pages,
    training,
)
from tabscope.lab.studies.generalisation.data import Data
from tabscope.lab.studies.study import Setup


def study(run, name, out, *options):
    return run("study", name, "--preset", "quick", "--out", out, "--jobs", 1, *options)


def test_a_study_reuses_the_models_of_the_folder_beside_it(run, tmp_path, monkeypatch):
    assert study(run, "universality", tmp_path / "first")[0] == 0
    models = [json.loads(path.read_text()) for path in tmp_path.glob("first/models/*/model.json")]
    assert {
        (m["steps"], len(m["tables"]), m["settings"]["sampler"]["synthetic_share"]) for m in models
    } == {(4, 1, 0)}
    monkeypatch.setattr(training, "train", None)
    assert study(run, "retrieval", tmp_path / "second")[0] == 0
    assert not (tmp_path / "second" / "models").exists()
    first, second = (pd.read_csv(tmp_path / n / "results.csv") for n in ("first", "second"))
    both = first.merge(second, on=["model", "table"])
    assert len(both) == 12
    assert (both["score"] == both["auc"]).all()


def test_a_config_scales_every_model_and_leaves_the_arms_apart(tmp_path):
    (config := tmp_path / "big.toml").write_text(
        "size = 16\nsteps = 9\n[sampler]\nmax_context = 999"
    )
    jobs = grids.task_count(Setup(quick=True, config=config, out=tmp_path / "out"))
    chosen = [job.needs[0].settings["settings"] for job in jobs]
    assert {
        (s["size"], s["steps"], s["sampler"]["max_context"], s["sampler"]["synthetic_share"])
        for s in chosen
    } == {(16, 9, 999, 0)}
    assert {s["sampler"]["max_tasks"] for s in chosen} == {5, 5000, None}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--preset", "full"), "Pass --data FOLDER"),
        (("--data", "."), "has no folder 'pretrain'"),
        (("--model", "builtin-cell"), "trains its own models"),
        (("--config", "timed.toml"), "equal steps"),
    ],
)
def test_what_a_study_cannot_use_is_named(run, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "timed.toml").write_text("minutes = 3")
    status, _, said = study(run, "single-table", "out", *options)
    assert (status, message in said) == (2, True)


def test_the_single_tables_are_the_marked_ones_the_images_and_enough_others():
    tables = {name: name for name in [*(f"t{i:02}" for i in range(60)), "mnist_5k"]}
    singles = Data(
        tables, {}, {}, {"t59": {"strength": "weak"}, "t58": {"strength": "strong"}}
    ).singles()
    assert (singles[:4], len(set(singles))) == (["t58", "t59", "mnist_5k", "t00"], 40)


def test_same_class_auc_is_the_mean_of_each_querys():
    rng = np.random.default_rng(0)
    weights, same = rng.integers(5, size=(2, 6, 20)), rng.random((6, 20)) < 0.4
    same[0] = False
    slow = np.mean([roc_auc_score(same[q], block[q]) for block in weights for q in range(1, 6)])
    assert runs.same_class_auc(weights, same) == pytest.approx(slow)


def test_pair_similarity_is_the_mean_of_each_querys_correlation():
    weights = np.random.default_rng(0).random((3, 2, 5, 11))
    fast = runs.pair_similarity(weights)
    for i, j in combinations(range(3), 2):
        slow = np.mean([np.corrcoef(weights[i, 1, q], weights[j, 1, q])[0, 1] for q in range(5)])
        assert fast[1, i, j] == pytest.approx(slow)


def test_group_similarity_leaves_out_a_models_likeness_to_itself():
    level = np.array([0.8] * 3 + [0.2] * 3)
    alike = np.where(np.eye(6), np.nan, np.outer(level, level))
    found = mechanism_pages.group_similarity(pd.DataFrame(alike), [0, 1, 2], [3, 4, 5])
    assert found["strong-strong"] == "0.640 [0.640, 0.640]"
    assert found["SW − WW"] == "0.120 [0.120, 0.120]"


@pytest.mark.parametrize(
    ("lead", "finding"), [(0.1, "higher"), (-0.1, "lower"), (0.015, "within noise")]
)
def test_a_difference_on_every_table_is_not_real_inside_the_seeds_spread(lead, finding):
    rows = [
        (model, seed, table, 0.7 + 0.01 * (seed + table) + lead * (model == "new"))
        for model in ("old", "new")
        for seed in range(3)
        for table in range(10)
    ]
    results = pd.DataFrame(rows, columns=["model", "seed", "table", "auc"])
    found = comparison.difference(results, "auc", "new", "old")
    assert (found["finding"], found["seeds' margin"]) == (finding, "±0.0227")
    once = comparison.difference(results[results["seed"] == 0], "auc", "new", "old")
    assert (once["finding"], once["seeds' margin"]) == ("within noise", "not measured")


def test_one_failed_seed_widens_its_own_interval_and_no_other_that_has_seeds():
    means = {"old": [0.48, 0.49, 0.5], "steady": [0.38, 0.39, 0.41], "erratic": [0, 0.45, 0.07]}
    rows = [
        (model, seed, table, mean + 0.01 * table)
        for model, own in means.items()
        for seed, mean in enumerate(own)
        for table in range(10)
    ]
    results = pd.DataFrame(rows, columns=["model", "seed", "table", "r2"])
    for model, finding in (("steady", "lower"), ("erratic", "within noise")):
        found = comparison.difference(results, "r2", model, "old")
        low, high = stats.ttest_ind(
            means[model], means["old"], equal_var=False
        ).confidence_interval()
        assert found["difference"].endswith(f"[{low:.4f}, {high:.4f}]")
        assert found["finding"] == finding


def test_the_page_of_task_count_names_the_seed_that_learned_no_regression():
    results = pd.read_csv(Path(__file__).parents[2] / "results" / "task-count" / "results.csv")
    assert table_pages.task_count(results)[1].finding.endswith("constant for seed 0 at 5 tasks.")
