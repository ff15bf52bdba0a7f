"""Fit the combiner on backtest records."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from tabscope.core.results import Record
from tabscope.reliability import combiner as stored
from tabscope.reliability.combiner import CUE_LIMIT, Combiner, cue_matrix, head_start
from tabscope.reliability.estimate import LEVEL, Z, estimate, sampling_error
from tabscope.reliability.signals import TOPOLOGY_CUES

# The other candidates nearly repeat one of these, and weighing them too made the fit no better.
WEIGHED = (
    "cross_validation", "confidence_ratio", "reweighted", "class_shares", "class_moments",
    "replay_drop", "repair",
)  # fmt: skip
CUES = (
    "context_rows", "query_rows", "skill", "mean_shift", "share_gap", "share_fit", "shifted_share",
    "largest_distance", "outside", "new_gaps", "wider", "narrower", "faults",
    "probe_growth", "probe_overall", "probe_link_lost", "loose_share", "novel",
    "replay_share_miss", "replay_confidence_miss",
)  # fmt: skip
TOPOLOGY = tuple(f"topology_{name}" for name in TOPOLOGY_CUES)
MIN_TABLES = 3

# Width is dearest where nothing is wrong, and a shift in the classes is the easiest to miss.
_WIDTH_COST, _MISS_COST = {"none": 7.0}, {"prior": 2.5}
_WORST_COVERAGE = 0.82  # under any one kind of shift
_MEMBERS, _HIDDEN, _STEPS, _DECAY, _FOLDS = 6, 12, 250, 0.016, 4


def columns_of(records: pd.DataFrame) -> dict[str, np.ndarray]:
    """The numeric columns, as the estimate takes its signals."""
    return {
        name: column.to_numpy(float) for name, column in records.select_dtypes("number").items()
    }


def fit_combiner(
    records: pd.DataFrame, candidates: Sequence[str] = WEIGHED, cues: Sequence[str] = CUES
) -> Combiner:
    """Fit the weights by absolute error and the doubt by pinball loss, on records of one task."""
    signals, classify = columns_of(records), records["task"].iloc[0] == "classification"
    inputs = cue_matrix(signals, list(candidates), list(cues))
    mean, scale = inputs.mean(0), inputs.std(0) + 1e-3
    x = torch.tensor(((inputs - mean) / scale).clip(-CUE_LIMIT, CUE_LIMIT), dtype=torch.float32)
    options = torch.tensor(records[list(candidates)].to_numpy(), dtype=torch.float32)
    start = torch.tensor(head_start(signals, list(candidates)), dtype=torch.float32)
    truth = torch.tensor(signals["truth"], dtype=torch.float32)
    # Each kind of shift counts equally. A regression's errors have no ceiling, so large ones count less.
    weight = 1 / records.groupby("shift")["truth"].transform("size").to_numpy()
    weight = (
        weight
        if classify
        else weight / np.maximum(1, np.abs(records[list(candidates)]).mean(axis=1))
    )
    weights = torch.tensor(np.asarray(weight / weight.sum()), dtype=torch.float32)

    generator = torch.Generator().manual_seed(0)
    shapes = [
        (x.shape[1], _HIDDEN),
        (1, _HIDDEN),
        (_HIDDEN, len(candidates) + 2),
        (1, len(candidates) + 2),
    ]
    layers = [0.1 * torch.randn(_MEMBERS, *shape, generator=generator) for shape in shapes]
    layers[3][..., -2:] = -4.0
    caution = torch.full((2, len(candidates)), 1.5)
    optimiser = torch.optim.Adam([p.requires_grad_() for p in (*layers, caution)], 0.03)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _STEPS)
    tail = (1 - LEVEL) / 2
    width_cost, miss_cost = (
        torch.tensor(records["shift"].map(costs).fillna(1).to_numpy(float))[:, None]
        for costs in (_WIDTH_COST, _MISS_COST)
    )
    for _ in range(_STEPS):
        output = (x @ layers[0] + layers[1]).tanh() @ layers[2] + layers[3]
        value = ((output[..., :-2] + start).softmax(-1) * options).sum(-1)
        noise = Z * sampling_error(value.detach().numpy(), signals, classify)
        dissent = options - value.detach()[..., None]
        pulls = (torch.stack([-dissent, dissent], -2).relu() * caution.exp()).sum(-1)
        reach = (output[..., -2:].exp() * (1 + pulls)).hypot(
            torch.tensor(noise, dtype=torch.float32)[..., None]
        )
        miss = (truth - value).detach()
        beyond = (torch.stack([-miss, miss], -1) - reach).relu()
        loss = (
            ((truth - value).abs() + (tail * width_cost * reach + miss_cost * beyond).sum(-1))
            * weights
        ).sum()
        penalty = _DECAY * (layers[0].square().sum() + layers[2].square().sum()) / np.sqrt(len(x))
        optimiser.zero_grad()
        (loss + penalty).backward()
        optimiser.step()
        schedule.step()
    *fitted, pull = (p.detach().double().numpy() for p in (*layers, caution.exp()))
    return Combiner(list(candidates), list(cues), mean, scale, fitted, pull)


def cross_fitted(
    records: pd.DataFrame, candidates: Sequence[str] = WEIGHED, cues: Sequence[str] = CUES
) -> list[tuple[pd.DataFrame, Combiner]]:
    """Parts of the records, each with a combiner that never saw its tables."""
    fold = pd.factorize(records["table"], sort=True)[0] % _FOLDS
    return [
        (records[fold == index], fit_combiner(records[fold != index], candidates, cues))
        for index in np.unique(fold)
    ]


def estimated(records: pd.DataFrame, combiner: Combiner | None) -> pd.DataFrame:
    """The records with this combiner's ``value``, ``low`` and ``high``, and whether they cover."""
    found = estimate(columns_of(records), combiner, records["task"].iloc[0] == "classification")
    covered = (found.low <= records["truth"]) & (records["truth"] <= found.high)
    return records.assign(value=found.value, low=found.low, high=found.high, covered=covered)


def calibration(records: pd.DataFrame, weights_sha256: str) -> Record:
    """A combiner for each task that has enough tables, widened until it covers on unseen ones."""
    tasks = {}
    for task, own in records.groupby("task"):
        if own["table"].nunique() < MIN_TABLES:
            continue
        parts = cross_fitted(own)
        for widening in np.arange(1, 3.01, 0.05):
            unseen = pd.concat(estimated(part, replace(c, widening=widening)) for part, c in parts)
            coverage = unseen.groupby("shift")["covered"].mean()
            if coverage.mean() >= LEVEL and coverage.min() >= _WORST_COVERAGE:
                break
        checked = {
            "tables": int(own["table"].nunique()),
            "queries": len(own),
            "error": float((unseen["value"] - unseen["truth"]).abs().mean()),
            "rule_error": float((estimated(own, None)["value"] - own["truth"]).abs().mean()),
            "coverage": float(unseen["covered"].mean()),
        }
        tasks[task] = replace(fit_combiner(own), widening=float(widening)).to_record() | {
            "checked": checked
        }
    return {"format": stored.FORMAT, "weights_sha256": weights_sha256, "tasks": tasks}
