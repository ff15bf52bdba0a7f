"""A study's page: sections of text, tables and figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from markupsafe import Markup

from tabscope.lab.evaluation.statistics import spearman, with_interval


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it.

    Args:
        title: The heading.
        text: A paragraph under it.
        table: Shown with its index as its first column.
        figures: Each as SVG or, in a study of your own, as a matplotlib figure.
        finding: What the section shows, in a sentence or two. The page opens with these.
    """

    title: str
    text: str = ""
    table: pd.DataFrame | None = None
    figures: Sequence[Markup] = ()
    finding: str = ""


def bracketed(value: float, low: float, high: float, digits: int = 3) -> str:
    """A figure with its interval."""
    if value != value:
        return "–"
    if low != low:
        return f"{value:.{digits}f}"
    return f"{value:.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]"


def resampled(value: float, again: Any, digits: int = 3) -> str:
    """A figure, with the middle 95% of what it came to in the resamples ``again``."""
    low, high = pd.Series(again).quantile([0.025, 0.975])
    return bracketed(value, low, high, digits)


def mean_cell(values: Any, digits: int = 3) -> str:
    """The mean with its bootstrap interval, or a dash if there are no values."""
    return bracketed(*with_interval(values), digits) if len(values) else "–"


def rho_cell(x: Any, y: Any, *controls: Any) -> str:
    """Spearman's ρ with its interval, partial if there are controls."""
    return bracketed(*spearman(x, y, *controls), digits=2)
