"""A run's state in one file, so that a kill at any moment leaves a whole one."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import nn

from tabscope.core.errors import InputError
from tabscope.core.storage import check_format, write_files

FORMAT = 1
CHECKPOINT = "checkpoint.safetensors"


@dataclass
class RunState:
    """How far a run has come, and what it must be resumed with."""

    settings: dict[str, Any]
    corpus: str
    processes: int
    step: int = 0
    seconds: float = 0.0
    losses: list[tuple[float | None, float | None]] = field(default_factory=list)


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
    folder: Path, fresh: RunState, network: nn.Module, optimisers: list[torch.optim.Optimizer]
) -> RunState:
    """Restore the network and optimisers, if the run is the one that ``fresh`` would start."""
    path = folder / CHECKPOINT
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["run"])
        tensors = safetensors.torch.load(path.read_bytes())
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged. Start again with --overwrite.") from error
    check_format(path, header.pop("format"), FORMAT)
    state = RunState(**header)
    changed = [name for name, value in state.settings.items() if fresh.settings[name] != value]
    changed += ["tables"] * (state.corpus != fresh.corpus)
    changed += ["number of processes"] * (state.processes != fresh.processes)
    if changed:
        raise InputError(
            f"The run in {folder} was started with other values of: {', '.join(changed)}. "
            "Resume it with the same ones, or choose another folder."
        )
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
    return state
