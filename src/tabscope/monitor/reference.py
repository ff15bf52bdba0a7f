"""A monitor's reference. Its models are fitted only when there is something new to judge."""

from functools import cached_property

import numpy as np

from tabscope.auditing.auditor import Auditor
from tabscope.auditing.inputs import ModelAndContext
from tabscope.auditing.sections.provenance import provenance
from tabscope.auditing.stretches import Examiner
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.core.sampling import MOST_MODELLED
from tabscope.models.builtin import SHIPPED
from tabscope.models.devices import on_device
from tabscope.models.protocol import Identity, Predictor
from tabscope.monitor.assessor import WindowAssessor
from tabscope.monitor.batch import text_digest
from tabscope.monitor.cutting import default_window
from tabscope.monitor.records import ReferenceSummary
from tabscope.monitor.segment_reference import SegmentReference
from tabscope.monitor.stretches import StretchFinder
from tabscope.report.flags import as_reasons


class Reference:
    """``provenance`` is all that can be said without a fit, and is what a state is checked against.

    In it a shipped model's name stands for the hash of its weights, as those may change.
    """

    def __init__(self, inputs: ModelAndContext, rate: float) -> None:
        self.inputs, self.rate = inputs, rate
        self.window: int | str = 0  # set before the fit, which refuses one too long for the model
        name = inputs.options.model
        if isinstance(name, str) and name in SHIPPED:
            identity = Identity(sha256=name, licence="")
        else:
            with on_device(inputs.options.device), inputs.model.threads():
                identity = self._predictor().identity()
        self.provenance = provenance(inputs, identity, identity)
        self.basis = text_digest(
            [[self.provenance.model_dump_json(), str(inputs.rows), *inputs.segmenters]]
        )

    def _predictor(self) -> Predictor:
        return self.inputs.model.condition(self.inputs.context, self.inputs.options.seed)

    @property
    def default_window(self) -> int:
        """The rows of a window, if neither the user nor a state gives them."""
        context = self.inputs.context
        by_class = np.bincount(context.y, context.row_weights) if context.classes else np.empty(0)
        return default_window(self.inputs.rows, by_class, self.inputs.decision.positive)

    @property
    def is_fitted(self) -> bool:
        """Whether anything has needed the models yet."""
        return "_auditor" in vars(self)

    @cached_property
    def _auditor(self) -> Auditor:
        rows = min(self.window, MOST_MODELLED) if isinstance(self.window, int) else 0
        return Auditor.of_inputs(self.inputs, rows)

    @cached_property
    def _assessor(self) -> WindowAssessor:
        auditor, context = self._auditor, self.inputs.prepared.table
        return WindowAssessor(
            auditor.assessor,
            self.rate,
            topology=auditor.topology,
            has_ids=self.inputs.options.id is not None,
            preparation=self.inputs.prepared.preparation,
            stretches=StretchFinder(Examiner(auditor.counts, auditor.assessor)),
            segments=[
                SegmentReference(own, auditor.assessor, context, auditor.counts.by_segment(own))
                for own in self.inputs.segmenters.values()
            ],
        )

    def fit(self) -> WindowAssessor:
        """The models, which are fitted the first time."""
        return self._assessor

    def predict(self, query: Sample) -> Prediction:
        """By the model as it was given. Stored predictions are only read, which needs no fit."""
        if self.inputs.stored_columns:
            return self._predictor().predict(query)
        return self.fit().predict(query)

    @cached_property
    def summary(self) -> ReferenceSummary:
        """What the fit shows."""
        auditor, fitted = self._auditor, self._auditor.assessor.fitted
        return ReferenceSummary(
            basis=self.basis,
            error=auditor.assessor.reference_scores[auditor.assessor.metrics[0].name] or 0.0,
            limit=self._assessor.sequential.limit,
            requirements=auditor.requirements,
            probabilistic=fitted.reference.prediction.probabilistic,
            flags=as_reasons(auditor.flags),
            notes=auditor.notes,
            provenance=auditor.provenance(),
        )
