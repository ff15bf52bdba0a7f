"""Where training runs: the device, its precision, and the other processes under ``torchrun``."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from tabscope.core.errors import InputError, counted
from tabscope.lab.pretrain.settings import Settings
from tabscope.models.devices import resolved


@dataclass(frozen=True)
class Process:
    """This process's place in the run."""

    device: torch.device
    bfloat16: bool
    rank: int
    count: int

    def agree(self, value: float) -> float:
        """The first process's value, so that all of them take the same decision."""
        if self.count == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return shared.item()


def rank() -> int:
    """This process's number under ``torchrun``. Only number 0 writes."""
    return int(os.environ.get("RANK", "0")) if _count() > 1 else 0


def _count() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


@contextmanager
def training_process(settings: Settings) -> Iterator[Process]:
    """Choose the device, and join the other processes if there are any."""
    # bfloat16 on a CPU compiles a kernel per shape, and the default cache holds too few.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "65536")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "65536")
    if resolved(settings.device) == "cuda":
        if (here := int(os.environ.get("LOCAL_WORLD_SIZE", "1"))) > torch.cuda.device_count():
            raise InputError(
                f"Cannot train {here} processes on {counted(torch.cuda.device_count(), 'GPU')}. "
                "Start one for each GPU, or pass --device cpu."
            )
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
        fast = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        device, fast = torch.device("cpu"), torch.cpu._is_avx512_bf16_supported()
    bfloat16 = fast if settings.precision == "auto" else settings.precision == "bfloat16"
    if (count := _count()) > 1:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    torch.set_flush_denormal(True)  # sharp attention makes many, and they are slow
    try:
        yield Process(device, bfloat16, rank(), count)
        if count > 1:
            distributed.barrier()
    finally:
        torch.set_flush_denormal(False)
        if count > 1:
            # The DDP wrapper sits in a reference cycle and keeps the group's threads alive. One
            # that outlives the interpreter aborts the process.
            gc.collect()
            distributed.destroy_process_group()
