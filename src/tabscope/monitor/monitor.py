"""``tabscope.Monitor``."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from tabscope.auditing.auditor import Auditor
from tabscope.auditing.decision import Costs
from tabscope.auditing.inputs import ModelAndContext
from tabscope.auditing.options import Options
from tabscope.core.errors import InputError, whole_number
from tabscope.core.results import Record
from tabscope.core.storage import PathLike, json_bytes, write_files
from tabscope.models.stored import PredictionColumns
from tabscope.monitor import alarm, arrivals, setup
from tabscope.monitor.assessor import WindowAssessor
from tabscope.monitor.cutting import Cutting
from tabscope.monitor.history import About, History, Label
from tabscope.monitor.labels import merged
from tabscope.monitor.migrations import released
from tabscope.monitor.migrations.first_rules import FirstRules
from tabscope.monitor.store import Store
from tabscope.monitor.stream import Stream
from tabscope.monitor.window import Window
from tabscope.report import pages, timeline
from tabscope.report.flags import sentences
from tabscope.report.spreadsheet import check_table_name, table_bytes
from tabscope.tables import ReadKeywords, Table, TableLike, load_query
from tabscope.tables.labels import ROW, LabelTables, check_unfilled
from tabscope.tables.pair import table_notes
from tabscope.tables.predictions import prediction_record

TIMELINE_FORMAT = 2


class Monitor:
    """Watches a stream of rows against a labelled reference, which is the context.

    Args:
        reference: Labelled rows: a path, a frame or an array.
        target: The column to predict.
        window: Rows per window, at least 20; or, given the dates as ``time``, one of ``"day"``,
            ``"week"``, ``"month"`` and ``"quarter"``.
        false_alarm_rate: The chance that a window like the reference alarms, over all tests together.
        id: A column that names the rows, on which late labels are joined.
        model: As for ``audit``.
        seed: Fixes every random choice.
        state: A folder in which the monitor carries on where an earlier one stopped.
        adapt: Whether the labelled rows of earlier windows join the context.
        predictions, training_rows, new_labels, task, ignore, time, group, tolerance, max_error,
            require, threshold, positive, cost, calibration, device, **reading: As for ``audit``.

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
        window: int | str = 200,
        false_alarm_rate: float = 0.05,
        id: str | None = None,
        model: Any = "builtin",
        seed: int = 0,
        *,
        state: PathLike | None = None,
        adapt: bool = False,
        predictions: PredictionColumns | None = None,
        training_rows: bool | None = None,
        new_labels: str | None = None,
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
        device: str = "auto",
        **reading: Unpack[ReadKeywords],
    ) -> None:
        rate, self._id, self._adapts = alarm.checked_rate(false_alarm_rate), id, adapt
        options = Options.of(
            model=model,
            seed=seed,
            predictions=predictions,
            training_rows=training_rows,
            new_labels=new_labels,
            task=task,
            id=id,
            ignore=ignore,
            time=time,
            group=group,
            tolerance=tolerance,
            max_error=max_error,
            require=require,
            threshold=threshold,
            positive=positive,
            cost=cost,
            calibration=calibration,
            device=device,
            **reading,
        )
        self._inputs = inputs = ModelAndContext(reference, target, options, "the reference")
        self._reference, self._prepared = inputs.table, inputs.prepared
        table = inputs.table
        self._cutting = Cutting.of(window, inputs.roles.is_dated(table))
        size = self._cutting.size
        self._auditor = auditor = Auditor.of_inputs(inputs, size if isinstance(size, int) else 0)
        self._assessor = WindowAssessor(
            auditor.assessor, rate, auditor.topology, int if id is None else str
        )
        self.notes = [
            *table_notes(reference=table),
            *sentences(auditor.flags).values(),
            *auditor.notes,
        ]
        self._about_reference, self._borne_on = len(self.notes), set[int]()
        self._provenance, classes = (
            auditor.provenance(),
            self._prepared.target.classes,
        )
        self._about = About(
            setup=setup.of(model, self._provenance, classes, size, rate, id),
            weights=self._provenance.weights_sha256,
        )
        self._first_rules = FirstRules(inputs, rate)
        self._folder = Path(state) if state else None
        self._store = Store(self._folder, self._begin)
        with self._reading() as history:
            said = history.about.new_labels
        if classes and new_labels and new_labels != said:
            with self._changing() as stream:
                self._borne_on |= set(stream.read_new_labels_as(new_labels))

    def update(self, frame: TableLike) -> list[Window]:
        """Take the batch ``frame``, and give one result per window that it completes. The rest waits."""
        table = self.read(frame)
        batch, notes = arrivals.batch_of(table, self._auditor, self._id)
        if isinstance(self._cutting.size, str):
            self._inputs.roles.require_dates(table, self._prepared.table)
        if not (batch.ids or self._folder):  # in memory, an equal batch may well be new rows
            batch = replace(batch, digest="")
        with self._changing() as stream:
            if (about := stream.history.about).released_rows:
                rows = self._prepared.without_labels(table)
                then = self._first_rules.released(rows, batch.x, batch.ids, about)
                batch = replace(batch, released=then)
            stream.notes += notes
            delivery, again = stream.take_batch(batch)
        self._borne_on |= {*delivery.completed, *delivery.changed}
        return [] if again else self._windows(delivery.completed)

    def read(self, frame: TableLike) -> Table:
        """The batch ``frame`` as a table, for one that goes to both ``predict`` and ``update``."""
        return load_query(frame, "the batch", self._reference, self._prepared.target.name)

    def add_labels(self, frame: LabelTables) -> list[Window]:
        """Join the labels in ``frame``, or in a list of tables, and give the windows that change.

        They may come before their rows. A later label wins, unless its table has come before.
        """
        sheets, labels = arrivals.label_sheets(frame, self._reference.options), dict[str, Label]()
        with self._changing() as stream:
            for sheet in sheets:
                own = arrivals.keyed_labels(sheet, self._prepared.target, self._id, stream.history)
                stream.notes += table_notes(**{"table of labels": sheet})
                stream.notes += [f"{sheet.name} has no label filled in."] * (not own)
                labels = merged(labels, own)
            changed = stream.take_labels(labels, arrivals.labels_digest(labels))
        self._borne_on |= set(changed)
        return self._windows(changed)

    def close(self) -> list[Window]:
        """Make a window of the rows that wait, such as those of the last month, and give it."""
        with self._changing() as stream:
            completed = stream.close()
        self._borne_on |= set(completed)
        return self._windows(completed)

    def predict(self, frame: TableLike) -> pd.DataFrame:
        """What the model predicts of the rows in ``frame``: with ``adapt``, given the labels so far."""
        rows, classes = (
            self._prepared.without_labels(self.read(frame)),
            self._prepared.target.classes,
        )
        query = self._inputs.read_query(rows, "the batch").sample
        with self._reading() as history:
            adapted = self._stream(history).adapted(query, history.count)
        if adapted:
            prediction, classes = adapted[1], classes + adapted[0].new_classes
        else:
            prediction = self._assessor.fitted.audited.predictor.predict(query)
        return pd.DataFrame(prediction_record(prediction, classes, rows, self._id))

    def rows_to_label(self, count: int = 30, window: int = -1) -> list[str | int]:
        """The ids, or else the numbers in the stream, of the ``count`` rows most worth labelling.

        They are of one ``window``, by default the latest.
        """
        count = whole_number("The count of rows to label", count, 1)
        with self._reading() as history:
            if not -history.count <= window < history.count:
                raise InputError(f"There is no window {window}: the monitor has {history.count}.")
            subject = self._stream(history).subject(window % history.count)
        return self._assessor.order(subject)[:count]

    def write_to_label(self, path: PathLike) -> int:
        """Write to ``path`` a sheet of the rows that the ``recent`` windows ask for, and count them.

        With none, nothing is written. A sheet there that already holds labels is never replaced.
        """
        path, target = Path(path), self._prepared.target.name
        check_table_name(path)
        check_unfilled(path, target)
        asked = [(w.index, str(name)) for w in self.recent for name in w.to_label]
        with self._reading() as history:
            columns: Record = {ROW: [history.number_of(key) for _, key in asked]}
        columns |= {self._id: [key for _, key in asked]} if self._id else {}
        sheet = pd.DataFrame({"window": [index for index, _ in asked], **columns, target: None})
        write_files({path: table_bytes(sheet, path)} if asked else {})
        return len(sheet)

    @property
    def window(self) -> int | str:
        """The rows per window, or its period."""
        return self._cutting.size

    @property
    def windows(self) -> list[Window]:
        """Every window so far, on all the labels that have arrived."""
        with self._reading() as history:
            return [history.entry(index).window for index in range(history.count)]

    @property
    def recent(self) -> list[Window]:
        """The windows that this object's batches and labels bore on, now or when they first came."""
        return self._windows(sorted(self._borne_on))

    @property
    def waiting(self) -> int:
        """How many rows wait for their window to end."""
        with self._reading() as history:
            return sum(history.waiting().values())

    def to_dict(self) -> Record:
        """The timeline as plain data."""
        return {
            "format": TIMELINE_FORMAT,
            "task": self._prepared.target.task,
            "target": self._prepared.target.name,
            "window": self._cutting.size,
            "false_alarm_rate": self._assessor.rate,
            "id": self._id,
            "reference": {
                "rows": len(self._prepared.context.y),
                "metric": "error_rate" if self._prepared.target.classes else "mae",
                "error": self._assessor.fitted.whole_reference.error,
                "limit": self._assessor.sequential.limit,
                "notes": self.notes[: self._about_reference],
            },
            "requirements": self._auditor.requirements,
            "columns": self._prepared.preparation.records(),
            "windows": [vars(window) for window in self.windows],
            "waiting": self.waiting,
            "provenance": self._provenance.model_dump(exclude={"query_sha256"}),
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

    def _begin(self, history: History) -> None:
        history.about = self._about
        if self._folder and (path := self._folder / released.STATE).exists():
            classify = bool(self._prepared.target.classes)
            released.migrate(path, history, classify, self._first_rules.renumber)

    def _stream(self, history: History) -> Stream:
        return Stream(
            history, self._assessor, self._cutting, self._adapts, self._first_rules.finish
        )

    @contextmanager
    def _reading(self) -> Iterator[History]:
        with self._store.reading() as history:
            setup.check(history.about.setup, self._about.setup, self._folder)
            yield history

    @contextmanager
    def _changing(self) -> Iterator[Stream]:
        with self._store.changing() as history, self._inputs.model.threads():
            setup.check(history.about.setup, self._about.setup, self._folder)
            yield (stream := self._stream(history))
            if (about := history.about).weights != self._about.weights:
                history.about = about.model_copy(update={"weights": self._about.weights})
                stream.notes.append(
                    "The model's shipped weights have changed. The windows so far keep the "
                    "estimates that the earlier ones gave."
                )
        self.notes += stream.notes

    def _windows(self, indices: Iterable[int]) -> list[Window]:
        with self._reading() as history:
            return [history.entry(index).window for index in indices]
