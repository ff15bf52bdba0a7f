"""Where networks run. A model takes the device that is chosen when it is loaded, and keeps it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from pathlib import Path

from tabscope.core.errors import InputError, quoted
from tabscope.core.extras import require

DEVICES = ("auto", "cpu", "cuda")

# Those of NVIDIA, NVIDIA's Jetson, AMD, Linux under Windows, and Windows.
_DRIVERS = (
    "/dev/nvidiactl",
    "/dev/nvmap",
    "/dev/kfd",
    "/dev/dxg",
    "C:/Windows/System32/nvcuda.dll",
)

_chosen: ContextVar[str] = ContextVar("device", default="auto")


def _has_gpu() -> bool:
    """torch is slow to import, so that is done only where a GPU has a driver."""
    if any(Path(driver).exists() for driver in _DRIVERS) and find_spec("torch"):
        require("torch", "lab")
    torch = sys.modules.get("torch")
    return torch is not None and torch.cuda.is_available()


def chosen(device: str = "auto") -> str:
    """This choice or, if it is ``"auto"``, that of the enclosing ``on_device``."""
    if not isinstance(device, str) or device not in DEVICES:
        raise InputError(f"There is no device {device!r}. Choose from {quoted(DEVICES)}.")
    return _chosen.get() if device == "auto" else device


def resolved(device: str = "auto") -> str:
    """What the choice comes to on this machine: ``"cpu"`` or ``"cuda"``."""
    device = chosen(device)
    if device == "cuda":
        require("torch", "lab")
    if device != "cpu" and _has_gpu():
        return "cuda"
    if device == "cuda":
        raise InputError(
            "The device 'cuda' was asked for, and torch finds no GPU. Choose 'auto' or 'cpu', or "
            "install a build of torch with CUDA."
        )
    return "cpu"


@contextmanager
def on_device(device: str) -> Iterator[None]:
    """Load the models inside the block, in this thread, on this device."""
    if (device := chosen(device)) != "auto":
        resolved(device)
    token = _chosen.set(device)
    try:
        yield
    finally:
        _chosen.reset(token)
