"""``tabscope.Monitor``."""

import copy
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from tabscope.api.auditor import Auditor, Method, digest
from tabscope.api.first_rules import FirstRules
from tabscope.api.predicting import table_notes
from tabscope.api.roles import Roles, id_keys
from tabscope.core.errors import InputError, check_seed, counted, quoted, whole_number
from tabscope.core.progress import listening
from tabscope.core.results import Record
from tabscope.core.storage import PathLike, json_bytes, write_files
from tabscope.models.inputs import Prepared
from tabscope.monitor import alarm, stream
from tabscope.monitor.state import State, Store
from tabscope.monitor.stream import Window
from tabscope.reliability import flags
from tabscope.reliability.verdict import MIN_DISTINCT, Limits
from tabscope.report import pages
from tabscope.tables import Reading, ReadOptions, Table, TableLike, load, load_query

TIMELINE_FORMAT = 1


class Monitor:
    """Watches a stream of unlabelled rows against a labelled reference, which is the context.

    ``false_alarm_rate`` is the chance that a window like the reference alarms, over all tests
    together. With ``state``, a folder, the monitor carries on where an earlier one stopped.
    docs/monitoring.md describes the rest.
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
        task: str | None = None,
        ignore: Sequence[str] = (),
        time: str | None = None,
        group: str | None = None,
        tolerance: float | None = None,
        max_error: float | None = None,
        calibration: PathLike | None = None,
        **reading: Unpack[Reading],
    ) -> None:
        check_seed(seed)
        self._size = whole_number("The window", window, MIN_DISTINCT["query"])
        if not alarm.SMALLEST_RATE <= false_alarm_rate <= 0.5:
            raise InputError(
                f"The false-alarm rate must be from {alarm.SMALLEST_RATE} to 0.5, not {false_alarm_rate}."
            )
        self._rate, self._id = float(false_alarm_rate), id
        options = ReadOptions(
            **reading, wanted=(target, *Roles(id, time, group, ignore).left_out())
        )
        self._reference = table = load(reference, "the reference", options)
        # The reference's rows are never joined to labels, so they need no id.
        roles = Roles(None if id is None else table.find(id), time, group, ignore)
        fitted = Path(calibration) if calibration else None
        method = Method(seed, roles, Limits(tolerance, max_error), calibration=fitted)
        self._prepared = Prepared.of(table, target, task, roles.left_out())
        self._auditor = Auditor(self._prepared, model, method, self._size)
        raised = flags.context_flags(self._prepared, self._auditor.assessor.context_hashes, seed)
        self.notes = [
            *table_notes(reference=table),
            *self._prepared.doubts,
            *flags.sentences(raised).values(),
            *self._auditor.notes,
        ]
        self._about_reference = len(self.notes)
        provenance = self._auditor.provenance()
        setup = {
            "reference": provenance["context_sha256"],
            "classes": self._prepared.target.classes,
            "model": provenance["weights_sha256"],
            "window": self._size,
            "false-alarm rate": self._rate,
            "seed": provenance["seed"],
            "id": id,
            "setting": provenance["settings"],
        }
        self._first_rules = FirstRules(
            table, roles.left_out(), self._prepared, lambda p: Auditor(p, model, method, self._size)
        )
        self._store = Store(setup, Path(state) if state else None, self._first_rules.upgraded)

    def update(self, frame: TableLike) -> list[Window]:
        """Take a batch, and give one result per window that it completes. Rows left over wait."""
        windows, again = self.feed(frame)
        return [] if again else windows

    def feed(self, frame: TableLike) -> tuple[list[Window], bool]:
        """Like ``update``, but a batch fed before gives the windows it completed then, and True."""
        table = load_query(frame, "the batch", self._reference, self._prepared.target.name)
        rows = self._prepared.without_labels(table)
        encoded = self._prepared.preparation.encode(rows)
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
                state.batches[batch] = self._advance(state, x[fresh], earlier_x[fresh])
            if keys and len(rows.frame.columns) < len(table.frame.columns):
                self._join(state, table)
        if skipped := len(encoded.x) - len(fresh):
            self.notes.append(
                f"Skipped {counted(skipped, 'row')} of {table.name}, already taken in."
            )
        return [copy.deepcopy(stream.with_labels(state, i)) for i in state.batches[batch]], again

    def add_labels(self, frame: TableLike) -> None:
        """Join labels on the id column. They may come before their rows; a later one wins."""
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
                "metric": self._auditor.reference.metric,
                "error": self._auditor.reference.error,
                "notes": self.notes[: self._about_reference],
            },
            "columns": self._prepared.preparation.records(),
            "windows": [vars(window) for window in self.windows],
            "waiting": self.waiting,
            "provenance": self._auditor.provenance(),
        }

    def to_html(self) -> str:
        """The timeline as one self-contained page."""
        return pages.monitor_page(self.to_dict())

    def write_html(self, path: PathLike) -> None:
        """Write that page."""
        write_files({Path(path): self.to_html().encode()})

    def write_json(self, path: PathLike) -> None:
        """Write ``to_dict()``."""
        write_files({Path(path): json_bytes(self.to_dict())})

    def _repr_html_(self) -> str:
        return pages.framed(self.to_html())

    def _join(self, state: State, table: Table) -> None:
        pairs = zip(id_keys(table, str(self._id)), self._prepared.target.encode(table), strict=True)
        state.labels |= {key: float(label) for key, label in pairs if not np.isnan(label)}

    def _advance(self, state: State, x: np.ndarray, earlier_x: np.ndarray) -> list[int]:
        """A window that release 0.1.0 began is finished in its encoding."""
        completed: list[int] = []
        if state.first_rules_rows > len(state.windows) * self._size:
            lacking, first_rules = self._size - len(state.waiting), self._first_rules

            def judge(index: int, rows: np.ndarray) -> tuple[Window, np.ndarray]:
                window, points = self._judge(first_rules.auditor, index, rows)
                return window, first_rules.renumbered(points)

            completed, x = (
                stream.advance(state, earlier_x[:lacking], self._size, judge),
                x[lacking:],
            )
            if not completed:
                return []
        return completed + stream.advance(state, x, self._size, partial(self._judge, self._auditor))

    def _judge(self, auditor: Auditor, index: int, x: np.ndarray) -> tuple[Window, np.ndarray]:
        reference, preparation = auditor.reference, auditor.prepared.preparation
        with listening(lambda *_: None):  # the windows' own progress says enough
            measured, judged = auditor.assess(x)
        test = alarm.examine(
            reference, x, self._rate, np.random.default_rng([reference.seed, 10, index])
        )
        kind = reason = None
        if alarmed := test.p_value <= self._rate:
            owners = (preparation.owners[f] for f in test.features if f != alarm.MODEL)
            names = list(dict.fromkeys(preparation.used[owner].name for owner in owners))
            what = quoted(names, most=4) or "the model's predictions"
            kind, reason = "input", f"The window differs from the reference in {what}."
            if judged.harms:
                kind, reason = "performance", judged.harms[0]
        window = Window(
            index,
            index * self._size,
            len(x),
            alarmed,
            kind,
            reason,
            test.p_value,
            judged.verdict,
            judged.reasons,
            judged.estimate,
            judged.baselines,
            sorted(judged.columns, key=lambda column: -column["drift"])[:20],
            {key: measured.shape[key] for key in ("rows", "descriptors", "stress")},
        )
        return window, measured.prediction.point
