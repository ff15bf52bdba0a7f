"""On which tasks a model does better than chance, so that its topology is that of a solution."""

from functools import cache

import pandas as pd

from tabscope import synthetic
from tabscope.lab.evaluation.statistics import with_t_interval
from tabscope.lab.studies.sections import Section

_ROWS = 20_000


@cache
def guess_error(family: str, level: int) -> float:
    """The Bayes error of always naming the commoner class."""
    task = synthetic.make(family, level, n_context=_ROWS, n_query=_ROWS, nuisance=0)
    share = float((task.p_query >= 0.5).mean())
    return min(share, 1 - share)


def _beats_chance(runs: pd.DataFrame) -> bool:
    """Of one model's seeds, on one family and level."""
    guess = guess_error(runs["family"].iloc[0], int(runs["level"].iloc[0]))
    return with_t_interval(runs["bayes_error"])[2] < guess


def solved(results: pd.DataFrame) -> pd.DataFrame:
    """The runs at the families and levels where their model is clearly better than chance."""
    return results.groupby(["model", "family", "level"]).filter(_beats_chance)


def section(results: pd.DataFrame) -> Section:
    """Each model's Bayes error by family and level, under that of a constant guess."""
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for (family, level), tasks in results.groupby(["family", "level"], sort=False):
        guess, column = guess_error(str(family), int(str(level))), f"level {level}"
        rows.setdefault((str(family), "a constant guess"), {})[column] = f"{guess:.3f}"
        for model, runs in tasks.groupby("model", sort=False):
            error = runs["bayes_error"].mean()
            cell = f"{error:.3f}" if _beats_chance(runs) else f"({error:.3f})"
            rows.setdefault((str(family), str(model)), {})[column] = cell
    return Section(
        "Where the models beat chance",
        "The mean Bayes error. It is in round brackets unless its 95% interval, Student's t over the "
        "seeds, lies wholly below that of a constant guess.",
        pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(rows)).fillna("–"),
    )
