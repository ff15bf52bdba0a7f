"""One column's cells. Each way of reading them is worked out once, on their distinct values."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types
from pyarrow import compute

from tabscope.core.results import Kind
from tabscope.tables import dates, numbers, units
from tabscope.tables.patterns import contains

WAYS = {"number": numbers.MARKS, "date": dates.ORDERS}
LARGEST_EXACT = 2**53  # of the whole numbers that a float holds

_GAPS = ["?", "na", "n/a", "nan", "nat", "null", "<na>", "#n/a", "\\n"]
_GAPS += ["#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
# These can be real categories, so they count as gaps only among numbers and dates.
_BLANKS = ["none", "-", "--", ".", "\u2013", "\u2014", "missing", "unknown"]
_UNFILLED = pa.array(
    [spell(w) for w in ["", *_GAPS, *_BLANKS] for spell in (str, str.upper, str.title)]
)
_LEAST_OF_LENGTH = np.r_[0, 0, 10.0 ** np.arange(1, 20)]
_PARSED_SHARE, _MANY_VALUES, _SAMPLE = 0.9, 20, 300
_HEAD = 10 * _SAMPLE


class Values(NamedTuple):
    """A column as floats, with its unit and then any other currencies."""

    values: np.ndarray
    units: tuple[str, ...] = ("",)


def without_zero_fraction(written: pd.Series) -> pd.Series:
    """Text in which 7.0 and 7,00 are written as 7."""
    return written.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def _bytes(chunk: pa.StringArray) -> np.ndarray:
    _, offsets, data = chunk.buffers()
    start, end = np.frombuffer(offsets, np.int32)[[chunk.offset, chunk.offset + len(chunk)]]
    return np.frombuffer(data or b"", np.uint8)[start:end]


def _all_match(text: pa.ChunkedArray | pa.Array, pattern: str) -> bool:
    """Most text that does not is known by its first cells."""
    found = (compute.match_substring_regex(cells, pattern) for cells in (text[:_SAMPLE], text))
    return all(compute.all(some, min_count=0).as_py() for some in found)


class Cells:
    """Nothing is parsed until it is asked for. Callers must not change the arrays they get."""

    # The rules of reading. They are named here so that an earlier release's can take their place.
    read_dates = staticmethod(dates.read_dates)
    on_the_calendar = staticmethod(dates.on_the_calendar)
    amounts = staticmethod(numbers.amounts)
    in_one_unit = staticmethod(units.in_one_unit)
    is_known = staticmethod(units.is_known)
    converted = staticmethod(units.converted)

    def __init__(self, column: pd.Series, coded: pa.DictionaryArray | None = None) -> None:
        """``coded`` is the same text as its file stored it, which saves finding its distinct values."""
        self.column, self._coded = column, coded
        self._readings: dict[str, Values] = {}
        self._best: dict[str, tuple[str, ...]] = {}
        dtype = column.dtype
        self._timed = types.is_datetime64_any_dtype(dtype)
        self.native = self._timed or dtype.kind in "biufm"

    @cached_property
    def _factorised(self) -> tuple[np.ndarray, pd.Series]:
        if self._coded is not None:
            text, places = self._coded.dictionary.cast(pa.string()), self._coded.indices
            if places.null_count:
                places = places.fill_null(len(text))
                text = pa.concat_arrays([text, pa.nulls(1, pa.string())])
            codes = places.to_numpy()
        elif isinstance(self.column.dtype, pd.CategoricalDtype):
            codes, used = pd.factorize(self.column.cat.codes.to_numpy())
            text = Cells(pd.Series(pd.Categorical.from_codes(used, dtype=self.column.dtype)))._text
        elif len(self._text[:_HEAD].unique()) == len(self._text[:_HEAD]):  # nothing would be gained
            codes, text = np.arange(len(self._text)), self._text
        else:
            encoded = compute.dictionary_encode(self._text.fill_null("")).combine_chunks()
            codes, text = encoded.indices.to_numpy(), encoded.dictionary
        text = compute.utf8_trim_whitespace(text).fill_null("")
        return codes, pd.Series(pd.array(text, "string[pyarrow]"), copy=False)

    @cached_property
    def _text(self) -> pa.ChunkedArray:
        text = isinstance(self.column.dtype, pd.ArrowDtype) and self.column.dtype.kind == "U"
        cells = pa.array(
            self.column if text else self.column.astype("string[pyarrow]"), pa.string()
        )
        return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])

    @property
    def codes(self) -> np.ndarray:
        """For each row, the place of its cell in ``spellings``."""
        return self._factorised[0]

    @property
    def spellings(self) -> pd.Series:
        """The cells without outer spaces, and mostly without repeats."""
        return self._factorised[1]

    @cached_property
    def gaps(self) -> np.ndarray:
        """Which spellings usually stand for a gap."""
        return self.spellings.str.lower().isin(["", *_GAPS]).to_numpy(bool)

    @cached_property
    def filled(self) -> np.ndarray:
        """The rows in which a column of numbers or dates has something written."""
        if self._plain is not None:
            return ~np.isnan(self._plain)
        if self._timed:
            return self.column.notna().to_numpy()
        return ~(self.gaps | self.spellings.str.lower().isin(_BLANKS).to_numpy(bool))[self.codes]

    @cached_property
    def _marks(self) -> list[str]:
        if self.native:
            return []
        chunks = [_bytes(chunk) for chunk in self._text.chunks if len(chunk) > chunk.null_count]
        return [mark for mark in numbers.MARKS if any((c == ord(mark)).any() for c in chunks)]

    @cached_property
    def _plain(self) -> np.ndarray | None:
        """The short cut for a column of bare numbers and gaps, with one kind of mark at most."""
        if self._timed or len(self._marks) > 1:
            return None
        if (
            self.native
            and isinstance(self.column.dtype, np.dtype)
            and self.column.dtype.kind != "m"
        ):
            return self.column.to_numpy(float)  # which copies no floats
        if self.native:
            timed = self.column.dtype.kind == "m"
            column = self.column.dt.total_seconds() if timed else self.column
            return column.to_numpy(float, na_value=np.nan)
        for tidy in (False, True):
            with suppress(pa.ArrowInvalid):
                self._cast(self._text[:_SAMPLE], tidy)  # a cast that fails is slow
                return self._cast(self._text, tidy)
        return None

    def _cast(self, text: pa.ChunkedArray, tidy: bool) -> np.ndarray:
        if tidy:
            text = compute.utf8_trim_whitespace(text)
            text = compute.if_else(compute.is_in(text, _UNFILLED), None, text)
        if "," in self._marks:
            text = compute.replace_substring(text, ",", ".")
        return np.require(text.cast(pa.float64()).to_numpy(), requirements="W")

    def read(self, way: str) -> Values:
        """The cells as numbers with this decimal mark, or as dates in this order."""
        if way in numbers.MARKS and not self._marks:
            way = "."
        if way not in self._readings:
            self._readings[way] = self._read(way)
        return self._readings[way]

    def _read(self, way: str) -> Values:
        if way in dates.ORDERS:
            if self._timed:
                return Values(self.on_the_calendar(dates.seconds(self.column)))
            return Values(self.on_the_calendar(self.read_dates(self.spellings, way))[self.codes])
        if self._plain is not None and self._marks in ([], [way]):
            return Values(self._plain, (units.SECONDS if self.column.dtype.kind == "m" else "",))
        if self._plain is not None and _all_match(self._text, r"^-?\d+([.,]\d+)?$"):
            return Values(self._in_thousands(self._plain))
        if _all_match(pa.array(self.spellings), r"^(\d{4}-\d\d-\d\d|$)"):  # ISO dates
            return Values(np.full(len(self.column), np.nan))
        values, found = self.amounts(self.spellings, way)
        if not found.any():
            return Values(values[self.codes])
        values, kept = self.in_one_unit(values[self.codes], found[self.codes])
        return Values(values, tuple(kept))

    def _in_thousands(self, plain: np.ndarray) -> np.ndarray:
        """Bare numbers read in the other way, in which their mark can only group digits."""
        marked = compute.match_substring(self._text, self._marks[0]).fill_null(False).to_numpy()
        grouped = compute.match_substring_regex(self._text, r"^-?[1-9]\d?\d?[.,]\d\d\d$")
        thousands = np.where(grouped.fill_null(False).to_numpy(), np.rint(plain * 1000), np.nan)
        return np.where(marked, thousands, plain)

    def lost(self, way: str) -> np.ndarray:
        """The filled rows that this way cannot read."""
        return np.isnan(self.read(way).values) & self.filled

    @cached_property
    def _sample(self) -> "Cells | None":
        step = len(self.column) // _SAMPLE
        return type(self)(self.column.iloc[::step]) if step > 3 and not self.native else None

    def best_ways(self, kind: str) -> tuple[str, ...]:
        """The way that reads most cells, or both if they tie and differ, or none if they agree."""
        if kind not in self._best:
            self._best[kind] = self._best_ways(kind)
        return self._best[kind]

    def _best_ways(self, kind: str) -> tuple[str, ...]:
        if self.native or (kind == "number" and not self._marks):
            return ()
        if kind == "number" and self._plain is not None:  # then one cell is enough to settle it
            ungrouped = r"[.,](\d\d?|\d{4,})$"
            if compute.any(compute.match_substring_regex(self._text[:_SAMPLE], ungrouped)).as_py():
                return tuple(self._marks)
        shown = self._sample.best_ways(kind) if self._sample else ()
        if len(shown) == 1 and not self.lost(shown[0]).any():
            return shown
        if kind == "date" and not contains(self.spellings, dates.IN_EITHER_ORDER).any():
            return ()
        first, second = (self.read(way).values for way in WAYS[kind])
        if np.array_equal(first, second, equal_nan=True):
            return ()
        losses = {way: self.lost(way).sum() for way in WAYS[kind]}
        return tuple(way for way in losses if losses[way] == min(losses.values()))

    def fullest(self, kind: str) -> Values:
        """A reading with as few gaps as any."""
        return self.read((*self.best_ways(kind), *WAYS[kind])[0])

    def holds(self, kind: str) -> bool:
        """Whether enough of the cells are numbers, or dates, for the column to be of that kind."""
        if self.native:
            return self._timed == (kind == "date") and bool(self.filled.any())
        if self._plain is not None:
            return kind == "number" and bool(self.filled.any())
        sample = self._sample  # most text is known by a few of its cells
        if sample and sample.filled.sum() >= _MANY_VALUES:
            read = ~np.isnan(sample.fullest(kind).values)
            if 4 * read.sum() < sample.filled.sum():
                return False
        values, found = self.fullest(kind)
        parsed = ~np.isnan(values)
        share = parsed.sum() / max(1, self.filled.sum())
        if share >= _PARSED_SHARE and found[0] in units.SIGNS:
            return True
        if share == 1 and self.is_known(found[0]):  # but 1 and 1b may be two stages of a disease
            spelt = self.spellings.iloc[self.codes[parsed]].str.lower()
            if spelt.nunique() == len(np.unique(values[parsed])) or len(found) > 1:
                return True
        # Measurements among a few recurring words, such as "refused", or with an unknown unit.
        words = self.spellings.iloc[self.codes[self.filled & ~parsed]].nunique()
        enough = share >= _PARSED_SHARE or (share >= 0.5 and words <= 3)
        return bool(enough and len(np.unique(values[parsed])) >= _MANY_VALUES)

    @cached_property
    def kind(self) -> Kind:
        """Unlike reading the values, this never raises a question of format."""
        if self.column.dtype.kind == "b":
            return "category"
        if isinstance(self.column.dtype, pd.CategoricalDtype):  # as a partition column is
            return "date" if self._all_iso_dates() else "category"
        if self.holds("number"):
            return (
                "number" if dates.compact_dates(self.fullest("number").values) is None else "date"
            )
        return "date" if self.holds("date") else "category"

    def _all_iso_dates(self) -> bool:
        iso = contains(self.spellings, r"^\d{4}-\d\d")[self.codes]
        return bool(iso.any() and iso[self.filled].all() and not self.lost(dates.ORDERS[0]).any())

    @cached_property
    def has_code_digits(self) -> bool:
        """Whether these are whole numbers with leading zeros, or too long for a float to hold."""
        if self._marks or self.fullest("number").units != ("",):
            return False
        sizes = np.abs(self.fullest("number").values)
        if (sizes >= LARGEST_EXACT).any() and self.column.dtype.kind != "f":
            return not self.spellings.str.contains(r"(?i)\de|inf").any()
        if self.native:
            return False
        lengths = compute.binary_length(self._text).fill_null(0).to_numpy()
        padded = np.flatnonzero(sizes < _LEAST_OF_LENGTH.take(lengths, mode="clip"))
        found = padded.size and compute.match_substring_regex(self._text.take(padded), r"^\s*0\d")
        return bool(padded.size and compute.any(found).as_py())
