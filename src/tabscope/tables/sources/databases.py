"""The rows of a query in a .sql file. It runs once, and can change nothing."""

import os
import re
import sqlite3
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from typing import Any

import pyarrow as pa

from tabscope.core.errors import InputError
from tabscope.core.extras import require
from tabscope.report.options import option
from tabscope.tables.options import ReadOptions, Secret
from tabscope.tables.sources import base, streams
from tabscope.tables.sources.base import Part
from tabscope.tables.sources.urls import Url

Rows = Generator[pa.Table, None, None]

_SQLITE_CELLS = 100_000  # fetched at a time, as Python's objects
_TOKEN = re.compile(
    r"""(?sx)(?P<idle>--[^\r\n]*|/\*.*?\*/|[\s;]+)
    |[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|(?P<tag>\$\w*\$).*?(?P=tag)|\w+|."""
)


class _RefusalError(Exception):
    """Why a query was not run."""


def queried_parts(script: str, name: str, options: ReadOptions) -> list[Part]:
    """Run the query on the options' database, or else on ``TABSCOPE_DATABASE``."""
    given = options.database.reveal() if isinstance(options.database, Secret) else ""
    written = given or os.environ.get("TABSCOPE_DATABASE")
    if not written:
        raise InputError(
            f"{name} is a query. Give its database with {option('database')} or TABSCOPE_DATABASE."
        )
    url, query = Url.of(written), _statement(script)
    if not query:
        raise InputError(f"{name} holds no query.")
    fetch = {"sqlite": _from_sqlite, "duckdb": _from_duckdb, "postgresql": _from_postgresql}
    try:
        with closing(fetch[url.kind](url, query)) as rows:
            return streams.kept_parts(rows, name, options)
    except InputError:
        raise
    except Exception as error:  # each driver has its own, and raises pyarrow's too
        reason = url.hidden_in(str(error)).partition("\nQuery was:")[0].strip()
    raise InputError(f"Cannot run {name}: {reason}")  # out here, it is chained to nothing


def _statement(script: str) -> str:
    """Without the semicolon and the comments after it, which a driver cannot wrap in brackets."""
    ends = [token.end() for token in _TOKEN.finditer(script) if not token["idle"]]
    return script[: ends[-1]] if ends else ""


def _from_postgresql(url: Url, query: str) -> Rows:
    driver = require("adbc_driver_postgresql.dbapi", "postgresql")
    with driver.connect(url.for_libpq()) as connection, connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION READ ONLY")
        cursor.execute(query)
        for batch in cursor.fetch_record_batch():
            yield pa.Table.from_batches([batch])


def _from_duckdb(url: Url, query: str) -> Rows:
    duckdb, file = require("duckdb"), url.file()
    settings = {"autoinstall_known_extensions": False, "threads": pa.cpu_count()}
    with duckdb.connect(file or ":memory:", read_only=bool(file), config=settings) as connection:
        kinds = [statement.type for statement in connection.extract_statements(query)]
        if kinds != [duckdb.StatementType.SELECT]:  # COPY and INSTALL write outside the database
            raise _RefusalError("it must hold one statement, which selects rows.")
        for batch in connection.sql(query).to_arrow_reader(base.MOST_BATCH_ROWS // 8 + 1):
            yield pa.Table.from_batches([batch])


def _from_sqlite(url: Url, query: str) -> Rows:
    """SQLite gives each cell a type of its own, so Python's module is asked for cells.

    ADBC's driver fixes a column's type by its first rows, and fails on a later cell of another.
    """
    file = url.file()
    address = f"{file.as_uri()}?mode=ro" if file else ":memory:"
    with closing(sqlite3.connect(address, uri=True)) as connection:
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # ATTACH and VACUUM INTO make files
        cursor = connection.execute(query)
        names = [column[0] for column in cursor.description or ()]
        while rows := cursor.fetchmany(_SQLITE_CELLS // max(1, len(names))):
            yield pa.table([_as_column(cells) for cells in zip(*rows, strict=True)], names=names)


def _as_column(cells: Sequence[Any]) -> pa.Array:
    """Numbers if all are, and otherwise text."""
    with suppress(pa.ArrowException, OverflowError):
        column = pa.array(cells)
        if not pa.types.is_binary(column.type):
            return column
    text = (c.decode(errors="backslashreplace") if isinstance(c, bytes) else c for c in cells)
    return pa.array([None if cell is None else str(cell) for cell in text], pa.string())
