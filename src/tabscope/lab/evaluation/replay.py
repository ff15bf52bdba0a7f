"""A table in time order, as a reference and the windows after it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tabscope.core.sample import Sample, Structure
from tabscope.lab.evaluation import datasets
from tabscope.lab.evaluation.domains import DOMAIN, SOURCE, domains_of
from tabscope.tables import columns
from tabscope.tables.dates import as_dates
from tabscope.tables.prepared import Prepared

_TIME = "date"
_REFERENCE_ROWS, _WINDOW_ROWS = 2880, 1440  # two months and one, of half-hours
_FEWEST_ROWS = 30


@dataclass(frozen=True)
class Replay:
    """A reference, and the windows after it with their labels."""

    context: Sample
    windows: list[tuple[Sample, np.ndarray]]


def is_split_by_time(frame: pd.DataFrame) -> bool:
    """Whether its domains are the source and then ``t00``, ``t01`` and so on."""
    return DOMAIN in frame and bool(
        frame[DOMAIN].astype(str).str.fullmatch(rf"{SOURCE}|t\d+").all()
    )


def replay_of(source: str, task: str | None, seed: int) -> Replay:
    """Each domain is a window. Without domains, the first fifth is the reference, up to a limit.

    A column called ``date`` is then the time. Real dates are cut into quarters.
    """
    table, target = datasets.labelled_table(source, None, task)
    if DOMAIN in table.frame:
        domains = domains_of(source, None, task, seed)
        queries = domains.queries.values()
        return Replay(domains.context, [(domains.context.query(q.x), q.y) for q in queries])
    count, name = len(table.frame), table.find(_TIME)
    cut = min(_REFERENCE_ROWS, count // 5)
    left_out = {name: "the time"} if name else {}
    prepared = Prepared.of(table.take(np.arange(cut)), target.name, target.task, left_out)
    x, y = prepared.preparation.encode(table).x, prepared.target.encode(table)
    structure = Structure(columns.parsed(table, name).values if name else None)
    context = replace(prepared.context, structure=structure.take(np.arange(cut)))
    parts = (np.arange(count) - cut) // min(_WINDOW_ROWS, cut)
    if name and structure.time is not None and table.kind(name) == "date":
        parts = as_dates(structure.time).to_period("Q").asi8
    windows = [cut + np.flatnonzero(parts[cut:] == part) for part in np.unique(parts[cut:])]
    return Replay(
        context,
        [
            (context.query(x[rows], structure.take(rows)), y[rows])
            for rows in windows
            if len(rows) >= _FEWEST_ROWS
        ],
    )
