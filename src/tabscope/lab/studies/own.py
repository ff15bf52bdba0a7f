"""A study of a researcher's own: any function, run over a grid."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from tabscope.core.arrays import as_array, is_tensor
from tabscope.core.errors import InputError, quoted
from tabscope.core.fingerprint import fingerprint
from tabscope.core.locks import locked
from tabscope.core.results import Record
from tabscope.lab.studies.figures import as_svg, curves, svg
from tabscope.lab.studies.page import write_page
from tabscope.lab.studies.runner import Job
from tabscope.lab.studies.sections import Section, mean_cell
from tabscope.lab.studies.study import Setup, Study, complete, read_description

Page = Callable[[pd.DataFrame], Iterable[Section]]

_SCALARS = (bool, int, float, str, type(None))
_MOST_FIGURES = 6  # to a section


def study(
    job: Callable[..., Any],
    grid: Mapping[str, Any],
    out: str | os.PathLike[str],
    *,
    title: str = "A study",
    page: Page | None = None,
) -> pd.DataFrame:
    """Run a function at every point of a grid, and write the results and a page about them.

    Each run is kept as it ends, and the same call resumes. A run is made again if the job, anything
    that it reaches, or one of its arguments has changed. Returns a row for each record.

    Args:
        job: Takes the grid's names as keywords. It returns a dict of numbers and texts, or a list of
            such dicts. Floats are kept to five figures.
        grid: For each argument, a list of its values, or a dict of them by their names in the results.
        out: The study's folder.
        title: The page's heading.
        page: From the results to a list of ``Section``. By default, the means along each axis.

    Example:
        >>> import tempfile
        >>> from tabscope import lab
        >>> def area(side, seed):
        ...     return {"area": side**2}
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     lab.study(area, {"side": [1, 2], "seed": range(2)}, folder)["area"].tolist()
        [1, 1, 4, 4]
    """
    return run_own(job, grid, out, title=title, page=page, weights={})


def run_own(
    job: Callable[..., Any],
    grid: Mapping[str, Any],
    out: str | os.PathLike[str],
    *,
    title: str,
    page: Page | None,
    weights: Mapping[str, str],
) -> pd.DataFrame:
    """As ``study``. ``weights`` are the hashes of any models, for the page."""
    if not callable(job) or not (page is None or callable(page)):
        raise InputError("job must be a function, and so must page if it is given.")
    if not isinstance(out, str | os.PathLike):
        raise InputError(f"out must be the path of a folder, and is a {type(out).__name__}.")
    jobs, setup = _jobs(job, grid, Path(out)), Setup(out=Path(out), processes=1)
    own = Study("own", title, lambda _: jobs, lambda _: [], takes_models=False, weights=weights)
    with locked(setup.out):
        results = complete(own, setup, jobs)
        sections = page(results.copy()) if page else _means(results, list(grid))
        write_page(setup.out, title, read_description(own, setup.out), _drawn(sections))
    return results


def _scalar(value: Any) -> Any:
    """A NumPy or torch number as Python's. Anything else is returned as it is."""
    if is_tensor(value):
        value = as_array("A tensor", value)
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        return value.item()
    return value


def _label(value: Any, place: int) -> Any:
    """What the results call a value of the grid."""
    if isinstance(_scalar(value), _SCALARS):
        return _scalar(value)
    if isinstance(value, tuple) and all(isinstance(part, _SCALARS) for part in value):
        return str(value)
    names = (getattr(value, attribute, None) for attribute in ("name", "__name__"))
    return next((n for n in names if isinstance(n, str) and n), f"{type(value).__name__} {place}")


def _axis(name: str, values: Any) -> dict[Any, Any]:
    """An axis's values, by their labels."""
    if isinstance(values, str | bytes | pd.DataFrame) or not np.iterable(values):
        raise InputError(f"The grid's {name!r} must be a list of values, even if it has only one.")
    pairs = values.items() if isinstance(values, Mapping) else ((v, v) for v in values)
    labelled = [(_label(key, place), value) for place, (key, value) in enumerate(pairs, 1)]
    if not labelled:
        raise InputError(f"The grid's {name!r} has no values.")
    if len(dict(labelled)) < len(labelled):
        raise InputError(
            f"Two values of the grid's {name!r} have the same name. Give each once, or name them in "
            "a dict."
        )
    return dict(labelled)


def _files(value: Any, out: Path) -> list[Path]:
    """The file that a value of the grid names, or those in the folder, less the study's own."""
    if not isinstance(value, str | os.PathLike) or not os.path.exists(value):  # noqa: PTH110 (any text)
        return []
    if Path(value).is_file():
        return [Path(value)]
    inside = (path for path in sorted(Path(value).rglob("*")) if path.is_file())
    return [path for path in inside if not path.resolve().is_relative_to(out.resolve())]


def _records(returned: Any, axes: Sequence[str]) -> list[Record]:
    """What a job gave, as flat records."""
    records = [returned] if isinstance(returned, Mapping) else returned
    is_list = isinstance(records, list | tuple) and len(records) > 0
    if not is_list or not all(isinstance(record, Mapping) for record in records):
        raise InputError(f"A job must return a dict, or a list of them, not {returned!r:.60}.")
    flat = [{name: _scalar(value) for name, value in record.items()} for record in records]
    for name, value in (item for record in flat for item in record.items()):
        if not isinstance(name, str) or name in ("run", *axes):
            raise InputError(
                f"A job cannot return {name!r}. Its names must be texts other than those that the "
                f"results already have: {quoted(['run', *axes])}."
            )
        if not isinstance(value, _SCALARS):
            raise InputError(
                f"A job must return numbers and texts, and {name!r} is a {type(value).__name__}."
            )
    return flat


def _jobs(job: Callable[..., Any], grid: Mapping[str, Any], out: Path) -> list[Job]:
    if not isinstance(grid, Mapping) or not all(isinstance(n, str) and n != "run" for n in grid):
        raise InputError("grid must map the job's arguments, other than 'run', to lists of values.")
    axes = {name: _axis(name, values) for name, values in grid.items()}
    files, hashes = {}, {}
    for name, axis in axes.items():
        for label, value in axis.items():
            files[name, label] = _files(value, out)
            hashes[name, label] = f"{name} {fingerprint([value, files[name, label]])}"

    def run(values: Record, sources: list[Path]) -> list[Record]:
        """``sources`` are only for the study to record."""
        return _records(job(**values), list(axes))

    jobs, code = [], fingerprint(job)
    for point in product(*axes.values()):
        labels = dict(zip(axes, point, strict=True))
        resources = {
            "values": {name: axes[name][label] for name, label in labels.items()},
            "sources": [file for place in labels.items() for file in files[place]],
        }
        depends = tuple(sorted(hashes[place] for place in labels.items()))
        jobs.append(Job(run, {}, resources, depends, labels, code=code))
    return jobs


def _drawn(sections: Iterable[Section]) -> list[Section]:
    """The caller's sections, with their figures as SVG."""
    given = list(sections) if np.iterable(sections) else []
    if not given or not all(isinstance(section, Section) for section in given):
        raise InputError("page must return a list of tabscope.lab.Section.")
    drawn = []
    for section in given:
        figures = section.figures if isinstance(section.figures, list | tuple) else [None]
        if not all(isinstance(figure, Figure | Markup) for figure in figures):
            raise InputError(f"The figures of {section.title!r} must be a list of matplotlib's.")
        if not isinstance(section.table, pd.DataFrame | pd.Series | None):
            raise InputError(f"The table of {section.title!r} must be a pandas frame.")
        table = None if section.table is None else pd.DataFrame(section.table)
        as_text = [as_svg(f) if isinstance(f, Figure) else f for f in section.figures]
        drawn.append(replace(section, table=table, figures=as_text))
    return drawn


def _means(results: pd.DataFrame, axes: list[str]) -> list[Section]:
    """Each number's mean with its interval, along each axis but the seed."""
    numbers = results.drop(columns=axes).select_dtypes(["number", "bool"]).astype(float)
    sections = []
    for axis in axes:
        if axis == "seed" or results[axis].nunique(dropna=False) < 2 or numbers.empty:
            continue
        groups = numbers.groupby(results[axis], sort=False, dropna=False)
        table, means = groups.agg(_cell), groups.mean()
        figures = []
        if results[axis].dtype.kind in "if":
            shown = means.columns[:_MOST_FIGURES]
            figures = [svg(curves, means[[name]], xlabel=axis, ylabel=name) for name in shown]
        first = means.iloc[:, 0].reset_index(drop=True).fillna(means.iloc[:, 0].mean())
        ends = [f"{table.iloc[at, 0]} at {table.index[at]}" for at in first.argsort().iloc[[0, -1]]]
        finding = f"By {axis}, {first.name} runs from {' to '.join(ends)}."
        text = "Means, with intervals that resample the records."
        sections.append(Section(f"By {axis}", text, table, figures, finding))
    return sections or [Section("Every record", table=results.set_index("run"))]


def _cell(values: pd.Series) -> str:
    """The mean and its interval, to three figures or more."""
    known = values.dropna()
    size = known.abs().mean()
    digits = max(0, 2 - int(np.floor(np.log10(size)))) if size > 0 else 0
    return mean_cell(known, digits)
