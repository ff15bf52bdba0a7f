"""One thread at a time for whatever torch and the model libraries keep for the whole process.

That is the random state, the hooks on a shared network, and what a library patches or switches
while it loads and predicts. The lock belongs to the process, so no model holds one.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

LOCK = threading.RLock()


@contextmanager
def seeded(seed: int, device: str | torch.device = "cpu") -> Iterator[None]:
    """Hold the lock, and seed the CPU and ``device`` alone. Their states are put back afterwards."""
    gpus = [torch.device(device)] if torch.device(device).type == "cuda" else []
    with LOCK, torch.random.fork_rng(gpus, device_type="cuda"):
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would reseed every GPU
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield
