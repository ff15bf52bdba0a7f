"""A table cut into a context and queries that really differ from it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError
from tabscope.core.sample import Sample
from tabscope.lab.evaluation import datasets
from tabscope.lab.evaluation.shifts import Query
from tabscope.tables import Table, Target

DOMAIN, SOURCE = "_domain", "source"

_CONTEXT_ROWS, _QUERY_ROWS, _FEWEST_ROWS = 1000, 400, 30
_PARTS = 4


@dataclass(frozen=True)
class Domains:
    """A context, and its queries by name."""

    context: Sample
    queries: dict[str, Query]


def _cut_by_a_column(table: Table, target: Target, rng: np.random.Generator) -> np.ndarray:
    """The rows in the order of a random column, in fifths, of which the first two are the source."""
    for name in rng.permutation(table.frame.columns.drop(target.name)).tolist():
        cells = table.cells[name]
        values = table.own(
            cells.fullest("number").values if cells.kind == "number" else cells.codes
        )
        parts = (pd.Series(values).rank(pct=True, method="min").fillna(0) * (_PARTS + 1)).astype(
            int
        )
        parts = parts.clip(1, _PARTS).to_numpy()
        if (np.bincount(parts) >= _FEWEST_ROWS).sum() >= 2:
            return np.where(parts == 1, SOURCE, parts.astype(str))
    raise InputError(f"{table.name} has no column by which to cut it into a context and queries.")


def domains_of(source: str, target: str | None, task: str | None, seed: int) -> Domains:
    """By the column ``_domain``, whose value ``source`` marks the context.

    A table without one is cut along one of its own columns, so that its queries are of people
    whom the context has not seen.
    """
    table, decided = datasets.labelled_table(source, target, task)
    rng = np.random.default_rng([seed, *decided.name.encode()])
    if DOMAIN in table.frame:
        domain, table = table.frame[DOMAIN].astype(str).to_numpy(), table.without([DOMAIN])
        parts = {part: np.flatnonzero(domain == part) for part in np.unique(domain)}
    else:
        domain = _cut_by_a_column(table, decided, rng)
        most = {SOURCE: _CONTEXT_ROWS}
        parts = {
            p: rng.permutation(np.flatnonzero(domain == p))[: most.get(p, _QUERY_ROWS)]
            for p in np.unique(domain)
        }
    if SOURCE not in parts:
        raise InputError(
            f"{table.name} has no row whose {DOMAIN} is {SOURCE!r}, to be the context."
        )
    given = parts.pop(SOURCE)
    parts = {part: rows for part, rows in parts.items() if len(rows) >= _FEWEST_ROWS}
    if not parts:
        raise InputError(f"{table.name} has no domain of {_FEWEST_ROWS} rows besides {SOURCE!r}.")
    context, x, y = datasets.split(table, decided, given, np.concatenate(list(parts.values())))
    ends = np.cumsum([len(rows) for rows in parts.values()])[:-1]
    return Domains(
        context, dict(zip(parts, map(Query, np.split(x, ends), np.split(y, ends)), strict=True))
    )
