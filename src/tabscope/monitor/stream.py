"""Rows and labels in, windows out: nothing is lost between batches, and nothing is counted twice."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tabscope.core.progress import track
from tabscope.core.sampling import MOST_MODELLED
from tabscope.monitor.assessor import WindowAssessor
from tabscope.monitor.batch import Batch
from tabscope.monitor.blocks import Place
from tabscope.monitor.cutting import Cutting, far_off_periods
from tabscope.monitor.history import History
from tabscope.monitor.intake import Intake
from tabscope.monitor.labels import Labelling, LabelTable
from tabscope.monitor.records import Delivery
from tabscope.monitor.rows import Rows
from tabscope.monitor.sampled import RECENT_ROWS, WindowRows
from tabscope.monitor.sequential import Wealth
from tabscope.monitor.serving import Serving
from tabscope.monitor.window import StoredWindow
from tabscope.report import monitoring as words
from tabscope.report.reasons import MONITOR, sentence

_INFORMING = 6  # labelled windows that inform a later one
_REVISITED = 3  # of the latest windows, when labels come for an earlier one
# Rows that wait are thinned again once more have values than this many plus this share of them.
_MOST_WITH_VALUES, _MOST_SHARE_WITH_VALUES = 2 * RECENT_ROWS, 0.1


@dataclass
class Stream:
    """One change to a history. ``fit`` gives the assessor, and is called only if that is needed.

    ``notes`` gathers what the user should be told, ``assessed`` the windows that have gained rows,
    and ``borne_on`` all that the change bears on: now or, if it is a retry, when it first came.
    ``raised`` are the windows that have a performance alarm, and had none before.
    """

    history: History
    fit: Callable[[], WindowAssessor]
    cutting: Cutting
    adapts: bool = False
    reread: Collection[int] = ()  # windows that this run changed by saying what new labels are
    notes: list[str] = field(default_factory=list)
    assessed: list[int] = field(default_factory=list)
    borne_on: set[int] = field(default_factory=set)
    raised: set[int] = field(default_factory=set)

    @property
    def serving(self) -> Serving:
        """What gives its rows their predictions."""
        return Serving(self.history, self.fit, self.adapts)

    def take_table(
        self,
        name: str,
        batches: Iterable[Batch],
        on_served: Callable[[Rows], None] | None = None,
    ) -> str:
        """Take in a table's new rows and any labels, judge the windows that are due, and give its hash.

        ``on_served`` is given each batch's rows with their predictions, as far as those are fixed.
        """
        first_new, labelling = self.history.about.rows, Labelling(self.history, self.notes)
        intake = Intake(self.history, self.fit, self.cutting, self.adapts, labelling)
        for batch in batches:
            numbers = intake.take(batch)
            if on_served:
                on_served(self.serving.serve(batch, numbers))
        self.notes += intake.notes(name)
        labelling.remark(name)
        windows = self._settle(labelling.changed, intake.periods, first_new)
        delivery = intake.record(windows, self.reread)
        self.borne_on.update(delivery.windows)
        return delivery.digest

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

    def _thin(self, place: Place, first_row: int = 0) -> None:
        """Drop the values that a long window will never need, of its rows from ``first_row`` on."""
        parts = map(self.fit().completed, self.history.rows.parts(place))
        kept = self.fit().sampler.kept(parts, self.adapts)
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
        self.serving.serve_rows()
        for period, size in history.rows.waiting().items():
            most = _MOST_WITH_VALUES + _MOST_SHARE_WITH_VALUES * size.rows
            if size.with_values > most and any(period in own for own in brought):
                self._thin(Place(None, period))
        self._test_in_sequence(first)
        self.assessed += [*sorted(grown), *due]
        after = {index: _outcome(history.window(index)) for index in (*before, *due)}
        swayed = {index for index in before if after[index] != before[index]}
        alarmed = {index for index, own in before.items() if own.kind == "performance"}
        self.raised |= {
            index for index, own in after.items() if own.kind == "performance"
        } - alarmed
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
        return self.fit().judge(rows, earlier, new_labels, before)

    def _judge_afresh(self, index: int, period: str, first_new: int) -> None:
        self.serving.serve_rows(index)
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
            wealth = self.fit().sequential.after(wealth, window.bets, index)
            window.wealth = wealth
            window.lasting = self.fit().lasting_rise(window)
            history.put_window(window)


class _Outcome(NamedTuple):
    verdict: str
    kind: str | None


def _outcome(window: StoredWindow) -> _Outcome:
    result = window.model_copy(update={"segments": []}).result()  # they are slow to copy
    return _Outcome(result.verdict, result.kind)
