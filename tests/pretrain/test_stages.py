"""Carrying on earlier weights, and the settings of a longer run."""

import json
from pathlib import Path

import pytest
import torch
from checkpoints import NARROW_CELL

from tabscope.lab.pretrain import Settings, read_settings, starting
from tabscope.models import load_model


def about(folder):
    return json.loads((folder / "model.json").read_text())


def tensors(model):
    return torch.nn.utils.parameters_to_vector(load_model(model).weights.network.parameters())


@pytest.fixture
def pretrain(run, make_table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("first", "second")):
        make_table(seed).to_csv(f"{name}.csv", index=False)

    def command(line, settings=""):
        Path("run.toml").write_text(f"tokens_per_step = 200\n{settings}\nsampler.max_context = 48")
        return run("pretrain", *line.split(), "--config", "run.toml")

    return command


def test_a_run_starts_from_the_given_weights_and_remembers_their_tables(pretrain, tmp_path):
    pretrain("first.csv --out a --steps 2 --size 1", "heads = 4\nnetwork.gated = true")
    assert pretrain("second.csv --out b --steps 0 --start a")[0] == 0
    assert pretrain("second.csv --out c --steps 1 --start b --size 1")[0] == 0
    a, b, c = (about(tmp_path / name) for name in "abc")
    assert a["sha256"] == b["sha256"] != c["sha256"]
    assert (c["shape"], c["shape"]["heads"], c["settings"]["heads"]) == (a["shape"], 4, 4)
    assert [(s["sha256"], s["steps"]) for s in c["earlier_stages"]] == [
        (a["sha256"], 2),
        (a["sha256"], 0),
    ]
    assert "pre-trained on 'second', 'first'" in load_model("c").weights.notes("c")[0]


def test_every_block_of_a_trained_cell_network_is_trained_on(pretrain):
    assert pretrain(f"first.csv --out a --steps 1 --start {NARROW_CELL}")[0] == 0
    old, new = (load_model(name).weights for name in (NARROW_CELL, "a"))
    last = [weights.network.tabpfn.blocks[-1].mlp[0].weight for weights in (old, new)]
    assert 0 < (last[0] - last[1]).abs().max() < 0.01
    assert (len(new.stages), new.tables) == (3, ("first", *old.tables))


@pytest.mark.parametrize(("size", "heads"), [(6, 6), (6, 3), (12, 6)])
def test_a_widened_cell_network_predicts_as_before_and_its_copies_part(
    on_cpu, pretrain, size, heads
):
    command = f"first.csv --start {NARROW_CELL} --size {size} --out"
    assert pretrain(f"{command} wide --steps 0", f"heads = {heads}")[0] == 0
    assert pretrain(f"{command} on --steps 1", f"heads = {heads}")[0] == 0
    narrow, wide, on = (load_model(name).weights for name in (NARROW_CELL, "wide", "on"))
    assert (wide.shape.width, wide.shape.heads, len(wide.stages)) == (16 * size, heads, 3)
    x = torch.randn(2, 50, 8, generator=torch.Generator().manual_seed(0))
    batch = x, 1.0 * (x[:, :40, 0] > 0), None, None
    torch.testing.assert_close(wide.network(*batch), narrow.network(*batch), atol=1e-3, rtol=0)
    before, after = (w.network.tabpfn.blocks[3].mlp[2].weight for w in (wide, on))
    assert torch.equal(before[:48], before[48:96])
    assert (after[:48] - after[48:96]).norm() > (after - before)[:48].norm() / 2


def test_a_run_resumes_only_with_the_same_start(pretrain):
    pretrain("first.csv --out a --steps 0 --size 1")
    pretrain("first.csv --out b --steps 0 --size 1 --seed 1")
    command = "first.csv --out c --steps 1 --resume --start"
    assert [pretrain(f"{command} a")[0] for _ in range(2)] == [0, 0]
    assert "other values of: start." in pretrain(f"{command} b")[2]


@pytest.mark.parametrize(
    ("options", "settings", "message"),
    [
        ("--start nowhere", "", "no weights 'nowhere'"),
        ("--start .", "", "no finished model"),
        ("--start builtin --size 2", "", "'size' is 2, and the weights to start from need 4"),
        ("--start builtin", "architecture = 'cell'", "'architecture' is cell"),
        ("--start builtin --size 8", "", "'size' is 8, and the weights to start from need 4"),
        (f"--start {NARROW_CELL} --size 4", "", "'size' must be a multiple of 3"),
        (f"--start {NARROW_CELL} --size 6", "heads = 2", "3 or more 'heads' of 16 or more"),
        (f"--start {NARROW_CELL} --size 6", "heads = 12", "3 or more 'heads' of 16 or more"),
        ("", "heads = 5", "width of 128 does not divide into 5"),
        ("--workers -1", "", "'workers' is wrong"),
    ],
)
def test_what_cannot_be_trained_is_refused_before_the_reading(pretrain, options, settings, message):
    status, _, said = pretrain(f"absent.csv --out a {options}", settings)
    assert (status, message in " ".join(said.split())) == (2, True)


def test_a_finished_run_can_be_saved_again_at_half_the_size(pretrain, tmp_path):
    command, file = "first.csv --out a --steps 2 --size 1 --resume", Path("a/weights.safetensors")
    pretrain(command)
    whole, size = tensors("a"), file.stat().st_size
    assert pretrain(command, "save_as = 'float16'")[0] == 0
    assert torch.equal(tensors("a"), whole.half().float())
    assert file.stat().st_size == pytest.approx(size / 2, rel=0.05)
    assert about(tmp_path / "a")["settings"]["save_as"] == "float16"


def test_settings_at_their_defaults_are_written_as_the_first_release_wrote_them(stored):
    written = about(stored / "training-run")["settings"]
    assert Settings(**written).model_dump(mode="json") == written | {
        "device": "auto",
        "checkpoint_seconds": 60,
    }


def test_the_recipes_are_valid_and_one_has_the_published_size():
    recipes = (Path(__file__).parents[2] / "recipes").glob("*.toml")
    shapes = {path.stem: starting.settled(read_settings(path), None)[1] for path in recipes}
    published = shapes["builtin-cell-3"]
    assert (published.width, published.layers, published.heads) == (192, 12, 6)
    assert published == load_model("builtin-cell").weights.shape
    assert shapes["builtin-2"] == load_model("builtin").weights.shape
