"""What is counted: some rows of a table, once they have been read, predicted and given labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.core.results import Flag
from tabscope.core.sample import Sample, Structure
from tabscope.tables import Table


@dataclass(frozen=True)
class Batch:
    """``y`` is NaN for a row without a label, and -1 for a class that the context lacks."""

    table: Table
    sample: Sample
    y: np.ndarray
    prediction: Prediction | None = None  # None if the model predicts only the sample
    flags: list[Flag] = field(default_factory=list)
    unknown_labels: dict[str, int] = field(default_factory=dict)  # how often each was written
    span: range | None = None  # the numbers of the rows that were read, if some have been left out

    @property
    def numbers(self) -> np.ndarray:
        """Of its rows in the whole table."""
        return self.table.frame.index.to_numpy()

    @property
    def read(self) -> range:
        """From the number of the first row that was read, to that of the last."""
        index = self.table.frame.index
        return self.span or range(index[0], index[-1] + 1)

    def take(self, rows: np.ndarray) -> "Batch":
        """The rows at these positions, which keep no others alive."""
        prediction = None if self.prediction is None else self.prediction[rows]
        sample = replace(self.sample, frame=None).take(rows)
        return Batch(self.table.take(rows).detached(), sample, self.y[rows], prediction)

    @classmethod
    def joined(cls, parts: Sequence["Batch"]) -> "Batch":
        """The rows of each part in turn. Times and groups are kept if every row has one."""

        def whole(keys: list[np.ndarray | None]) -> np.ndarray | None:
            known = [own for own in keys if own is not None]
            return np.concatenate(known) if len(known) == len(keys) else None

        structures = [part.sample.structure for part in parts]
        structure = Structure(
            whole([own.time for own in structures]), whole([own.group for own in structures])
        )
        importance = whole([part.sample.importance for part in parts])
        predictions = [part.prediction for part in parts if part.prediction is not None]
        return cls(
            table=Table.joined([part.table for part in parts]),
            sample=parts[0].sample.query(
                np.vstack([part.sample.x for part in parts]), structure, importance=importance
            ),
            y=np.concatenate([part.y for part in parts]),
            prediction=Prediction.joined(predictions) if predictions else None,
        )
