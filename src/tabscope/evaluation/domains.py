"""A table cut into a context and queries that really differ from it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError
from tabscope.core.sample import Sample
from tabscope.evaluation import datasets
from tabscope.evaluation.shifts import Query
from tabscope.tables import Table, Target

DOMAIN, SOURCE = "_domain", "source"

_CONTEXT_ROWS, _QUERY_ROWS, _FEWEST_ROWS = 1000, 400, 30
_PARTS = 4


@dataclass(frozen=True)
class Domains:
    """A context, and its queries by name."""

    context: Sample
    queries: dict[str, Query]


def _hidden_column(
    table: Table, target: Target, rng: np.random.Generator
) -> tuple[str, np.ndarray]:
    """A random column, and the rows in its order cut into parts, of which the first two are one."""
    for name in rng.permutation(table.frame.columns.drop(target.name)).tolist():
        cells = table.cells[name]
        values = table.own(
            cells.fullest("number").values if cells.kind == "number" else cells.codes
        )
        parts = (pd.Series(values).rank(pct=True, method="min").fillna(0) * (_PARTS + 1)).astype(
            int
        )
        parts = parts.clip(1, _PARTS).to_numpy()
        if (np.bincount(parts) >= _FEWEST_ROWS).sum() >= 2 and table.frame.shape[1] > 2:
            return name, np.where(parts == 1, SOURCE, parts.astype(str))
    raise InputError(f"{table.name} has no column by which to cut it into a context and queries.")


def domains_of(source: str, target: str | None, task: str | None, seed: int) -> Domains:
    """By the column ``_domain``, whose value ``source`` marks the context.

    A table without one is cut by one of its own columns, which is then hidden: as between sites,
    something that the model cannot see differs from one part to the next.
    """
    table, decided = datasets.labelled_table(source, target, task)
    rng = np.random.default_rng([seed, *decided.name.encode()])
    if DOMAIN in table.frame:
        name, domain = DOMAIN, table.frame[DOMAIN].astype(str).to_numpy()
        parts = {part: np.flatnonzero(domain == part) for part in np.unique(domain)}
    else:
        name, domain = _hidden_column(table, decided, rng)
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
    context, x, y = datasets.split(
        table.without([name]), decided, given, np.concatenate(list(parts.values()))
    )
    ends = np.cumsum([len(rows) for rows in parts.values()])[:-1]
    return Domains(
        context, dict(zip(parts, map(Query, np.split(x, ends), np.split(y, ends)), strict=True))
    )
