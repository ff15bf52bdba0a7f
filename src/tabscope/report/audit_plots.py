"""The pictures of an audit that any model has."""

from typing import Literal

import numpy as np

from tabscope.core.results import Record
from tabscope.report.charts import GREY, PALETTE, Box, Chart, Scale, Series

_AXES = {
    "positive": ("predicted probability", "share that were positive"),
    "confidence": ("confidence in the predicted class", "share that were right"),
    "quantiles": ("predicted quantile", "share of values below it"),
    "values": ("predicted value", "mean true value"),
}
_SIDES = {
    "reference": (GREY, "held-out context rows"),
    "query": (PALETTE[0], "labelled query rows"),
}
_CHANCE = "#e4e9ee"
_BEYOND_CHANCE = 3.5  # standard deviations, as in the test of whether a query differs


def calibration(curves: Record) -> Chart:
    """What happened against what was predicted, beside the diagonal where they agree."""
    lines = [
        Series([b["predicted"] for b in curves[side]], [b["observed"] for b in curves[side]], *key)
        for side, key in _SIDES.items()
        if curves[side]
    ]
    values = np.concatenate([np.r_[line.x, line.y] for line in lines])
    margin = 0.05 * (np.ptp(values) or np.abs(values).max() or 1)
    ends = values.min() - margin, values.max() + margin
    kind: Literal["plain", "share"] = "plain" if curves["of"] == "values" else "share"
    x, y = (Scale(label, *ends, kind) for label in _AXES[curves["of"]])
    return Chart(x, y, [Series(ends, ends, "#444444", style="dashed"), *lines])


def parted(found: Record) -> bool:
    """Whether the layers keep query and context rows further apart than chance would."""
    return bool(np.mean(found["by_layer"]) > _BEYOND_CHANCE * found["chance"])


def separation(found: Record) -> Chart:
    """By layer, over the band in which their mean stays by chance."""
    reach, values = min(1.0, _BEYOND_CHANCE * found["chance"]), found["by_layer"]
    layers = Scale("layer", -0.5, len(values) - 0.5)
    return Chart(
        layers,
        Scale("separation", min(-reach, *values) - 0.02, 1, "share"),
        [Series(np.arange(len(values)), values, PALETTE[0])],
        [Box(layers.first, layers.last, -reach, reach, _CHANCE)],
        [(_CHANCE, "chance")],
    )
