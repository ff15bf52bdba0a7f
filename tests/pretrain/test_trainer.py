import json
import multiprocessing
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from checkpoints import checkpoint

import tabscope
from tabscope import InputError, synthetic
from tabscope.core.locks import locked
from tabscope.core.sample import Sample
from tabscope.lab.pretrain import Settings, batches, prepare_corpus, trainer
from tabscope.lab.pretrain.devices import Process, training_process
from tabscope.lab.pretrain.finetuning import fine_tuned
from tabscope.lab.pretrain.objective import task_losses
from tabscope.models import condition, load_model

SMALL = """size = 1
device = "cpu"
tokens_per_step = 300
checkpoint_seconds = {seconds}
{more}
[sampler]
max_context = 64
"""


@pytest.fixture
def arguments(tmp_path, make_table):
    make_table().to_csv(tmp_path / "table.csv", index=False)

    def make(out, steps, more="", seconds=60):
        (tmp_path / "small.toml").write_text(SMALL.format(more=more, seconds=seconds))
        files = [
            tmp_path / "table.csv",
            "--config",
            tmp_path / "small.toml",
            "--out",
            tmp_path / out,
        ]
        return ["pretrain", *map(str, files), "--steps", str(steps)]

    return make


def described(folder):
    return json.loads((folder / "model.json").read_text())


def digest(folder):
    return described(folder)["sha256"]


def test_training_on_one_table_teaches_another(run, arguments, tmp_path):
    task, errors = synthetic.make("sphere", 2), []
    for steps in (0, 150):
        assert run(*arguments(f"run{steps}", steps))[0] == 0
        classifier = tabscope.Classifier(tmp_path / f"run{steps}").fit(
            task.x_context, task.y_context
        )
        errors.append(
            synthetic.reliability(task, classifier.predict_proba(task.x_query)[:, 1])["bayes_error"]
        )
    assert errors[0] > 0.4 > 0.2 > errors[1]
    assert len(pd.read_csv(tmp_path / "run150" / "curve.csv")) == 150


@pytest.mark.parametrize("architecture", ["row", "cell"])
def test_an_interrupted_run_resumes_to_the_same_weights(
    run, arguments, tmp_path, monkeypatch, architecture
):
    more = f"architecture = '{architecture}'"
    run(*arguments("whole", 8, more))
    losses, calls, children = trainer._losses, iter(range(99)), multiprocessing.active_children()

    def failing(*given):
        if next(calls) == 5:
            raise KeyboardInterrupt
        return losses(*given)

    monkeypatch.setattr(trainer, "_losses", failing)
    assert run(*arguments("broken", 8, more, seconds=0))[0] == 130
    workers = {"row": 0, "cell": 2}[architecture]  # they are slow to start, so only once
    assert run(*arguments("broken", 8, more), "--resume", "--workers", workers)[0] == 0
    assert (next(calls), multiprocessing.active_children()) == (9, children)
    assert digest(tmp_path / "broken") == digest(tmp_path / "whole")
    assert described(tmp_path / "broken")["tokens"] == described(tmp_path / "whole")["tokens"] > 0
    assert load_model(tmp_path / "broken").regresses == (architecture == "row")


@pytest.mark.parametrize(
    ("overflowing", "status", "message"),
    [({1, 2, 4}, 0, "Passed over 3 steps"), ({1, 2, 3}, 2, "diverged at step 3")],
)
def test_a_batch_that_overflows_is_passed_over_but_not_three_in_a_row(
    run, arguments, tmp_path, monkeypatch, overflowing, status, message
):
    losses, steps = trainer._losses, iter(range(99))
    monkeypatch.setattr(
        trainer, "_losses", lambda *a: losses(*a) * (np.inf if next(steps) in overflowing else 1)
    )
    found, _, said = run(*arguments("run", 6))
    assert (found, message in said) == (status, True)
    if status == 0:
        assert all(
            p.isfinite().all() for p in load_model(tmp_path / "run").weights.network.parameters()
        )


@pytest.mark.parametrize(
    ("device", "processes", "asked", "expected"),
    [("cpu", 1, None, 0), ("cpu", 1, 3, 3), ("cuda", 1, None, 8), ("cuda", 4, None, 3)],
)
def test_how_many_workers_draw_batches(monkeypatch, device, processes, asked, expected):
    monkeypatch.setattr(batches.joblib, "cpu_count", lambda: 16)
    process = Process(torch.device(device), True, 0, processes)
    assert batches.worker_count(Settings(workers=asked), process) == expected


@pytest.mark.slow
def test_a_workers_complaint_is_the_plain_message(run, arguments, tmp_path):
    command = arguments("run", 2, "corpus.max_correlation = 1\nworkers = 1")
    with (tmp_path / "small.toml").open("a") as settings:
        settings.write("synthetic_share = 0")
    pd.DataFrame(np.eye(300)[:, :3]).add_prefix("rare").to_csv(tmp_path / "table.csv", index=False)
    status, _, said = run(*command)
    assert (status, "no task whose target varies" in said, "Traceback" in said) == (2, True, False)


@pytest.mark.slow
def test_a_killed_process_resumes_to_the_same_weights(arguments, tmp_path):
    def command(out):
        return [sys.executable, "-m", "tabscope", *arguments(out, 40, seconds=0), "--resume"]

    subprocess.run(command("whole"), check=True)
    with subprocess.Popen(
        [*command("killed"), "--workers", "1"], stdout=subprocess.PIPE
    ) as process:
        while not (tmp_path / "killed" / "curve.svg").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
        process.communicate(timeout=20)  # a worker that lived on would keep the pipe open
    assert not (tmp_path / "killed" / "model.json").exists()
    subprocess.run(command("killed"), check=True)
    assert digest(tmp_path / "killed") == digest(tmp_path / "whole")


@pytest.mark.parametrize("architecture", ["row", pytest.param("cell", marks=pytest.mark.slow)])
def test_two_processes_train_one_model(run, arguments, tmp_path, architecture):
    more = f"architecture = '{architecture}'"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    loopback = [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    command = [*torchrun, *loopback, "-m", "tabscope", *arguments("two", 6, more)]
    if architecture == "cell":  # once is enough, and this case is among the slow
        with locked(tmp_path / "two"):
            refused = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert (refused.returncode != 0, refused.stderr.count("in use by another")) == (True, 1)
    subprocess.run(command, check=True, timeout=300)
    run(*arguments("one", 6, more))
    assert json.loads((tmp_path / "two" / "model.json").read_text())["processes"] == 2
    assert digest(tmp_path / "two") != digest(tmp_path / "one")
    assert "number of processes" in run(*arguments("two", 6, more), "--resume")[2]


@pytest.mark.parametrize("option", [[], ["--resume"], ["--overwrite"]])
def test_a_folder_is_refused_while_a_run_is_in_it(run, arguments, tmp_path, monkeypatch, option):
    command, losses, second = arguments("run", 2, seconds=0), trainer._losses, []

    def meanwhile(*given):  # before the first checkpoint, and after it
        with monkeypatch.context() as patch:
            patch.setattr(trainer, "_losses", losses)
            second.append(run(*command, *option))
        return losses(*given)

    monkeypatch.setattr(trainer, "_losses", meanwhile)
    assert run(*command)[0] == 0
    assert [(status, "in use by another" in said) for status, _, said in second] == [(2, True)] * 2


def test_a_run_that_finished_while_the_tables_were_read_is_kept(run, arguments, monkeypatch):
    def slowly(*given):
        monkeypatch.undo()
        assert run(*arguments("run", 1))[0] == 0
        return prepare_corpus(*given)

    monkeypatch.setattr(tabscope.lab.pretrain, "prepare_corpus", slowly)
    assert "already holds a run" in run(*arguments("run", 2))[2]


def test_another_process_holds_the_folder_until_it_is_killed(run, arguments, tmp_path):
    program = (
        "import sys, pathlib, tabscope.core.locks as locks\n"
        "with locks.locked(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, tmp_path / "run"], **pipes) as holder:
        holder.stdout.readline()
        assert run(*arguments("run", 1))[0] == 2
        holder.kill()
    assert run(*arguments("run", 1))[0] == 0


@pytest.mark.slow
def test_of_two_runs_started_together_one_is_refused(arguments):
    command = [sys.executable, "-m", "tabscope", *arguments("run", 40)]
    runs = [subprocess.Popen([*command, "--seed", seed]) for seed in "01"]
    assert sorted(process.wait() for process in runs) == [0, 2]


def test_threads_train_the_models_that_they_would_alone(make_table, tmp_path):
    make_table().to_csv(tmp_path / "t.csv", index=False)
    corpus = prepare_corpus([tmp_path / "t.csv"], Settings().corpus)

    def trained(seed, name):
        load_model("builtin")  # building a network draws from torch's generator too
        trainer.train(corpus, Settings(size=2, steps=0, seed=seed), tmp_path / f"{name}{seed}")
        return digest(tmp_path / f"{name}{seed}")

    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(trained, range(4), ["threads"] * 4))
    assert together == [trained(seed, "alone") for seed in range(4)]
    assert len(set(together)) == 4


def test_a_run_is_never_overwritten_unasked(run, arguments, tmp_path):
    run(*arguments("run", 2))
    before = digest(tmp_path / "run")
    assert "already holds a run" in run(*arguments("run", 3))[2]
    assert "other values of: steps" in run(*arguments("run", 3), "--resume")[2]
    assert digest(tmp_path / "run") == before
    assert run(*arguments("run", 3), "--overwrite")[0] == 0
    assert digest(tmp_path / "run") != before


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("sise = 3", "'sise' is wrong"),
        ("= 3", "Cannot read the settings"),
        ("[corpus]\nmin_features = 50", "No table is left"),
    ],
)
def test_bad_settings(run, arguments, tmp_path, more, message):
    status, _, errors = run(*arguments("run", 2, more))
    assert (status, message in errors, (tmp_path / "run").exists()) == (2, True, False)


def test_the_losses_worked_by_hand():
    logits, quantiles = torch.zeros(2, 1, 10), torch.tensor([[[0.0, 0.0]], [[0.0, 3.0]]])
    losses = task_losses(logits, quantiles, torch.tensor([[2.0], [1.0]]), torch.tensor([3, 0]))
    assert losses.tolist() == pytest.approx([np.log(3), 4 * (0.25 * 1 + 0.25 * 2) / 2])


@pytest.mark.parametrize("name", ["builtin", "builtin-cell", "tabpfn_v3", "tabicl", "tabdpt"])
def test_fine_tuning_moves_a_twin_and_leaves_the_model(tmp_path, name):
    model = load_model(name if name.startswith("builtin") else checkpoint(tmp_path, name))
    task = synthetic.make("circle", 2, n_context=80, n_query=20)
    context = Sample.of_numbers(task.x_context, task.y_context, 2)

    def predicted(by):
        return condition(by, context, 0).run(task.x_query).prediction.distribution

    before = predicted(model)
    twin, moved = fine_tuned(model, context, 0, steps=2)
    assert moved > 1e-5
    assert np.abs(predicted(twin) - before).max() > 1e-5
    np.testing.assert_array_equal(predicted(model), before)


def test_fine_tuning_does_not_depend_on_what_the_model_has_predicted(tmp_path):
    spec, x = checkpoint(tmp_path, "tabicl"), np.random.default_rng(0).standard_normal((40, 6))
    context, used = Sample.of_numbers(x, 1 * (x[:, 0] > 0), 2), load_model(spec)
    condition(used, context, 0).run(x)  # TabICL now keeps its fixed frequencies, with no gradient
    fresh, later = (fine_tuned(model, context, 0, 1)[1] for model in (load_model(spec), used))
    assert later == pytest.approx(fresh, rel=1e-6)


def test_more_processes_than_gpus_are_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    with pytest.raises(InputError, match="2 processes on 1 GPU"), training_process(Settings()):
        pass


def test_an_interrupted_overwrite_leaves_the_old_model_usable(
    run, arguments, tmp_path, monkeypatch
):
    run(*arguments("run", 2))
    before = digest(tmp_path / "run")

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "save_weights", interrupt)
        assert run(*arguments("run", 3), "--overwrite")[0] == 130
    assert load_model(tmp_path / "run").weights.sha256 == before
    assert run(*arguments("run", 3), "--resume")[0] == 0
    assert digest(tmp_path / "run") != before


def test_an_audit_says_what_its_model_was_trained_on(run, arguments, tmp_path, loans):
    run(*arguments("run", 2))
    notes = [
        tabscope.audit(loans(60), "default", model=m).to_dict()["notes"]
        for m in (tmp_path / "run", "builtin")
    ]
    assert ("pre-trained on 'table'" in notes[0][0], notes[1]) == (True, [])
