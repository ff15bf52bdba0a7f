"""Fine-tuning: gradient descent on a classifier's own context."""

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils import clip_grad_norm_, parameters_to_vector

from tabscope.core.randomness import stream
from tabscope.core.sample import Sample
from tabscope.models.exclusive import seeded
from tabscope.models.protocol import Network, Tunable

STEPS, ROWS, LEARNING_RATE = 8, 64, 1e-4


def fine_tuned(
    model: Network, context: Sample, seed: int, steps: int = STEPS
) -> tuple[Network, float]:
    """A tuned twin of the model, and how far its weights moved, as a share of their length.

    Each step draws ``ROWS`` context rows, and predicts a quarter of them from the rest.
    """
    assert isinstance(model, Tunable)
    twin, network = model.independent(context)
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    before, device = parameters_to_vector(parameters).detach().clone(), parameters[0].device
    optimiser = torch.optim.AdamW(parameters, LEARNING_RATE, weight_decay=0.0)
    x = np.nan_to_num((context.x - np.nanmean(context.x, 0)) / (np.nanstd(context.x, 0) + 1e-12))
    rng = stream(seed, "fine-tuning")
    for step in range(steps):
        rows = rng.permutation(context.pick(ROWS, int(rng.integers(2**32))))
        cut = len(rows) * 3 // 4
        if len(np.unique(context.y[rows[:cut]])) < context.classes:
            continue
        features = torch.tensor(x[rows], dtype=torch.float32, device=device)
        labels = torch.tensor(context.y[rows], device=device)
        with seeded(seed + step, device):  # for a network with dropout
            logits = twin.logits(network, features, labels[:cut].float())[:, : context.classes]
            functional.cross_entropy(logits, labels[cut:]).backward()
        clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        optimiser.zero_grad()
    moved = float((parameters_to_vector(parameters).detach() - before).norm() / before.norm())
    if not moved > 0:
        raise RuntimeError(f"Fine-tuning left the weights of {model.name} where they were.")
    return twin, moved
