"""The lines below a table that are no rows of it: remarks, and totals."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tabscope.core.errors import counted, quoted
from tabscope.tables.grid import SAMPLE_ROWS, cells_of, header_row, rows_of
from tabscope.tables.numbers import MARKS
from tabscope.tables.options import ReadOptions

_SUMMARY = re.compile(r"(?i)(grand )?(totals?|totale|totaal|sum|summe|gesamt|average|avg|mean)\b")
_REMARK = re.compile(
    r"(?i)[#*©]|\(?[\d,.]+ (rows?|records?)\b|(sources?|notes?|quelle|page|end of|generated|exported"
    r"|printed|created|downloaded|report|confidential|copyright|rows|records|totals?|last updated)\b"
)


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", cell))


def _is_remark(row: list[str], body: list[list[str]], apart: bool) -> bool:
    """Whether a last row is unlike those of the body. It is ``apart`` if a blank line is between."""
    at, cell = next((at, cell) for at, cell in enumerate(row) if cell)
    above, count = [other[at] for other in body if other[at]], sum(map(bool, row))
    sparsest = min(sum(map(bool, other)) for other in body)
    if cell in above or not cells_of([cell]).filled[0]:
        return False
    worded = bool(re.search(r"[^\W\d]|^\D+$", cell))
    short = 2 * count <= max(sum(map(bool, other)) for other in body)
    if apart and short and count < sparsest and (worded or not above):
        return True
    unlike = worded and _shape(cell) not in map(_shape, above)
    measured = (
        bool(above) and cells_of(above).kind != "category" and cells_of([cell]).kind == "category"
    )
    if _REMARK.match(cell) and not any(map(_REMARK.match, above)):
        return count < sparsest or measured or (unlike and count == 1)
    return short and (measured or (unlike and count < sparsest))


class _Sum(NamedTuple):
    """Of a column's numbers: with the top row and without it, which may be a header."""

    total: np.ndarray = np.zeros(2)
    numbers: np.ndarray = np.zeros(2)
    not_zero: np.ndarray = np.zeros(2)

    def plus(self, values: np.ndarray, from_top: bool) -> "_Sum":
        both = (values, values[1:] if from_top else values)
        return _Sum(
            self.total + [np.nansum(above) for above in both],
            self.numbers + [np.isfinite(above).sum() for above in both],
            self.not_zero + [np.count_nonzero(np.nan_to_num(above)) for above in both],
        )


Reading = tuple[str, str]  # a column of a grid, and a decimal mark
EarlierSums = Callable[[Collection[Reading]], Mapping[Reading, _Sum]]


class Sums:
    """The sums of the rows of a long text that have gone by when its last ones come."""

    def __init__(self) -> None:
        self._known: dict[Reading, _Sum] = {}

    def of(
        self,
        first_rows: Callable[[int], Iterable[pa.Table]],
        count: int,
        wanted: Collection[Reading],
    ) -> Mapping[Reading, _Sum]:
        """Read the first ``count`` rows again, unless these sums are known."""
        sums = {reading: _Sum() for reading in wanted if reading not in self._known}
        for place, grid in enumerate(first_rows(count) if sums else ()):
            grid = grid[0 if place else header_row(rows_of(grid[:SAMPLE_ROWS])) :]
            for column, mark in sums:
                if column in grid.column_names:
                    values = cells_of(grid[column]).read(mark).values
                    sums[column, mark] = sums[column, mark].plus(values, from_top=not place)
        self._known |= sums
        return self._known


def _summarises(rows: list[list[str]], body: pa.Table, earlier: EarlierSums | None) -> bool:
    """Whether some cell of these rows is its column's sum or mean, with or without the top row."""
    read = {}
    for name, cells in zip(body.column_names, zip(*rows, strict=True), strict=True):
        whole = cells_of(pa.chunked_array([*body[name].chunks, pa.array(cells)]))
        for mark in MARKS if any(cells) else ():
            if not np.isnan(whole.read(mark).values[len(body) :]).all():
                read[name, mark] = whole.read(mark).values
    before = earlier(read) if earlier else {}
    averages = [bool(re.search(r"(?i)\b(average|avg|mean)\b", " ".join(row))) for row in rows]
    for reading, values in read.items():
        sums = before.get(reading, _Sum()).plus(values[: len(body)], from_top=earlier is None)
        for total, numbers, not_zero in zip(*sums, strict=True):
            is_sum = np.isclose(total, values[len(body) :], rtol=1e-3, atol=0)
            is_mean = np.isclose(total / max(1, numbers), values[len(body) :], rtol=1e-3, atol=0)
            if not_zero > 1 and (is_sum | (is_mean & averages)).any():
                return True
    return False


def filled_length(grid: pa.Table) -> int:
    """How many rows there are up to the last that has a cell."""
    return 1 + max((_last_filled(column) for column in grid.columns), default=-1)


def without_footer(
    grid: pa.Table, options: ReadOptions, earlier: EarlierSums | None = None
) -> tuple[pa.Table, list[str]]:
    """The grid less its footer, and notes on what was left out.

    If it is only the end of a table, ``earlier`` gives the sums of the rest.
    """
    grid = grid[: filled_length(grid)]
    top = 0 if earlier else header_row(rows_of(grid[:SAMPLE_ROWS]))
    offset = max(0 if earlier else top + 1, len(grid) - SAMPLE_ROWS)
    rows = rows_of(grid[offset:])
    usual = np.median([sum(map(bool, row)) for row in rows if any(row)] or [0])
    full = len(rows)  # the rows from here on are short or marked, and may be remarks
    while full and (
        sum(map(bool, rows[full - 1])) < usual or _REMARK.match("".join(rows[full - 1]))
    ):
        full -= 1
    if not (body := [row for row in rows[:full] if any(row)]):
        return grid, []

    def labelled(row: list[str]) -> bool:
        return any(map(_SUMMARY.match, row))

    spaced = len(body) < full - 1  # then a blank line sets nothing apart
    end, remarks, notes = len(rows), list[str](), []
    while end:
        first = end
        while first and labelled(rows[first - 1]):
            first -= 1
        if first < end and _summarises(rows[first:end], grid[top : offset + first], earlier):
            last = (
                "last row, which holds"
                if end - first == 1
                else f"last {end - first} rows, which hold"
            )
            notes, end = [f"was read without its {last} totals"], first
        elif not any(row := rows[end - 1]):
            end -= 1
        elif (
            end > full
            and options.footers
            and _is_remark(row, body, not spaced and not all(map(any, rows[full:end])))
        ):
            remarks, end = [" ".join(filter(None, row))[:60], *remarks], end - 1
        else:
            break
    if remarks:
        notes.append(
            f"was read without {counted(len(remarks), 'line')} below it: {quoted(remarks, 3)}"
        )
    return grid[: offset + end], notes


def _last_filled(column: pa.ChunkedArray) -> int:
    if not len(column) or column[-1].is_valid:
        return len(column) - 1
    return int(np.flatnonzero(column.is_valid().to_numpy()).max(initial=-1))
