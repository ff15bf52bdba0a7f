"""The revision of the code behind a run, which is part of the run's key.

``revisions.json`` has a number for each job function, and for each kind of model with code of its
own. ``make repin`` raises those whose pinned runs have changed, and a test fails until it has.
"""

import json
from collections.abc import Callable
from pathlib import Path

FILE = Path(__file__).with_name("revisions.json")
REVISIONS: dict[str, int] = json.loads(FILE.read_bytes())

_PACKAGE = "tabscope.lab.studies."


def name_of(function: Callable[..., object]) -> str:
    """A job function's name in ``revisions.json``."""
    return f"{function.__module__}.{function.__name__}".removeprefix(_PACKAGE)


def of(function: Callable[..., object], model: str) -> int | list[int]:
    """The function's revision, with that of the model's kind once it has been raised."""
    name = name_of(function)
    if name not in REVISIONS:
        raise LookupError(f"{name} has no pinned run. Add one to tests/pins.py, and make repin.")
    own, models = REVISIONS[name], REVISIONS.get(model.partition(":")[0], 1)
    return own if models == 1 else [own, models]
