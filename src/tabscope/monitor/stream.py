"""Rows and labels in, windows out: nothing is lost between batches, and nothing is counted twice."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tabscope.auditing.verdict import MIN_DISTINCT
from tabscope.core.errors import InputError
from tabscope.core.progress import track
from tabscope.core.sample import Sample
from tabscope.drift.usable import usable_predictions
from tabscope.monitor.adapting import RecentRows
from tabscope.monitor.assessor import WindowAssessor
from tabscope.monitor.batch import Batch
from tabscope.monitor.categories import Unseen
from tabscope.monitor.cutting import BY_ROWS, Cutting, far_off_periods
from tabscope.monitor.history import NOT_ADAPTED, History
from tabscope.monitor.labels import Labelling
from tabscope.monitor.records import Delivery, Rows, Served
from tabscope.monitor.retries import Arrival, recognise
from tabscope.monitor.sequential import Wealth
from tabscope.monitor.served import packed
from tabscope.monitor.window import StoredWindow
from tabscope.report import monitoring as words
from tabscope.report.reasons import MONITOR, sentence

_INFORMING = 6  # labelled windows that inform a later one
_REVISITED = 3  # of the latest windows, when labels come for an earlier one


@dataclass
class Stream:
    """One change to a history.

    ``notes`` gathers what the user should be told, ``assessed`` the windows that have gained rows,
    and ``borne_on`` all that the change bears on: now or, if it is a retry, when it first came.
    """

    history: History
    assessor: WindowAssessor
    cutting: Cutting
    adapts: bool = False
    reread: Collection[int] = ()  # windows that this run changed by saying what new labels are
    notes: list[str] = field(default_factory=list)
    assessed: list[int] = field(default_factory=list)
    borne_on: set[int] = field(default_factory=set)

    def take_batch(self, batch: Batch) -> Arrival:
        """Take in the rows that are new, and any labels, and judge the windows that are due."""
        history, arrival = self.history, recognise(self.history, batch)
        if arrival.conflicts:
            at, difference = min(arrival.conflicts.items())
            raise InputError(
                f"The id {(batch.ids or [])[at]!r} has already been given to a row with "
                f"{difference}. Labels are joined on the id, so each row needs its own."
            )
        new = np.flatnonzero(arrival.is_new)
        if len(new) < len(arrival.is_new):
            self.notes.append(words.skipped(len(arrival.is_new) - len(new), batch.name))
        first_new = history.about.rows
        keys = np.array(batch.keys or list(map(str, arrival.numbers)), object)
        delivery = arrival.repeats or Delivery(
            digest=next(iter(batch.fingerprints[0].digests), ""),
            first_row=first_new if len(new) else None,
        )
        periods = self._add_rows(batch, keys, arrival.numbers, new) if len(new) else []

        labelling = Labelling(history, self.notes)
        labelling.meet_rows(keys[new].tolist(), arrival.numbers[new].tolist())
        places = batch.labels.index.to_numpy(int)
        came_before = arrival.numbers[places] < first_new
        corrects = came_before & delivery.may_correct
        labels = batch.labels.assign(key=keys[places], replaces=corrects)
        labelling.take_own(labels[arrival.numbers[places] >= 0], batch.name)

        windows = self._settle(history.windows_of(labelling.changed), periods)
        if not (len(new) or labelling.changed or arrival.repeats):  # a retry, cut in another way
            for earlier in history.deliveries_of_rows(arrival.numbers.tolist()):
                windows.update(earlier.windows)
        self.borne_on.update(history.put_delivery(delivery, [*windows, *self.reread]))
        return arrival

    def take_labels(self, tables: Sequence[pd.DataFrame], relabel: bool = False) -> None:
        """Take tables of labels. Unless to ``relabel``, those that have come before replace none."""
        labelling = Labelling(self.history, self.notes)
        tables = [labelling.joined(table) for table in tables]
        digests = labelling.digests(tables)
        earlier = self.history.deliveries(digests)
        labelling.take_tables(tables, is_retry=bool(earlier) and not relabel)
        windows = self._settle(self.history.windows_of(labelling.changed))
        delivery = earlier[0] if earlier else Delivery(digest=digests[0])
        self.borne_on.update(self.history.put_delivery(delivery, [*windows, *self.reread]))

    def read_new_labels_as(self, new_labels: str) -> None:
        """Say what a label is that the reference lacks."""
        history = self.history
        history.change_about(new_labels=new_labels)
        self.borne_on |= self._settle(history.windows_of(history.with_unknown_labels()))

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

    def serve(self, batch: Batch, arrival: Arrival) -> list[Served]:
        """Each row's predictions: those that it was served, if it has come, and otherwise new ones.

        A new adapted prediction is kept until its row comes, since it is that which will be judged.
        """
        history, given = self.history, packed(batch.prediction)
        if self.adapts:
            self._serve_rows(None)
        rows = history.rows_numbered(arrival.numbers[~arrival.is_new].tolist())
        by_number = dict(zip(rows.numbers, rows.served, strict=True))
        served = [by_number.get(number) for number in arrival.numbers.tolist()]
        ahead = np.flatnonzero([row is None for row in served])
        if len(ahead):
            unseen = [batch.unseen[at] for at in ahead]
            fresh = self._predicted(batch.sample.take(ahead), unseen, given[ahead], history.count)
            if self.adapts:
                history.serve_ahead(batch.names(ahead), fresh)
            for at, row in zip(ahead, fresh, strict=True):
                served[at] = row
        return [row for row in served if row is not None]

    def rows(self, index: int) -> Rows:
        """The rows of a window."""
        return self._checked(self.history.rows(index))

    def _checked(self, rows: Rows) -> Rows:
        if rows.x is not None and rows.x.shape[1] != self.assessor.fitted.context.x.shape[1]:
            raise self.history.damaged("its rows are not as wide as the reference's")
        return rows

    def _add_rows(
        self, batch: Batch, keys: np.ndarray, numbers: np.ndarray, new: np.ndarray
    ) -> list[str]:
        """Let the rows at the positions ``new`` wait for their windows, and give their periods."""
        history, about, own = self.history, self.history.about, batch.fingerprints[0]
        local_time = (own.time if about.cut_in_utc else batch.local_time)[new]
        periods = self.cutting.periods(local_time)
        names = batch.names(new)
        served_ahead = history.take_served_ahead(names)
        unserved = (None if self.adapts else NOT_ADAPTED, None)
        served = [served_ahead.get(name, unserved) for name in names]
        history.add_rows(
            number=numbers[new],
            key=keys[new],
            id=np.array(batch.ids or keys, object)[new],
            hash=np.array(own.hashes, object)[new],
            others=[None] * len(new) if batch.others is None else batch.others[new],
            period=periods,
            x=batch.sample.x[new],
            unseen=[batch.unseen[at] for at in new.tolist()],
            time=own.time[new],
            local_time=local_time,
            cluster=batch.group[new],
            prediction=packed(batch.prediction[new]),
            adaptation=[adaptation for adaptation, _ in served],
            adapted=[adapted for _, adapted in served],
        )
        history.change_about(rows=about.rows + len(new))
        usable = usable_predictions(batch.prediction, self.assessor.fitted.reference.prediction)
        missing = int(usable.missing[new].sum())
        if missing:
            self.notes.append(words.without_prediction(missing, batch.name))
        return periods

    def _predicted(
        self, query: Sample, unseen: list[Unseen], given: np.ndarray, index: int
    ) -> list[Served]:
        """Predictions for rows of the window ``index``, adapted on the windows before it."""
        recent = None
        if self.adapts:
            fitted, names = self.assessor.fitted, self.assessor.queries.columns
            findings = fitted.profile.compare(query).findings
            changed = {names[query.owners[finding.feature]] for finding in findings}
            if index and len(query.x) < MIN_DISTINCT["query"]:  # too few to show it
                changed |= {c.name for c in self.history.window(index - 1).drift if c.changed}
            recent = RecentRows.before(self.history, index, changed)
        if recent is None:
            return [Served(row) for row in given]
        adaptation, prediction = recent.predict(
            self.assessor.fitted, self.assessor.preparation, query, unseen
        )
        pairs = zip(given, packed(prediction), strict=True)
        return [Served(row, adaptation, adapted) for row, adapted in pairs]

    def _serve_rows(self, index: int | None) -> None:
        """Fix the predictions that are still open, in a window or among the rows that wait."""
        numbers = self.history.unserved(index)
        if numbers:
            rows = self._checked(self.history.rows_numbered(numbers))
            query, given = self.assessor.sample(rows), self.assessor.given(rows)
            before = self.history.count if index is None else index
            self.history.serve(rows.numbers, self._predicted(query, rows.unseen, given, before))

    def _settle(
        self, relabelled: set[int], periods: Sequence[str] = (), everything: bool = False
    ) -> set[int]:
        """Judge what is due now that rows of these periods have come. Gives the windows that change."""
        history, count = self.history, self.history.count
        grown, due = self._place(periods, everything)
        touched = relabelled | grown
        first = min(touched, default=count)
        informed = range(max(first + 1, count - _REVISITED), count)
        before = {index: _outcome(history.window(index)) for index in range(first, count)}
        for index in track([*sorted({*touched, *informed}), *due], "Assessing the windows"):
            if index in due or index in grown:
                self._judge_afresh(index, due.get(index, BY_ROWS))
            else:
                self._judge_again(index, index in relabelled)
        self._serve_rows(None)
        self._test_in_sequence(first)
        self.assessed += [*sorted(grown), *due]
        swayed = {index for index in before if _outcome(history.window(index)) != before[index]}
        return touched | swayed | set(due)

    def _place(self, periods: Sequence[str], everything: bool) -> tuple[set[int], dict[int, str]]:
        """Give waiting rows their windows. Gives those that late rows joined, and the new ones' periods."""
        history, size = self.history, self.cutting.size
        waiting, grown, sizes = history.waiting(), set(), list[tuple[str, int]]()
        if isinstance(size, int):
            whole, rest = divmod(waiting.get(BY_ROWS, 0), size)
            sizes = [(BY_ROWS, size)] * whole
            if rest and everything:
                sizes.append((BY_ROWS, rest))
        else:
            brought = Counter(periods)
            # Mistyped years add up among the rows that wait, but stay few in each batch.
            far_off = far_off_periods(waiting) | far_off_periods(brought)
            latest = max(brought.keys() - far_off, default="")
            for period, count in waiting.items():
                ended = history.window_of_period(period)
                if ended is not None:
                    history.place(period, count, ended)
                    grown.add(ended)
                    self.notes.append(words.came_late(count, size, period))
                elif everything or (period < latest and period not in far_off):
                    sizes.append((period, count))
                elif period in far_off and period in brought:
                    self.notes.append(words.far_off(count, size, period))
        due = {}
        for index, (period, count) in enumerate(sizes, start=history.count):
            history.place(period, count, index)
            due[index] = period
        return grown, due

    def _judged(self, index: int, rows: Rows, before: StoredWindow | None) -> StoredWindow:
        earlier = list(self.history.labelled_before(index, _INFORMING))[::-1]
        new_labels = self.history.about.new_labels
        return self.assessor.judge(index, rows, earlier, new_labels, before)

    def _judge_afresh(self, index: int, period: str) -> None:
        self._serve_rows(index)
        rows = self.rows(index)
        window = self._judged(index, rows, None)
        window.start, window.end = self.cutting.dates(rows.local_time)
        self.notes += [sentence(remark, MONITOR) for remark in window.remarks]
        self.history.put_window(window, period)

    def _judge_again(self, index: int, relabelled: bool) -> None:
        before, rows = self.history.window(index), self.rows(index)
        could_be_informed = rows.x is not None and before.labels < before.rows
        if relabelled or could_be_informed:
            self.history.put_window(self._judged(index, rows, before))

    def _test_in_sequence(self, first: int) -> None:
        history, test = self.history, self.assessor.sequential
        wealth = history.window(first - 1).wealth if first else Wealth()
        for index in range(first, history.count):
            window = history.window(index)
            wealth = test.after(wealth, window.bets, index)
            window.wealth = wealth
            window.lasting = self.assessor.lasting_rise(window)
            history.put_window(window)


def _outcome(window: StoredWindow) -> tuple[str, str | None]:
    result = window.result()
    return result.verdict, result.kind
