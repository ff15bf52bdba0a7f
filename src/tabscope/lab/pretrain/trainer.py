"""The training loop."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import asdict, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tabscope.core.errors import InputError
from tabscope.core.locks import locked
from tabscope.core.progress import announce
from tabscope.core.version import __version__
from tabscope.lab.pretrain import curves, starting
from tabscope.lab.pretrain.batches import Tensors, batches
from tabscope.lab.pretrain.checkpoint import CHECKPOINT, RunState, load_checkpoint, save_checkpoint
from tabscope.lab.pretrain.corpus import Corpus
from tabscope.lab.pretrain.devices import Process, rank, training_process
from tabscope.lab.pretrain.objective import make_optimisers, rate_factor, task_losses
from tabscope.lab.pretrain.replay import Pass, Replayed
from tabscope.lab.pretrain.settings import Settings
from tabscope.models.builtin.weights import DESCRIPTION, TENSORS, Weights, save_weights

_RUN_FILES = (DESCRIPTION, TENSORS, CHECKPOINT, *curves.FILES)
_FIRST_DEPTH, _GROWTH = 3, (0.3, 0.75)
_FREE_ON_RESUMING = {"checkpoint_seconds", "device", "workers", "save_as"}
_MOST_PASSED_OVER = 3  # steps in a row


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
    corpus: Corpus,
    settings: Settings,
    out: Path,
    resume: bool = False,
    overwrite: bool = False,
    earlier: Weights | None = None,
) -> RunState:
    """Train a network on the corpus and leave it in ``out``, with its checkpoint and curves.

    It carries on the ``earlier`` weights, if any. Weights that are overwritten stay usable until
    the new ones are finished.
    """
    check_folder(out, resume, overwrite)
    if not corpus.tables:
        why = "; ".join(f"{record.name}: {record.skipped}" for record in corpus.records[:5])
        raise InputError(f"No table is left to train on. {why}")
    settings, shape = starting.settled(settings, earlier)
    with _claimed(out, resume, overwrite), training_process(settings) as process:
        network = starting.first_network(shape, settings.seed, earlier).to(process.device)
        optimisers = make_optimisers(network, settings, process.bfloat16)
        fixed = settings.model_dump(mode="json", exclude=_FREE_ON_RESUMING)
        start = {"start": earlier.sha256} if earlier else {}
        state = RunState(fixed | start, corpus.digest(), process.count)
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
                "settings": fixed | settings.model_dump(include={"save_as"}),
                "steps": state.step,
                "seconds": round(state.seconds),
                "tokens": state.tokens,
                "processes": process.count,
                "tables": [asdict(record) for record in corpus.records],
                "earlier_stages": earlier.stages if earlier else (),
            }
            save_weights(out, network, shape, about, settings.save_as)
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
    per_cell = settings.architecture == "cell"
    grows, model = per_cell and settings.grow, network
    if process.count > 1:
        model = nn.parallel.DistributedDataParallel(network, find_unused_parameters=grows)
    backward: Pass = partial(_backward, model, process)
    if process.device.type == "cuda" and process.count == 1 and not grows:
        backward = Replayed(backward)
    # In a run of steps a batch depends on its step alone, however early it is drawn.
    schedule = (
        (step, _share_done(settings, replace(state, step=step))) for step in count(state.step)
    )
    started, saved = time.monotonic() - state.seconds, state.seconds
    with closing(batches(corpus, settings, process, schedule)) as drawn:
        while (done := process.agree(_share_done(settings, state))) < 1:
            announce(f"Training, step {state.step:,}{curves.recent(state.losses)}", done)
            if grows:
                _grow(network, done)
            batch = next(drawn)
            losses = backward(batch.to(process.device))
            state.losses.append(
                _descend(
                    network, optimisers, settings.learning_rate * rate_factor(done), losses, batch
                )
            )
            if state.losses[-_MOST_PASSED_OVER:].count(curves.PASSED_OVER) == _MOST_PASSED_OVER:
                raise InputError(
                    f"Training diverged at step {state.step}. Lower the learning_rate."
                )
            state.step, state.seconds = state.step + 1, time.monotonic() - started
            if state.tokens is not None:
                state.tokens += batch.y.numel() * (batch.x.shape[2] + 1 if per_cell else 1)
            if state.seconds - saved >= settings.checkpoint_seconds:
                save()
                saved = state.seconds
    save()


def _share_done(settings: Settings, state: RunState) -> float:
    if settings.steps is None:
        return state.seconds / (60 * settings.minutes)
    return state.step / settings.steps if settings.steps else 1.0


def _grow(network: Any, done: float) -> None:
    """Give the cell network the blocks that it should have by now."""
    grown = min(1.0, max(0.0, (done - _GROWTH[0]) / (_GROWTH[1] - _GROWTH[0])))
    network.depth = round(_FIRST_DEPTH + grown * (network.config.nlayers - _FIRST_DEPTH))


def _losses(model: nn.Module, batch: Tensors, process: Process) -> Tensor:
    x, y, categorical, classes, context = batch
    with torch.autocast(process.device.type, torch.bfloat16, enabled=process.bfloat16):
        logits, quantiles = model(x, y[:, :context], categorical, classes)
    return task_losses(logits, quantiles, y[:, context:], classes)


def _backward(model: nn.Module, process: Process, batch: Tensors) -> Tensor:
    """Each task's loss. The gradient of their mean is left in the model, in the last one's place."""
    model.zero_grad(set_to_none=False)
    (losses := _losses(model, batch, process)).mean().backward()
    return losses.detach()


def _descend(
    network: nn.Module,
    optimisers: Sequence[torch.optim.Optimizer],
    rate: float,
    losses: Tensor,
    batch: Tensors,
) -> curves.StepLoss:
    """Take a step down the batch's losses, unless their gradient overflows."""
    recorded = curves.PASSED_OVER
    if nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
        # Read first, so that a GPU can take the step while the next batch is fetched.
        recorded = curves.by_task(losses.cpu().numpy(), batch.classes.numpy())
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()
    return recorded
