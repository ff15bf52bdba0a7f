"""Which reading of a text file a fitted model was fitted on, as far as its answers show."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError, quoted
from tabscope.models.own.text_files import Reading

_NONSENSE = "zq0 never seen 9xj"


def _differs(first: pd.DataFrame, second: pd.DataFrame, kind: type) -> pd.DataFrame:
    """The cells that are not equal as values of this ``kind``, nor gaps in both."""
    return (first.astype(kind) != second.astype(kind)) & (first.notna() | second.notna())


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.allclose(first, second, rtol=1e-6, atol=1e-9))


@dataclass(frozen=True)
class Trial:
    """A fitted model, to be tried on the readings of its context's file."""

    answer: Callable[[pd.DataFrame], np.ndarray]  # an InputError if it cannot take the frame
    vocabulary: set[str]  # the text that its encoders know
    written: pd.DataFrame  # the cells as they stand in the file
    source: str  # what messages call the file

    def choose(self, frames: Mapping[Reading, pd.DataFrame]) -> Reading:
        """The reading that it was fitted on. Of those that it answers alike, the first is taken."""
        distinct: dict[Reading, pd.DataFrame] = {}
        for reading, frame in frames.items():
            if not any(map(frame.equals, distinct.values())):
                distinct[reading] = frame
        if len(distinct) == 1:
            return next(iter(distinct))
        answers, failures = {}, []
        for reading, frame in distinct.items():
            try:
                answers[reading] = self.answer(frame)
            except InputError as error:
                failures.append(error)
        if not answers:
            advice = f"If you change {self.source} after reading it, pass that frame."
            raise InputError(f"{failures[0]} {advice}") from failures[0]
        best, *others = answers
        for other in others:
            if _agree(answers[best], answers[other]):
                continue
            if not self._prefers(frames[best], frames[other]):
                best = other
        return best

    def _prefers(self, first: pd.DataFrame, second: pd.DataFrame) -> bool:
        """Of two frames that it answers differently, whether the first is like its training rows.

        Where they differ, one has mostly kept a cell as it was written. That one is right if the
        model knows the cell so, and otherwise the other.
        """
        differs = _differs(first, second, str)
        if not differs.any(axis=None):
            differs = _differs(first, second, object)
        written = self.written.astype(object).where(self.written.notna(), np.nan)
        kept_by_first, kept_by_second = (
            differs & frame.notna() & ~_differs(frame, written, object) for frame in (first, second)
        )
        if self._recognises(first, kept_by_first):
            return True
        if self._recognises(second, kept_by_second):
            return False
        if kept_by_first.any(axis=None) == kept_by_second.any(axis=None):
            raise InputError(
                f"{self.source} can be read in more than one way, and the model's predictions "
                f"depend on which: see {quoted(differs.columns[differs.any()])}. Read the file as "
                "you did to fit the model, and pass that frame."
            )
        return bool(kept_by_second.any(axis=None))

    def _recognises(self, frame: pd.DataFrame, cells: pd.DataFrame) -> bool:
        """Whether the text in these cells means more to it than a word that it has never seen."""
        garbled = frame.copy()
        for name in cells.columns[cells.any()]:
            if frame[name][cells[name]].isin(self.vocabulary).any():
                return True
            garbled[name] = frame[name].mask(cells[name], _NONSENSE)
        try:
            return not _agree(self.answer(garbled), self.answer(frame))
        except InputError:
            return True
