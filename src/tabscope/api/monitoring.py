"""``tabscope.Monitor``."""

import copy
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from tabscope.api import windows
from tabscope.api.auditor import Auditor, Options, digest
from tabscope.api.decision import Costs
from tabscope.api.first_rules import FirstRules
from tabscope.api.predicting import table_notes
from tabscope.api.roles import Roles, id_keys
from tabscope.assessment import Limits, flags
from tabscope.assessment.verdict import MIN_DISTINCT
from tabscope.core.errors import InputError, counted, whole_number
from tabscope.core.results import Record
from tabscope.core.storage import PathLike, json_bytes, write_files
from tabscope.models.stored import PredictionColumns
from tabscope.monitor import alarm, stream
from tabscope.monitor.state import State, Store
from tabscope.monitor.stream import Window
from tabscope.report import pages, timeline
from tabscope.tables import ReadKeywords, ReadOptions, Table, TableLike, load, load_query

TIMELINE_FORMAT = 2


class Monitor:
    """Watches a stream of unlabelled rows against a labelled reference, which is the context.

    Args:
        reference: Labelled rows: a path, a frame or an array.
        target: The column to predict.
        window: Rows per window; at least 20.
        false_alarm_rate: The chance that a window like the reference alarms, over all tests together.
        id: A column that names the rows, on which late labels are joined.
        model: As for ``audit``.
        seed: Fixes every random choice.
        state: A folder in which the monitor carries on where an earlier one stopped.
        predictions, task, ignore, time, group, tolerance, max_error, require, threshold, positive,
            cost, calibration, **reading: As for ``audit``.

    Example:
        >>> import tabscope
        >>> from sklearn.datasets import load_breast_cancer
        >>> table = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0)
        >>> monitor = tabscope.Monitor(table[:300], "target", window=100)
        >>> len(monitor.update(table[300:])), monitor.waiting
        (2, 69)
    """

    def __init__(
        self,
        reference: TableLike,
        target: str = "y",
        window: int = 200,
        false_alarm_rate: float = 0.05,
        id: str | None = None,
        model: Any = "builtin",
        seed: int = 0,
        *,
        state: PathLike | None = None,
        predictions: PredictionColumns | None = None,
        task: str | None = None,
        ignore: Sequence[str] = (),
        time: str | None = None,
        group: str | None = None,
        tolerance: float | None = None,
        max_error: float | None = None,
        require: Sequence[str] = (),
        threshold: float | None = None,
        positive: object = None,
        cost: Costs | None = None,
        calibration: PathLike | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> None:
        self._size = whole_number("The window", window, MIN_DISTINCT["query"])
        if not alarm.SMALLEST_RATE <= false_alarm_rate <= 0.5:
            raise InputError(
                f"The false-alarm rate must be from {alarm.SMALLEST_RATE} to 0.5, not {false_alarm_rate}."
            )
        self._rate, self._id = float(false_alarm_rate), id
        roles = Roles(id, time, group, ignore)
        wanted = (target, *roles.left_out())
        self._reference = table = load(
            reference, "the reference", ReadOptions(**reading, wanted=wanted)
        )
        roles = roles.of_context(table)
        limits, fitted = (
            Limits(tolerance, max_error, require),
            Path(calibration) if calibration else None,
        )
        options = Options(
            model, predictions, seed, task, roles, limits, threshold, positive, cost, fitted
        )
        self._prepared = options.prepare(table, target)
        self._auditor = auditor = Auditor(table, self._prepared, options)
        auditor.validate(self._size)
        self.notes = [
            *table_notes(reference=table),
            *flags.sentences(auditor.context_flags).values(),
            *auditor.notes,
        ]
        self._about_reference = len(self.notes)
        provenance = auditor.provenance()
        setup = {
            "reference": provenance.context_sha256,
            "classes": self._prepared.target.classes,
            "model": provenance.weights_sha256,
            "window": self._size,
            "false-alarm rate": self._rate,
            "seed": provenance.seed,
            "id": id,
            "setting": provenance.settings,
        }
        self._first_rules = FirstRules(table, self._prepared, options, self._size)
        self._store = Store(setup, Path(state) if state else None, self._first_rules.upgraded)

    def update(self, frame: TableLike) -> list[Window]:
        """Take the batch ``frame``, and give one result per window that it completes. The rest waits."""
        completed, again = self.feed(frame)
        return [] if again else completed

    def feed(self, frame: TableLike) -> tuple[list[Window], bool]:
        """Like ``update``, but a ``frame`` fed before gives the windows it completed then, and True."""
        table = load_query(frame, "the batch", self._reference, self._prepared.target.name)
        rows = self._prepared.without_labels(table)
        encoded = self._prepared.preparation.encode(rows)
        extras = windows.extras(self._auditor, self._auditor.query(rows, encoded.x))
        keys = [] if self._id is None else id_keys(rows, self._id)
        self.notes += [*table_notes(batch=table), *flags.sentences(encoded.flags).values()]
        with self._store.changing() as state:
            x = earlier_x = encoded.x
            if state.first_rules_rows:
                earlier_x = self._first_rules.prepared.preparation.encode(rows).x
            named = np.frombuffer("\n".join(keys).encode(), np.uint8)
            batch = (
                earlier
                if (earlier := digest(earlier_x, named)) in state.batches
                else digest(x, named)
            )
            # In memory and without ids, an equal batch may well be new rows.
            again = batch in state.batches and bool(keys or self._store.folder)
            fresh = np.arange(0 if again else len(x))
            if not again:
                fresh = stream.unseen_rows(state, x, earlier_x, keys) if keys else fresh
                state.batches[batch] = self._advance(
                    state, x[fresh], earlier_x[fresh], extras[fresh]
                )
            if keys and len(rows.frame.columns) < len(table.frame.columns):
                self._join(state, table)
        if skipped := len(encoded.x) - len(fresh):
            self.notes.append(
                f"Skipped {counted(skipped, 'row')} of {table.name}, already taken in."
            )
        return [copy.deepcopy(stream.with_labels(state, i)) for i in state.batches[batch]], again

    def add_labels(self, frame: TableLike) -> None:
        """Join the labels in ``frame`` on the id. They may come before their rows; a later one wins."""
        if self._id is None:
            raise InputError("Labels are joined on an id column. Name one with --id, or id=.")
        table = load(frame, "the labels", self._reference.options)
        self.notes += table_notes(**{"table of labels": table})
        with self._store.changing() as state:
            self._join(state, table)
        if unmatched := len(state.labels.keys() - set(state.ids)):
            self.notes.append(f"No row has yet arrived for {counted(unmatched, 'label')}.")

    @property
    def windows(self) -> list[Window]:
        """Every window so far, with the labels that have arrived since."""
        state = self._store.read()
        return [copy.deepcopy(stream.with_labels(state, i)) for i in range(len(state.windows))]

    @property
    def waiting(self) -> int:
        """How many rows wait for their window to fill."""
        return len(self._store.read().waiting)

    def to_dict(self) -> Record:
        """The timeline as plain data."""
        return {
            "format": TIMELINE_FORMAT,
            "task": self._prepared.target.task,
            "target": self._prepared.target.name,
            "window": self._size,
            "false_alarm_rate": self._rate,
            "reference": {
                "rows": len(self._prepared.context.y),
                "metric": "error_rate" if self._prepared.target.classes else "mae",
                "error": self._auditor.basis.whole_reference.error,
                "notes": self.notes[: self._about_reference],
            },
            "columns": self._prepared.preparation.records(),
            "windows": [vars(window) for window in self.windows],
            "waiting": self.waiting,
            "provenance": self._auditor.provenance().model_dump(exclude={"query_sha256"}),
        }

    def to_html(self) -> str:
        """The timeline as one self-contained page."""
        return timeline.monitor_page(self.to_dict())

    def write_html(self, path: PathLike) -> None:
        """Write that page to ``path``."""
        write_files({Path(path): self.to_html().encode()})

    def write_json(self, path: PathLike) -> None:
        """Write ``to_dict()`` to ``path``."""
        write_files({Path(path): json_bytes(self.to_dict())})

    def _repr_html_(self) -> str:
        return pages.framed(self.to_html())

    def _join(self, state: State, table: Table) -> None:
        pairs = zip(id_keys(table, str(self._id)), self._prepared.target.encode(table), strict=True)
        state.labels |= {key: float(label) for key, label in pairs if not np.isnan(label)}

    def _advance(
        self, state: State, x: np.ndarray, earlier_x: np.ndarray, extras: np.ndarray
    ) -> list[int]:
        """A window that release 0.1.0 began is finished in its encoding."""
        completed: list[int] = []
        if state.first_rules_rows > len(state.windows) * self._size:
            lacking, first_rules = self._size - len(state.waiting), self._first_rules

            def as_begun(
                index: int, rows: np.ndarray, extra: np.ndarray
            ) -> tuple[Window, np.ndarray]:
                window, points = windows.assess_window(
                    first_rules.auditor, self._rate, index, rows, extra
                )
                return window, first_rules.renumbered(points)

            completed = stream.advance(
                state, earlier_x[:lacking], extras[:lacking], self._size, as_begun
            )
            if not completed:
                return []
            x, extras = x[lacking:], extras[lacking:]
        assess = partial(windows.assess_window, self._auditor, self._rate)
        return completed + stream.advance(state, x, extras, self._size, assess)
