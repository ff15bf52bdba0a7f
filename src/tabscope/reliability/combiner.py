"""The combiner: small networks that weigh the candidate estimates, stored as plain numbers."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import special

from tabscope.core.errors import InputError
from tabscope.core.results import Record
from tabscope.core.storage import read_versioned

FORMAT = 1
SHIPPED = Path(__file__).parent / "builtin-calibration.json"
_HEAD_START = 2.0
CUE_LIMIT = 4.0  # standard deviations: a query unlike any seen is treated as the nearest that was


def head_start(signals: Mapping[str, np.ndarray], candidates: list[str]) -> np.ndarray:
    """Logits (cases, candidates) that the networks only correct: a broken column favours the replay."""
    return _HEAD_START * np.outer(signals["faults"] > 0, np.array(candidates) == "replay_drop")


def cue_matrix(
    signals: Mapping[str, np.ndarray], candidates: list[str], cues: list[str]
) -> np.ndarray:
    """The networks' inputs (cases, inputs): the first candidate, the others' leads on it, the cues."""
    anchor = signals[candidates[0]]
    leads = [np.arcsinh(20 * (signals[name] - anchor)) for name in candidates[1:]]
    return np.column_stack([np.sqrt(np.abs(anchor)), *leads, *(signals[name] for name in cues)])


@dataclass(frozen=True)
class Combiner:
    """For one task. Each member has one hidden layer; their outputs are averaged."""

    candidates: list[str]
    cues: list[str]
    mean: np.ndarray
    scale: np.ndarray
    layers: list[np.ndarray]  # weights and biases, twice; the first axis is the member
    caution: np.ndarray  # (2, candidates): how far a dissenting one draws the interval down, and up
    widening: float = 1.0

    def weigh(self, signals: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Weights (cases, candidates), and the doubt (cases, 2) below and above the estimate."""
        inputs = (cue_matrix(signals, self.candidates, self.cues) - self.mean) / self.scale
        first, first_bias, second, second_bias = self.layers
        hidden = np.tanh(inputs.clip(-CUE_LIMIT, CUE_LIMIT) @ first + first_bias)
        output = hidden @ second + second_bias
        weights = special.softmax(
            output[..., :-2] + head_start(signals, self.candidates), axis=-1
        ).mean(0)
        options = np.column_stack([signals[name] for name in self.candidates])
        dissent = options - (weights * options).sum(1, keepdims=True)
        pulls = (np.stack([-dissent, dissent], 1).clip(0) * self.caution).sum(-1)
        return weights, self.widening * np.exp(output[..., -2:]).mean(0) * (1 + pulls)

    def to_record(self) -> Record:
        """Plain, rounded numbers."""
        arrays = {"mean": self.mean, "scale": self.scale, "caution": self.caution}
        record = {name: values.astype(float).round(6).tolist() for name, values in arrays.items()}
        layers = [values.astype(float).round(4).tolist() for values in self.layers]
        names = {"candidates": self.candidates, "cues": self.cues}
        return names | record | {"layers": layers, "widening": round(self.widening, 4)}

    @classmethod
    def from_record(cls, record: Record) -> "Combiner":
        """The inverse of ``to_record``."""
        mean, scale, caution = (np.array(record[n], float) for n in ("mean", "scale", "caution"))
        layers = [np.array(values, float) for values in record["layers"]]
        return cls(
            record["candidates"],
            record["cues"],
            mean,
            scale,
            layers,
            caution,
            float(record["widening"]),
        )


def calibration_record(path: Path | None) -> Record:
    """The name and hash of a calibration file, or of the shipped one."""
    path = path or SHIPPED
    return {"name": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}


def load_combiner(path: Path | None, weights_sha256: str, task: str) -> Combiner | None:
    """The combiner fitted for these weights: from ``path``, or the shipped one if it is theirs."""
    calibration = read_versioned(path or SHIPPED, FORMAT)
    if calibration.get("weights_sha256") != weights_sha256:
        if path:
            raise InputError(
                f"{path} was not fitted for this model's weights. Run tabscope calibrate with them."
            )
        return None
    try:
        tasks = calibration["tasks"]
        if task not in tasks:
            return None
        combiner = Combiner.from_record(tasks[task])
        trial = dict.fromkeys([*combiner.candidates, *combiner.cues, "faults"], np.zeros(1))
        np.asarray_chkfinite(np.hstack(combiner.weigh(trial)))  # a null was read as NaN
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged. Run tabscope calibrate again.") from error
    return combiner
