"""Checking what was read from a stored file, before anything relies on it."""

import json
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tabscope.core.errors import InputError
from tabscope.core.results import Record
from tabscope.core.storage import read_versioned

Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]
Scalar = bool | int | float | str | None


class Schema(BaseModel):
    """The fields of a result. In a stored file nothing is converted, and other keys are let by."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True, protected_namespaces=())

    @classmethod
    def parse(cls, text: str, path: Path, remedy: str = "") -> Self:
        """From JSON that was stored at ``path``. An error names its first wrong field."""
        try:
            return cls.model_validate_json(text, strict=True)
        except ValidationError as error:
            first = error.errors()[0]
            where = f" at {'.'.join(map(str, first['loc']))!r}" if first["loc"] else ""
            problem = first["msg"].removeprefix("Value error, ")
            raise InputError(f"{path} is damaged{where}: {problem}. {remedy}".strip()) from error

    @classmethod
    def check(cls, data: Record, path: Path, remedy: str = "") -> Record:
        """Give the data back as it is, or name its first wrong field."""
        cls.parse(json.dumps(data), path, remedy)
        return data

    @classmethod
    def read(cls, path: Path, newest: int, remedy: str = "") -> Record:
        """Read and check a versioned JSON file."""
        return cls.check(read_versioned(path, newest), path, remedy)
