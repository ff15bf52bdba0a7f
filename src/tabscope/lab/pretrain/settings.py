"""The settings of a training run, as read from a TOML file."""

import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)

from tabscope.core.errors import InputError
from tabscope.lab.pretrain.geometry import KINDS, Kind

# Stored checkpoints, and the keys of the studies' models, were made without these.
_ADDED = {"heads", "grow", "workers", "save_as", "context_growth", "width_growth", "bounded"}

Growth = tuple[
    NonNegativeFloat, NonNegativeFloat
]  # a share at the start, and its rise over the run


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_serializer(mode="wrap")
    def _as_stored(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """An added setting is written only if it is not at its default."""
        fields = type(self).model_fields
        return {
            name: value
            for name, value in dump(self).items()
            if name not in _ADDED or getattr(self, name) != fields[name].default
        }


class CorpusSettings(_Section):
    """The steps that prepare the tables. A threshold of 1, or a count of 0, turns its step off."""

    exclude: tuple[str, ...] = ()
    max_missing: float = Field(default=0.5, ge=0, le=1)
    max_correlation: float = Field(default=0.9, gt=0, le=1)
    correlation: Literal["pearson", "spearman", "either"] = "either"
    min_features_left: int = Field(default=5, ge=0)
    deduplicate: bool = True
    one_per_schema: bool = False
    min_features: int = Field(default=0, ge=0)


class NetworkSettings(_Section):
    """Variants of the row network."""

    encoder: Literal["adaptive", "plain"] = "adaptive"
    tied_keys: bool = False
    looped: bool = False
    gated: bool = False


class SamplerSettings(_Section):
    """How tasks are drawn."""

    min_context: int = Field(default=48, ge=8)
    max_context: int = Field(default=1024, ge=8)
    max_features: int = Field(default=100, ge=1)
    context_growth: Growth = (0.4, 0.7)
    width_growth: Growth = (0.25, 1.0)
    bounded: bool = False
    synthetic_share: float = Field(default=0.6, ge=0, le=1)
    nuisance_share: float = Field(default=0.2, ge=0, le=1)
    regression_share: float = Field(default=0.35, ge=0, le=1)
    neighbour_share: float = Field(default=0.0, ge=0, le=1)
    max_tasks: int | None = Field(default=None, ge=1)
    environments: int = Field(default=1, ge=1)
    geometry_share: float = Field(default=0.0, ge=0, le=1)
    geometry_kinds: tuple[Kind, ...] = Field(default=KINDS, min_length=1)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_context > self.max_context:
            raise ValueError("min_context is above max_context")
        return self


class Settings(_Section):
    """A whole run. It lasts ``steps`` steps if that is set, and ``minutes`` minutes if not."""

    architecture: Literal["row", "cell"] = "row"
    size: int = Field(default=4, ge=1, le=64)
    heads: int | None = Field(default=None, ge=1)
    grow: bool = True
    steps: int | None = Field(default=None, ge=0)
    minutes: float = Field(default=5.0, gt=0)
    seed: int = Field(default=0, ge=0)
    tokens_per_step: int = Field(default=3072, ge=1)
    learning_rate: float = Field(default=3e-3, gt=0)
    weight_decay: float = Field(default=0.02, ge=0)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    workers: int | None = Field(default=None, ge=0)
    save_as: Literal["float32", "float16"] = "float32"
    checkpoint_seconds: float = Field(default=60.0, ge=0)
    licence: str = "not stated"
    corpus: CorpusSettings = CorpusSettings()
    network: NetworkSettings = NetworkSettings()
    sampler: SamplerSettings = SamplerSettings()

    @model_validator(mode="after")
    def _row_only(self) -> Self:
        if self.architecture == "cell" and self.network != NetworkSettings():
            raise ValueError("[network] applies to the row architecture only")
        return self


def read_settings(path: Path | None, **overrides: Any) -> Settings:
    """Settings from a TOML file, if given, under the overrides that are not None."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the settings in {path}: {error}") from error
    if overrides.get("minutes") is not None:
        if overrides.get("steps") is not None:
            raise InputError("Pass either --minutes or --steps, not both.")
        values.pop("steps", None)
    values |= {name: value for name, value in overrides.items() if value is not None}
    try:
        return Settings(**values)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"])) or "architecture"
        raise InputError(f"The setting {name!r} is wrong: {first['msg']}.") from error
