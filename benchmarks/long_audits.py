"""Audits of millions of rows, against a reference of 200,000: beside the peers, and from each source.

``$NANNYML`` and ``$EVIDENTLY`` name the Pythons that have those. ``$LONG_TABLES`` names a folder in
which to keep the generated tables between runs; they take 2 GB.
"""

import os
import pickle
import sys
import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import long_tables
import release
from pyarrow import csv, parquet
from timing import in_turn, process

sys.path.append(str(release.ROOT / "tests"))
from servers import postgresql_server

_SCRATCH = tempfile.TemporaryDirectory()
_PEERS = Path(__file__).parent / "baseline"
_QUIET = {"NML_DISABLE_USAGE_LOGGING": "1", "DO_NOT_TRACK": "1"}
_READ = """
import pathlib, sys, time
from pyarrow import parquet
for path in pathlib.Path(sys.argv[1]).iterdir():
    for batch in parquet.ParquetFile(path).iter_batches(131_072, use_threads=False):
        pass
"""
_FURTHER = """
import sys, time
import pandas as pd, tabscope
context, rows = pd.read_parquet(sys.argv[1]), pd.read_parquet(sys.argv[2])[:48_000].copy()
if hasattr(tabscope, "Auditor"):
    audit = tabscope.Auditor(context, "y", predictions="score").audit
else:
    audit = lambda query: tabscope.audit(context, "y", query, predictions="score")
times = []
for start in range(0, len(rows), 12_000):
    started = time.perf_counter()
    audit(rows[start : start + 12_000])
    times.append(time.perf_counter() - started)
print(min(times), file=sys.stderr)
"""
_FITTED = """
import pickle, sys
import tabscope
model = pickle.load(open(sys.argv[3], "rb"))
tabscope.audit(sys.argv[1], "y", sys.argv[2], model, ignore=["score"]).to_html()
"""
_PREDICT = """
import pickle, sys
import pandas as pd
model, rows = pickle.load(open(sys.argv[2], "rb")), pd.read_parquet(sys.argv[1]).drop(columns="score")
model.predict_proba(rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category")))
"""


@cache
def _folder() -> Path:
    """It has ``context.parquet``, and the queries ``2`` and ``20``, by their millions of rows."""
    folder = Path(os.environ.get("LONG_TABLES", _SCRATCH.name))
    if not (folder / "2").exists():
        long_tables.write(folder, files=20)
        (folder / "query").rename(folder / "20")
        (folder / "2").mkdir()
        for name in ("part-0.parquet", "part-1.parquet"):
            (folder / "2" / name).hardlink_to(folder / "20" / name)
    return folder


def _audit(query: Path, *options: object) -> tuple[float, float, str]:
    command = ["-m", "tabscope", "audit", _folder() / "context.parquet", "--target", "y"]
    command += [
        "--query",
        query,
        "--predictions",
        "score",
        "--html",
        Path(_SCRATCH.name, "page.html"),
    ]
    return process(*command, *options)


def _peer(name: str, script: str, query: Path) -> tuple[float, float, str]:
    arguments = _folder() / "context.parquet", query, Path(_SCRATCH.name, "peer.html")
    return process(_PEERS / script, *arguments, python=os.environ[name], **_QUIET)


def _shown(run: tuple[float, float, str]) -> str:
    return f"{run[0]:.1f} s in {run[1]:,.0f} MB"


def against_peers() -> Iterator[str]:
    """Stored predictions of millions of rows from Parquet, beside reading them and the peers"""
    for millions, rounds in ((2, 3), (20, 1)):
        query = _folder() / str(millions)
        runs = {"pyarrow's reading": partial(process, "-c", _READ, query)}
        if "NANNYML" in os.environ:
            runs["NannyML"] = partial(_peer, "NANNYML", "peer_nannyml_long.py", query)
        ours, *others = in_turn(partial(_audit, query), *runs.values(), rounds=rounds)
        found = dict(zip(runs, others, strict=True))
        if "EVIDENTLY" in os.environ and millions == 2:
            found["Evidently"] = _peer("EVIDENTLY", "peer_evidently.py", query)
        yield f"{millions} million rows: {_shown(ours)}"
        for name, theirs in found.items():
            yield f"  {name}: {_shown(theirs)}, which is {theirs[0] / ours[0]:.2f} times our time"


def further_query() -> Iterator[str]:
    """Against 0.2.0's audit: a further query of 12,000 rows on a prepared Auditor"""
    tables = _folder() / "context.parquet", _folder() / "2" / "part-0.parquet"
    runs = (
        process("-c", _FURTHER, *tables, PYTHONPATH=str(tree / "src")) for tree in release._trees()
    )
    then, now = (float(run[2].split()[-1]) for run in runs)
    yield f"{now:.2f} s against {then:.1f} s: {then / now:.1f} times as fast"


def other_sources() -> Iterator[str]:
    """Two million rows from a fitted LightGBM, from CSV and from PostgreSQL"""
    folder, scratch = _folder(), Path(_SCRATCH.name)
    yield f"stored, from Parquet: {_shown(_audit(folder / '2'))}"
    model = scratch / "model.pickle"
    model.write_bytes(pickle.dumps(long_tables.fitted_model()))
    fitted = process("-c", _FITTED, folder / "context.parquet", folder / "2", model)
    alone = process("-c", _PREDICT, folder / "2", model)
    yield f"a fitted LightGBM: {_shown(fitted)}; reading and predicting alone take {_shown(alone)}"
    rows = parquet.read_table(folder / "2")
    csv.write_csv(rows, scratch / "query.csv", csv.WriteOptions(quoting_style="none"))
    alone = process("-c", "import pandas, sys; pandas.read_csv(sys.argv[1])", scratch / "query.csv")
    yield f"from CSV: {_shown(_audit(scratch / 'query.csv'))}; pandas reads it in {_shown(alone)}"
    types = {"double": "double precision", "int64": "bigint", "string": "text"}
    columns = ", ".join(f"{field.name} {types[str(field.type)]}" for field in rows.schema)
    (scratch / "query.sql").write_text("SELECT * FROM scores")
    setup = [
        f"CREATE TABLE scores ({columns})",
        f"\\copy scores FROM '{scratch / 'query.csv'}' CSV HEADER",
    ]
    scratch.chmod(0o755)
    with postgresql_server("secret", setup) as server:
        url = f"postgresql://me:secret@{server}/postgres"
        found = _audit(scratch / "query.sql", "--database", url)
    yield f"from PostgreSQL, on the other core: {_shown(found)}"


def two_workers() -> Iterator[str]:
    """Twenty million rows counted by a running cluster of two processes, against one process"""
    from distributed import LocalCluster

    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**settings) as cluster:
        query = _folder() / "20"
        one, two = in_turn(
            partial(_audit, query),
            partial(_audit, query, "--scheduler", cluster.scheduler_address),
            rounds=2,
        )
    yield f"{two[0]:.1f} s against {one[0]:.1f} s: {one[0] / two[0]:.2f} times as fast"
