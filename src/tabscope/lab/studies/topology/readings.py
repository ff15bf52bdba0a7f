"""The ways of reading a bar that the paper allows, and the descriptors under each.

It maps bars of positions to "effective" intervals of layers and sums death less birth, but gives
neither the map, nor whether a bar of no length is counted, nor how long a durable bar is.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabscope.lab.studies.topology.tables import unpacked

# A bar's length, from its first position and its last. The first is that of ``describe``.
LENGTHS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "layers covered": lambda b, d: d // 2 - (b + 1) // 2 + 1,
    "last layer less first": lambda b, d: np.maximum(d // 2 - (b + 1) // 2, 0),
    "ends rounded down": lambda b, d: d // 2 - b // 2,
    "ends rounded up": lambda b, d: (d + 1) // 2 - (b + 1) // 2,
    "last position less first": lambda b, d: d - b,
    "positions covered": lambda b, d: d - b + 1,
}
# The least length of a bar that is counted.
COUNTED = {"all bars": 0, "length 1 or more": 1}
# The least length of a durable bar, given that of a bar through the whole depth.
DURABLE: dict[str, Callable[[int], float]] = {
    "from 2": lambda _: 2,
    "from 3": lambda _: 3,
    "from 4": lambda _: 4,
    "from half the depth": lambda whole: whole / 2,
}
EARLY = ("by layers covered", "by birth layer")


@dataclass(frozen=True)
class Reading:
    """A key of each table above. The defaults are the reading of ``topology.describe``."""

    length: str = "layers covered"
    counted: str = "all bars"
    durable: str = "from 2"
    early: str = "by layers covered"


def reread(runs: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """One model's records of ``suite_run``, with the descriptors that ``reading`` gives."""
    layers = int(runs["layers"].iloc[0])
    positions = 2 * layers - 1
    birth, extent = np.divmod(np.arange(2 * positions), positions)  # of each stored count
    lengths = LENGTHS[reading.length](birth, birth + extent)
    counted = lengths >= COUNTED[reading.counted]
    durable = lengths >= DURABLE[reading.durable](lengths[positions - 1])
    found: dict[str, np.ndarray] = {}
    for h, total_name in (("h0", "total"), ("h1", "area")):
        bars = unpacked(runs[f"{h}_spans"])
        count, total, lasting = bars @ counted, bars @ lengths, bars @ (lengths * durable)
        found |= {
            f"{h}_count": count,
            f"{h}_{total_name}": total,
            f"{h}_mean": total / np.maximum(count, 1),
            f"{h}_durable": lasting,
            f"{h}_durable_fraction": lasting / np.maximum(total, 1),
        }
        if reading.early == "by birth layer":
            found[f"{h}_early"] = unpacked(runs[f"{h}_births"]) @ (np.arange(layers) * 3 < layers)
    return runs.assign(**found)
