import html
import json
import os
import re
import shutil
from operator import itemgetter
from pathlib import Path

import pandas as pd
import pytest
from checkpoints import checkpoint

import tabscope
from tabscope.lab.studies import runner
from tabscope.lab.studies.catalogue import STUDIES
from tabscope.lab.studies.generalisation import training

RESULTS = Path(__file__).parents[2] / "results"


def quick(name, out):
    return "study", name, "--preset", "quick", "--out", out, "--jobs", 1


@pytest.fixture(scope="module")
def study_folders(tmp_path_factory):
    """Side by side, so that they share the models that they train."""
    return tmp_path_factory.mktemp("studies")


# What each study's quick preset must give. A check takes the records, and the texts of the page's
# headings and table cells.
CHECKS = {}
TASK = ["family", "level", "seed"]
SHAPE = ["h0_count", "h0_total", "h1_count", "h1_area"]
SINGLES = {"made_up_0": "strong", "made_up_1": "strong", "made_up_2": "weak", "made_up_3": "weak"}
CLEANED = "NaN + Spearman + mf-5"


def checks(name, *given):
    def register(check):
        CHECKS[name] = lambda results, shown: check(results, shown, *given)
        return check

    return register


def side_by_side(results, arm, over, values):
    """One column per arm. Each has every case once, and no two are the same thing renamed."""
    table = results.pivot(index=over, columns=arm, values=values)
    assert table.notna().all(axis=None)
    assert table.shape[1] > 1
    assert not table.T.duplicated().any()
    return table


@checks("backtest")
def _(results, shown):
    misses = results[["estimate", "cross_validation"]].sub(results["truth"], axis=0).abs()
    faults = results["shift"].isin(["rescaled", "rescaled_top", "zeroed"])
    assert misses[faults]["estimate"].mean() < misses[faults]["cross_validation"].mean()
    assert (results.query("shift == 'shuffled_labels'")["verdict"] == "unreliable").all()
    assert {"selection", "two_at_once", "average confidence"} <= shown


def scores(results, arm="model", over=("table",)):
    """Each arm's AUC or R² at the first seed, which all arms share."""
    kinds = results.groupby("task")
    assert kinds.get_group("classification")[["auc", "accuracy"]].stack().between(0, 1).all()
    assert kinds.get_group("regression")["r2"].le(1).all()
    scored = results.assign(score=results["auc"].fillna(results["r2"]))
    return side_by_side(scored[scored["seed"].fillna(0) == 0], arm, list(over), "score")


def repeated(results, arm="model"):
    """The arms with several seeds, each of which must give another model."""
    aucs = results.dropna(subset=["seed", "auc"]).groupby([arm, "seed"])["auc"].agg(tuple)
    seeds = aucs.groupby(arm).size()
    assert aucs.groupby(arm).nunique().equals(seeds)
    return set(seeds.index[seeds > 1])


def strengths(results):
    return results.groupby("model")["strength"].first().dropna().to_dict()


def assert_sound(results):
    """Errors are shares, and every layer has a component."""
    assert results[["mar", "doubt"]].stack().between(0, 1, "neither").all()
    assert results["h0_total"].ge(results["layers"]).all()


def assert_harder_with_the_level(results):
    assert_sound(results)
    by_level = results.groupby("level")[["columns", "mar"]].mean()
    assert by_level["columns"].diff().dropna().gt(0).all()
    assert by_level["mar"].iloc[-1] > by_level["mar"].iloc[0]


@checks("main", ["circle", "hopf", "sphere"], [0, 2, 4])
@checks("extreme", ["circle", "hopf", "sphere"], [6, 7, 8])
@checks("circle", ["circle"], [0, 3, 6])
@checks("half", ["circle"], [0, 3, 6])
@checks("large", ["circle"], [0, 3, 6])
def a_suite_has_its_families_at_its_levels(results, shown, families, levels):
    tasks = sorted(zip(results["family"], results["level"], strict=True))
    assert tasks == [(family, level) for family in families for level in levels]
    if levels[0] == 0:
        assert_harder_with_the_level(results)
    else:
        assert_sound(results)
        assert results["columns"].gt(50).all()
    assert {"h0_count", "h1_area", "MAR", "1 − confidence", "builtin"} <= shown
    assert {*families, "a constant guess"} <= shown
    assert {"the oracle", "loops in the inputs", "MAR less the oracle's"} <= shown
    assert ("ends rounded up; from 3" in shown) == (levels[0] == 0)
    assert ("confidence and topology" in shown) == (levels == [0, 2, 4])


@checks("scopes")
def scopes_differ_in_shape_and_share_their_predictions(results, shown):
    assert_harder_with_the_level(results)
    assert set(side_by_side(results, "scope", TASK, "h1_area")) == {"query", "context_label"}
    assert results.groupby(TASK)["mar"].nunique().eq(1).all()
    assert set(results["scope"]) <= shown


@checks("finetune")
def tuning_moves_the_weights_and_the_predictions(results, shown):
    assert_sound(results)
    assert set(results["level"]) == {3, 5, 7}
    assert set(side_by_side(results, "stage", TASK, "mar")) == {"base", "tuned"}
    assert results["moved"].gt(0).equals(results["stage"] == "tuned")
    assert {"How far the weights moved", "the hardest"} <= shown


@checks("confounds")
def each_factor_is_raised_alone(results, shown):
    factors = ["noise", "nuisance", "warp"]
    raised = results[factors].count(axis=1)
    assert_harder_with_the_level(results[raised == 0])
    assert results["cross_validation"].between(0, 1).equals(raised == 0)
    assert (set(raised), set(results["level"][raised == 1])) == ({0, 1}, {0})
    for factor in factors:
        rows = results.dropna(subset=factor)
        side_by_side(rows, factor, TASK, "mar")
        added = rows.groupby("family")["columns"].agg(lambda counts: counts.max() - counts.min())
        assert set(added) == {rows[factor].max() if factor == "nuisance" else 0}
    assert {*factors, "within level", "both removed", "cross-validated error"} <= shown


@checks("sensitivity")
def more_edges_never_give_more_components(results, shown):
    assert_sound(results)
    by_k = [f"k = {k}" for k in (2, 3, 4, 6, 8, 10, 15)]
    assert set(side_by_side(results, "variant", TASK, "h1_area")) == {
        *by_k,
        *("cosine", "mutual", "rips"),
    }
    components = results.pivot(index=TASK, columns="variant", values="h0_total")
    assert components[by_k].diff(axis=1).max(axis=None) <= 0
    assert components["mutual"].ge(components["k = 4"]).all()
    assert set(results.dropna(subset="h2_area")["variant"]) == {"k = 4", "k = 8"}
    assert {*results["variant"], "Cavities (H2)"} <= shown


@checks("attention-topology")
def attention_has_a_graph_of_its_own(results, shown):
    assert_sound(results)
    assert set(side_by_side(results, "variant", TASK, "h1_area")) == {
        "states",
        "attention over rows",
    }
    # With no triangles, loops less components is edges less points, which no task changes.
    rows = results[results["variant"] == "attention over rows"]
    assert (rows["h1_area"] - rows["h0_total"]).nunique() == 1
    assert set(results["seed"]) == {0, 1000}
    assert set(results["variant"]) <= shown
    assert any("on 9 tasks" in text for text in shown)


@checks("unattended-rows")
def the_loops_of_attention_stand_beside_a_count(results, shown):
    assert set(results["seed"]) == {1000}
    # In each of 8 blocks, 160 edges join 90 points, and there is a piece besides the unattended.
    assert (results["h1_area"] - results["unattended"]).ge(8 * (160 - 90 + 1)).all()
    assert {"unattended context rows", "within family and level"} <= shown


@checks("oracle-distance")
def a_short_context_takes_the_model_from_the_oracle(results, shown):
    assert_sound(results)
    assert not results.duplicated(["family", "seed"]).any()
    short, long = results.groupby("n_context")["distance"].mean()
    assert short > long > 3 * results["oracle_mar"].mean()
    known = results[results["family"] == "hopf"]
    assert (known["distance"].tolist(), set(known["oracle_mar"])) == (known["mar"].tolist(), {0})
    assert {"loops in the inputs", "context rows", "the cheap signals and topology"} <= shown


@checks("real-tables")
def real_tables_are_learnt_and_shown_by_task(results, shown):
    assert results["table"].is_unique
    assert set(results["task"]) == {"classification", "regression"}
    assert results[["doubt", "cross_validation"]].stack().between(0, 2).all()
    assert results.query("task == 'classification'")["observed_error"].lt(0.25).all()
    assert results["h0_total"].ge(results["layers"]).all()
    assert {f"{task.capitalize()}: against observed error" for task in results["task"]} <= shown


@checks("single-table")
def each_table_gives_a_model_beside_the_untrained_and_a_forest(results, shown):
    found = scores(results)
    assert set(found) == {*SINGLES, "untrained", "forest"}
    assert (strengths(results), repeated(results)) == (SINGLES, {"made_up_0"})
    assert found["forest"].gt(found["untrained"]).all()
    assert {*found, "strong", "weak", "pooled"} <= shown


@checks("universality")
def every_model_meets_its_own_domain_and_another(results, shown):
    assert set(side_by_side(results, "model", "table", "score")) == SINGLES.keys()
    assert results.groupby("model")["trained_on"].agg(set).tolist() == [{"a"}, {"b"}] * 2
    assert results.groupby("table")["domain"].agg(set).tolist() == [{"a"}, {"b"}] * 2
    assert {"all models", "the better half", "own domain"} <= shown


@checks("features-vs-rows")
def a_table_is_cut_both_ways_and_every_table_is_described(results, shown):
    cuts = results.dropna(subset="cut")
    arms = list(scores(cuts, ["cut", "kept"]))
    assert sorted(cut for cut, _ in arms) == ["columns", "columns", "rows", "rows", "whole"]
    assert all(kept == 1 if cut == "whole" else 0 < kept <= 0.5 for cut, kept in arms)
    means = side_by_side(results.dropna(subset="part"), "part", "model", "auc")
    described = results.dropna(subset="features").set_index("model")
    assert (set(means), set(means.index)) == ({"dev", "eval"}, SINGLES.keys())
    assert described["features"].gt(30).to_dict() == {n: s == "strong" for n, s in SINGLES.items()}
    whole = cuts.query("cut == 'whole' and seed == 0")["auc"].mean()
    assert whole == pytest.approx(means.loc["made_up_0", "eval"], abs=1e-4)
    assert {"Cutting made_up_0", "made_up_0, rows × 0.50", "all four, fitted on dev/"} <= shown


@checks("task-count", {"5 tasks", "5000 tasks", "no cap"}, {"5 tasks", "no cap"})
@checks("corpus", {"baseline", "30 features or more", CLEANED}, {"baseline", CLEANED})
@checks("context-diversity", {"control", "diverse", "gated loop", "both"})
def each_arm_trains_another_model(results, shown, arms, with_seeds=None):
    assert set(scores(results)) == arms
    assert repeated(results) == (with_seeds or arms)
    assert arms <= shown


@checks("monitoring")
def with_all_labels_a_window_shows_its_true_error(results, shown):
    assert (results["table"].nunique() > 1, results["window"].min()) == (True, 0)
    assert results["all_value"].tolist() == pytest.approx(results["truth"].tolist(), abs=1e-4)
    assert results["none_value"].ne(results["truth"]).any()
    assert set(results["none"]) <= {"quiet", "input", "performance"}


@checks("looped")
def a_loop_saves_parameters_and_its_gate_costs_some(results, shown):
    each_arm_trains_another_model(results, shown, {"control", "looped", "gated loop"})
    sizes = results.groupby("model")["parameters"].first()
    assert sizes["looped"] < sizes["gated loop"] < sizes["control"]
    assert f"{sizes['looped'] / sizes['control']:.0%}" in shown


@checks("topology-aware")
def figures_are_scored_on_tables_and_on_families_met_or_not(results, shown):
    arms, tasks = {"control", "all four kinds"}, results.dropna(subset="family")
    each_arm_trains_another_model(results.drop(tasks.index), shown, arms)
    assert set(side_by_side(tasks, "model", ["table", "seed"], "mar")) == arms
    assert tasks["mar"].between(0, 1).all()
    assert {*tasks["family"], "hopf_linked", "met", "never met", "torus, sphere"} <= shown


@checks("tied-qk")
def a_table_and_the_corpus_are_trained_on_with_keys_tied_and_free(results, shown):
    arms = set(scores(results, ["model", "keys"]))
    assert arms == {(model, keys) for model in ("made_up_0", "corpus") for keys in ("tied", "free")}
    assert repeated(results, "keys") == {"free"}
    assert {"made_up_0", "corpus", "tied", "free"} <= shown


@checks("retrieval")
def each_reading_of_retrieval_is_another_auc(results, shown):
    readings = results.melt(["model", "table"], ["auc", "lookup", "blind_lookup", "same_class"])
    side_by_side(readings, "variable", ["model", "table"], "value")
    assert set(side_by_side(readings, "model", ["variable", "table"], "value")) == SINGLES.keys()
    assert readings["value"].between(0, 1).all()
    assert {"look-up AUC", "look-up AUC, labels shuffled", "same-class attention AUC"} <= shown


@checks("attention")
def every_pair_of_models_is_compared_on_every_probe(results, shown):
    pairs = results.dropna(subset="first")
    wanted = [(first, second) for first in SINGLES for second in SINGLES if first < second]
    assert sorted(zip(pairs["first"], pairs["second"], strict=True)) == sorted(wanted * 3)
    assert (pairs["table"].nunique(), strengths(results)) == (3, SINGLES)
    alike = pairs.filter(like="block ")
    assert 0 < alike.min(axis=None) < alike.max(axis=None) <= 1  # they start from the same weights
    assert {*alike, "strong-weak", "the paper's tables"} <= shown


@checks("topology-of-transfer")
def each_model_has_its_descriptors_and_their_rivals(results, shown):
    assert (strengths(results), len(results)) == (SINGLES, len(SINGLES))
    assert results["doubt"].is_unique
    assert results[["auc", "doubt", "turnover"]].stack().between(0, 1).all()
    assert results[SHAPE].ge(1).all(axis=None)
    assert results["h1_durable"].le(results["h1_area"]).all()
    assert {*SHAPE, "1 − confidence", "neighbour turnover", "Cohen's d"} <= shown


@checks("leaderboard")
def every_contender_is_rated_at_every_size(results, shown):
    found = scores(results, ["model", "context"])
    models = ("baseline", CLEANED, "builtin", "forest", "linear", "knn")
    assert set(found) == {(model, size) for model in models for size in (25, 100)}
    assert found["builtin", 100].mean() > found["baseline", 100].mean()
    assert {f"{model} at {size}" for model, size in found} <= shown


@checks("non-tabular")
def more_rows_help_with_digits(results, shown):
    found = side_by_side(results, ["model", "size"], "problem", "auc")
    assert set(found.index) == {"digits", "words", "pictures"}
    models = ("builtin", "forest", "linear", "knn")
    assert set(found) == {(model, size) for model in models for size in (20, 50)}
    few, more = results.query("problem == 'digits'").groupby("size")["accuracy"].mean()
    assert 0.2 < few < more <= 1  # chance is 0.1
    assert {"Digits", "Words", "Pictures", *models} <= shown


@pytest.mark.parametrize("name", STUDIES)
def test_the_quick_preset_runs_and_its_page_redraws_from_the_csv(run, study_folders, name):
    out = study_folders / name
    assert run(*quick(name, out))[0] == 0
    page = (out / "index.html").read_text()
    assert "<table>" in page
    assert not re.search(r">[^<]*\bnan\b", page)
    assert name in CHECKS, f"Say what the results of {name} must hold."
    texts = re.findall(r"<(?:h2|th|td)\b[^>]*>([^<]*)", page)
    CHECKS[name](pd.read_csv(out / "results.csv"), set(map(html.unescape, texts)))
    assert re.findall(r"<h2>(\w+)", page) == ["Findings", "Contents"]
    assert len(list(out.glob("figures/*.svg"))) == page.count("<svg")
    for table, digest in json.loads((out / "study.json").read_text())["tables"].items():
        assert runner.file_hash(next((out / "tables").glob(f"**/{table}"))) == digest
    shutil.rmtree(out / "runs")
    (out / "index.html").unlink()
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
def test_committed_results_are_those_of_the_shipped_weights_or_recipes(folder):
    about = json.loads(folder.read_text())
    assert bool(about["weights"]) == STUDIES[folder.parent.name].takes_models
    for name, digest in about["weights"].items():
        assert runner.weights_hash(name) == digest
    if not about["weights"]:  # its models are its own, so their budget stands for them
        budget = itemgetter("size", "steps", "tokens_per_step")
        trained = {budget(models) for models in about["trained"] if models["steps"]}
        assert trained in ({budget(training.PAPER)}, {budget(training.OURS)})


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


@pytest.mark.parametrize(
    "folder", sorted(RESULTS.glob("*/study.json")), ids=lambda path: path.parent.name
)
def test_the_docs_say_where_each_table_of_committed_results_is_published(folder):
    listed = (RESULTS.parent / "docs" / "data.md").read_text()
    for table in json.loads(folder.read_text()).get("tables", {}):
        assert f"{Path(table).stem}` |" in listed


@pytest.mark.parametrize("name", [name for name, study in STUDIES.items() if study.task_jobs])
def test_committed_scores_of_the_oracle_are_those_of_todays_code(name):
    jobs = STUDIES[name].task_jobs(pd.read_csv(RESULTS / name / "results.csv"), False)
    stored = pd.read_csv(RESULTS / name / "tasks.csv", index_col="run")
    assert list(stored.index) == [job.key for job in jobs]
    (again,) = jobs[0].function(**jobs[0].settings)
    assert stored.iloc[0][list(again)].to_dict() == pytest.approx(again, rel=1e-3)


def test_a_redraw_draws_the_very_tasks_that_were_run(run, tmp_path):
    run(*quick("main", tmp_path))
    stored = (tmp_path / "tasks.csv").read_text()
    (tmp_path / "tasks.csv").unlink()
    assert run("study", "main", "--out", tmp_path, "--redraw")[0] == 0
    assert (tmp_path / "tasks.csv").read_text() == stored
    task = tabscope.synthetic.make("sphere", 4, 0, 50, 40)
    row = pd.read_csv(tmp_path / "tasks.csv").query("family == 'sphere' and level == 4")
    assert row["oracle_mar"].item() == pytest.approx(abs(task.p_oracle - task.p_query).mean(), 1e-4)


def test_the_circles_runs_are_those_of_the_two_suites():
    main, extreme, circle = (
        pd.read_csv(RESULTS / name / "results.csv", index_col="run")
        for name in ("main", "extreme", "circle")
    )
    assert len(circle) == 2 * 9 * 5
    pd.testing.assert_frame_equal(
        pd.concat([main, extreme]).loc[circle.index, circle.columns], circle, check_dtype=False
    )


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


@pytest.fixture
def sites(loans, tmp_path):
    """Four tables, each with a site like its source and one where the rule is reversed."""
    (folder := tmp_path / "sites").mkdir()
    for seed in range(4):
        table = loans(330, seed).assign(_domain=["source"] * 150 + ["near", "far"] * 90)
        far = table["_domain"] == "far"
        table.loc[far, "age"] += 12
        table.loc[far, "default"] = table["default"].map({"yes": "no", "no": "yes"})
        table.assign(default=table.pop("default")).to_csv(folder / f"s{seed}.csv", index=False)
    return folder


def test_the_backtest_of_real_shifts_tries_labels_and_the_repair(run, sites, tmp_path):
    assert run(*quick("backtest", tmp_path / "out"), "--data", sites)[0] == 0
    results = pd.read_csv(tmp_path / "out" / "results.csv")
    assert set(results["model"]) == {"builtin", "LightGBM"}
    far = results.query("domain == 'far' and model == 'builtin'")
    assert (far["truth"] - far["estimate"]).min() > 0.3
    assert (far["truth"] - far["30_value"]).abs().max() < 0.15
    assert (far["30_verdict"] == "degraded").all()
    assert (far["repaired"] < far["unrepaired"] - 0.2).all()
    assert "does the topology help?" in (tmp_path / "out" / "index.html").read_text()


def test_the_backtests_own_fit_of_the_interval_keeps_to_jobs(run, sites, tmp_path, monkeypatch):
    (shifts := tmp_path / "data" / "shifts").mkdir(parents=True)
    sites.rename(shifts / "dev")

    def refuse(jobs, store, processes):
        raise tabscope.InputError(f"Asked for {processes} process.")

    monkeypatch.setattr("tabscope.lab.studies.backtest.run_jobs", refuse)
    said = run(*quick("backtest", tmp_path / "out"), "--data", shifts.parent)[2]
    assert "Asked for 1 process." in said


def test_calibrate_fits_the_interval_to_the_users_shifts(run, sites, loans, tmp_path):
    fitted = tmp_path / "fit.json"
    status, _, said = run("calibrate", sites, "--out", fitted, "--jobs", 1)
    assert status == 0, said
    query = loans(90, 9).eval("age = age + 12").drop(columns="default")
    shipped, own = (
        tabscope.audit(loans(150), "default", query, calibration=c) for c in (None, fitted)
    )
    assert own.estimate["value"] == shipped.estimate["value"]
    assert own.estimate["high"] > 0.7 > shipped.estimate["high"]


def test_calibrate_takes_plain_tables_if_there_are_enough(run, tables, tmp_path):
    options = ("--out", tmp_path / "fit.json", "--other-targets", 0, "--jobs", 1)
    status, printed, _ = run("calibrate", tables, *options)
    assert (status, "classification  3" in printed) == (0, True)
    assert "3 or more tables" in run("calibrate", tables / "loans0.csv", *options)[2]


def test_a_backtest_that_the_first_release_stored_redraws(run, stored):
    assert run("study", "backtest", "--out", "backtest", "--redraw")[0] == 0
    assert "difference of confidences" in (stored / "backtest" / "index.html").read_text()


@pytest.mark.slow
@pytest.mark.skipif("NANNYML_PYTHON" not in os.environ, reason="needs an environment with NannyML")
def test_nannyml_runs_in_its_own_environment(run, sites, tmp_path):
    options = ("--data", sites, "--nannyml", os.environ["NANNYML_PYTHON"])
    assert run(*quick("backtest", tmp_path / "out"), *options)[0] == 0
    near = pd.read_csv(tmp_path / "out" / "results.csv").query("domain == 'near'")
    assert (near["nannyml"] - near["cross_validation"]).abs().max(skipna=False) < 0.15
