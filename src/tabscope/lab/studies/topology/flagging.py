"""Flagging a task with no labels: MAR predicted for a family that the fit has not seen."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tabscope.lab.evaluation.statistics import with_t_interval
from tabscope.lab.studies.sections import Section, bracketed
from tabscope.lab.studies.topology.tables import by_model, in_words, label, per_model

_COUNTS = ("h0_count", "h0_total", "h1_count", "h1_area", "h1_durable")
_TOPOLOGY = (*_COUNTS, "h0_early")  # the descriptors of the paper's tables
FITS = {
    "confidence": ("doubt",),
    "topology": _TOPOLOGY,
    "confidence and topology": ("doubt", *_TOPOLOGY),
    "confidence and column count": ("doubt", "columns"),
    "all three": ("doubt", "columns", *_TOPOLOGY),
}
_PAIRS = (
    ("confidence and topology", "confidence"),
    ("confidence and column count", "confidence"),
    ("topology", "confidence"),
    ("all three", "confidence and column count"),
)
CHEAP = ("doubt", "input_loops", "columns", "n_context")


class Question(NamedTuple):
    """A column to predict, each fit's inputs, and the pairs of fits to compare, the main one first."""

    target: str
    fits: Mapping[str, Sequence[str]]
    pairs: Sequence[tuple[str, str]]


OF_MAR = Question("mar", FITS, _PAIRS)
OF_DISTANCE = Question(
    "distance",
    {
        "confidence": ("doubt",),
        "topology": _TOPOLOGY,
        "the cheap signals": CHEAP,
        "the cheap signals and topology": (*CHEAP, *_TOPOLOGY),
    },
    (("the cheap signals and topology", "the cheap signals"), ("topology", "confidence")),
)


def misses(runs: pd.DataFrame, question: Question = OF_MAR) -> pd.DataFrame:
    """For one model, the mean absolute error of each fit (columns) on each family left out."""
    counts = runs.filter([*_COUNTS, "columns", "input_loops", "n_context"])
    inputs = runs.assign(**np.log1p(counts))
    ridge = make_pipeline(StandardScaler(), Ridge(alpha=1.0))
    truth, family = runs[question.target], runs["family"]
    predicted = {"the mean alone": family.map(lambda name: truth[family != name].mean())} | {
        fit: cross_val_predict(
            ridge, inputs[list(names)], truth, groups=family, cv=LeaveOneGroupOut()
        )
        for fit, names in question.fits.items()
    }
    return pd.DataFrame(predicted).sub(truth, axis=0).abs().groupby(family, sort=False).mean()


def _gain(missed: pd.DataFrame, fit: str, baseline: str) -> str:
    gains = missed[baseline] - missed[fit]
    return f"{bracketed(*with_t_interval(gains), 3)}; {(gains > 0).sum()} of {len(gains)}"


def sections(results: pd.DataFrame, question: Question = OF_MAR) -> Iterator[Section]:
    """The paired gains, and the errors behind them. One family alone leaves none to fit on."""
    if results["family"].nunique() < 2:
        return
    missed = {model: misses(runs, question) for model, runs in per_model(results)}
    gains = by_model(pd.concat(missed, names=["model"]).reset_index(), question.pairs, _gain)
    target, (fit, baseline) = label(question.target), question.pairs[0]
    yield Section(
        "Flagging a task without labels",
        f"Each family's {target} is predicted by a ridge regression on the others, with a penalty "
        f"of 1 on standardised inputs. Topology is {', '.join(_TOPOLOGY)}; counts enter as "
        "logarithms. The table has how much less the first fit misses by than the second, and in how "
        "many families it is the better. The tasks of a family are alike, so the interval is "
        "Student's t over the families, which are too few for a bootstrap.",
        gains.rename_axis(["fit", "against"]),
        finding=f"In predicting an unseen family's {target}, the gain of {fit} over {baseline} is "
        f"{in_words(gains.iloc[0].str.partition(';')[0])}.",
    )
    errors = pd.concat({model: own.T.assign(mean=own.mean()) for model, own in missed.items()})
    title = "Flagging: the mean absolute error on each family left out"
    yield Section(title, table=errors.map("{:.3f}".format))
