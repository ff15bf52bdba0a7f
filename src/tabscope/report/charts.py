"""What a chart shows, as plain data. ``chart_svg`` draws it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9",
    "#d55e00", "#7a5195", "#8c8c00", "#7f4f24", "#444444",
)  # fmt: skip
GREY = "#7b8794"

# A curve is a solid line with a dot at each point. The last four are marks with no line.
Style = Literal["curve", "dashed", "dotted", "dot", "diamond", "triangle", "cross"]


class Scale(NamedTuple):
    """An axis, from its left or bottom end to the other. Any ``names`` stand at 0, 1, 2 and so on."""

    label: str
    first: float
    last: float
    kind: Literal["whole", "share", "plain"] = "whole"
    names: Sequence[str] = ()


class Series(NamedTuple):
    """Points of one colour and style. A point with a NaN is left out, and breaks the line."""

    x: ArrayLike
    y: ArrayLike
    colour: str
    label: str | None = None
    style: Style = "curve"


class Box(NamedTuple):
    """A filled rectangle, in the units of the scales."""

    left: float
    right: float
    low: float
    high: float
    colour: str


@dataclass(frozen=True)
class Chart:
    """Series over boxes, each drawn over those before it. ``keys`` are boxes' colours, with labels."""

    x: Scale
    y: Scale
    series: Sequence[Series] = ()
    boxes: Sequence[Box] = ()
    keys: Sequence[tuple[str, str]] = ()


def shade(colour: str, depth: float) -> str:
    """A tint, from white at a depth of 0, through the colour itself, to a dark one at 1."""
    channels = bytes.fromhex(colour[1:])
    mixed = [np.interp(depth, [0, 0.7, 1], [255, own, own / 2]) for own in channels]
    return "#" + bytes(map(round, mixed)).hex()
