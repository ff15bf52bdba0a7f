"""The pictures of an audit that any model has."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tabscope.core.results import Record
from tabscope.report.figures import GREY, PALETTE

_AXES = {
    "positive": ("predicted probability", "share that were positive"),
    "confidence": ("confidence in the predicted class", "share that were right"),
    "quantiles": ("predicted quantile", "share of values below it"),
    "values": ("predicted value", "mean true value"),
}
_BEYOND_CHANCE = 3.5  # standard deviations, as in the test of whether a query differs


def calibration(axes: Axes, curves: Record) -> None:
    """What happened against what was predicted, beside the diagonal where they agree."""
    for side, label, colour in (
        ("reference", "held-out context rows", GREY),
        ("query", "labelled query rows", PALETTE[0]),
    ):
        if bins := curves[side]:
            x, y = ([entry[key] for entry in bins] for key in ("predicted", "observed"))
            axes.plot(x, y, "o-", color=colour, markersize=3.5, label=label)
    ends = (*axes.get_xlim(), *axes.get_ylim())
    limits = (min(ends), max(ends) + 0.03 * np.ptp(ends))  # room for the last tick label
    axes.plot(limits, limits, ":", color="black", lw=0.8, zorder=0)
    xlabel, ylabel = _AXES[curves["of"]]
    axes.set(xlim=limits, ylim=limits, xlabel=xlabel, ylabel=ylabel)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        if curves["of"] != "values":
            axis.set_major_formatter(PercentFormatter(1))
    if curves["of"] == "values":
        axes.ticklabel_format(scilimits=(-3, 5))
    axes.legend(loc="best")


def parted(found: Record) -> bool:
    """Whether the layers keep query and context rows further apart than chance would."""
    return bool(np.mean(found["by_layer"]) > _BEYOND_CHANCE * found["chance"])


def separation(axes: Axes, found: Record) -> None:
    """By layer, over the band in which their mean stays by chance."""
    reach = _BEYOND_CHANCE * found["chance"]
    axes.axhspan(-reach, reach, color="#e4e9ee", lw=0, label="chance")
    axes.plot(found["by_layer"], "o-", markersize=3.5, clip_on=False)
    axes.set(
        xlabel="layer", ylabel="separation", ylim=(min(-reach, *found["by_layer"], 0) - 0.02, 1)
    )
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="best")
