"""Training on a GPU. These run only where there is one."""

import pandas as pd
import pytest
import torch

from tabscope.lab.pretrain import trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

NETWORKS = {
    "row": "",
    "plain": "network.encoder = 'plain'",
    "cell": "architecture = 'cell'\ngrow = false",
    "growing cell": "architecture = 'cell'",
}


@pytest.mark.parametrize("network", NETWORKS)
def test_it_learns_as_a_cpu_does(run, make_table, tmp_path, monkeypatch, network):
    make_table().to_csv(table := tmp_path / "table.csv", index=False)
    (config := tmp_path / "small.toml").write_text(
        "size = 2\nsteps = 24\ntokens_per_step = 500\nprecision = 'float32'\nworkers = 0\n"
        f"sampler.max_context = 48\nsampler.max_features = 4\n{NETWORKS[network]}"
    )
    replay, replays = torch.cuda.CUDAGraph.replay, []
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: replays.append(replay(g)))

    def losses(name, device):
        out = tmp_path / name
        assert run("pretrain", table, "--config", config, "--out", out, "--device", device)[0] == 0
        return pd.read_csv(out / "curve.csv")

    cpu, gpu = losses("cpu", "cpu"), losses("gpu", "cuda")
    assert len(replays) >= 20 or network == "growing cell"
    pd.testing.assert_frame_equal(gpu, cpu, atol=0.01)
    monkeypatch.setattr(trainer, "Replayed", lambda work: work)
    pd.testing.assert_frame_equal(gpu, losses("launched one by one", "cuda"), atol=0.002)
