"""Queries in .sql files, on SQLite, DuckDB and a PostgreSQL server that is started on loopback."""

import os
import pickle
import sqlite3
import traceback
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
import servers

import tabscope
from tabscope import InputError, read_table
from tabscope.tables import ReadOptions, load
from tabscope.tables.sources import databases, open_source

pytestmark = pytest.mark.usefixtures("small_batches")
PASSWORD = "s3cr@t/p:a ss#w?rd"
SETUP = [
    "CREATE TABLE log (n INTEGER, x DOUBLE PRECISION, w TEXT)",
    "INSERT INTO log VALUES " + ", ".join(f"({n}, {n / 2}, 'a;--{n % 3}')" for n in range(200)),
]


@pytest.fixture(scope="module")
def server():
    """The host and port of a server whose user ``me`` has the password."""
    pytest.importorskip("adbc_driver_postgresql")
    if not servers.POSTGRESQL and not os.environ.get("TABSCOPE_TEST_POSTGRESQL"):
        pytest.skip("PostgreSQL is not installed")
    with servers.postgresql_server(PASSWORD, SETUP) as address:
        yield address


@pytest.fixture
def postgresql(server):
    return f"postgresql://me:{quote(PASSWORD, safe='')}@{server}/postgres"


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "my log.db")) as connection:
        connection.executescript(";".join(SETUP))
    return f"sqlite:///{tmp_path}/my log.db"


@pytest.fixture
def duckdb(tmp_path):
    with pytest.importorskip("duckdb").connect(tmp_path / "my.duckdb") as connection:
        connection.execute(";".join(SETUP))
    return f"duckdb:///{tmp_path}/my.duckdb"


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def sql(tmp_path):
    def save(query, encoding="utf-8"):
        (tmp_path / "q.sql").write_text(query, encoding)
        return tmp_path / "q.sql"

    return save


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_query_as_people_save_it(database, sql, encoding, monkeypatch):
    query = "-- it's all\r\nSELECT * /* ; */ FROM log WHERE w <> ';--' ORDER BY n ;\n-- end; ok\n"
    monkeypatch.setenv("TABSCOPE_DATABASE", database)
    frame = read_table(sql(query, encoding))
    assert frame.to_dict("list") == {
        "n": list(range(200)),
        "x": [n / 2 for n in range(200)],
        "w": [f"a;--{n % 3}" for n in range(200)],
    }


def test_a_query_runs_once_however_often_it_is_read(database, sql, spools):
    source = open_source(sql("SELECT random() AS r FROM log"), "t", ReadOptions(database=database))
    assert [len(batch.frame) for batch in source.batches()] == [64, 64, 64, 8]
    assert source.whole().frame.equals(source.take(np.arange(200)).frame)
    del source
    assert list(spools.iterdir()) == []


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM log RETURNING n",
        "SELECT 1; DROP TABLE log",
        "COMMIT; DROP TABLE log",
        "VACUUM INTO 'made.db'",
        "ATTACH 'made.db' AS other",
        "SELECT nothing_like_it FROM log",
    ],
)
def test_a_query_changes_nothing(database, sql, query, tmp_path, monkeypatch, spools):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"Cannot run .*q.sql"):
        read_table(sql(query), database=database)
    assert len(read_table(sql("SELECT * FROM log"), database=database)) == 200
    assert not Path("made.db").exists() and list(spools.iterdir()) == []


def test_a_query_without_rows(database, sql):
    with pytest.raises(InputError, match=r"q.sql has no rows"):
        read_table(sql("SELECT * FROM log WHERE n < 0"), database=database)


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
def test_a_missing_file_is_not_made(sql, tmp_path, kind):
    with pytest.raises(InputError, match=r"none.db does not exist"):
        read_table(sql("SELECT 1"), database=f"{kind}:///{tmp_path}/none.db")
    assert not (tmp_path / "none.db").exists()


def test_duckdb_fetches_no_extensions(duckdb, sql):
    query = sql("SELECT current_setting('autoinstall_known_extensions') AS fetches")
    assert read_table(query, database=duckdb)["fetches"].tolist() == [False]


def test_sqlite_columns_that_start_empty_or_mix_types(sqlite, sql, monkeypatch):
    monkeypatch.setattr(databases, "_SQLITE_CELLS", 120)
    query = """SELECT iif(n > 150, w, NULL) AS late, iif(n > 150, x, n) AS number,
        iif(n = 170, 'refused', n) AS mixed, iif(n = 199, NULL, n + 9007199254740993) AS long
        FROM log"""
    table = load(sql(query), "t", ReadOptions(database=sqlite))
    assert table.frame["late"].count() == 49
    assert table.frame["number"].tolist() == [n / 2 if n > 150 else n for n in range(200)]
    assert table.frame["mixed"].tolist() == [str(n).replace("170", "refused") for n in range(200)]
    assert (table.kind("mixed"), table.frame["long"][0]) == ("number", 9007199254740993)


@pytest.mark.parametrize("kind", ["duckdb", "postgresql"])
def test_types(request, sql, kind):
    key = "0b9e4a52-7c1d-4f6e-8a30-5d2c9e71f400"
    query = f"""SELECT 1.250::numeric(6, 3) AS price, 9007199254740993::numeric(20, 0) AS id,
        '{key}'::uuid AS key, DATE '2026-01-03' AS day, 'infinity'::date AS never,
        'infinity'::timestamp AS ever, TIMESTAMPTZ '2026-01-03 12:00:00+02' AS at, true AS flag,
        '{{"a":1}}'::json AS facts, INTERVAL '1 day 3 seconds' AS wait
        UNION ALL SELECT {", ".join(["NULL"] * 10)} ORDER BY 1"""
    table = load(sql(query), "t", ReadOptions(database=request.getfixturevalue(kind), decimal=","))
    assert table.frame.iloc[1].isna().all()
    assert table.frame.iloc[0].dropna().to_dict() == {
        "price": 1.25,
        "id": 9007199254740993,
        "key": key,
        "day": "2026-01-03",
        "at": pd.Timestamp("2026-01-03 10:00Z"),
        "flag": "True",
        "facts": '{"a":1}',
        "wait": pd.Timedelta(seconds=86403),
    }


@pytest.mark.parametrize("value", ["1.5::money", "'127.0.0.1'::inet"])
def test_a_type_that_would_be_misread_is_refused(postgresql, sql, value):
    with pytest.raises(InputError, match=r"'v' has the type .* Cast it"):
        read_table(sql(f"SELECT {value} AS v"), database=postgresql)


def test_a_query_that_fails_midway_gives_no_rows(postgresql, sql, spools):
    query = sql("SELECT 1 / (150 - n) AS v FROM log")
    with pytest.raises(InputError, match="division by zero"):
        read_table(query, database=postgresql)
    assert list(spools.iterdir()) == []


def spellings(server, password):
    encoded = quote(password, safe="")
    return [
        f"postgresql://me:{encoded}@{server}/postgres",
        f"postgresql+psycopg2://me:{password}@{server}/postgres?sslmode=disable",
        f"postgres://me@{server}/postgres?password={encoded}",
        f"postgresql://{server}/postgres?user=me&password={password}",
    ]


@pytest.mark.parametrize("way", range(4))
def test_a_password_opens_the_database_and_goes_no_further(server, sql, way):
    options = ReadOptions(database=spellings(server, PASSWORD)[way])
    table = load(sql("SELECT * FROM log"), "t", options)
    assert len(table.frame) == 200
    assert "s3cr" not in repr(table) + str(pickle.dumps(table))


def test_no_error_shows_a_password(server, sql):
    failing = [(url, "SELECT 1") for url in spellings(server, PASSWORD + "wrong")]
    right = spellings(server, PASSWORD)[1]
    failing += [(right, "SELEC 1"), (right + "&odd=1", "SELECT 1"), (right[4:], "SELECT 1")]
    failing += [(right.replace(server, server + "x"), "SELECT 1")]
    failing += [(right.replace("postgresql+psycopg2", "sqlite"), "SELECT 1")]
    for url, query in failing:
        with pytest.raises(InputError) as raised:
            read_table(sql(query), database=url)
        assert "s3cr" not in "".join(traceback.format_exception(raised.value))
        assert raised.value.__context__ is None


def test_the_command_line_takes_a_database(postgresql, sql, run, tmp_path):
    query, out = sql("SELECT n, x, w FROM log"), tmp_path / "out.csv"
    arguments = ("predict", query, "--query", query, "--target", "w", "--out", out)
    status, _, said = run(*arguments)
    assert status == 2 and "--database or TABSCOPE_DATABASE" in said
    status, shown, said = run(*arguments, "--database", postgresql)
    assert (status, len(pd.read_csv(out))) == (0, 200) and "s3cr" not in shown + said


def test_no_result_or_state_holds_a_password(postgresql, sql, tmp_path):
    query = sql("SELECT n % 7 AS a, x, n % 2 AS y, (n % 5 + n % 2 + 1) / 8.0 AS score FROM log")
    options = {"predictions": "score", "database": postgresql}
    auditor = tabscope.Auditor(query, "y", **options)
    result = auditor.audit(query)
    watcher = tabscope.Monitor(query, "y", state=tmp_path / "state", **options)
    assert len(watcher.update(query)) == 1
    kept = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(kept) > 1 and not any(b"s3cr" in data for data in [*kept, pickle.dumps(result)])
    assert "s3cr" not in repr([vars(auditor), vars(watcher), result.to_dict()])
