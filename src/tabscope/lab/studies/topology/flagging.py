"""Flagging a task with no labels: MAR predicted for a family that the fit has not seen."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tabscope.lab.evaluation.statistics import with_t_interval
from tabscope.lab.studies.sections import Section, bracketed
from tabscope.lab.studies.topology.tables import by_model, per_model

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


def misses(runs: pd.DataFrame) -> pd.DataFrame:
    """For one model, the mean absolute error of each fit (columns) on each family left out."""
    inputs = runs.assign(**np.log1p(runs[[*_COUNTS, "columns"]]))
    ridge = make_pipeline(StandardScaler(), Ridge(alpha=1.0))
    mar, family = runs["mar"], runs["family"]
    predicted = {"the mean alone": family.map(lambda name: mar[family != name].mean())} | {
        fit: cross_val_predict(
            ridge, inputs[list(names)], mar, groups=family, cv=LeaveOneGroupOut()
        )
        for fit, names in FITS.items()
    }
    return pd.DataFrame(predicted).sub(mar, axis=0).abs().groupby(family, sort=False).mean()


def _gain(missed: pd.DataFrame, fit: str, baseline: str) -> str:
    gains = missed[baseline] - missed[fit]
    return f"{bracketed(*with_t_interval(gains), 3)}; {(gains > 0).sum()} of {len(gains)}"


def sections(results: pd.DataFrame) -> Iterator[Section]:
    """The paired gains, and the errors behind them. One family alone leaves none to fit on."""
    if results["family"].nunique() < 2:
        return
    missed = {model: misses(runs) for model, runs in per_model(results)}
    gains = by_model(pd.concat(missed, names=["model"]).reset_index(), _PAIRS, _gain)
    yield Section(
        "Flagging a task without labels",
        "Each family's MAR is predicted by a ridge regression on the other families, with a penalty "
        f"of 1 on standardised inputs. Topology is {', '.join(_TOPOLOGY)}; counts enter as "
        "logarithms. The table has how much less the first fit misses by than the second, and in how "
        "many families it is the better. The tasks of a family are alike, so the interval is "
        "Student's t over the families, which are too few for a bootstrap.",
        gains.rename_axis(["fit", "against"]),
    )
    errors = pd.concat({model: own.T.assign(mean=own.mean()) for model, own in missed.items()})
    title = "Flagging: the mean absolute error on each family left out"
    yield Section(title, table=errors.map("{:.3f}".format))
