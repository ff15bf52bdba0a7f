"""Batches in the order of their steps, drawn on demand or ahead by worker processes."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from multiprocessing.context import BaseContext
from typing import Any, NamedTuple

import joblib
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from tabscope.core.errors import InputError
from tabscope.core.threads import one_blas_thread
from tabscope.lab.pretrain.corpus import Corpus
from tabscope.lab.pretrain.devices import Process
from tabscope.lab.pretrain.sampler import Sampler
from tabscope.lab.pretrain.settings import Settings

_MOST_WORKERS = 8  # unless more are asked for: each holds torch and a copy of the corpus


class Tensors(NamedTuple):
    """A ``sampler.Batch``, for torch."""

    x: Tensor
    y: Tensor
    categorical: Tensor
    classes: Tensor
    context: int

    def to(self, device: torch.device) -> "Tensors":
        """The batch on a device, without waiting for it to arrive."""
        x, y, categorical, classes = (t.to(device, non_blocking=True) for t in self[:-1])
        return Tensors(x, y, categorical, classes, self.context)


@dataclass(frozen=True)
class _Draws(Dataset[Tensors | InputError]):
    sampler: Sampler
    rank: int
    tokens: int
    per_cell: bool

    def __getitem__(self, at: tuple[int, float]) -> Tensors | InputError:
        """An error is handed back, since torch would add a worker's traceback to its message."""
        step, done = at
        try:
            with one_blas_thread():  # every process then rounds alike
                batch = self.sampler.batch(step, self.rank, done, self.tokens, self.per_cell)
        except InputError as error:
            return error
        x, y, categorical, classes = map(
            torch.from_numpy, (batch.x, batch.y, batch.categorical, batch.classes)
        )
        return Tensors(x, y, categorical, classes, batch.context)


def _as_drawn(batch: Any) -> Any:
    return batch


def _begin_work(_: int) -> None:
    torch.set_flush_denormal(True)  # to round as the trainer does
    threading.Thread(target=_end_with_the_trainer, daemon=True).start()


def _end_with_the_trainer() -> None:
    """torch watches only the server that forked the worker, and that outlives a killed run."""
    if trainer := multiprocessing.parent_process():
        trainer.join()
        os._exit(1)


def _starter() -> BaseContext:
    """Workers come from a server that imports torch once for them all.

    One forked from the trainer would keep the folder's lock for a while after the run was killed.
    """
    if sys.platform == "win32":
        return multiprocessing.get_context("spawn")
    multiprocessing.set_forkserver_preload([__name__])
    return multiprocessing.get_context("forkserver")


def worker_count(settings: Settings, process: Process) -> int:
    """By default none for a CPU, whose cores are better spent on the network."""
    if multiprocessing.current_process().daemon:  # as a Dask worker is; it may start no process
        return 0
    if settings.workers is not None:
        return settings.workers
    spare = max(0, joblib.cpu_count() // process.count - 1)
    return min(spare, _MOST_WORKERS) if process.device.type == "cuda" else 0


def batches(
    corpus: Corpus, settings: Settings, process: Process, schedule: Iterable[tuple[int, float]]
) -> Generator[Tensors, None, None]:
    """A batch for each step and share done. The schedule is read as each batch is begun."""
    per_cell, workers = settings.architecture == "cell", worker_count(settings, process)
    draws = settings.sampler.model_copy(update={"regression_share": 0.0} if per_cell else {})
    sampler = Sampler(corpus.tables, draws, settings.seed)
    loader = DataLoader(
        _Draws(sampler, process.rank, settings.tokens_per_step, per_cell),
        batch_size=None,
        sampler=schedule,
        num_workers=workers,
        collate_fn=_as_drawn,
        pin_memory=process.device.type == "cuda",
        worker_init_fn=_begin_work,
        multiprocessing_context=_starter() if workers else None,
        generator=torch.Generator(),  # or it would draw from torch's own
    )
    for batch in loader:
        if isinstance(batch, InputError):
            raise batch
        yield batch
