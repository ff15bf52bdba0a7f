"""The result of ``trace``, and its file."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
import safetensors.numpy
from pydantic import model_validator

from tabscope.core.errors import InputError, counted
from tabscope.core.schemas import Count, Scalar, Schema
from tabscope.core.storage import PathLike, json_bytes, parse_versioned, write_files

FORMAT = 1

_ARRAYS = ("states", "rows", "context_rows", "attention")


class _About(Schema):
    """All of a trace but its arrays."""

    format: int
    predictions: dict[str, list[Scalar]]
    model: str
    weights_sha256: str
    seed: Count
    scope: str
    sub_blocks: bool
    attention_over: Literal["rows", "features"] | None
    notes: list[str]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if len(set(map(len, self.predictions.values()))) != 1:
            raise ValueError("predictions should have one value for each query row")
        return self


_FIELDS = [name for name in _About.model_fields if name not in ("format", "predictions")]


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """One run of a model. Rows are numbered by their position in their table, from 0.

    Attributes:
        states: (layers, points, width), after each block or sub-block.
        rows: The row behind each point: of the query or, with a context scope, of the context.
        context_rows: The rows that the model read. It reads a sample of a long context.
        attention: If asked for, (blocks, query rows, attended), as the mean of the heads. It is
            over ``context_rows``, or over the row's own tokens with its label's last.
        predictions: One row per query row, as ``tabscope predict`` writes them.
        model, weights_sha256, seed, scope, sub_blocks, attention_over: How it was made.
        notes: What was done to the tables, and what to know of the model.
    """

    states: np.ndarray
    rows: np.ndarray
    context_rows: np.ndarray
    attention: np.ndarray | None
    predictions: pd.DataFrame
    model: str
    weights_sha256: str
    seed: int
    scope: str
    sub_blocks: bool
    attention_over: Literal["rows", "features"] | None
    notes: list[str]

    def save(self, path: PathLike) -> None:
        """Write one safetensors file at ``path``. An earlier one is replaced only by a whole one."""
        about = {"format": FORMAT, "predictions": self.predictions.to_dict("list")}
        about |= {name: getattr(self, name) for name in _FIELDS}
        arrays = {
            name: np.ascontiguousarray(array)
            for name in _ARRAYS
            if (array := getattr(self, name)) is not None
        }
        # An array, because the header's size is limited and the predictions' is not.
        arrays["about"] = np.frombuffer(json_bytes(about, None), np.uint8)
        header = json.dumps({"format": FORMAT, "sha256": _digest(arrays)})
        write_files({Path(path): safetensors.numpy.save(arrays, {"trace": header})})

    @classmethod
    def load(cls, path: PathLike) -> "Trace":
        """Read back the file at ``path``, which ``save`` wrote. Nothing in it is run."""
        arrays = _read(path := Path(path))
        about = _About.check(parse_versioned(arrays["about"].tobytes(), path, FORMAT), path)
        return cls(
            arrays["states"],
            arrays["rows"],
            arrays["context_rows"],
            arrays.get("attention"),
            pd.DataFrame(about["predictions"]),
            **{name: about[name] for name in _FIELDS},
        )

    def __repr__(self) -> str:
        layers, points, width = self.states.shape
        return (
            f"<Trace of {self.model}, scope {self.scope}: {counted(layers, 'layer')}, "
            f"{counted(points, 'row')}, width {width}"
            + f", with attention over {self.attention_over}" * bool(self.attention_over)
            + ">"
        )


def _digest(arrays: dict[str, np.ndarray]) -> str:
    sha256 = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        sha256.update(f"{name} {array.dtype.name} {array.shape}".encode())
        sha256.update(array.data)
    return sha256.hexdigest()


def _read(path: Path) -> dict[str, np.ndarray]:
    """The file's arrays, if they are those that were saved."""
    damaged = InputError(f"{path} is damaged, or is not a trace that tabscope saved.")
    try:
        path.open("rb").close()  # safetensors does not say why it cannot open a file
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = parse_versioned((file.metadata() or {})["trace"], path, FORMAT)
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
    except (OSError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise damaged from error
    if header.get("sha256") != _digest(arrays) or not {"about", *_ARRAYS[:3]} <= arrays.keys():
        raise damaged
    return arrays
