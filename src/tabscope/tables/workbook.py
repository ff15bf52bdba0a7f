"""One sheet of a workbook. No other is read, unless it must be chosen among them."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from tabscope.core.errors import InputError, quoted
from tabscope.tables.footers import without_footer
from tabscope.tables.grid import Grid, Pass, as_grid
from tabscope.tables.limits import check_bytes, check_size
from tabscope.tables.options import ReadOptions
from tabscope.tables.table import Table

_CHEAP_AREA = 1_000_000  # cells, at 32 bytes each


def _is_sparse(data: bytes, sheet: str, name: str) -> bool:
    """Whether far cells span much more than the sheet holds. It is checked for size on the way."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return False
    archive = zipfile.ZipFile(io.BytesIO(data))
    if "xl/workbook.xml" not in archive.namelist():
        check_bytes(name, sum(part.file_size for part in archive.infolist()))
        return False
    check_bytes(
        name, sum(p.file_size for p in archive.infolist() if "/worksheets/" not in p.filename)
    )
    book, links = (
        ElementTree.XML(archive.read(f"xl/{p}"))
        for p in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    keys = next(e.attrib.values() for e in book.iterfind(".//{*}sheet") if e.get("name") == sheet)
    target = next(link.attrib["Target"] for link in links if link.get("Id") in keys)
    part = archive.getinfo("xl/" + target.removeprefix("/xl/"))
    check_bytes(name, part.file_size)
    text = archive.read(part)
    rows = max(map(int, re.findall(rb'row r="(\d+)"', text)), default=0)
    letters = max(map(len, set(re.findall(rb'c r="([A-Z]+)', text))), default=0)
    return bool(rows * min(26**letters, 2**14) > _CHEAP_AREA + 3 * len(text))


def _written(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    midnight = isinstance(cell, datetime.datetime) and cell.time() == datetime.time()
    return str(cell.date() if midnight else cell)


def _grid(book: CalamineWorkbook, data: bytes, sheet: str, name: str) -> tuple[pa.Table, set[str]]:
    """The sheet without its empty stretches, and the columns that hold stored fractions."""
    source: Iterable[Sequence[Any]]
    with warnings.catch_warnings(action="ignore"):  # on styles and merged cells
        if _is_sparse(data, sheet, name):  # calamine would lay out the whole span in memory
            import openpyxl

            page = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)[sheet]
            page.reset_dimensions()
            source = page.iter_rows(values_only=True)
        else:
            source = book.get_sheet_by_name(sheet).to_python()
        rows, numeric = list[dict[int, str]](), set[str]()
        for cells in source:
            row = {at: cell for at, cell in enumerate(cells) if cell not in ("", None)}
            numeric.update(str(at) for at, c in row.items() if isinstance(c, float) and c % 1)
            if row or (rows and rows[-1]):
                rows.append({at: _written(cell) for at, cell in row.items()})
    used = set[int]().union(*rows)
    columns = sorted(used | {at + step for at in used for step in (1, 2) if at + 3 <= max(used)})
    check_size(name, len(rows) - 1, len(columns))
    return as_grid(rows, columns) if rows else pa.table({}), numeric


def from_workbook(data: bytes, name: str, options: ReadOptions) -> Table:
    """The sheet that was asked for, or the only visible one that holds a table."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        asked = [s for s in book.sheet_names if s == options.sheet] if options.sheet else shown
        found = []
        for sheet in asked:
            grid, numeric = _grid(book, data, sheet, name)
            grid, notes = without_footer(grid, options)
            filled = sum(column.null_count < len(grid) - 1 for column in grid.columns)
            found += [(grid, notes, numeric)] * (filled > 1 or len(asked) == 1)
            if len(found) > 1:
                break
    except (CalamineError, KeyError, ElementTree.ParseError) as error:
        raise InputError(
            f"Cannot read {name} as a workbook: {error}. If it is a zip archive or has a "
            "password, open it and save the table as CSV."
        ) from error
    if len(found) != 1:
        raise InputError(
            f"{name} has the sheets {quoted(book.sheet_names)}. Choose one with --sheet, or for a "
            "query with --query-sheet."
        )
    grid, notes, numeric = found[0]
    chosen, state = Grid(lambda _: [grid], name, options, numeric), Pass(notes=notes)
    (rows,) = chosen.rows(state)
    return chosen.table(rows, state)
