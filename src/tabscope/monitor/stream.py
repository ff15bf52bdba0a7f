"""Rows and labels in, windows out: nothing is lost between batches, and nothing is counted twice."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from tabscope.auditing.verdict import MIN_DISTINCT
from tabscope.core.errors import counted
from tabscope.core.prediction import Prediction
from tabscope.core.progress import track
from tabscope.core.sample import Sample
from tabscope.monitor.adapting import Lesson
from tabscope.monitor.assessor import Subject, WindowAssessor, lasting_reason
from tabscope.monitor.batch import Batch, repeated, take_rows
from tabscope.monitor.cutting import BY_ROWS, Cutting
from tabscope.monitor.history import Delivery, History, Label, Rows
from tabscope.monitor.labels import correct, offer, remarks
from tabscope.monitor.rows import TIME, packed
from tabscope.monitor.sequential import Standing
from tabscope.monitor.window import Adaptation, Entry, Look

_HEEDED = 6  # labelled windows that inform a later one
_REVISITED = 3  # of the latest windows, when labels come for an earlier one

# Judges the window that release 0.1.0 began, and gives its answers in today's numbering.
Finisher = Callable[[Subject], tuple[Entry, np.ndarray]]


@dataclass
class Stream:
    """One change to a history. ``notes`` gathers what the user should be told of it."""

    history: History
    assessor: WindowAssessor
    cutting: Cutting
    adapts: bool = False
    finisher: Finisher | None = None
    notes: list[str] = field(default_factory=list)

    def take_batch(self, batch: Batch) -> tuple[Delivery, bool]:
        """The windows that it bore on, now or when it first came; and whether it has come before."""
        history = self.history
        number, earlier = repeated(history, batch)
        first_row = history.about.rows if earlier is None else earlier.first_row
        keys, fresh = take_rows(history, batch, self.cutting, first_row, earlier is not None)
        if skipped := len(batch.x) - int(fresh.sum()):
            self.notes.append(
                f"Skipped {counted(skipped, 'row')} of {batch.name}, already taken in."
            )
        labels = {keys[at]: label for at, label in batch.labels.items()} if keys else {}
        # Which labels release 0.1.0 had from a batch is not known, so its retry corrects none.
        corrects = dict(zip(keys, ~fresh & (first_row is not None), strict=False))
        relabelled = history.windows_of(offer(history, labels, corrects))
        self.notes += remarks(history, labels.values())
        latest = max(self.cutting.periods(batch.extras[fresh, TIME]), default=None)
        completed, changed = self._settle(relabelled, latest)
        if earlier is not None:
            completed, changed = earlier.completed, changed or earlier.changed
        delivery = Delivery(first_row=first_row, completed=completed, changed=changed)
        history.put_delivery(batch.digest, delivery, number)
        return delivery, earlier is not None

    def take_labels(self, labels: Mapping[str, Label], digest: str) -> list[int]:
        """The windows that they changed, now or when they first came."""
        history = self.history
        self.notes += remarks(history, labels.values())
        if unmatched := sum(history.digest_of(key) is None for key in labels):
            self.notes.append(f"No row has yet arrived for {counted(unmatched, 'label')}.")
        for earlier in history.deliveries(digest).values():
            standing = (history.label(key) for key in labels)
            pairs = zip(labels.values(), standing, strict=True)
            if stale := sum(not now or now.meaning != label.meaning for label, now in pairs):
                self.notes.append(
                    f"These labels have come before, and {stale:,} of them have been replaced "
                    "since. The later ones stand."
                )
            return earlier.changed
        changed = self._settle(history.windows_of(correct(history, labels)), None)[1]
        history.put_delivery(digest, Delivery(changed=changed))
        return changed

    def read_new_labels_as(self, new_labels: str) -> list[int]:
        """Say what a label is that the reference lacks. Gives the windows that this changes."""
        history = self.history
        history.about = history.about.model_copy(update={"new_labels": new_labels})
        return self._settle(history.windows_of(history.strangely_labelled()), None)[1]

    def close(self) -> list[int]:
        """Make windows of the rows that wait, however few they are."""
        return self._settle(set(), None, everything=True)[0]

    def subject(self, index: int) -> Subject:
        """A window as it stands."""
        entry = self.history.entry(index)
        return self._subject(index, self._rows(index), entry.look, entry.judged.adaptation)

    def adapted(self, query: Sample, index: int) -> tuple[Adaptation, Prediction] | None:
        """What the model predicts with the labelled rows from before this window, if any."""
        if not self.adapts:
            return None
        fitted, names = self.assessor.fitted, self.assessor.queries.columns
        changed = {names[query.owners[f.feature]] for f in fitted.profile.compare(query).findings}
        if index and len(query.x) < MIN_DISTINCT["query"]:  # too few to show it
            changed |= {c.name for c in self.history.entry(index - 1).judged.drift if c.changed}
        lesson = Lesson.before(self.history, index, changed)
        return lesson.applied(fitted, query) if lesson else None

    def _settle(
        self, relabelled: set[int], latest: str | None, everything: bool = False
    ) -> tuple[list[int], list[int]]:
        """Judge what is due. Gives the new windows, and the others that have changed.

        A period is over once a batch brings a ``latest`` one that is after it.
        """
        history, count = self.history, self.history.count
        grown, due = self._place(latest, everything)
        touched = relabelled | grown
        first = min(touched, default=count)
        informed = range(max(first + 1, count - _REVISITED), count)
        before = {index: _gist(history.entry(index)) for index in range(first, count)}
        for index in track([*sorted({*touched, *informed}), *due], "Assessing the windows"):
            if index in due or index in grown:
                self._judge_afresh(index, due.get(index, BY_ROWS))
            else:
                self._judge_again(index, index in relabelled)
        self._test_in_sequence(first)
        swayed = {index for index, gist in before.items() if _gist(history.entry(index)) != gist}
        return list(due), sorted(touched | swayed)

    def _place(self, latest: str | None, everything: bool) -> tuple[set[int], dict[int, str]]:
        """Give waiting rows their windows: those that late rows have joined, and the new ones."""
        history, size, grown, due = self.history, self.cutting.size, set(), dict[int, str]()
        for period, count in history.waiting().items():
            if isinstance(size, int):
                whole, rest = divmod(count, size)
                sizes = [size] * whole + ([rest] if rest and everything else [])
            elif (closed := history.window_of_period(period)) is not None:
                history.place(period, count, closed)
                grown.add(closed)
                self.notes.append(
                    f"{counted(count, 'row')} came late for the {size} from {period}, which was "
                    "assessed again."
                )
                continue
            else:
                sizes = [count] * (everything or (latest is not None and period < latest))
            for rows in sizes:
                history.place(period, rows, index := history.count + len(due))
                due[index] = period
        return grown, due

    def _rows(self, index: int) -> Rows:
        rows = self.history.rows(index)
        if rows.x is not None and rows.x.shape[1] != self.assessor.fitted.context.x.shape[1]:
            raise self.history.damaged("its rows are not as wide as the reference's")
        return rows

    def _subject(self, index: int, rows: Rows, look: Look, adapted: Adaptation | None) -> Subject:
        earlier = list(self.history.labelled_before(index, _HEEDED))[::-1]
        return Subject(index, rows, look, adapted, earlier, self.history.about.new_labels)

    def _judge_afresh(self, index: int, period: str) -> None:
        history, assessor = self.history, self.assessor
        about, rows = history.about, history.rows(index)
        if about.first_rules and rows.numbers[0] < about.released_rows:
            assert self.finisher
            blank = Look(p_value=1.0, difference=None, remarks=[], topology=None)
            entry, answers = self.finisher(Subject(index, rows, blank, None, [], None))
            history.put_answers(rows.numbers, answers)
            history.forget_features(index)
            history.put_entry(entry)
            self._judge_again(index, relabelled=True)
            return
        comparison = assessor.evidence(rows := self._rows(index)).comparison
        adaptation, prediction = self.adapted(comparison.query, index) or (None, None)
        adapted = None if prediction is None else packed(prediction)
        history.put_answers(rows.numbers, comparison.prediction.point, adapted)
        look = assessor.look(index, rows)
        self.notes += look.remarks
        entry = assessor.judge(self._subject(index, history.rows(index), look, adaptation))
        assert rows.extras is not None
        entry.judged.start, entry.judged.end = self.cutting.dates(rows.extras[:, TIME])
        history.put_entry(entry, period)

    def _judge_again(self, index: int, relabelled: bool) -> None:
        """What does not depend on labels stays as it was, even if the method has changed since."""
        before, subject = self.history.entry(index), self.subject(index)
        repeatable = subject.rows.x is not None and before.look.weights == self.assessor.weights
        if not relabelled and (not repeatable or before.labels == before.judged.rows):
            return
        if not repeatable:
            entry = self.assessor.judge_on_labels_alone(subject, before.judged)
        else:
            entry = self.assessor.judge(subject)
            for name in ("estimate", "start", "end"):
                setattr(entry.judged, name, getattr(before.judged, name))
        self.history.put_entry(entry)

    def _test_in_sequence(self, first: int) -> None:
        history, test = self.history, self.assessor.sequential
        standing = history.entry(first - 1).standing if first else Standing()
        for index in range(first, history.count):
            entry = history.entry(index)
            entry.standing = standing = test.after(standing, entry.bets, index)
            entry.lasting = lasting_reason(entry, test)
            history.put_entry(entry)


def _gist(entry: Entry) -> tuple[str, str | None]:
    window = entry.window
    return window.verdict, window.kind
