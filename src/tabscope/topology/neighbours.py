"""Exact nearest neighbours, in blocks.

Distances are float64 sums of squared differences, and equal ones go to the lower index. Two cheap
lower bounds decide which of them need computing: the gap between two blocks' boxes in a projection,
and a float32 matrix product less its largest possible rounding error.
"""

import numpy as np

from tabscope.topology.compiled import kernel

_BLOCK = 128
_AXES = 8
_SAMPLE = 256


def nearest_neighbours(points: np.ndarray, k: int) -> np.ndarray:
    """The k nearest other points (points, k) of each finite point, in no order; k < points."""
    # Scaling by a power of two is exact, and keeps squares in range.
    exponent = np.frexp(max(float(points.max()), -float(points.min())))[1]
    exact = np.multiply(points, np.ldexp(1.0, -max(exponent, -1000)), dtype=np.float64)
    stand_in = _stand_ins(exact, k)
    if stand_in is None:
        return _nearest(exact, k)
    kept = np.unique(stand_in)
    return kept[_nearest(exact[kept], k)][kept.searchsorted(stand_in)]


def _stand_ins(points: np.ndarray, k: int) -> np.ndarray | None:
    """Each point itself or, if k + 1 copies come before it, the last of those. None if none has.

    Such a point is nobody's neighbour, and has the neighbours of its stand-in.
    """
    count, width = points.shape
    for values in map(np.sort, points.T[:: max(1, width // _AXES)]):  # one column mostly settles it
        if not (values[k + 1 :] == values[: -k - 1]).any():
            return None
    rows = np.add(points, 0.0, order="C").view(f"V{8 * width}").ravel()  # -0.0 becomes 0.0
    order = rows.argsort(kind="stable")
    bits = rows[order].view(np.int64).reshape(count, width)
    place, differs = np.arange(count), np.append(True, (bits[1:] != bits[:-1]).any(1))
    stand_in = np.empty_like(order)
    stand_in[order] = order[np.minimum(place, np.maximum.accumulate(place * differs) + k)]
    return stand_in


def _nearest(exact: np.ndarray, k: int) -> np.ndarray:
    """The same, for float64 points whose squares are in range."""
    count, width = exact.shape
    centre = exact.mean(0)
    axes = _principal_axes(exact[:: max(1, count // _SAMPLE)] - centre, count)
    projected = exact @ axes - centre @ axes
    order, starts = _partition(projected)
    low = np.minimum.reduceat(projected[order], starts[:-1])
    high = np.maximum.reduceat(projected[order], starts[:-1])
    slack = 1e-14 * width  # the projection's own rounding
    rough, floor = _rounded(np.ascontiguousarray(exact), centre, order)
    nearest, distance = np.full((count, k), count), np.full((count, k), np.inf)
    found = (np.ascontiguousarray(exact), order, nearest, distance, np.full(count, np.inf, "f4"))
    _search(rough, floor, starts, low - slack, high + slack, found)
    result = np.empty_like(nearest)
    result[order] = nearest
    return result


def _principal_axes(sample: np.ndarray, count: int) -> np.ndarray:
    """Orthonormal directions of large variance. Any would be correct; good ones prune more."""
    if count <= 4 * _BLOCK:
        return np.eye(sample.shape[1], 1)
    axes = sample[:: max(1, len(sample) // _AXES)][:_AXES].T
    for _ in range(3):
        axes = np.linalg.qr(sample.T @ (sample @ axes))[0]
    return axes


def _partition(projected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Halve along the widest axis until blocks are small: the order, and each block's start."""
    pending, blocks = [np.arange(len(projected))], []
    while pending:
        members = pending.pop()
        if len(members) <= _BLOCK:
            blocks.append(members)
            continue
        local = projected[members]
        half = len(members) // 2
        members = members[np.argpartition(local[:, local.var(0).argmax()], half)]
        pending += [members[half:], members[:half]]
    return np.concatenate(blocks), np.cumsum([0, *map(len, blocks)])


@kernel
def _rounded(
    exact: np.ndarray, centre: np.ndarray, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Centred float32 points, and their squared norms less their share of any rounding error."""
    count, width = exact.shape
    rough, floor = np.empty((count, width), np.float32), np.empty(count, np.float32)
    for i in range(count):
        norm, point = 0.0, exact[order[i]]
        for axis in range(width):
            value = point[axis] - centre[axis]
            rough[i, axis] = value
            norm += value * value
        floor[i] = norm * (1 - (width + 16) * 2.0**-23) - 1e-30
    return rough, floor


Found = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@kernel
def _search(
    rough: np.ndarray,
    floor: np.ndarray,
    starts: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    found: Found,
) -> None:
    """Visit each pair of blocks once, close pairs first so that the bounds tighten early."""
    blocks, bound = len(starts) - 1, found[4]
    reach = np.full(blocks, np.inf)
    for sweep in range(3):  # a block with itself, with those it touches, then with the rest
        for a in range(blocks):
            for b in range(a + (sweep > 0), blocks if sweep else a + 1):
                gap = 0.0
                for axis in range(low.shape[1]):
                    gap += max(0.0, low[a, axis] - high[b, axis], low[b, axis] - high[a, axis]) ** 2
                if (gap > 0) != (sweep == 2) or gap > max(reach[a], reach[b]):
                    continue
                products = rough[starts[a] : starts[a + 1]] @ rough[starts[b] : starts[b + 1]].T
                _scan(products, starts[a], starts[b], floor, found)
                for block in (a, b):
                    reach[block] = 0.0
                    for i in range(starts[block], starts[block + 1]):
                        reach[block] = max(reach[block], bound[i])


@kernel
def _scan(products: np.ndarray, first: int, second: int, floor: np.ndarray, found: Found) -> None:
    """Offer each pair that may be close enough to both of its points."""
    exact, order, nearest, distance, bound = found
    rows, columns = products.shape
    floors, bounds = floor[second : second + columns], bound[second : second + columns]
    last = nearest.shape[1] - 1
    for row in range(rows):
        i, line, hits = first + row, products[row], 0
        for column in range(columns):
            least = floor[i] + floors[column] - line[column] - line[column]
            hits += (least <= bound[i]) | (least <= bounds[column])
        for column in range(row + 1 if first == second else 0, columns if hits else 0):
            j = second + column
            if floor[i] + floor[j] - line[column] - line[column] > max(bound[i], bound[j]):
                continue
            u, v = order[i], order[j]
            squared = 0.0
            for axis in range(exact.shape[1]):
                squared += (exact[u, axis] - exact[v, axis]) ** 2
            for point, other in ((i, v), (j, u)):
                if (squared, other) >= (distance[point, 0], nearest[point, 0]):
                    continue
                # A point's neighbours are a heap, and the farthest, on top, gives way.
                slot, child = 0, 1
                while child <= last:
                    right = min(child + 1, last)
                    a, b = distance[point, child], distance[point, right]
                    child += (b > a) | ((b == a) & (nearest[point, right] > nearest[point, child]))
                    if (squared, other) > (distance[point, child], nearest[point, child]):
                        break
                    distance[point, slot] = distance[point, child]
                    nearest[point, slot] = nearest[point, child]
                    slot, child = child, 2 * child + 1
                distance[point, slot], nearest[point, slot] = squared, other
                bound[point] = distance[point, 0] * (1 + 1e-6) + 1e-37
