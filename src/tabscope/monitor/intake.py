"""The batches of one table into a history, where their rows wait for their windows."""

import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import numpy as np

from tabscope.core.errors import InputError
from tabscope.core.sampling import MOST_MODELLED
from tabscope.drift.usable import usable_predictions
from tabscope.monitor.assessor import WindowAssessor
from tabscope.monitor.batch import Batch, head_of, text_digest
from tabscope.monitor.blocks import Place
from tabscope.monitor.cutting import Cutting
from tabscope.monitor.history import History
from tabscope.monitor.labels import Labelling
from tabscope.monitor.records import Delivery
from tabscope.monitor.retries import Recogniser
from tabscope.monitor.rows import NOT_ADAPTED, Rows
from tabscope.report import monitoring as words
from tabscope.tables.ids import keys_of_numbers


@dataclass
class Intake:
    """``fit`` gives the assessor, and is called only if some rows are new."""

    history: History
    fit: Callable[[], WindowAssessor]
    cutting: Cutting
    adapts: bool
    labelling: Labelling
    periods: list[Counter[str]] = field(default_factory=list)  # of each batch's new rows, if any
    _deliveries: list[Delivery] = field(default_factory=list)  # one for each batch
    _earlier_windows: set[int] = field(default_factory=set)  # of batches with no new rows
    _skipped: int = 0
    _unpredicted: int = 0

    def __post_init__(self) -> None:
        self._recogniser = Recogniser(self.history)

    def take(self, batch: Batch) -> np.ndarray:
        """Take in a batch's new rows and any labels, and give each row's number in the stream."""
        arrival, labelling = self._recogniser.recognise(batch), self.labelling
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
        self._deliveries.append(delivery)
        self._skipped += len(numbers) - len(new)
        if len(new):
            rows = self._new_rows(batch, numbers, new)
            self.periods.append(self._add_rows(rows, batch.labels["y"].reindex(new).to_numpy()))
            self._unpredicted += self._without_prediction(rows)
            labelling.meet_rows(rows)
        else:
            for earlier in history.deliveries_of_rows(numbers):
                self._earlier_windows.update(earlier.windows)

        labels = batch.labels[numbers[batch.labels.index] >= 0]
        labelled = numbers[labels.index]
        keys = batch.rows.keys[labels.index] if batch.has_ids else keys_of_numbers(labelled)
        corrects = (labelled < first_new) & delivery.may_correct
        labelling.take_own(labels.assign(number=labelled, joined=keys.array, replaces=corrects))
        return numbers

    def notes(self, name: str) -> list[str]:
        """On the rows of the table of this name."""
        notes = []
        if self._skipped:
            notes.append(words.skipped(self._skipped, name))
        if self._unpredicted:
            notes.append(words.without_prediction(self._unpredicted, name))
        return notes

    def record(self, windows: set[int], reread: Collection[int]) -> Delivery:
        """Store that the table has come, and changed these ``windows``. A retry is to give them.

        It also gives those that were ``reread`` in the same run. Gives the whole table's delivery.
        """
        whole = self._whole_delivery()
        if not (self.periods or self.labelling.changed or whole.number):  # a retry, cut otherwise
            windows = windows | self._earlier_windows
        for delivery in self._deliveries:
            if delivery is not whole and delivery.number is None and delivery.rows:
                self.history.put_delivery(delivery, windows)
        self.history.put_delivery(whole, [*windows, *reread])
        return whole

    def _whole_delivery(self) -> Delivery:
        deliveries = self._deliveries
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
        history, assessor, counts = self.history, self.fit(), Counter[str]()
        waiting = sum(size.rows for size in history.rows.waiting().values())
        by_period = self.cutting.by_period(rows.floats("local_time"), history.count, waiting)
        may_be_long = isinstance(self.cutting.size, str) or self.cutting.size > MOST_MODELLED
        for period, places in by_period.items():
            own = rows if len(places) == len(rows) else rows.take(places)
            if may_be_long and assessor.stretches:
                own = assessor.stretches.counted(own, assessor.given(own))
            if len(own) > MOST_MODELLED and not self.adapts:  # or else they are yet to be served
                kept = assessor.sampler.kept([own.with_columns(y=y[places])], adapts=False)
                own = own.with_values_of(np.isin(own.numbers, kept))
            history.rows.add(own, Place(None, period))
            counts[period] = len(own)
        history.change_about(rows=history.about.rows + len(rows), last_batch=time.time())
        return counts

    def _without_prediction(self, rows: Rows) -> int:
        like = self.fit().fitted.reference.prediction
        return int(usable_predictions(self.fit().given(rows), like).missing.sum())
