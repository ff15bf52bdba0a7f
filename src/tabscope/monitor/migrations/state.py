"""An earlier state as plain data, and how it is written into a history of today's format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import ConfigDict, Field, model_validator

from tabscope.core.audit_schema import Reason
from tabscope.core.results import Record
from tabscope.core.schemas import Schema
from tabscope.monitor.history import REMEDY, History
from tabscope.monitor.migrations.readings import FIRST, Readings, converted
from tabscope.monitor.migrations.writing import as_y, write_deliveries, write_rows
from tabscope.monitor.records import About, Delivery
from tabscope.monitor.rows import NOT_ADAPTED
from tabscope.monitor.setup import differences
from tabscope.monitor.window import StoredWindow
from tabscope.report.monitoring import WORDED
from tabscope.tables import earlier
from tabscope.tables.ids import keys_of
from tabscope.tables.labels import NO_ROW
from tabscope.tables.prepared import Prepared

ROW_FIELDS = (
    "number",
    "key",
    "hash",
    "period",
    "in_window",
    "x",
    "time",
    "group",
    "prediction",
    "adapted",
)

_NEW_IN_SETUP = ("column of predictions", "time column", "group column")


class Label(NamedTuple):
    """``y`` is None for one that is no class of the reference, or a word among numbers."""

    y: float | None
    text: str | None


def worded(sentence: str | None) -> Record | None:
    """A reason that is only known as its sentence."""
    return None if sentence is None else Reason.of(WORDED, sentence=sentence).model_dump()


class WordedWindow(Schema):
    """A window whose reasons are sentences. Its other fields are as they are today."""

    model_config = ConfigDict(extra="allow")

    alarm: bool
    kind: Literal["input", "performance"] | None
    reason: str | None
    reasons: Annotated[list[str], Field(min_length=1)]

    @model_validator(mode="after")
    def _alarm_is_explained(self) -> Self:
        if self.alarm and not (self.kind and self.reason):
            raise ValueError("an alarm should have a kind and a reason")
        return self

    def stored(
        self, path: Path, difference: str | None, remarks: list[str], **more: object
    ) -> StoredWindow:
        """The window in today's form. ``difference`` is the reason for any input alarm."""
        fields = (
            self.model_dump()
            | more
            | {
                "harm": worded(self.reason if self.kind == "performance" else None),
                "difference": worded(difference),
                "reasons": [worded(reason) for reason in self.reasons if reason not in remarks],
                "remarks": [worded(remark) for remark in remarks],
            }
        )
        window = StoredWindow.model_validate(StoredWindow.check(fields, path, REMEDY))
        window.labels = window.observed.rows if window.observed else 0
        return window


def _as_utf8(id: str) -> str:
    """An id as it is read today, if its UTF-8 was misread as Windows-1252."""
    try:
        return id.encode("cp1252").decode()
    except UnicodeError:
        return id


def _renumbered(packed: np.ndarray, numbers: np.ndarray, classes: int) -> np.ndarray:
    """A packed prediction, or an answer alone, with its classes given these numbers."""
    answer, distribution = int(packed[0]), packed[1:]
    every = np.append(numbers, classes + np.arange(len(distribution) - len(numbers)))
    if not len(distribution):
        return every[[answer]]
    return np.append(every[answer], np.bincount(every, distribution, classes))


@dataclass
class EarlierState:
    """All that a release stored. Each row has the ``ROW_FIELDS``, with None for what is not known."""

    release: str
    about: About
    windows: list[tuple[str, StoredWindow]]  # with their periods
    rows: list[Record]
    labels: dict[str, Label]
    overruled: list[tuple[str, str]]
    deliveries: list[Delivery]
    rows_of_first: int = 0  # how many rows release 0.1.0 took in, if another carried its state on
    first_encoding_waits: bool = False  # whether the rows that wait are encoded as it did

    def write(self, history: History, today: Record, readings: Readings) -> None:
        """Fill a history that has only the ``about`` of a new one, if the setup is that of ``today``."""
        inputs, piece_rows = readings.inputs, history.about.piece_rows or 1
        setup = self.about.setup | {name: today[name] for name in _NEW_IN_SETUP}
        if any(len(np.ravel(row["prediction"])) > 1 for row in self.rows[-1:]):
            if inputs.context.frame is None:  # they were stored scores, and now none are named
                setup["column of predictions"] = None
        elif self.rows:
            setup["column of predictions"] = []
        reading = readings.reading_of(self.release, setup)
        if reading is not None:
            setup |= {"reference": today["reference"], "classes": today["classes"]}
        names = [reading or self.release, *([FIRST] if self.rows_of_first else [])]
        cut_in_utc = isinstance(setup.get("window"), str)
        history.about = self.about.model_copy(
            update={"setup": setup, "readings": names, "cut_in_utc": cut_in_utc}
        )
        if differences(setup, today):  # it will be refused
            return
        then = readings.prepared(names[0]) if reading else None
        self._convert_features(history, then or inputs.prepared, readings)
        if then and then.target.classes:
            self._renumber(earlier.class_numbers(then, inputs.prepared), len(today["classes"]))
        self._write_rows(history)
        write_deliveries(history, self.deliveries, piece_rows)

    def _convert_features(self, history: History, then: Prepared, readings: Readings) -> None:
        encodings = {False: then, True: then}  # by whether a row waits
        if self.first_encoding_waits:
            encodings[True] = readings.prepared(FIRST) or then
        for waits, prepared in encodings.items():
            rows = [
                r for r in self.rows if r["x"] is not None and (r["in_window"] is None) == waits
            ]
            if any(len(row["x"]) != prepared.context.x.shape[1] for row in rows):
                raise history.damaged("its rows are not as wide as the reference's")
            if rows:
                x = np.array([row["x"] for row in rows])
                for row, features in zip(
                    rows, converted(x, prepared, readings.inputs.prepared), strict=True
                ):
                    row["x"] = features

    def _renumber(self, numbers: np.ndarray, classes: int) -> None:
        """Give each class its number of today. Those that adapting added come after the others."""
        if np.array_equal(numbers, np.arange(classes)):
            return
        for row in self.rows:
            for name in ("prediction", "adapted"):
                if row[name] is not None:
                    row[name] = _renumbered(row[name], numbers, classes)
        meanings = {repr(float(old)): repr(float(new)) for old, new in enumerate(numbers)}
        self.overruled = [(key, meanings.get(label, label)) for key, label in self.overruled]
        for key, label in self.labels.items():
            if label.y is not None:
                self.labels[key] = Label(float(numbers[int(label.y)]), label.text)

    def _write_rows(self, history: History) -> None:
        """Write the windows, their rows, and the labels."""
        # A row that waits is yet to be served.
        adaptations: dict[int | None, int | None] = {None: None}
        for period, window in self.windows:
            history.put_window(window, period)
            adaptations[window.index] = history.add_adaptation(window.adaptation)
        columns = {name: [row[name] for row in self.rows] for name in ROW_FIELDS}
        # Two spellings of one time were two rows. The one that is no key of today's keeps its own.
        written = pd.Series(columns["key"], dtype="string[pyarrow]")
        ids = [_as_utf8(key) for key in columns["key"]]
        keys = keys_of(ids)
        keys = keys.where(~keys.duplicated(keep=False), written)
        labels = [self.labels.get(key, Label(None, None)) for key in columns["key"]]
        write_rows(
            history,
            columns
            | {
                "key": keys.tolist(),
                "id": ids,
                "local_time": columns["time"],
                "adaptation": [adaptations.get(at, NOT_ADAPTED) for at in columns["in_window"]],
                "y": [label.y for label in labels],
                "text": [label.text for label in labels],
            },
        )
        key_of = dict(zip(written, keys, strict=True))
        early = {key: label for key, label in self.labels.items() if key not in key_of}
        frame = pd.DataFrame(list(early.values()), columns=["y", "text"])
        frame = frame.assign(
            y=as_y(frame["y"], frame["text"], history.about.classify),
            key=keys_of([_as_utf8(key) for key in early]),
            row=NO_ROW,
            padded=False,
            sheet=0,
        )
        history.early_labels.add(frame)
        history.change_about(sheets=1)
        history.overrule((key_of.get(key, key), meaning) for key, meaning in self.overruled)
