"""``tabscope.Monitor``."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from tabscope.auditing.auditor import Auditor
from tabscope.auditing.decision import Costs
from tabscope.auditing.inputs import ModelAndContext, Query
from tabscope.auditing.options import Options
from tabscope.core.errors import InputError, whole_number
from tabscope.core.results import Record
from tabscope.core.storage import PathLike, json_bytes, write_files
from tabscope.models.stored import PredictionColumns
from tabscope.monitor import alarm, files, labels, migrations, served, setup
from tabscope.monitor.assessor import WindowAssessor
from tabscope.monitor.batch import Batch
from tabscope.monitor.cutting import Cutting
from tabscope.monitor.history import History
from tabscope.monitor.records import About
from tabscope.monitor.retries import Arrival, recognise
from tabscope.monitor.store import Store
from tabscope.monitor.stream import Stream
from tabscope.monitor.window import Window
from tabscope.report import monitoring as words
from tabscope.report import pages, timeline
from tabscope.report.flags import sentences
from tabscope.tables import ReadKeywords, TableLike
from tabscope.tables.ids import ROW, require_filled
from tabscope.tables.labels import LabelTables, load_all
from tabscope.tables.pair import table_notes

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
        rate = alarm.checked_rate(false_alarm_rate)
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
        inputs = ModelAndContext(reference, target, options, "the reference")
        self._cutting = Cutting.of(window, inputs.roles.is_dated(inputs.table))
        size = self._cutting.size
        auditor = Auditor.of_inputs(inputs, size if isinstance(size, int) else 0)
        self._requirements = auditor.requirements
        self._inputs = inputs
        self._target = inputs.prepared.target
        self._id = id
        self._adapts = adapt
        self._assessor = WindowAssessor(
            auditor.assessor,
            rate,
            topology=auditor.topology,
            has_ids=id is not None,
            preparation=inputs.prepared.preparation,
        )
        self._reference_notes = [
            *table_notes(reference=inputs.table),
            *sentences(auditor.flags).values(),
            *auditor.notes,
        ]
        self.notes = list(self._reference_notes)
        self._borne_on: set[int] = set()
        self._reread: set[int] = set()
        self._last_digest: str | None = None  # of this object's latest batch
        self._first_sheet: int | None = None  # the number of its first table of labels
        self._early_note: str | None = None

        self._provenance = auditor.provenance()
        self._about = About(
            setup=setup.of(inputs, self._provenance, size, rate),
            weights=self._provenance.weights_sha256,
        )
        self._folder = Path(state) if state else None
        self._readings = migrations.Readings(inputs)
        self._begin = partial(migrations.begin, self._folder, self._about, inputs)
        self._store = Store(self._folder, self._begin)
        with self._reading() as history:
            said = history.about.new_labels
        if self._target.classes and new_labels and new_labels != said:
            with self._changing() as stream:
                stream.read_new_labels_as(new_labels)
            self._reread = stream.borne_on

    def update(self, frame: TableLike) -> list[Window]:
        """Take the batch ``frame``, and give each window that it completes or adds late rows to.

        The other rows wait. A retry gives nothing: ``recent`` has its windows.
        """
        query, batch = self._read(frame)
        with self._changing() as stream:
            self._take(stream, query, batch)
        return self._windows(stream.assessed)

    def update_and_predict(self, frame: TableLike) -> pd.DataFrame:
        """Take the batch ``frame`` as ``update`` does, and give the predictions that it is judged on."""
        query, batch = self._read(frame)
        with self._changing() as stream:
            arrival = self._take(stream, query, batch)
            taken = replace(arrival, is_new=arrival.numbers < 0)
            return self._predictions(stream, query, batch, taken)

    def predict(self, frame: TableLike) -> pd.DataFrame:
        """What the model predicts of the rows in ``frame``, which are numbered as in the stream.

        A row that has been taken in gets the prediction that it had. With ``adapt``, any other gets
        one from the labels so far, and will be judged on the last that it was given.
        """
        query, batch = self._read(frame)
        if self._adapts:
            with self._changing() as stream:
                return self._predictions(stream, query, batch, recognise(stream.history, batch))
        with self._reading() as history:
            return self._predictions(self._stream(history), query, batch, recognise(history, batch))

    def add_labels(self, frame: LabelTables, relabel: bool = False) -> list[Window]:
        """Join the labels in ``frame``, or in a list of tables, and give the windows that change.

        They may come before their rows. A later label wins, but those of a table that has come
        before only do with ``relabel``.
        """
        sheets, tables = load_all(frame, self._inputs.table.options), []
        with self._changing() as stream:
            if self._first_sheet is None:
                self._first_sheet = stream.history.about.sheets
            for sheet in sheets:
                tables.append(labels.read(sheet, self._inputs.prepared, self._id, stream.history))
                stream.notes += table_notes(**{"table of labels": sheet})
                if tables[-1].empty:
                    stream.notes.append(f"{sheet.name} has no label filled in.")
            stream.take_labels(tables, relabel)
        return self._windows(sorted(stream.borne_on))

    def close(self) -> list[Window]:
        """Make a window of the rows that wait, such as those of the last month, and give it."""
        with self._changing() as stream:
            stream.close(after=self._last_digest)
        return self._windows(stream.assessed)

    def rows_to_label(self, count: int = 30, window: int = -1) -> list[str | int]:
        """The ids, or else the numbers in the stream, of the ``count`` rows most worth labelling.

        They are of one ``window``, by default the latest.
        """
        count = whole_number("The count of rows to label", count, 1)
        with self._reading() as history:
            if not -history.count <= window < history.count:
                raise InputError(f"There is no window {window}: the monitor has {history.count}.")
            rows = self._stream(history).rows(window % history.count)
            new_labels = history.about.new_labels
        return self._assessor.rows_to_label(rows, new_labels)[:count]

    def write_to_label(self, path: PathLike) -> int:
        """Write to ``path`` a sheet of the rows that the ``recent`` windows ask for, and count them.

        With none, nothing is written. A sheet there that already holds answers is never replaced.
        """
        windows = self.recent
        with self._reading() as history:
            return files.write_sheet(Path(path), windows, history, self._target.name, self._id)

    def write_predictions(self, predictions: pd.DataFrame, path: PathLike) -> None:
        """Write ``predictions`` to ``path``, as CSV or as Parquet with the ids in the batches' type."""
        with self._reading() as history:
            files.write_predictions(Path(path), predictions, history)

    @property
    def window(self) -> int | str:
        """The rows per window, or its period."""
        return self._cutting.size

    @property
    def windows(self) -> list[Window]:
        """Every window so far, on all the labels that have arrived."""
        with self._reading() as history:
            return [history.window(index).result() for index in range(history.count)]

    @property
    def recent(self) -> list[Window]:
        """The windows that this object's batches and labels bore on, now or when they first came."""
        return self._windows(sorted(self._borne_on))

    @property
    def waiting(self) -> int:
        """How many rows wait for their window to end."""
        with self._reading() as history:
            return sum(history.waiting().values())

    @property
    def requirements(self) -> list[str]:
        """The limits that each window is held to."""
        return list(self._requirements)

    def to_dict(self) -> Record:
        """The timeline as plain data."""
        return {
            "format": TIMELINE_FORMAT,
            "task": self._target.task,
            "target": self._target.name,
            "window": self._cutting.size,
            "false_alarm_rate": self._assessor.rate,
            "id": self._id,
            "reference": {
                "rows": len(self._inputs.prepared.context.y),
                "metric": "error_rate" if self._target.classes else "mae",
                "error": self._assessor.fitted.whole_reference.error,
                "limit": self._assessor.sequential.limit,
                "notes": list(self._reference_notes),
            },
            "requirements": self.requirements,
            "columns": self._inputs.prepared.preparation.records(),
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

    def _read(self, frame: TableLike) -> tuple[Query, Batch]:
        query = self._inputs.read_query(frame, "the batch")
        with self._reading() as history:
            readings = history.about.readings
        batch = Batch.of_query(
            query,
            self._assessor.fitted.audited.predictor.predict(query.sample),
            self._inputs,
            earlier=self._readings.fingerprints(readings, query.rows),
            may_repeat=self._id is not None or self._folder is not None,
        )
        return query, batch

    def _take(self, stream: Stream, query: Query, batch: Batch) -> Arrival:
        if isinstance(self._cutting.size, str):
            self._inputs.roles.require_dates(query.rows, self._inputs.prepared.table)
        if self._id is not None:
            require_filled(query.rows, self._id, np.array(batch.keys, object) == "", "an id")
            files.keep_id_type(query.rows, self._id, stream.history)
        stream.notes += [*table_notes(batch=query.whole), *sentences(query.flags).values()]
        arrival = stream.take_batch(batch)
        self._last_digest = next(iter(batch.fingerprints[0].digests), None)
        return arrival

    def _predictions(
        self, stream: Stream, query: Query, batch: Batch, arrival: Arrival
    ) -> pd.DataFrame:
        rows = stream.serve(batch, arrival)
        frame = served.as_frame(rows, batch.prediction, self._target.classes, query.rows, self._id)
        if (arrival.numbers >= 0).all():
            frame[ROW] = arrival.numbers
        return frame

    def _stream(self, history: History) -> Stream:
        return Stream(history, self._assessor, self._cutting, self._adapts, self._reread)

    @contextmanager
    def _reading(self) -> Iterator[History]:
        with self._store.reading() as history:
            setup.check(history.about.setup, self._about.setup, self._folder)
            yield history

    @contextmanager
    def _changing(self) -> Iterator[Stream]:
        with self._store.changing() as history, self._inputs.model.threads():
            setup.check(history.about.setup, self._about.setup, self._folder)
            stream = self._stream(history)
            yield stream
            if history.about.weights != self._about.weights:
                history.change_about(weights=self._about.weights)
                if not self._inputs.stored_columns:
                    stream.notes.append(words.WEIGHTS_CHANGED)
            early = 0
            if self._first_sheet is not None:
                early = history.count_early_labels(self._first_sheet)
        self._borne_on |= stream.borne_on
        self._note_early_labels(early)
        self.notes += stream.notes

    def _note_early_labels(self, count: int) -> None:
        """Keep one note on this object's labels that wait for their rows, as long as any do."""
        note = words.early_labels(count) if count else None
        if note != self._early_note:
            if self._early_note in self.notes:
                self.notes.remove(self._early_note)
            if note:
                self.notes.append(note)
            self._early_note = note

    def _windows(self, indices: Iterable[int]) -> list[Window]:
        with self._reading() as history:
            return [history.window(index).result() for index in indices]
