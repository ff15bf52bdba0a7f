"""Numbers that summarise a barcode. The definitions are in docs/topology.md."""

import numpy as np

from tabscope.core.errors import InputError, finite_number
from tabscope.topology.barcode import Barcode

_LARGEST_POWER = 50  # far beyond any use, and short of overflow


def _checked(barcode: object) -> Barcode:
    if not isinstance(barcode, Barcode):
        raise InputError(f"barcode must come from zigzag, and is a {type(barcode).__name__}.")
    return barcode


def heat_map(barcode: Barcode, dim: int) -> np.ndarray:
    """The ``barcode``'s bars of dimension ``dim``, by birth layer (rows) and persistence from 0."""
    chosen, layers = _checked(barcode).in_dimension(dim), barcode.layers
    cell = barcode.birth_layer[chosen] * (layers + 1) + barcode.persistence[chosen]
    return np.bincount(cell, minlength=layers * (layers + 1)).reshape(layers, layers + 1)


def betti_curve(barcode: Barcode, dim: int) -> np.ndarray:
    """How many of the ``barcode``'s bars of dimension ``dim`` are alive at each layer."""
    chosen, size = _checked(barcode).in_dimension(dim), barcode.layers + 1
    born = np.bincount(barcode.birth_layer[chosen], minlength=size)
    gone = np.bincount(barcode.death[chosen] // 2 + 1, minlength=size)
    return np.cumsum(born - gone)[:-1]


def birth_histogram(barcode: Barcode, dim: int, alpha: float = 1.0) -> np.ndarray:
    """The share of ``persistence ** alpha`` born at each layer, over bars that cover a layer.

    Args:
        barcode: From ``zigzag``.
        dim: The dimension of the bars.
        alpha: The power. At 0 every bar counts the same, and higher ones favour long bars.
    """
    if abs(finite_number("alpha", alpha)) > _LARGEST_POWER:
        raise InputError(f"alpha must lie within {_LARGEST_POWER} of 0, not at {alpha}.")
    weights = heat_map(barcode, dim)[:, 1:] @ np.arange(1.0, barcode.layers + 1) ** alpha
    return weights / (weights.sum() or 1.0)


def describe(barcode: Barcode, alpha: float = 1.0) -> dict[str, float]:
    """Every descriptor of every dimension. A mean or a share of nothing is 0.

    Args:
        barcode: From ``zigzag``.
        alpha: As for ``birth_histogram``, which gives the peak layer.

    Example:
        >>> from tabscope import topology
        >>> square = [(0, 1), (1, 2), (2, 3), (3, 0)]
        >>> topology.describe(topology.zigzag_from_graphs(4, [square] * 3))["h1_area"]
        3
    """
    values: dict[str, float] = {}
    third = np.arange(_checked(barcode).layers) * 3 // barcode.layers
    for dim in range(barcode.max_dim + 1):
        persistence = barcode.persistence[barcode.dim == dim]
        total, durable = int(persistence.sum()), int(persistence[persistence >= 2].sum())
        shares = np.bincount(third, betti_curve(barcode, dim), minlength=3) / max(total, 1)
        named = {
            "count": len(persistence),
            "area" if dim else "total": total,
            "mean": total / max(len(persistence), 1),
            "max": int(persistence.max(initial=0)),
            "durable": durable,
            "durable_fraction": durable / max(total, 1),
            **dict(zip(("early", "middle", "late"), shares.tolist(), strict=True)),
            "peak_layer": int(birth_histogram(barcode, dim, alpha).argmax()),
        }
        values |= {f"h{dim}_{name}": value for name, value in named.items()}
    return values
