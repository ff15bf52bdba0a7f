"""The user's choices, apart from the tables. ``tabscope.audit`` documents each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from tabscope.auditing.complexes import Complexes
from tabscope.auditing.decision import Costs
from tabscope.auditing.limits import Limits
from tabscope.core.errors import InputError, check_seed
from tabscope.core.storage import PathLike
from tabscope.metrics.own import OwnMetric, check_own
from tabscope.models import Capture
from tabscope.models.devices import resolved
from tabscope.models.stored import PredictionColumns
from tabscope.tables import ReadKeywords, ReadOptions
from tabscope.tables.labels import check_new_labels
from tabscope.tables.options import Secret
from tabscope.tables.roles import Roles


@dataclass(frozen=True, kw_only=True)
class Options:
    """Making one refuses whatever is wrong for any table."""

    model: Any = "builtin"
    seed: int = 0
    predictions: PredictionColumns | None = None
    training_rows: bool | None = None
    new_labels: str | None = None
    task: str | None = None
    id: str | None = None
    ignore: Sequence[str] = ()
    time: str | None = None
    group: str | None = None
    segment: str | Sequence[str] | None = None
    weight: str | None = None
    metrics: Mapping[str, OwnMetric] | None = None
    tolerance: float | None = None
    max_error: float | None = None
    require: Sequence[str] = ()
    threshold: float | None = None
    positive: object = None
    cost: Costs | None = None
    calibration: PathLike | None = None
    device: str = "auto"
    scope: str = "query"
    sub_blocks: bool = False
    k: int = 4
    metric: str = "euclidean"
    graph: str = "union"
    max_dim: int = 1
    reading: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, **keywords: Any) -> "Options":
        """From the keywords of a public call, among which are those for reading tables."""
        own = {option.name for option in fields(cls)}
        reading = {name: value for name, value in keywords.items() if name not in own}
        if unknown := reading.keys() - ReadKeywords.__annotations__.keys():
            raise TypeError(f"There is no option {min(unknown)!r}.")
        reading["database"] = Secret.of(reading.get("database"))
        return cls(reading=reading, **{name: keywords[name] for name in own & keywords.keys()})

    def __post_init__(self) -> None:
        check_seed(self.seed)
        check_new_labels(self.new_labels)
        resolved(self.device)
        if self.training_rows not in (None, True, False):
            raise InputError(f"training_rows is True, False or None, not {self.training_rows!r}.")
        if self.metrics is not None:
            check_own(self.metrics)
        self.limits.check_values()
        self.complexes.check()

    @property
    def segments(self) -> list[str]:
        """The columns of segments, each once. A frame's column may be named by a number."""
        if self.segment is None:
            return []
        names = self.segment
        if isinstance(names, str) or not isinstance(names, Iterable):
            names = [names]
        return list(dict.fromkeys(map(str, names)))

    @property
    def limits(self) -> Limits:
        """What the model must keep to."""
        return Limits(
            self.tolerance,
            self.max_error,
            self.require,
            self.threshold is not None,
            self.metrics or {},
        )

    @property
    def complexes(self) -> Complexes:
        """How hidden states become complexes."""
        return Complexes(self.k, self.metric, self.graph, self.max_dim)

    @property
    def capture(self) -> Capture:
        """Which hidden states are followed."""
        return Capture(self.scope, self.sub_blocks)

    @property
    def roles(self) -> Roles:
        """The columns that are no features."""
        return Roles(self.id, self.time, self.group, self.ignore, self.weight)

    def read_options(self, target: str) -> ReadOptions:
        """How to read the tables. A frame's index may supply any column that has a role."""
        return ReadOptions(**self.reading, wanted=(target, *self.segments, *self.roles.left_out()))
