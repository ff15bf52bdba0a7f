"""Labelled tables to score on. The target is the last column unless another is named."""

import json
import urllib.request
from http.client import HTTPException
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

from tabscope.core.errors import InputError, listed
from tabscope.core.progress import track
from tabscope.core.results import TASKS
from tabscope.core.sample import Sample
from tabscope.core.storage import make_folder, write_files
from tabscope.tables import Table, Target, load, read_table
from tabscope.tables.prepared import Prepared

BUNDLED = {
    "sklearn:breast_cancer": datasets.load_breast_cancer,
    "sklearn:wine": datasets.load_wine,
    "sklearn:diabetes": datasets.load_diabetes,
}
SUITES = {"cc18": 99, "ctr23": 353, "tabarena": 457}  # OpenML's numbers for them

Split = tuple[Sample, np.ndarray, np.ndarray]  # a context, and its query's features and labels


def labelled_table(
    source: str, target: str | None = None, task: str | None = None
) -> tuple[Table, Target]:
    """A file or a bundled table, less its unlabelled rows.

    A file in a folder called ``classification`` or ``regression`` has that task for its last column.
    """
    table = load(BUNDLED[source](as_frame=True).frame if source in BUNDLED else source, source)
    task = task or (Path(source).parent.name if target is None else None)
    decided = Target.fit(table, target or table.frame.columns[-1], task if task in TASKS else None)
    return table.take(np.flatnonzero(~np.isnan(decided.encode(table)))), decided


def tasks_by_manifest(folder: Path) -> dict[str, str]:
    """By path, the task that a ``manifest.csv`` in the folder or above it gives each file."""
    for place in (folder, folder.parent):
        path = place / "manifest.csv"
        rows = read_table(path) if path.is_file() else pd.DataFrame()
        if {"file", "task"} <= set(rows):
            paths = [str((place / file).absolute()) for file in rows["file"]]
            return dict(zip(paths, rows["task"], strict=True))
    return {}


def split(table: Table, target: Target, given: np.ndarray, held: np.ndarray) -> Split:
    """A context of the rows ``given``, and the rows ``held`` as its query's features and labels."""
    prepared = Prepared.of(table.take(given), target.name, target.task, {})
    query = table.take(held)
    x = prepared.preparation.encode(prepared.without_labels(query)).x
    return prepared.context, x, prepared.target.encode(query)


def stratified_order(y: np.ndarray, classify: bool, rng: np.random.Generator) -> np.ndarray:
    """Rows in a random order in which every stretch has about the table's class shares."""
    order = rng.permutation(len(y))
    if not classify:
        return order
    by_class = pd.Series(y[order]).groupby(y[order])
    place = (by_class.cumcount() + 0.5) / by_class.transform("size")
    return order[np.argsort(place.to_numpy(), kind="stable")]


def other_targets(source: str, count: int) -> list[str]:
    """Up to ``count`` columns besides the last that would make a fair task, the same every time."""
    table = labelled_table(source)[0]
    rows = pd.Series(range(len(table.frame))).sample(min(2000, len(table.frame)), random_state=0)
    table = table.take(rows.to_numpy())
    names = np.random.default_rng(0).permutation(table.frame.columns[:-1]).tolist()
    found: dict[str, list[str]] = {task: [] for task in TASKS}
    for name in names:
        try:
            target = Target.fit(table, name)
        except InputError:
            continue
        y = target.encode(table)
        counts = np.unique(y[~np.isnan(y)], return_counts=True)[1]
        if counts.sum() >= 150 and counts.max() < 0.93 * counts.sum() and len(target.classes) <= 10:
            found[target.task].append(name)
    # Two classifications to one regression, for as long as both last.
    place = {n: i * (1 + TASKS.index(t)) for t in TASKS for i, n in enumerate(found[t])}
    return sorted(place, key=place.__getitem__)[:count]


def fetch_suite(suite: str, folder: Path) -> list[str]:
    """Download the tables of an OpenML suite that ``folder`` lacks. Gives a note per failure."""
    try:
        # scikit-learn fetches tables, but cannot list a suite.
        with urllib.request.urlopen(
            f"https://www.openml.org/api/v1/json/study/{SUITES[suite]}", timeout=60
        ) as reply:
            numbers = json.load(reply)["study"]["data"]["data_id"]
        numbers = [int(number) for number in numbers]
    except (OSError, HTTPException, KeyError, TypeError, ValueError) as error:
        raise InputError(f"Cannot fetch {suite} from OpenML: {error}") from error
    failures = []
    for number in track(numbers, f"Fetching {suite}"):
        if any(folder.glob(f"*/openml_{number}.parquet")):
            continue
        try:
            task, content = _fetched(number, suite)
        except Exception as error:  # the network, the parser and pyarrow each raise their own
            failures.append(f"OpenML table {number} could not be fetched, and is left out: {error}")
            continue
        make_folder(folder / task)
        write_files({folder / task / f"openml_{number}.parquet": content})
    if len(failures) == len(numbers):
        raise InputError(f"No table of {suite} could be fetched. {listed(failures, most=3)}")
    return failures


def _fetched(number: int, suite: str) -> tuple[str, bytes]:
    """A table's task, and the table as Parquet."""
    bunch = datasets.fetch_openml(data_id=number, as_frame=True)
    if not isinstance(bunch.target, pd.Series):
        raise InputError("it has no target, or several")
    numeric = pd.api.types.is_numeric_dtype(bunch.target) and suite != "cc18"
    return TASKS[numeric], pd.concat([bunch.data, bunch.target], axis=1).to_parquet()
