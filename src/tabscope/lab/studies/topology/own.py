"""The study of distance from the oracle, for a researcher's own networks and families."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tabscope import synthetic
from tabscope.core.errors import InputError, quoted, whole_number
from tabscope.core.results import Record
from tabscope.lab.studies import revisions
from tabscope.lab.studies.own import run_own
from tabscope.lab.studies.runner import network_hash
from tabscope.lab.studies.sections import Section
from tabscope.lab.studies.topology import distance_page, runs
from tabscope.models import load_model
from tabscope.models.kinds import in_context_model
from tabscope.models.registry import forget_shared, shared_model

_NEIGHBOURS = 4


class _Model(NamedTuple):
    """A model as it was given, with all else that its runs depend on."""

    given: Any
    weights: str
    revision: int | list[int]


def _listed(values: Any) -> list[Any]:
    return list(values) if np.iterable(values) and not isinstance(values, str) else [values]


def _network(given: Any) -> Any:
    return shared_model(given) if isinstance(given, str) else load_model(given)


def _models(models: Any) -> dict[str, _Model]:
    """The models by their names."""
    forget_shared()  # a folder may have been trained again since
    named = models.items() if isinstance(models, Mapping) else ((None, m) for m in _listed(models))
    found = {}
    for name, model in named:
        given = in_context_model(model)
        network = _network(given)
        label = network.name if name is None else str(name)
        if label in found:
            raise InputError(f"Two models are called {label!r}. Pass a dict that names them.")
        revision = revisions.of(runs.distance_run, given if isinstance(given, str) else "")
        found[label] = _Model(given, network_hash(network), revision)
    return found


def topology_study(
    models: Any,
    families: Any,
    out: str | os.PathLike[str],
    *,
    levels: Iterable[int] = range(6),
    seeds: int = 3,
    n_context: int | Iterable[int] = 400,
    n_query: int = 300,
    measure: Callable[[synthetic.Task, np.ndarray], Mapping[str, float]] | None = None,
    title: str = "Topology against distance from the oracle",
) -> pd.DataFrame:
    """Ask whether topology follows the models' distance from the oracle, beside the cheap baselines.

    It writes the results and a page, resumes as ``study`` does, and returns a row for each run.

    Args:
        models: Whatever ``trace`` takes, such as a ``TorchModel`` or ``"builtin"``: one, a list, or
            a dict by name.
        families: Names from ``synthetic.FAMILIES``, or each a ``synthetic.Family``: one or a list.
        out, title: As for ``study``.
        levels: The levels of difficulty, from 0 to 8.
        seeds: How many draws of each setting.
        n_context: The number of labelled rows, or a list of them.
        n_query: The number of rows to predict.
        measure: ``measure(task, states)`` gives a dict of further numbers, from the states (layers,
            query rows, width). The page sets them beside the descriptors.
    """
    n_query = whole_number("n_query", n_query, _NEIGHBOURS + 1)
    if measure is not None and not callable(measure):
        raise InputError("measure must be a function of a task and its states.")
    named = _models(models)
    grid = {
        "model": named,
        "family": _listed(families),
        "level": _listed(levels),
        "n_context": [whole_number("n_context", rows, 2) for rows in _listed(n_context)],
        "seed": range(whole_number("seeds", seeds, 1)),
    }
    for family in grid["family"]:  # refuse a wrong one before any run
        for level in grid["level"]:
            synthetic.make(family, level)

    def job(model: _Model, family: Any, level: int, n_context: int, seed: int) -> Record:
        task = synthetic.make(family, level, seed, n_context, n_query)
        record, trace = runs.measured(task, _network(model.given), seed)
        assert trace.states is not None
        further = measure(task, trace.states) if measure else {}
        if not isinstance(further, Mapping):
            raise InputError(f"measure must return a dict, not a {type(further).__name__}.")
        if record.keys() & further.keys():
            taken = quoted(sorted(record.keys() & further.keys()))
            raise InputError(f"The results already have {taken}. Give your measure another name.")
        return record | dict(further)

    def page(results: pd.DataFrame) -> list[Section]:
        further = results.loc[:, runs.BESIDE_THE_ORACLE[-1] :].iloc[:, 1:]
        return distance_page.sections(results, list(further.select_dtypes("number")))

    weights = {name: model.weights for name, model in named.items()}
    return run_own(job, grid, out, title=title, page=page, weights=weights)
