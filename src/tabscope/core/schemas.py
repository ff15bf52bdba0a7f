"""Checking what was read from a stored file, before anything relies on it."""

import json
from pathlib import Path
from typing import Annotated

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
    def check(cls, data: Record, path: Path, remedy: str = "") -> Record:
        """Give the data back as it is, or name its first wrong field."""
        try:
            cls.model_validate_json(json.dumps(data), strict=True)
        except ValidationError as error:
            first = error.errors()[0]
            where = f" at {'.'.join(map(str, first['loc']))!r}" * bool(first["loc"])
            problem = first["msg"].removeprefix("Value error, ")
            raise InputError(f"{path} is damaged{where}: {problem}. {remedy}".strip()) from error
        return data

    @classmethod
    def read(cls, path: Path, newest: int, remedy: str = "") -> Record:
        """Read and check a versioned JSON file."""
        return cls.check(read_versioned(path, newest), path, remedy)
