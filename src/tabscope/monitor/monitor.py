"""``tabscope.Monitor``."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from tabscope.auditing.decision import Costs
from tabscope.auditing.inputs import ModelAndContext
from tabscope.auditing.options import Options
from tabscope.core.errors import InputError, whole_number
from tabscope.core.results import Record
from tabscope.core.storage import PathLike, json_bytes, write_files
from tabscope.metrics.own import OwnMetric
from tabscope.models.stored import PredictionColumns
from tabscope.monitor import (
    alarm,
    files,
    labels,
    migrations,
    notifying,
    recipients,
    served,
    setup,
    status,
)
from tabscope.monitor.batch import Batch
from tabscope.monitor.cutting import Cutting
from tabscope.monitor.history import History
from tabscope.monitor.reading import Reader
from tabscope.monitor.records import About, ReferenceSummary
from tabscope.monitor.reference import Reference
from tabscope.monitor.retries import Recogniser
from tabscope.monitor.rows import Rows
from tabscope.monitor.sampled import WindowRows
from tabscope.monitor.store import Store, about_of
from tabscope.monitor.stream import Stream
from tabscope.monitor.window import Window
from tabscope.report import flags, metric_table, notices, pages, prometheus, timeline
from tabscope.report import monitoring as words
from tabscope.report.words import printable
from tabscope.tables import ReadKeywords, TableLike, load
from tabscope.tables.ids import require_filled
from tabscope.tables.labels import LabelTables, open_all
from tabscope.tables.matching import open_query
from tabscope.tables.sources import Source
from tabscope.tables.sources.base import batch_rows

TIMELINE_FORMAT = 2


class Monitor:
    """Watches a stream of rows against a labelled reference, which is the context.

    Args:
        reference: Labelled rows: a path, a frame, or any other source of a table.
        target: The column to predict.
        window: Rows per window, at least 20; or, given the dates as ``time``, one of ``"day"``,
            ``"week"``, ``"month"`` and ``"quarter"``. By default that of the state, or else a
            size that suits the reference.
        false_alarm_rate: The chance that a window like the reference alarms, over all tests together.
        id: A column that names the rows, on which late labels are joined.
        model: As for ``audit``.
        seed: Fixes every random choice.
        state: A folder in which the monitor carries on where an earlier one stopped.
        adapt: Whether the labelled rows of earlier windows join the context.
        segment: A column, or several, by whose values every metric is also given. A segment that
            breaks its own limits raises a performance alarm. By default those of the state.
        notify: URLs as Apprise writes them, to which each performance alarm and its end are sent.
            By default those in the environment's ``TABSCOPE_NOTIFY``.
        name: What notices, the overview and Prometheus call this monitor. By default the state's.
        predictions, training_rows, new_labels, task, ignore, time, group, weight, metrics,
            tolerance, max_error, require, threshold, positive, cost, calibration, device,
            **reading: As for ``audit``.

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
        window: int | str | None = None,
        false_alarm_rate: float = 0.05,
        id: str | None = None,
        model: Any = "builtin",
        seed: int = 0,
        *,
        state: PathLike | None = None,
        adapt: bool = False,
        segment: str | Sequence[str] | None = None,
        notify: str | Sequence[str] | None = None,
        name: str | None = None,
        predictions: PredictionColumns | None = None,
        training_rows: bool | None = None,
        new_labels: str | None = None,
        task: str | None = None,
        ignore: Sequence[str] = (),
        time: str | None = None,
        group: str | None = None,
        weight: str | None = None,
        metrics: Mapping[str, OwnMetric] | None = None,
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
        urls = recipients.checked_urls(notify)
        self._folder = Path(state) if state else None
        stored = about_of(self._folder)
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
            segment=stored.segments if segment is None and stored else segment,
            weight=weight,
            metrics=metrics,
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
        if migrations.began_earlier(self._folder):  # it knows even a long reference by every row
            reference = load(reference, "the reference", options.read_options(target))
        inputs = ModelAndContext(reference, target, options, "the reference")
        _check_segments(inputs)
        is_dated = inputs.roles.is_dated(inputs.table)
        asked = {} if window is None else {"window": Cutting.of(window, is_dated).size}
        self._inputs = inputs
        self._reference = Reference(inputs, rate)
        self._target = inputs.prepared.target
        self._id = id
        self._adapts = adapt
        self._name = stored.name if name is None and stored else printable(name or "") or None
        self._recipients = recipients.recipients_of(urls, self._reference.provenance.context_sha256)
        self._holds_notices = False
        self._unsent_notes: list[str] = []
        self._borne_on: set[int] = set()
        self._reread: set[int] = set()
        self._last_digest: str | None = None  # of this object's latest batch
        self._first_sheet: int | None = None  # the number of its first table of labels
        self._early_note: str | None = None

        self._setup = setup.of(inputs, self._reference.provenance, rate) | asked
        new_history = About(
            setup={"window": self._reference.default_window} | self._setup,
            piece_rows=batch_rows(inputs.table.frame.shape[1]),
        )
        self._readings = migrations.Readings(inputs)
        self._begin = partial(
            migrations.begin, self._folder, new_history, self._setup, self._readings
        )
        self._store = Store(self._folder, self._begin)
        with self._reading() as history:
            about = history.about
        self._cutting = Cutting.of(about.setup.get("window", ""), is_dated)
        self._reference.window = self._cutting.size
        self._setup = self._setup | {"window": self._cutting.size}
        self._stored_summary = about.reference

        self.notes = self._reference_notes
        if window is None and not about.rows:
            self.notes.append(words.default_window(self._cutting.size, inputs.rows))
        if self._target.classes and new_labels and new_labels != about.new_labels:
            with self._changing() as stream:
                stream.read_new_labels_as(new_labels)
            self._reread = stream.borne_on

    def update(self, frame: TableLike) -> list[Window]:
        """Take the batch ``frame``, and give each window that it completes or adds late rows to.

        The other rows wait. A retry gives nothing: ``recent`` has its windows.
        """
        return self._windows(self._take(frame))

    def update_and_predict(self, frame: TableLike) -> pd.DataFrame:
        """Take the batch ``frame`` as ``update`` does, and give the predictions that it is judged on."""
        with files.spool() as spool:
            self._take(frame, spool)
            with self._reading() as history:
                return self._as_one_frame(self._served(spool, history))

    def update_and_write(self, frames: Sequence[TableLike], path: PathLike) -> None:
        """Take each of the batches ``frames``, and write those predictions to ``path``.

        They are never held all at once, so the batches may be of any length.
        """
        with files.spool() as spool:
            for frame in frames:
                self._take(frame, spool)
            with self._reading() as history, files.writer(Path(path), "id", history) as write:
                kinds = (
                    rows.take(np.array([places[0] for _, places in rows.by_adaptation()]))
                    for rows in self._served(spool, history)
                )
                columns = self._as_one_frame(kinds).columns  # an adapted model may have more
                for rows in self._served(spool, history):
                    write(self._as_one_frame([rows]).reindex(columns=columns))

    def predict(self, frame: TableLike) -> pd.DataFrame:
        """What the model predicts of the rows in ``frame``, which are numbered as in the stream.

        A row that has been taken in gets the prediction that it had. With ``adapt``, any other gets
        one from the labels so far, and will be judged on the last that it was given.
        """
        source = open_query(frame, "the batch", self._inputs.table)
        if self._adapts:
            with self._changing(sends=False) as stream:  # no service may hold up a prediction
                stream.serving.serve_rows()
                return self._predictions(stream, source)
        with self._reading() as history:
            return self._predictions(self._stream(history), source)

    def add_labels(self, frame: LabelTables, relabel: bool = False) -> list[Window]:
        """Join the labels in ``frame``, or in a list of tables, and give the windows that change.

        They may come before their rows. A later label wins, but those of a table that has come
        before only do with ``relabel``.
        """
        sources, tables = open_all(frame, self._inputs.table.options), []
        with self._changing() as stream:
            if self._first_sheet is None:
                self._first_sheet = stream.history.about.sheets
            for source in sources:
                tables += labels.read(source, self._inputs.prepared, self._id, stream.history)
            for table in tables:
                stream.notes += table.notes
                if table.labels.empty:
                    stream.notes.append(f"{table.name} has no label filled in.")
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
            rows = WindowRows(history.rows, window % history.count)
            numbers = self._reference.fit().rows_to_label(rows, history.about.new_labels, count)
            if self._id is None:
                return numbers.tolist()
            return history.rows.numbered(numbers, ["key", "id"]).ids.tolist()

    def write_to_label(self, path: PathLike) -> int:
        """Write to ``path`` a sheet of the rows that the ``recent`` windows ask for, and count them.

        With none, nothing is written. A sheet there that already holds answers is never replaced.
        """
        windows = self.recent
        with self._reading() as history:
            return files.write_sheet(Path(path), windows, history, self._target.name, self._id)

    def write_predictions(self, predictions: pd.DataFrame, path: PathLike) -> None:
        """Write ``predictions`` to ``path``, as CSV or as Parquet with the ids in the batches' type."""
        with self._reading() as history, files.writer(Path(path), "id", history) as write:
            write(predictions)

    def send_notices(self) -> int:
        """Send the notices that wait, as every change does by itself, and count those that still do.

        ``notes`` says why any could not be sent.
        """
        said = notifying.send(self._store, self._recipients) if self._recipients else []
        with self._reading() as history:
            unsent = history.outbox.unsent
        if unsent and not self._recipients:
            said = [notices.waiting(unsent)]
        self.notes[:] = [*(note for note in self.notes if note not in self._unsent_notes), *said]
        self._unsent_notes = said
        return unsent

    @contextmanager
    def holding_notices(self) -> Iterator[None]:
        """Within a ``with`` block, only store notices. They are sent at its end, even if it fails."""
        self._holds_notices = True
        try:
            yield
        except Exception:
            with suppress(InputError):  # the first error is the one to report
                self.send_notices()
            raise
        finally:
            self._holds_notices = False
        self.send_notices()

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
            return sum(size.rows for size in history.rows.waiting().values())

    @property
    def requirements(self) -> list[str]:
        """The limits that each window is held to."""
        return list(self._summary.requirements)

    def to_dict(self) -> Record:
        """The timeline as plain data."""
        return {
            "format": TIMELINE_FORMAT,
            "task": self._target.task,
            "target": self._target.name,
            "window": self._cutting.size,
            "false_alarm_rate": self._reference.rate,
            "id": self._id,
            "name": self._name,
            "segments": list(self._inputs.segmenters),
            "reference": {
                "rows": self._inputs.rows,
                "metric": "error_rate" if self._target.classes else "mae",
                "error": self._summary.error,
                "limit": self._summary.limit,
                "notes": self._reference_notes,
            },
            "requirements": self.requirements,
            "columns": self._inputs.prepared.preparation.records(),
            "windows": [vars(window) for window in self.windows],
            "waiting": self.waiting,
            "provenance": self._summary.provenance.model_dump(exclude={"query_sha256"}),
        }

    def to_frame(self) -> pd.DataFrame:
        """A row for each window, segment and metric. The whole window's ``segment`` is null."""
        with self._reading() as history:
            windows = (vars(history.window(index).result()) for index in range(history.count))
            return metric_table.of_windows(windows)

    def to_prometheus(self) -> str:
        """The latest figures, in the text format that the node exporter of Prometheus reads."""
        with self._reading() as history:
            return prometheus.text_of(status.of_history(history) | {"name": self._name})

    def to_html(self) -> str:
        """The timeline as one self-contained page."""
        return timeline.monitor_page(self.to_dict())

    def write_html(self, path: PathLike) -> None:
        """Write that page to ``path``."""
        write_files({Path(path): self.to_html().encode()})

    def write_json(self, path: PathLike) -> None:
        """Write ``to_dict()`` to ``path``."""
        write_files({Path(path): json_bytes(self.to_dict())})

    def write_table(self, path: PathLike) -> None:
        """Write ``to_frame()`` to ``path``, as CSV, TSV or Parquet."""
        write_files({Path(path): metric_table.as_bytes(self.to_frame(), Path(path))})

    def write_prometheus(self, path: PathLike) -> None:
        """Write ``to_prometheus()`` to ``path``. A reader never sees a part of it."""
        write_files({Path(path): self.to_prometheus().encode()})

    def _repr_html_(self) -> str:
        return pages.framed(self.to_html())

    @property
    def _summary(self) -> ReferenceSummary:
        """As the state has it, unless that is out of date or the reference has been fitted anyway."""
        stored, reference = self._stored_summary, self._reference
        if stored is None or stored.basis != reference.basis or reference.is_fitted:
            return reference.summary
        return stored

    @property
    def _reference_notes(self) -> list[str]:
        counted = self._inputs.summary
        notes = counted.all_notes if counted else self._inputs.table.notes
        on_reading = [f"The reference {note}." for note in notes]
        return [*on_reading, *map(flags.sentence, self._summary.flags), *self._summary.notes]

    def _reader(self, history: History) -> Reader:
        may_repeat = self._id is not None or self._folder is not None
        return Reader(self._inputs, self._readings, self._reference.predict, history, may_repeat)

    def _take(self, frame: TableLike, spool: files.Spool | None = None) -> list[int]:
        """Take a table, wholly or not at all, and give the windows that gain rows."""
        source = open_query(frame, "the batch", self._inputs.table)
        with self._changing() as stream:
            batches = self._checked_batches(source, stream)
            digest = stream.take_table(source.name, batches, spool.add if spool else None)
        self._last_digest = digest or None
        return stream.assessed

    def _checked_batches(self, source: Source, stream: Stream) -> Iterator[Batch]:
        reader = self._reader(stream.history)
        for query, batch in reader.batches(source):
            if isinstance(self._cutting.size, str):
                self._inputs.roles.require_dates(query.rows, self._inputs.prepared.table)
            for column in self._inputs.segmenters:
                query.rows.require(column, "the segment")
            if self._id is not None:
                blank = (batch.rows.keys == "").to_numpy(bool)
                require_filled(query.rows, self._id, blank, "an id")
                files.keep_id_type(query.rows, self._id, stream.history)
            yield batch
        stream.notes += reader.notes

    def _served(self, spool: files.Spool, history: History) -> Iterator[Rows]:
        """The spooled rows, with the adapted predictions that they have been given since."""
        for rows in map(history.rows.as_rows, spool):
            if not rows.has("adaptation").all():
                rows = self._stream(history).serving.as_served(rows, ["adaptation", "adapted"])[0]
            yield rows

    def _predictions(self, stream: Stream, source: Source) -> pd.DataFrame:
        recogniser = Recogniser(stream.history)
        return self._as_one_frame(
            stream.serving.serve(batch, recogniser.recognise(batch).numbers)
            for _, batch in self._reader(stream.history).batches(source)
        )

    def _as_one_frame(self, parts: Iterable[Rows]) -> pd.DataFrame:
        classes, probabilistic = self._target.classes, self._summary.probabilistic
        tables = [served.as_frame(rows, classes, probabilistic, bool(self._id)) for rows in parts]
        return pd.concat(tables, ignore_index=True)

    def _stream(self, history: History) -> Stream:
        return Stream(history, self._reference.fit, self._cutting, self._adapts, self._reread)

    @contextmanager
    def _reading(self) -> Iterator[History]:
        with self._store.reading() as history:
            setup.check(history.about.setup, self._setup, self._folder)
            yield history

    @contextmanager
    def _changing(self, sends: bool = True) -> Iterator[Stream]:
        with self._store.changing() as history, self._inputs.model.threads():
            setup.check(history.about.setup, self._setup, self._folder)
            segments = list(self._inputs.segmenters)
            history.change_about(target=self._target.name, name=self._name, segments=segments)
            notifying.address(history, self._recipients)
            stream, first_new = self._stream(history), history.count
            yield stream
            if stream.borne_on:
                notifying.record(history, stream.raised, first_new, self._subject)
            if self._reference.is_fitted:
                before, weights = history.about.weights, self._summary.provenance.weights_sha256
                history.change_about(weights=weights, reference=self._summary)
                if before and before != weights and not self._inputs.stored_columns:
                    stream.notes.append(words.WEIGHTS_CHANGED)
            early = 0
            if self._first_sheet is not None:
                early = history.early_labels.count(self._first_sheet)
        self._borne_on |= stream.borne_on
        self._note_early_labels(early)
        self.notes += stream.notes
        if sends and not self._holds_notices:
            self.send_notices()

    @property
    def _subject(self) -> notices.Subject:
        state = str(self._folder) if self._folder else None
        return notices.Subject(self._target.name, self._name, state, self._cutting.size)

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


def _check_segments(inputs: ModelAndContext) -> None:
    """A segment's limits come from its rows of the reference, and no row has its label at first."""
    for name in inputs.options.segments:
        if inputs.table.require(name, "the segment") == inputs.table.find(
            inputs.prepared.target.name
        ):
            raise InputError(f"{name!r} is the target, so it cannot be a column of segments.")
