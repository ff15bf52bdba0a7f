import pytest
import torch

from tabscope.lab.pretrain.muon import Muon


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_it_moves_matrices_as_torchs_muon_does(dtype):
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in ((16, 32), (16, 32), (32, 16), (24, 24))]
    ours, theirs = ([matrix.clone().requires_grad_() for matrix in start] for _ in range(2))
    optimisers = (
        Muon(ours, 0.01, 0.5, dtype),
        torch.optim.Muon(theirs, 0.01, 0.5, adjust_lr_fn="match_rms_adamw"),
    )
    for step in range(4):
        for pair in list(zip(ours, theirs, strict=True))[step % 2 :]:
            pair[0].grad = torch.randn_like(pair[0])
            pair[1].grad = pair[0].grad.clone()
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
    for before, fast, slow in zip(start, ours, theirs, strict=True):
        assert (fast - slow).norm() < 0.03 * (slow - before).norm()
