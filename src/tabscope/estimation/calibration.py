"""How wide real shifts make the interval: two coefficients a side, which serve every model."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from tabscope.core.audit_schema import CalibrationFile
from tabscope.core.results import TaskName
from tabscope.core.schemas import Positive, Schema
from tabscope.core.storage import read_versioned

FORMAT = 3
SHIPPED = Path(__file__).parent / "calibration.json"
SIGNS = ("drift", "move")  # what the coefficients multiply: see ``doubt.signs_of``
_Coefficients = Annotated[
    list[Annotated[float, Field(ge=0)]], Field(min_length=len(SIGNS), max_length=len(SIGNS))
]


class Checked(Schema):
    """How a fit did on each table when that was left out."""

    tables: Positive
    queries: Positive
    coverage: float
    width: float
    interval_score: float


class Widths(Schema):
    """For one task: how far each sign carries the interval below and above the estimate."""

    below: _Coefficients
    above: _Coefficients
    rise: Annotated[float, Field(ge=0, le=10)] = 0.0  # of a regression's estimate, with the shift
    shrink: Annotated[float, Field(ge=0, le=1)] = 0.0  # of both sides, with a long reference
    checked: Checked | None = None


class StoredCalibration(Schema):
    format: int = FORMAT
    tasks: dict[TaskName, Widths]


@dataclass(frozen=True)
class Calibration:
    """The widths in use, the file that they are from, and what became of the user's file."""

    widths: Widths
    file: CalibrationFile
    note: str | None = None

    @classmethod
    def load(cls, path: Path | None, task: TaskName) -> "Calibration":
        """The user's, if it has this task; or else the shipped one."""
        data, note = read_versioned(path or SHIPPED, FORMAT), None
        if path and data["format"] < FORMAT:
            note = (
                f"{path.name} weighs signals that the estimate no longer uses, and was set aside. "
                "Run tabscope calibrate again to fit the interval to your tables."
            )
        else:
            remedy = "Run tabscope calibrate again."
            tasks = StoredCalibration.model_validate(
                StoredCalibration.check(data, path or SHIPPED, remedy)
            ).tasks
            if task in tasks:
                digest = hashlib.sha256((path or SHIPPED).read_bytes()).hexdigest()
                file = CalibrationFile(name=(path or SHIPPED).name, sha256=digest)
                note = f"The interval was calibrated by {path.name}." if path else None
                return cls(tasks[task], file, note)
        shipped = cls.load(None, task)
        note = (
            note or f"{(path or SHIPPED).name} holds no calibration for {task}, and was not used."
        )
        return cls(shipped.widths, shipped.file, note)
