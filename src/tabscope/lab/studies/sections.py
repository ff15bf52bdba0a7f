"""A study's page: sections of text, tables and figures."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from markupsafe import Markup

from tabscope.core.results import Record
from tabscope.report.templating import render


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it. A table's index is its first column."""

    title: str
    text: str = ""
    table: pd.DataFrame | None = None
    figures: Sequence[Markup] = ()


def bracketed(value: float, low: float, high: float, digits: int = 3) -> str:
    """A figure with its interval."""
    if value != value:
        return "–"
    return f"{value:.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]"


def study_page(title: str, description: Record, sections: list[Section]) -> str:
    """The page of a study."""
    return render("study.html", title=title, about=description, sections=sections)
