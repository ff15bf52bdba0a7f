"""The context's side of the counts: its own summary, and what counts a query beside it."""

from functools import cached_property

import numpy as np

from tabscope.auditing import checks
from tabscope.auditing.assessment import Assessor
from tabscope.auditing.inputs import ModelAndContext
from tabscope.core.sampling import MOST_MODELLED, level_of
from tabscope.counting.batch import Batch
from tabscope.counting.blocks import BlockCounter
from tabscope.counting.hashes import KnownRows, quick_hashes
from tabscope.counting.segments import Segmenter
from tabscope.counting.summary import Summariser, Summary
from tabscope.metrics import Tally

_EDGE_ROWS = 20_000  # enough to place a quantile to within a hundredth


class ContextCounts:
    """Each part is worked out when a query first needs it."""

    def __init__(self, inputs: ModelAndContext, assessor: Assessor) -> None:
        self._inputs, self._assessor, self._fitted = inputs, assessor, assessor.fitted
        self.hashes = quick_hashes(inputs.context.x)
        self._usual: dict[bool, np.ndarray] = {}

    @cached_property
    def twin_chance(self) -> float:
        """At most, the chance that a new row equals one of the context's."""
        return checks.chance_of_a_twin(self.hashes)

    def is_long(self, query_rows: float) -> bool:
        """Whether either table has more rows than are modelled."""
        return max(self._inputs.rows, query_rows) > MOST_MODELLED

    def summariser(self, query_rows: float) -> Summariser:
        """What counts a query of this length."""
        return Summariser(
            decision=self._assessor.decision,
            columns=self._inputs.column_counter if self.is_long(query_rows) else None,
            blocks=self.block_counter if query_rows > MOST_MODELLED else None,
            design=self._assessor.design if query_rows > MOST_MODELLED else None,
            context_rows=self._known_rows,
        )

    @cached_property
    def _known_rows(self) -> KnownRows:
        return KnownRows(self.hashes)

    @cached_property
    def block_counter(self) -> BlockCounter:
        """Counts any table's blocks by the context's quantiles."""
        reference = self._fitted.whole_reference
        rows = slice(None, None, 1 + len(reference.rows) // _EDGE_ROWS)
        level = level_of(reference.prediction[rows])
        return BlockCounter.of(reference.sample.x[rows], reference.sample.categorical, level)

    def usual_marks(self, with_predictions: bool) -> np.ndarray:
        """The context's share of each of the marks that a query's blocks count."""
        if with_predictions not in self._usual:
            reference = self._fitted.whole_reference
            level = level_of(reference.prediction) if with_predictions else None
            counts = self.block_counter.count(reference.sample.x, level, reference.rows).counts
            self._usual[with_predictions] = counts.sum(0) / len(reference.rows)
        return self._usual[with_predictions]

    @cached_property
    def summary(self) -> Summary:
        """Of every row of the context, with its columns."""
        summariser = Summariser(self._assessor.decision, columns=self._inputs.column_counter)
        return self._inputs.summary or summariser.of(self._batch(scored=False))

    def by_segment(self, segmenter: Segmenter) -> dict[str, Tally]:
        """By key, the model's record on every row of each segment, if it has seen none of them."""
        fitted, inputs, summary = self._fitted, self._inputs, self._inputs.summary
        if fitted.exposed or segmenter.column not in inputs.segmenters:
            return {}
        if summary:
            segmenter = inputs.segmenters[segmenter.column]
        elif fitted.whole_reference is fitted.reference:
            return {}
        else:
            summariser = Summariser(self._assessor.decision, [segmenter], is_whole=True)
            summary = summariser.of(self._batch(scored=True))
        counts = summary.segments[segmenter.column]
        tallies = {key: counts.tally(number) for number, key in enumerate(segmenter.followed)}
        return {key: tally for key, tally in tallies.items() if tally}

    def _batch(self, scored: bool) -> Batch:
        prepared, context = self._inputs.prepared, self._inputs.context
        prediction = self._fitted.whole_reference.prediction if scored else None
        return Batch(prepared.table, context, 1.0 * context.y, prediction, prepared.flags)
