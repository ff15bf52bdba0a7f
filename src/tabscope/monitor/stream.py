"""Rows and labels in, windows out: nothing is lost between batches, and nothing is counted twice."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tabscope.auditing.verdict import MIN_DISTINCT
from tabscope.core.errors import InputError
from tabscope.core.prediction import Prediction
from tabscope.core.progress import track
from tabscope.core.sample import Sample
from tabscope.core.sampling import MOST_MODELLED
from tabscope.drift.usable import usable_predictions
from tabscope.monitor import served
from tabscope.monitor.adapting import RecentRows
from tabscope.monitor.assessor import WindowAssessor, in_lots
from tabscope.monitor.batch import Batch, head_of, text_digest
from tabscope.monitor.blocks import Place
from tabscope.monitor.categories import Unseen
from tabscope.monitor.cutting import Cutting, far_off_periods
from tabscope.monitor.history import History
from tabscope.monitor.labels import Labelling, LabelTable
from tabscope.monitor.records import Delivery
from tabscope.monitor.retries import Arrival, Recogniser
from tabscope.monitor.rows import NOT_ADAPTED, Rows
from tabscope.monitor.sampled import RECENT_ROWS, WindowRows
from tabscope.monitor.sequential import Wealth
from tabscope.monitor.window import StoredWindow
from tabscope.report import monitoring as words
from tabscope.report.reasons import MONITOR, sentence
from tabscope.tables.ids import keys_of_numbers

_INFORMING = 6  # labelled windows that inform a later one
_REVISITED = 3  # of the latest windows, when labels come for an earlier one
# Rows that wait are thinned again once more have values than this many plus this share of them.
_MOST_WITH_VALUES, _MOST_SHARE_WITH_VALUES = 2 * RECENT_ROWS, 0.1


@dataclass
class _Intake:
    """What the batches of one table have brought so far."""

    deliveries: list[Delivery] = field(default_factory=list)  # one for each batch
    periods: list[Counter[str]] = field(default_factory=list)  # of each that had new rows
    earlier_windows: set[int] = field(default_factory=set)  # that came of the others' rows
    skipped: int = 0
    without_prediction: int = 0


@dataclass
class Stream:
    """One change to a history. ``fit`` gives the assessor, and is called only if that is needed.

    ``notes`` gathers what the user should be told, ``assessed`` the windows that have gained rows,
    and ``borne_on`` all that the change bears on: now or, if it is a retry, when it first came.
    """

    history: History
    fit: Callable[[], WindowAssessor]
    cutting: Cutting
    adapts: bool = False
    reread: Collection[int] = ()  # windows that this run changed by saying what new labels are
    notes: list[str] = field(default_factory=list)
    assessed: list[int] = field(default_factory=list)
    borne_on: set[int] = field(default_factory=set)

    @cached_property
    def assessor(self) -> WindowAssessor:
        """The models, fitted on the reference."""
        return self.fit()

    def take_table(
        self,
        name: str,
        batches: Iterable[Batch],
        on_served: Callable[[Rows], None] | None = None,
    ) -> str:
        """Take in a table's new rows and any labels, judge the windows that are due, and give its hash.

        ``on_served`` is given each batch's rows with their predictions, as far as those are fixed.
        """
        history, first_new = self.history, self.history.about.rows
        recogniser, labelling, intake = (
            Recogniser(history),
            Labelling(history, self.notes),
            _Intake(),
        )
        for batch in batches:
            arrival = recogniser.recognise(batch)
            self._take_batch(batch, arrival, labelling, intake)
            if on_served:
                on_served(self.serve(batch, arrival.numbers))
        if intake.skipped:
            self.notes.append(words.skipped(intake.skipped, name))
        if intake.without_prediction:
            self.notes.append(words.without_prediction(intake.without_prediction, name))
        labelling.remark(name)

        windows = self._settle(labelling.changed, intake.periods, first_new)
        whole = self._delivery_of_all(intake.deliveries)
        if not (intake.periods or labelling.changed or whole.number):  # a retry, cut in another way
            windows |= intake.earlier_windows
        for delivery in intake.deliveries:
            if delivery is not whole and delivery.number is None and delivery.rows:
                history.put_delivery(delivery, windows)
        self.borne_on.update(history.put_delivery(whole, [*windows, *self.reread]))
        return whole.digest

    def take_labels(self, tables: Sequence[LabelTable], relabel: bool = False) -> None:
        """Take tables of labels. Unless to ``relabel``, those that have come before replace none.

        A file of a folder is also known by itself, so a folder that has grown gives only what is new.
        """
        history, labelling = self.history, Labelling(self.history, self.notes)
        tables = [labelling.joined(table) for table in track(tables, "Joining the labels")]
        digests = labelling.digests(tables)
        earlier, are_retries, new_parts = history.deliveries(digests), [], []
        for table in tables:
            own = labelling.digests([table]) if table.is_part else []
            has_come = bool(history.deliveries(own))
            are_retries.append((has_come or bool(earlier)) and not relabel)
            if own and not has_come and own != digests:
                new_parts.append(Delivery(digest=own[0]))
        labelling.take_tables(tables, are_retries)
        windows = self._settle(labelling.changed)
        for delivery in new_parts:
            history.put_delivery(delivery, windows)
        delivery = earlier[0] if earlier else Delivery(digest=digests[0])
        self.borne_on.update(history.put_delivery(delivery, [*windows, *self.reread]))

    def read_new_labels_as(self, new_labels: str) -> None:
        """Say what a label is that the reference lacks."""
        self.history.change_about(new_labels=new_labels)
        self.borne_on |= self._settle(self.history.rows.windows_with_unknown_labels())

    def close(self, after: str | None = None) -> None:
        """Make windows of the rows that wait, however few they are.

        A retry is known by the digest of the batch that it comes ``after``, or by no row being new.
        """
        history = self.history
        windows = self._settle(set(), everything=True)
        digests = [f"close after {end}" for end in (after, f"row {history.about.rows}") if end]
        earlier = [found for digest in digests for found in history.deliveries([digest])]
        if earlier:
            self.borne_on.update(history.put_delivery(earlier[0], windows))
        for digest in digests:
            if windows and not history.deliveries([digest]):
                self.borne_on.update(history.put_delivery(Delivery(digest=digest), windows))

    def serve(self, batch: Batch, numbers: np.ndarray) -> Rows:
        """A batch's predictions: those that a row was served, if it has come, and otherwise new ones.

        A new adapted prediction is kept until its row comes, since it is that which will be judged.
        """
        history, places = self.history, np.arange(len(numbers))
        shown = numbers if (numbers >= 0).all() else batch.rows.numbers
        rows = batch.rows.only(["key", "id", "prediction"]).with_columns(number=numbers, row=shown)
        rows, has_come = self.as_served(rows)
        rows = batch.predicted(rows, places)
        ahead = places[~has_come]
        if self.adapts and len(ahead):
            unseen = batch.rows.take(ahead).unseen
            fresh = self._adapted(batch.sample.take(ahead), unseen, history.count)
            history.serve_ahead(batch.names(ahead), fresh)
            rows = rows.updated(ahead, fresh)
        return rows

    def as_served(
        self, rows: Rows, columns: Sequence[str] = served.SERVED
    ) -> tuple[Rows, np.ndarray]:
        """The rows with these ``columns`` as the history has them, and marks for those that it has."""
        stored = self.history.rows.numbered(rows.numbers, columns)
        has_come = np.isin(rows.numbers, stored.numbers)
        return rows.updated(np.flatnonzero(has_come), stored), has_come

    def serve_rows(self, window: int | None = None) -> None:
        """Fix the predictions that are still open, in a window or among the rows that wait."""
        before = self.history.count if window is None else window
        for rows in self.history.rows.unserved(Place(window)):
            changes = self._adapted(self.assessor.sample(rows), rows.unseen, before)
            given = self.assessor.completed(rows).table["prediction"]
            self.history.rows.change(changes.with_columns(number=rows.numbers, prediction=given))

    def _take_batch(
        self, batch: Batch, arrival: Arrival, labelling: Labelling, intake: _Intake
    ) -> None:
        if arrival.conflict:
            at, difference = arrival.conflict
            raise InputError(
                f"The id {batch.rows.ids[at]!r} has already been given to a row with "
                f"{difference}. Labels are joined on the id, so each row of {batch.name} needs "
                "its own."
            )
        history, numbers, new = self.history, arrival.numbers, np.flatnonzero(arrival.is_new)
        first_new, own = history.about.rows, batch.fingerprints[0]
        delivery = arrival.repeats or Delivery(
            digest=next(iter(own.digests), ""),
            first_row=first_new if len(new) else None,
            head=head_of(own.hashes) if own.digests and not batch.has_ids else None,
            rows=len(new),
        )
        intake.deliveries.append(delivery)
        intake.skipped += len(numbers) - len(new)
        if len(new):
            rows = self._new_rows(batch, numbers, new)
            intake.periods.append(self._add_rows(rows, batch.labels["y"].reindex(new).to_numpy()))
            intake.without_prediction += self._without_prediction(rows)
            labelling.meet_rows(rows)
        else:
            for earlier in history.deliveries_of_rows(numbers):
                intake.earlier_windows.update(earlier.windows)

        labels = batch.labels[numbers[batch.labels.index] >= 0]
        labelled = numbers[labels.index]
        keys = batch.rows.keys[labels.index] if batch.has_ids else keys_of_numbers(labelled)
        corrects = (labelled < first_new) & delivery.may_correct
        labelling.take_own(labels.assign(number=labelled, joined=keys.array, replaces=corrects))

    def _delivery_of_all(self, deliveries: list[Delivery]) -> Delivery:
        """That of a table, from those of its batches."""
        if len(deliveries) == 1:
            return deliveries[0]
        if not deliveries[0].digest:  # it is never taken for a retry
            return Delivery(digest="")
        digest = f"batches {text_digest([[delivery.digest for delivery in deliveries]])}"
        return next(iter(self.history.deliveries([digest])), Delivery(digest=digest))

    def _new_rows(self, batch: Batch, numbers: np.ndarray, new: np.ndarray) -> Rows:
        """Those at the positions ``new``, with their values, and as they have been served."""
        history = self.history
        rows = batch.rows.take(new).with_columns(number=numbers[new], x=batch.sample.x[new])
        rows = batch.predicted(rows, new)
        if history.about.cut_in_utc:
            rows = rows.with_columns(local_time=rows.floats("time"))
        if not self.adapts:
            rows = rows.with_columns(adaptation=np.full(len(new), NOT_ADAPTED))
        if history.has_served_ahead:
            rows = rows.updated(*history.take_served_ahead(batch.names(new)))
        return rows

    def _add_rows(self, rows: Rows, y: np.ndarray) -> Counter[str]:
        """Let rows wait for their windows, and count them by period. ``y`` are their own labels."""
        history, counts = self.history, Counter[str]()
        waiting = sum(size.rows for size in history.rows.waiting().values())
        by_period = self.cutting.by_period(rows.floats("local_time"), history.count, waiting)
        may_be_long = isinstance(self.cutting.size, str) or self.cutting.size > MOST_MODELLED
        for period, places in by_period.items():
            own = rows if len(places) == len(rows) else rows.take(places)
            if may_be_long and self.assessor.stretches:
                own = self.assessor.stretches.counted(own, self.assessor.given(own))
            if len(own) > MOST_MODELLED and not self.adapts:  # or else they are yet to be served
                kept = self.assessor.sampler.kept([own.with_columns(y=y[places])], adapts=False)
                own = own.with_values_of(np.isin(own.numbers, kept))
            history.rows.add(own, Place(None, period))
            counts[period] = len(own)
        history.change_about(rows=history.about.rows + len(rows))
        return counts

    def _without_prediction(self, rows: Rows) -> int:
        like = self.assessor.fitted.reference.prediction
        return int(usable_predictions(self.assessor.given(rows), like).missing.sum())

    def _adapted(self, query: Sample, unseen: list[Unseen], index: int) -> Rows:
        """The ``adaptation`` and ``adapted`` of rows of the window ``index``, from those before it."""
        recent, lots = None, in_lots(len(query.x))
        if self.adapts:
            fitted, names = self.assessor.fitted, self.assessor.queries.columns
            spread_out = query.take(np.arange(0, len(query.x), len(lots)))
            findings = fitted.profile.compare(spread_out).findings
            changed = {names[query.owners[finding.feature]] for finding in findings}
            if index and len(query.x) < MIN_DISTINCT["query"]:  # too few to show it
                changed |= {c.name for c in self.history.window(index - 1).drift if c.changed}
            recent = RecentRows.before(self.history, index, changed)
        if recent is None:
            return Rows.of(adaptation=np.full(len(query.x), NOT_ADAPTED))
        predictions = []
        for own in track(lots, "Adapting"):
            adaptation, prediction = recent.predict(
                fitted, self.assessor.preparation, query.take(own), unseen[own[0] : own[-1] + 1]
            )
            predictions.append(prediction)
        number = self.history.add_adaptation(adaptation)
        adapted = served.packed(Prediction.joined(predictions))
        rows = Rows.of(adaptation=np.full(len(adapted), number), adapted=adapted)
        return replace(rows, adaptations={number: adaptation})

    def _thin(self, place: Place, first_row: int = 0) -> None:
        """Drop the values that a long window will never need, of its rows from ``first_row`` on."""
        parts = map(self.assessor.completed, self.history.rows.parts(place))
        kept = self.assessor.sampler.kept(parts, self.adapts)
        self.history.rows.drop_values(place, kept, first_row)

    def _settle(
        self,
        relabelled: Collection[int | None],
        brought: Sequence[Counter[str]] = (),
        first_new: int = 0,
        everything: bool = False,
    ) -> set[int]:
        """Judge what is due, and give the windows that change.

        Batches have ``brought`` so many rows of each period, numbered from ``first_new``.
        """
        history, count = self.history, self.history.count
        grown, due = self._place(brought, everything)
        touched = {index for index in relabelled if index is not None} | grown
        first = min(touched, default=count)
        informed = range(max(first + 1, count - _REVISITED), count)
        before = {index: _outcome(history.window(index)) for index in range(first, count)}
        for index in track([*sorted({*touched, *informed}), *due], "Assessing the windows"):
            if index in due:
                self._judge_afresh(index, due[index], first_new=0)
            elif index in grown:  # the rows that it has asked for keep their values
                self._judge_afresh(index, "", first_new)
            else:
                self._judge_again(index, index in touched)
        self.serve_rows()
        for period, size in history.rows.waiting().items():
            most = _MOST_WITH_VALUES + _MOST_SHARE_WITH_VALUES * size.rows
            if size.with_values > most and any(period in own for own in brought):
                self._thin(Place(None, period))
        self._test_in_sequence(first)
        self.assessed += [*sorted(grown), *due]
        swayed = {index for index in before if _outcome(history.window(index)) != before[index]}
        return touched | swayed | set(due)

    def _place(
        self, brought: Sequence[Counter[str]], everything: bool
    ) -> tuple[set[int], dict[int, str]]:
        """Give waiting rows their windows. Gives those that late rows joined, and the new ones' periods."""
        history, size = self.history, self.cutting.size
        waiting = {period: own.rows for period, own in history.rows.waiting().items()}
        grown, ending = set(), []
        if isinstance(size, int):
            ending = [period for period, count in waiting.items() if count == size or everything]
        else:
            # Mistyped years add up among the rows that wait, but stay few in each batch.
            periods = {period for own in brought for period in own}
            usual = {period for own in brought for period in own.keys() - far_off_periods(own)}
            far_off = far_off_periods(waiting) | (periods - usual)
            latest = max(periods - far_off, default="")
            for period, count in waiting.items():
                ended = history.window_of_period(period)
                if ended is not None:
                    history.rows.put_in_window(period, ended)
                    grown.add(ended)
                    self.notes.append(words.came_late(count, size, period))
                elif everything or (period < latest and period not in far_off):
                    ending.append(period)
                elif period in far_off and period in periods:
                    self.notes.append(words.far_off(count, size, period))
        due = dict(enumerate(ending, start=history.count))
        for index, period in due.items():
            history.rows.put_in_window(period, index)
        return grown, due

    def _judged(self, rows: WindowRows, before: StoredWindow | None) -> StoredWindow:
        earlier = list(self.history.labelled_before(rows.index, _INFORMING))[::-1]
        new_labels = self.history.about.new_labels
        return self.assessor.judge(rows, earlier, new_labels, before)

    def _judge_afresh(self, index: int, period: str, first_new: int) -> None:
        self.serve_rows(index)
        if self.history.rows.size(index).rows > MOST_MODELLED:
            self._thin(Place(index), first_new)
        rows = WindowRows(self.history.rows, index)
        window = self._judged(rows, None)
        times = (part.floats("local_time") for part in rows)
        ends = np.ravel([(own.min(), own.max()) for own in times])
        window.start, window.end = self.cutting.dates(ends)
        self.notes += [sentence(remark, MONITOR) for remark in window.remarks]
        self.history.put_window(window, period)

    def _judge_again(self, index: int, relabelled: bool) -> None:
        before, rows = self.history.window(index), WindowRows(self.history.rows, index)
        could_be_informed = rows.has_values and before.labels < before.rows
        if relabelled or could_be_informed:
            self.history.put_window(self._judged(rows, before))

    def _test_in_sequence(self, first: int) -> None:
        history = self.history
        wealth = history.window(first - 1).wealth if first else Wealth()
        for index in range(first, history.count):
            window = history.window(index)
            wealth = self.assessor.sequential.after(wealth, window.bets, index)
            window.wealth = wealth
            window.lasting = self.assessor.lasting_rise(window)
            history.put_window(window)


def _outcome(window: StoredWindow) -> tuple[str, str | None]:
    result = window.result()
    return result.verdict, result.kind
