"""A run's state in one file, so that a kill at any moment leaves a whole one."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

import safetensors
import safetensors.torch
import torch
from pydantic import ConfigDict, Field
from torch import nn

from tabscope.core.errors import InputError
from tabscope.core.schemas import Count, Positive, Schema
from tabscope.core.storage import parse_versioned, write_files
from tabscope.lab.pretrain.corpus import Corpus

FORMAT = 1
CHECKPOINT = "checkpoint.safetensors"

_REMEDY = "Start again with --overwrite."


@dataclass
class RunState:
    """How far a run has come, and what it must be resumed with."""

    settings: dict[str, Any]
    corpus: str
    processes: int
    step: int = 0
    seconds: float = 0.0
    losses: list[tuple[float | None, float | None]] = field(default_factory=list)
    tokens: int | None = 0  # seen by one process; a run that 0.1.0 began did not count them


class _Header(Schema):
    model_config = ConfigDict(extra="forbid")

    format: int
    settings: dict[str, Any]
    corpus: str
    processes: Positive
    step: Count
    seconds: Annotated[float, Field(ge=0)]
    losses: list[tuple[float | None, float | None]]
    tokens: Count | None = None


def save_checkpoint(
    folder: Path, state: RunState, network: nn.Module, optimisers: list[torch.optim.Optimizer]
) -> None:
    """Replace the folder's checkpoint."""
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for index, optimiser in enumerate(optimisers):
        for parameter, slots in optimiser.state_dict()["state"].items():
            tensors |= {f"{index}/{parameter}/{slot}": value for slot, value in slots.items()}
    header = {"run": json.dumps({"format": FORMAT, **asdict(state)})}
    content = safetensors.torch.save({n: t.cpu().contiguous() for n, t in tensors.items()}, header)
    write_files({folder / CHECKPOINT: content})


def load_checkpoint(
    folder: Path,
    fresh: RunState,
    corpus: Corpus,
    network: nn.Module,
    optimisers: list[torch.optim.Optimizer],
) -> tuple[RunState, Corpus]:
    """Restore the network and optimisers, if the run is the one that ``fresh`` would start.

    Gives the corpus as it was prepared when the run began, so that it ends at the same weights.
    """
    path = folder / CHECKPOINT
    try:
        with safetensors.safe_open(path, "pt") as file:
            text = file.metadata()["run"]
        tensors = safetensors.torch.load(path.read_bytes())
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged. {_REMEDY}") from error
    header = _Header.check(parse_versioned(text, path, FORMAT), path, _REMEDY)
    del header["format"]
    header.setdefault("tokens", None)
    state = RunState(**header)
    names = dict.fromkeys([*fresh.settings, *state.settings])
    changed = [n for n in names if fresh.settings.get(n, ...) != state.settings.get(n, ...)]
    if state.corpus != fresh.corpus:
        corpus = next((then for then in corpus.earlier() if then.digest() == state.corpus), corpus)
    changed += ["tables"] * (state.corpus not in (fresh.corpus, corpus.digest()))
    changed += ["number of processes"] * (state.processes != fresh.processes)
    if changed:
        raise InputError(
            f"The run in {folder} was started with other values of: {', '.join(changed)}. "
            "Resume it with the same ones, or choose another folder."
        )
    try:
        _restore(tensors, network, optimisers)
    except (RuntimeError, KeyError, ValueError) as error:
        raise InputError(
            f"{path} is damaged: it lacks this network's tensors. {_REMEDY}"
        ) from error
    return state, corpus


def _restore(
    tensors: dict[str, torch.Tensor], network: nn.Module, optimisers: list[torch.optim.Optimizer]
) -> None:
    weights = {
        n.removeprefix("network/"): t for n, t in tensors.items() if n.startswith("network/")
    }
    network.load_state_dict(weights)
    for index, optimiser in enumerate(optimisers):
        restored = optimiser.state_dict()
        for name, value in tensors.items():
            if name.startswith(f"{index}/"):
                _, parameter, slot = name.split("/")
                restored["state"].setdefault(int(parameter), {})[slot] = value
        optimiser.load_state_dict(restored)
