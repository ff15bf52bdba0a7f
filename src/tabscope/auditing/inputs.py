"""The user's model, context and queries, read and checked. All of it is quick."""

from dataclasses import dataclass, replace
from pathlib import Path

from tabscope.auditing.decision import decision_of
from tabscope.auditing.options import Options
from tabscope.core.results import Flag
from tabscope.core.sample import Sample
from tabscope.drift.calendar import calendar_features, clock_features
from tabscope.estimation.calibration import Calibration
from tabscope.models import stored
from tabscope.models.devices import on_device
from tabscope.models.kinds import Offer, source_of, task_for
from tabscope.tables import Table, TableLike, load, load_query
from tabscope.tables.prepared import Prepared


@dataclass(frozen=True)
class Query:
    """One table of new rows."""

    whole: Table  # as it came, with its target column if it has one
    rows: Table  # without that column, which takes no part in anything but the scores
    sample: Sample  # those rows as the model and the tests take them
    flags: list[Flag]  # on cells that could not be read

    @property
    def has_target(self) -> bool:
        """Whether it came with a target column."""
        return len(self.rows.frame.columns) < len(self.whole.frame.columns)


class ModelAndContext:
    """A model and its labelled context, with the options checked against both."""

    def __init__(
        self,
        context: TableLike,
        target: str,
        options: Options,
        role: str = "the context",
    ) -> None:
        """``role`` is what messages call a context that is no file."""
        self.options = options
        self.table = table = load(context, role, options.read_options(target))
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
        decision = decision_of(prepared, options.threshold, options.positive, options.cost)
        options.limits.check(prepared.context, decision)
        calibration = Path(options.calibration) if options.calibration else None
        self.calibration = Calibration.load(calibration, prepared.target.task)

        offer = Offer(
            model=options.model,
            predictions=None if options.predictions is None else self.stored_columns,
            positive=None if options.positive is None else decision.positive,
            table=table.take(table.frame.index.get_indexer(prepared.table.frame.index)),
            prepared=prepared,
            roles={table.require(name, why) for name, why in self.left_out.items()},
        )
        with on_device(options.device):
            self._source = source_of(offer)
        self.model = self._source.model
        # A threshold is on the score that the user stored, whether or not its class is the rarer.
        if options.threshold is not None and self.model.scored_class is not None:
            positive = self.model.scored_class if options.positive is None else decision.positive
            decision = decision_of(
                prepared, options.threshold, prepared.target.classes[positive or 0], options.cost
            )
        self.decision = decision

        structure = self.roles.structure(prepared.table)
        time = structure.time if self.roles.is_dated(table) else None
        self.context = replace(
            prepared.context,
            structure=structure,
            frame=self._source.frame,
            dated=calendar_features(prepared.context, time),
            clocks=clock_features(prepared.context, prepared.preparation.feature_names),
        )

    def read_query(self, source: TableLike, role: str = "the query") -> Query:
        """Read new rows as the context was read."""
        whole = load_query(source, role, self.table, self.prepared.target.name)
        rows = self.prepared.without_labels(whole)
        encoded = self.prepared.preparation.encode(rows)
        structure = self.roles.query_structure(rows, self.prepared.table)
        sample = self.context.query(encoded.x, structure, self._source.query_frame(rows))
        return Query(whole, rows, sample, encoded.flags)

    def without_predictions(self, rows: Table) -> Table:
        """The rows less any stored predictions, which would sway whoever labels them."""
        return rows.without(filter(None, map(rows.find, self.stored_columns.values())))
