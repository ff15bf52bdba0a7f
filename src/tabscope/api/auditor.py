"""A context made ready for audits: shared by ``audit`` and ``Monitor``."""

import hashlib
import platform
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from tabscope.api.roles import Roles
from tabscope.core.results import Record
from tabscope.core.version import __version__
from tabscope.models import Capture, load_model
from tabscope.models.inputs import Prepared
from tabscope.models.registry import LIBRARIES
from tabscope.reliability.assessor import Assessor, Judgement, Measurement
from tabscope.reliability.reference import Reference
from tabscope.reliability.shape import Complexes
from tabscope.reliability.verdict import Limits


@dataclass(frozen=True)
class Method:
    """How a query is assessed."""

    seed: int
    roles: Roles
    limits: Limits
    capture: Capture = field(default_factory=Capture)
    complexes: Complexes = field(default_factory=Complexes)
    calibration: Path | None = None


def digest(*arrays: np.ndarray) -> str:
    """A hash of numbers as the model receives them, whatever file they came from."""
    sha256 = hashlib.sha256()
    for array in arrays:
        sha256.update(
            str(array.shape).encode() + np.where(np.isnan(array), np.inf, array + 0.0).tobytes()
        )
    return sha256.hexdigest()


class Auditor:
    """Cross-validates once, then assesses any encoded query."""

    def __init__(self, prepared: Prepared, model: Any, method: Method, query_rows: int) -> None:
        self.prepared, self.method = prepared, method
        method.limits.check(classify=bool(prepared.context.classes))
        structure = method.roles.structure(prepared.table)
        self.reference = Reference(
            load_model(model), prepared.context, method.seed, method.capture, structure, query_rows
        )
        self.assessor = Assessor(self.reference, method.complexes, method.calibration)

    @property
    def notes(self) -> list[str]:
        """What was done to fit the context to the model, and what became of a calibration file."""
        notes, path = list(self.reference.identity.notes), self.method.calibration
        if path and self.assessor.calibration:
            notes.append(f"The estimate was calibrated by {path.name}.")
        elif path:
            task = self.reference.context.task
            notes.append(f"{path.name} holds no calibration for {task}, and was not used.")
        return notes

    def assess(self, x: np.ndarray) -> tuple[Measurement, Judgement]:
        """Measure and judge query rows."""
        preparation = self.prepared.preparation
        names = [column.name for column in preparation.used]
        dates = np.array([column.kind == "date" for column in preparation.used])[preparation.owners]
        measured = self.assessor.measure(x)
        return measured, self.assessor.judge(measured, self.method.limits, names, dates)

    def provenance(self) -> Record:
        """All that is needed to repeat the result, apart from the query."""
        method, reference = self.method, self.reference
        chosen = asdict(method.limits) | asdict(method.complexes)
        packages = ["numpy", "numba", "pandas", "torch"]
        packages += [reference.model.name] * (reference.model.name in LIBRARIES)
        return {
            "versions": {
                "tabscope": __version__,
                "python": platform.python_version(),
                **{package: metadata.version(package) for package in packages},
            },
            "seed": int(method.seed),
            "settings": {
                **{name: np.asarray(value).item() for name, value in chosen.items()},
                "scope": method.capture.scope,
                "sub_blocks": method.capture.sub_blocks,
                "folds": reference.structure.name,
            },
            "model": reference.model.name,
            "model_notes": list(reference.identity.notes),
            "weights_sha256": reference.identity.sha256,
            "weights_licence": reference.identity.licence,
            "softmax_temperature": reference.identity.temperature,
            "calibration": self.assessor.calibration,
            "context_sha256": digest(reference.context.x, reference.context.y),
        }
