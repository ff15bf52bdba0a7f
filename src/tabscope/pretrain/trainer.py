"""The training loop."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor, nn

from tabscope.core.errors import InputError
from tabscope.core.locks import locked
from tabscope.core.progress import announce
from tabscope.core.version import __version__
from tabscope.models.builtin.cell_network import CellNetwork
from tabscope.models.builtin.weights import DESCRIPTION, TENSORS, Shape, save_weights
from tabscope.models.exclusive import seeded
from tabscope.pretrain import curves
from tabscope.pretrain.checkpoint import CHECKPOINT, RunState, load_checkpoint, save_checkpoint
from tabscope.pretrain.corpus import Corpus
from tabscope.pretrain.devices import Process, rank, training_process
from tabscope.pretrain.objective import make_optimisers, rate_factor, task_losses
from tabscope.pretrain.sampler import Batch, Sampler
from tabscope.pretrain.settings import Settings

_RUN_FILES = (DESCRIPTION, TENSORS, CHECKPOINT, *curves.FILES)
_FIRST_DEPTH, _GROWTH = 3, (0.3, 0.75)


def check_folder(out: Path, resume: bool, overwrite: bool) -> None:
    """Refuse, before any long work, a folder that ``train`` would refuse."""
    if resume and overwrite:
        raise InputError("Pass either --resume or --overwrite, not both.")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give --out a folder.")
    if out.exists():
        with _claimed(out, resume, overwrite):
            pass


@contextmanager
def _claimed(out: Path, resume: bool, overwrite: bool) -> Iterator[None]:
    """Hold the folder, unless it is in use or has a run that was not to be touched."""
    with locked(out) if rank() == 0 else nullcontext():
        resumable = resume and (out / CHECKPOINT).exists()
        if any((out / name).exists() for name in _RUN_FILES) and not (resumable or overwrite):
            choices = "--resume to continue it, " * (out / CHECKPOINT).exists()
            raise InputError(
                f"{out} already holds a run. Pass {choices}--overwrite to replace it, or another "
                "--out."
            )
        yield


def train(
    corpus: Corpus, settings: Settings, out: Path, resume: bool = False, overwrite: bool = False
) -> RunState:
    """Train a network on the corpus and leave it in ``out``, with its checkpoint and curves.

    Weights that are overwritten stay usable until the new ones are finished.
    """
    check_folder(out, resume, overwrite)
    if not corpus.tables:
        why = "; ".join(f"{record.name}: {record.skipped}" for record in corpus.records[:5])
        raise InputError(f"No table is left to train on. {why}")
    shape = Shape.of_size(settings.architecture, settings.size, **settings.network.model_dump())
    with _claimed(out, resume, overwrite), training_process(settings) as process:
        with seeded(settings.seed):
            network = shape.build().to(process.device)
        optimisers = make_optimisers(network, settings, process.bfloat16)
        fixed = settings.model_dump(mode="json", exclude={"checkpoint_seconds", "device"})
        state = RunState(fixed, corpus.digest(), process.count)
        if resume and (out / CHECKPOINT).exists():
            state, corpus = load_checkpoint(out, state, corpus, network, optimisers)

        def save() -> None:
            if process.rank == 0:
                save_checkpoint(out, state, network, optimisers)
                curves.write_curves(out, state.losses)

        _run(corpus, settings, process, network, optimisers, state, save)
        if process.rank == 0:
            about = {
                "licence": settings.licence,
                "versions": {"tabscope": __version__, "torch": torch.__version__},
                "settings": fixed,
                "steps": state.step,
                "seconds": round(state.seconds),
                "processes": process.count,
                "tables": [asdict(record) for record in corpus.records],
            }
            save_weights(out, network, shape, about)
    return state


def _run(
    corpus: Corpus,
    settings: Settings,
    process: Process,
    network: nn.Module,
    optimisers: Sequence[torch.optim.Optimizer],
    state: RunState,
    save: Callable[[], None],
) -> None:
    per_cell = isinstance(network, CellNetwork)
    draws = settings.sampler.model_copy(update={"regression_share": 0.0} if per_cell else {})
    sampler = Sampler(corpus.tables, draws, settings.seed)
    model = network
    if process.count > 1:
        model = nn.parallel.DistributedDataParallel(network, find_unused_parameters=per_cell)
    started, saved = time.monotonic() - state.seconds, state.seconds
    while (done := process.agree(_share_done(settings, state))) < 1:
        announce(f"Training, step {state.step:,}{curves.recent(state.losses)}", done)
        if isinstance(network, CellNetwork):
            grown = min(1.0, max(0.0, (done - _GROWTH[0]) / (_GROWTH[1] - _GROWTH[0])))
            network.depth = round(_FIRST_DEPTH + grown * (network.config.nlayers - _FIRST_DEPTH))
        batch = sampler.batch(state.step, process.rank, done, settings.tokens_per_step, per_cell)
        losses = _losses(model, batch, process)
        losses.mean().backward()
        if not nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
            raise InputError(f"Training diverged at step {state.step}. Lower the learning_rate.")
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = settings.learning_rate * rate_factor(done)
            optimiser.step()
            optimiser.zero_grad()
        state.step, state.seconds = state.step + 1, time.monotonic() - started
        state.losses.append(curves.by_task(losses.detach().cpu().numpy(), batch.classes))
        if state.seconds - saved >= settings.checkpoint_seconds:
            save()
            saved = state.seconds
    save()


def _share_done(settings: Settings, state: RunState) -> float:
    if settings.steps is None:
        return state.seconds / (60 * settings.minutes)
    return state.step / settings.steps if settings.steps else 1.0


def _losses(model: nn.Module, batch: Batch, process: Process) -> Tensor:
    x, y, categorical, classes = (
        torch.from_numpy(array).to(process.device)
        for array in (batch.x, batch.y, batch.categorical, batch.classes)
    )
    with torch.autocast(process.device.type, torch.bfloat16, enabled=process.bfloat16):
        logits, quantiles = model(x, y[:, : batch.context], categorical, classes)
    return task_losses(logits, quantiles, y[:, batch.context :], classes)
