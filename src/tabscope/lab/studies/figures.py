"""matplotlib's figures as inline SVG, in one style."""

import io
from collections.abc import Callable
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

from tabscope.report.charts import GREY, PALETTE

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tabscope",
    "text.parse_math": False,  # a $ in a user's column name is a dollar sign
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.prop_cycle": f"cycler(color={list(PALETTE)})",
    "legend.frameon": False,
    "figure.facecolor": "none",
    "axes.facecolor": "none",
}


def svg(
    draw: Callable[..., None], *arguments: Any, width: float = 4.2, height: float = 2.6
) -> Markup:
    """Call ``draw(axes, *arguments)`` on a new figure, and give its markup."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(width, height))
        figure.subplots_adjust(0.72 / width, 0.5 / height, 1 - 0.12 / width, 1 - 0.12 / height)
        draw(figure.subplots(), *arguments)
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        out = io.StringIO()
        figure.savefig(out, format="svg", metadata=blank)
    markup = out.getvalue()
    return Markup(markup[markup.index("<svg") :])
