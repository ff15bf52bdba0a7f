"""A context and a model made ready for any number of queries: shared by ``audit`` and ``Monitor``."""

import hashlib
import platform
from dataclasses import asdict, dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from tabscope.auditing import flags
from tabscope.auditing.assessment import Standard
from tabscope.auditing.checks import row_hashes
from tabscope.auditing.decision import Costs, decision_of
from tabscope.auditing.limits import Limits
from tabscope.auditing.topology import Complexes, TopologyReference
from tabscope.core.audit_schema import Provenance
from tabscope.core.errors import check_seed
from tabscope.core.results import Flag
from tabscope.core.sample import Sample, in_parts
from tabscope.core.version import __version__
from tabscope.drift.calendar import calendar_features
from tabscope.estimation.calibration import Calibration
from tabscope.estimation.fitted_context import FittedContext
from tabscope.models import Capture
from tabscope.models.devices import on_device, resolved
from tabscope.models.kinds import Offer, source_of, task_for
from tabscope.models.stored import PredictionColumns, by_class
from tabscope.tables import Table
from tabscope.tables.prepared import Prepared
from tabscope.tables.roles import Roles


@dataclass(frozen=True)
class Options:
    """The user's choices, apart from the tables."""

    model: Any
    predictions: PredictionColumns | None
    seed: int
    task: str | None
    roles: Roles
    limits: Limits
    threshold: float | None = None
    positive: object = None
    cost: Costs | None = None
    calibration: Path | None = None
    capture: Capture = field(default_factory=Capture)
    complexes: Complexes = field(default_factory=Complexes)
    device: str = "auto"

    def __post_init__(self) -> None:
        check_seed(self.seed)
        resolved(self.device)

    def stored(self, table: Table) -> dict[object, str] | None:
        """The table's columns of stored predictions, by class."""
        return None if self.predictions is None else by_class(self.predictions, table)

    def left_out(self, table: Table) -> dict[str, str]:
        """The columns that are no features, each with the reason."""
        stored = self.stored(table) or {}
        return self.roles.left_out() | dict.fromkeys(stored.values(), "the model's predictions")

    def prepare(self, table: Table, target: str) -> Prepared:
        """The context's columns and labels as numbers."""
        return Prepared.of(table, target, task_for(self.model, self.task), self.left_out(table))


def digest(*arrays: np.ndarray) -> str:
    """A hash of numbers as the model receives them, whatever file they came from."""
    sha256 = hashlib.sha256()
    for array in arrays:
        sha256.update(str(array.shape).encode())
        for part in in_parts(array):
            sha256.update(np.where(np.isnan(part), np.inf, part + 0.0).tobytes())
    return sha256.hexdigest()


class Auditor:
    """Making one checks the options, and is quick. ``validate`` does the long work."""

    fitted: FittedContext
    topology: TopologyReference | None

    def __init__(self, table: Table, prepared: Prepared, options: Options) -> None:
        self.prepared, self.options = prepared, options
        decision = decision_of(prepared, options.threshold, options.positive, options.cost)
        options.limits.check(prepared.context, decision)
        self.calibration = Calibration.load(options.calibration, prepared.target.task)
        names = [column.name for column in prepared.preparation.used]
        self.standard = Standard(
            names, self.calibration.widths, options.limits, decision, options.threshold is not None
        )
        stored = options.stored(table)
        labelled = table.take(table.frame.index.get_indexer(prepared.table.frame.index))
        roles = {table.require(name, why) for name, why in options.left_out(table).items()}
        positive = None if options.positive is None else decision.positive
        with on_device(options.device):
            self._source = source_of(
                Offer(options.model, stored, positive, labelled, prepared, roles)
            )
        structure = options.roles.structure(prepared.table)
        time = structure.time if options.roles.is_dated(table) else None
        self.context = replace(
            prepared.context,
            structure=structure,
            frame=self._source.frame,
            dated=calendar_features(prepared.context, prepared.preparation.feature_names, time),
        )
        self.context_hashes = row_hashes(self.context.x)

    def query(self, table: Table, x: np.ndarray) -> Sample:
        """A query without its target, whose encoding is ``x``, as the model and the tests take it."""
        return self.context.query(
            x,
            self.options.roles.query_structure(table, self.prepared.table),
            self._source.query_frame(table),
        )

    def validate(self, query_rows: int) -> None:
        """Cross-validate. ``query_rows`` is the longest query to come."""
        model, options = self._source.model, self.options
        with on_device(options.device):
            self.fitted = FittedContext.of(
                model, self.context, options.seed, options.capture, query_rows
            )
        self.identity = self.fitted.audited.predictor.identity()
        has_states = model.gives_states
        self.topology = (
            TopologyReference(self.fitted, options.capture, options.complexes)
            if has_states
            else None
        )

    @property
    def context_flags(self) -> list[Flag]:
        """What is amiss in the context."""
        exposed = [Flag(code="training_rows", columns=[], rows=[])] * self.fitted.exposed
        return exposed + flags.context_flags(self.prepared, self.context_hashes, self.options.seed)

    @property
    def notes(self) -> list[str]:
        """On doubtful columns, on the model, and on what became of a calibration file."""
        return [*self.prepared.doubts, *self.identity.notes, *filter(None, [self.calibration.note])]

    def provenance(self, query: np.ndarray | None = None) -> Provenance:
        """All that is needed to repeat the result."""
        options, name, decision = self.options, self._source.model.name, self.standard.decision
        limits, classes = options.limits, self.prepared.target.classes
        chosen = {"tolerance": limits.tolerance, "max_error": limits.max_error} | asdict(
            options.complexes
        )
        given = {
            "require": ", ".join(map(str, limits.asked())) or None,
            "threshold": options.threshold,
            "positive": None if options.positive is None else classes[decision.positive or 0],
            "costs": None if decision.costs is None else str(decision.costs.tolist()),
        }
        chosen |= {key: value for key, value in given.items() if value is not None}
        packages = ["numpy", "numba", "pandas", "scikit-learn", *self.identity.packages]
        packages += self.fitted.judge.predictor.identity().packages
        return Provenance(
            versions={"tabscope": __version__, "python": platform.python_version()}
            | {p: metadata.version(p) for p in packages},
            seed=int(options.seed),
            settings={key: np.asarray(value).item() for key, value in chosen.items()}
            | {
                "scope": options.capture.scope,
                "sub_blocks": options.capture.sub_blocks,
                "folds": self.context.structure.name,
            },
            model=name,
            model_notes=list(self.identity.notes),
            weights_sha256=self.identity.sha256,
            weights_licence=self.identity.licence,
            softmax_temperature=self.identity.temperature,
            calibration=self.calibration.file,
            context_sha256=digest(self.context.x, self.context.y),
            query_sha256=None if query is None else digest(query),
        )
