"""The user's model and context, read and checked. Unless the context is long, all of it is quick."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from tabscope.auditing.decision import decision_of
from tabscope.auditing.options import Options
from tabscope.auditing.reading import BatchReader, Query, QueryReader
from tabscope.counting.columns import ColumnCounter
from tabscope.counting.context import MOST_HELD_ROWS, sampled_context
from tabscope.counting.flags import MOST_LISTED
from tabscope.counting.segments import Segmenter
from tabscope.counting.summary import Summariser, Summary
from tabscope.drift.calendar import calendar_features, clock_features
from tabscope.estimation.calibration import Calibration
from tabscope.metrics import DecisionRule
from tabscope.metrics.own import OwnScore
from tabscope.models import stored
from tabscope.models.devices import on_device
from tabscope.models.kinds import Offer, source_of, task_for
from tabscope.models.own.frames import class_labels
from tabscope.tables import Table, TableLike, load_query
from tabscope.tables.limits import MAX_CELLS
from tabscope.tables.prepared import Prepared
from tabscope.tables.sources import Source, open_source
from tabscope.tables.weights import WeightColumn

__all__ = ["ModelAndContext", "Query"]


class ModelAndContext:
    """A model and its labelled context, with the options checked against both."""

    def __init__(
        self,
        context: TableLike | Source,
        target: str,
        options: Options,
        role: str = "the context",
    ) -> None:
        """``role`` is what messages call a context that is no file.

        A long context is sampled and counted, unless it comes as a ``Table`` or the model is to be
        fitted on it.
        """
        self.options = options
        self.summary: Summary | None = None  # of every row, if the context is only a sample
        source = open_source(context, role, options.read_options(target))
        table = (
            context if isinstance(context, Table) else source.if_short(MOST_HELD_ROWS, MAX_CELLS)
        )
        if table is not None:
            self._prepare(table, target)
            return
        target = source.head().require(target, "the target")
        table, weights = sampled_context(source, target, options.seed)
        self._prepare(table, target, weights)
        if self.model.frozen or self.model.in_context:
            self._count(source)
        else:
            self._prepare(source.whole(), target)

    def _prepare(self, table: Table, target: str, weights: pd.Series | None = None) -> None:
        self.table, options = table, self.options
        self.roles = options.roles.of_context(table)
        self.stored_columns = {}
        if options.predictions is not None:
            self.stored_columns = stored.by_class(options.predictions, table)
        self.left_out = self.roles.left_out()
        self.left_out |= dict.fromkeys(self.stored_columns.values(), "the model's predictions")

        scored, self.flags = stored.rows_with_predictions(table, self.stored_columns)
        task = task_for(options.model, options.task)
        prepared = Prepared.of(scored, target, task, self.left_out)
        self.prepared = prepared
        self.weight = None
        if options.weight is not None:
            self.weight = WeightColumn.of(prepared.table, options.weight)
        # What a threshold on stored predictions means is known once they have been read.
        threshold = None if self.stored_columns else options.threshold
        decision = decision_of(prepared, threshold, options.positive, options.cost)
        options.limits.check(prepared.context, decision)
        calibration = Path(options.calibration) if options.calibration else None
        self.calibration = Calibration.load(calibration, prepared.target.task)

        offer = Offer(
            model=options.model,
            predictions=None if options.predictions is None else self.stored_columns,
            positive=None if options.positive is None else decision.positive,
            table=self._labelled_rows,
            threshold=options.threshold,
            prepared=prepared,
            roles={table.require(name, why) for name, why in self.left_out.items()},
        )
        with on_device(options.device):
            self._source = source_of(offer)
        self.model = self._source.model
        self.decision = self._decision(decision)

        structure = self.roles.structure(prepared.table)
        time = structure.time if self.roles.is_dated(table) else None
        self.context = replace(
            prepared.context,
            structure=structure,
            frame=self._source.frame,
            dated=calendar_features(prepared.context, time),
            clocks=clock_features(prepared.context, prepared.preparation.feature_names),
            weights=None if weights is None else weights[prepared.table.frame.index].to_numpy(),
            importance=self.weight.read(prepared.table) if self.weight else None,
        )
        self.segmenters = {
            name: Segmenter.of(name, prepared.table, prepared.preparation, is_whole=False)
            for name in options.segments
            if prepared.table.find(name)
        }

    @property
    def _labelled_rows(self) -> Table:
        """The rows that make up the context, with their target."""
        return self.table.take(self.table.frame.index.get_indexer(self.prepared.table.frame.index))

    def _decision(self, asked: DecisionRule) -> DecisionRule:
        """The rule for this model, from the one that was ``asked`` for before it was known."""
        options, model = self.options, self.model
        if model.scores_are_calibrated:  # it decides for itself, at any threshold in its own points
            return replace(asked, threshold=None, has_scores=model.gives_scores)
        positive = options.positive
        # A threshold is on the score that the user stored, whether or not its class is the rarer.
        if options.threshold is not None and positive is None and model.scored_class is not None:
            positive = self.prepared.target.classes[model.scored_class]
        return decision_of(self.prepared, options.threshold, positive, options.cost)

    def own_scores(self) -> dict[str, OwnScore]:
        """The user's own metrics by name, each with what it needs to be called in the user's terms."""
        if not self.options.metrics:
            return {}
        prepared, labels = self.prepared, np.empty(0)
        if prepared.target.classes:
            labels = class_labels(self._labelled_rows, prepared.target.name, prepared.context.y)
        positive = None if self.options.positive is None else self.decision.positive
        unit = self.weight.unit if self.weight else 1.0
        return {
            name: OwnScore(metric, labels, positive, unit)
            for name, metric in self.options.metrics.items()
        }

    def _count(self, source: Source) -> None:
        """Count every row of a long context, and learn the categories that its sample lacks."""
        predictor = None
        if not self.model.in_context:
            predictor = self.model.condition(self.context, self.options.seed)
        batches = BatchReader(self.reader, predictor, "class")
        summariser = Summariser(self.decision, list(self.segmenters.values()), self.column_counter)
        with self.model.threads():
            summary = summariser.of_source(source, batches.of_context)
        assert summary.columns
        preparation = self.prepared.preparation.with_categories(summary.columns.unseen)
        counted = ("unparsed_in_context", "no_label", "merged_labels")
        flags = [flag for flag in self.prepared.flags if flag["code"] not in counted]
        self.prepared = replace(self.prepared, preparation=preparation, flags=flags)
        del self.reader, self.column_counter
        self.flags = [f for f in summary.flags.flags(MOST_LISTED) if f["code"] != "unseen_category"]
        self.summary = replace(summary, columns=self.column_counter.as_known(summary.columns))

    @cached_property
    def reader(self) -> QueryReader:
        """Reads new rows as the context was read."""
        frame_of = self._source.query_frame
        return QueryReader.of(
            self.table, self.prepared, self.context, self.roles, frame_of, self.weight
        )

    @cached_property
    def column_counter(self) -> ColumnCounter:
        """Counts any table's columns on the context's cells."""
        return ColumnCounter.of(self.prepared.preparation, self.context.x)

    @property
    def rows(self) -> int:
        """How many labelled rows the whole context has."""
        return self.summary.rows if self.summary else len(self.context.y)

    def read_query(self, source: TableLike, role: str = "the query") -> Query:
        """Read new rows as the context was read."""
        return self.reader.read(load_query(source, role, self.table, self.prepared.target.name))

    def without_predictions(self, rows: Table) -> Table:
        """The rows less any stored predictions, which would sway whoever labels them."""
        return rows.without(filter(None, map(rows.find, self.stored_columns.values())))
