"""The dots of the pictures of layers."""

from collections import Counter
from typing import NamedTuple

from tabscope.core.results import Record
from tabscope.report.charts import PALETTE

CONTEXT, QUERY = "#9aa5b1", PALETTE[0]
_RAMP = ("#440154", "#3b528b", "#21918c", "#5ec962", "#d9c400")
_CROWD = 0.7  # a class with this share of the dots is drawn smaller
_FIFTHS = ("lowest fifth", "", "", "", "highest fifth")
_CLASSES = (PALETTE[2], PALETTE[5], PALETTE[6], PALETTE[1], PALETTE[4], PALETTE[3], *PALETTE[7:])


class Dots(NamedTuple):
    """Rows of one colour, as the data of an SVG path. A ``ring`` is hollow."""

    colour: str
    path: str
    ring: bool = False
    width: float = 2.8


Picture = tuple[int, list[Dots]]  # a layer, and its dots from the bottom up


def _path(points: list[list[int]]) -> str:
    return "".join(f"M{x} {y}h0" for x, y in points)


def _colours(classes: list[str]) -> tuple[str, ...]:
    return _CLASSES if classes else _RAMP


def legend(classes: list[str]) -> list[tuple[str, str]]:
    """The colour and the name of each class that has a colour of its own, or of each fifth."""
    return list(zip(_colours(classes), classes or _FIFTHS, strict=False))


def by_table(maps: Record) -> list[Picture]:
    """The random rows only: those added for their class would pass for a difference.

    The tables are drawn in turns, so that neither hides the other where they mix.
    """
    rows, turns = maps["random_rows"], 4
    return [
        (
            layer,
            [
                Dots(colour, _path(maps[side]["points"][at][turn:rows:turns]))
                for turn in range(turns)
                for side, colour in (("context", CONTEXT), ("query", QUERY))
            ],
        )
        for at, layer in enumerate(maps["query"]["layers"])
    ]


def by_outcome(classes: list[str], dots: Record, rings: Record | None = None) -> list[Picture]:
    """Rows coloured by their tint, with the scarcest on top."""
    colours = _colours(classes)
    sides = [(rings, True), (dots, False)] if rings else [(dots, False)]
    tints = Counter(tint for side, _ in sides for tint in side["tint"])
    groups = [
        (side, tint, ring, 2.2 if rows > _CROWD * tints.total() else 3.4)
        for tint, rows in tints.most_common()
        for side, ring in sides
        if tint in side["tint"]
    ]
    return [
        (
            layer,
            [
                Dots(colours[tint % len(colours)], _path(_of_tint(side, at, tint)), ring, width)
                for side, tint, ring, width in groups
            ],
        )
        for at, layer in enumerate(dots["layers"])
    ]


def _of_tint(side: Record, at: int, tint: int) -> list[list[int]]:
    return [p for p, own in zip(side["points"][at], side["tint"], strict=True) if own == tint]
