"""From layer states to one neighbour graph per layer."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, NamedTuple

import numpy as np

from tabscope.core.arrays import as_array, without_batch
from tabscope.core.errors import InputError, quoted, whole_number
from tabscope.core.threads import one_blas_thread
from tabscope.topology.approximate import approximate_neighbours
from tabscope.topology.neighbours import nearest_neighbours

States = Iterable[Any]  # of layers: arrays, tensors or nested lists

METRICS = ("euclidean", "cosine")
GRAPHS = ("union", "mutual", "rips")

_MAX_CHOICES = 200_000_000


def _by_layer(name: str, given: Any) -> list[Any]:
    """The entries of an argument that has one for each layer, in order."""
    unordered = isinstance(given, str | bytes | Mapping | set | frozenset)
    if unordered or not np.iterable(given):
        raise InputError(
            f"{name} must be an array or a list, with an entry for each layer, and is a "
            f"{type(given).__name__}."
        )
    return list(given)


def _checked_layers(states: States, k: int) -> list[np.ndarray]:
    """The layers as arrays (points, width), or an error that says what is wrong with them."""
    layers = [without_batch(as_array("states", layer)) for layer in _by_layer("states", states)]
    if not layers or any(layer.ndim != 2 or not layer.size for layer in layers):
        raise InputError("states must have the shape (layers, points, width), with no axis empty.")
    count = len(layers[0])
    for index, layer in enumerate(layers):
        if len(layer) != count:
            raise InputError(f"Layer {index} has {len(layer)} points and layer 0 has {count}.")
        if not np.isfinite([layer.min(), layer.max()]).all():
            point = np.flatnonzero(~np.isfinite(layer).all(1))[0]
            raise InputError(f"The state of point {point} at layer {index} is NaN or infinite.")
    if count <= k:
        raise InputError(f"k = {k} needs at least {k + 1} points, and there are {count}.")
    if (choices := count * k * len(layers)) > _MAX_CHOICES:
        raise InputError(
            f"These graphs would take about {choices * 64 / 2**30:.0f} GB. "
            "Lower k, or use a sample of the points."
        )
    return layers


def _each_layer(
    search: Callable[[np.ndarray, int], np.ndarray],
    layers: list[np.ndarray],
    k: int,
    threads: int | None,
) -> list[np.ndarray]:
    """Search every layer. By default, on as many threads as BLAS is allowed."""
    with one_blas_thread() as allowed:
        threads = allowed if threads is None else whole_number("threads", threads, 1)
        if threads == 1:
            return [search(layer, k) for layer in layers]
        with ThreadPoolExecutor(threads) as pool:
            jobs = [pool.submit(copy_context().run, search, layer, k) for layer in layers]
            return [job.result() for job in jobs]


def canonical_edges(count: int, edges: np.ndarray, twice: bool = False) -> np.ndarray:
    """Sorted rows (u, v) with u < v, without loops or repeats; if ``twice``, the repeats alone."""
    low, high = np.minimum(edges[:, 0], edges[:, 1]), np.maximum(edges[:, 0], edges[:, 1])
    keys = np.sort((low * count + high)[low < high])
    return np.column_stack(np.divmod(keys[(np.diff(keys, prepend=-1) == 0) == twice], count))


def _choices(nearest: np.ndarray) -> np.ndarray:
    return np.column_stack([np.arange(len(nearest)).repeat(nearest.shape[1]), nearest.ravel()])


def _shortest_pairs(points: np.ndarray, k: int) -> np.ndarray:
    """The k * points / 2 shortest pairs, equal ones in order of their indices.

    A pair can have been missed only if both its points had all their neighbours taken. More are
    sought among those points, until there are no two.
    """
    count, reach = len(points), 4 * k
    crowded, taken = np.arange(count), np.empty((0, 2), np.int64)
    while len(crowded) > 1:
        nearest = nearest_neighbours(points[crowded], min(reach, len(crowded) - 1))
        pairs = canonical_edges(count, np.concatenate([taken, crowded[_choices(nearest)]]))
        parts = np.array_split(pairs, len(pairs) // 8192 + 1)
        lengths = [np.square(points[p[:, 0]].astype(float) - points[p[:, 1]]).sum(1) for p in parts]
        taken = pairs[np.sort(np.concatenate(lengths).argsort(kind="stable")[: k * count // 2])]
        if reach >= len(crowded) - 1:
            break
        crowded = crowded[np.bincount(taken.ravel(), minlength=count)[crowded] >= reach]
        reach *= 2
    return taken


def _on_sphere(layer: np.ndarray) -> np.ndarray:
    """Unit vectors, whose Euclidean order is the order of cosine distance. Zero stays zero."""
    scaled = layer / np.abs(layer, dtype=float).max(1, keepdims=True).clip(1e-300)
    return scaled / np.linalg.norm(scaled, axis=1, keepdims=True).clip(1e-300)


class Graphs(NamedTuple):
    """One graph per layer, in canonical form."""

    points: int
    edges: list[np.ndarray]
    recall: float | None = None


def check_options(k: object, metric: str, graph: str) -> None:
    """Refuse a wrong way of building graphs, before there are any states to build them from."""
    whole_number("k", k, 1)
    for name, value, choices in (("metric", metric, METRICS), ("graph", graph, GRAPHS)):
        if value not in choices:
            raise InputError(f"{name} must be one of {quoted(choices)}, not {value!r}.")


def layer_graphs(
    states: States,
    k: int = 4,
    metric: str = "euclidean",
    graph: str = "union",
    approximate: bool = False,
    threads: int | None = None,
) -> Graphs:
    """The graphs that ``zigzag`` takes the barcode of."""
    check_options(k, metric, graph)
    k = int(k)  # a narrow NumPy integer would overflow
    layers = _checked_layers(states, k)
    layers = [_on_sphere(layer) for layer in layers] if metric == "cosine" else layers
    count, recall = len(layers[0]), None
    if graph == "rips":
        if approximate:
            raise InputError("A rips graph is always exact. Leave approximate off.")
        return Graphs(count, _each_layer(_shortest_pairs, layers, k, threads))
    if approximate:
        found, recalls = zip(*(approximate_neighbours(layer, k) for layer in layers), strict=True)
        nearest, recall = list(found), float(np.mean(recalls))
    else:
        nearest = _each_layer(nearest_neighbours, layers, k, threads)
    edges = [canonical_edges(count, _choices(near), graph == "mutual") for near in nearest]
    return Graphs(count, edges, recall)


def knn_graphs(states: States, k: int = 4, threads: int | None = None) -> list[np.ndarray]:
    """Each layer's edges, as sorted rows (u, v) with u < v. An edge exists if either end chose it.

    Args:
        states, k, threads: As for ``zigzag``.

    Example:
        >>> from tabscope import topology
        >>> topology.knn_graphs([[[0.0], [1.0], [3.0]]], k=1)[0].tolist()
        [[0, 1], [1, 2]]
    """
    return layer_graphs(states, k, threads=threads).edges


def checked_graphs(n: int, edges_per_layer: Iterable[object]) -> list[np.ndarray]:
    """A caller's graphs on ``n`` vertices, in canonical form."""
    n = whole_number("n", n, 1)
    given = _by_layer("edges_per_layer", edges_per_layer)
    edges = [checked_edges(n, pairs, layer) for layer, pairs in enumerate(given)]
    if not edges:
        raise InputError("edges_per_layer is empty. At least one layer is needed.")
    return edges


def checked_edges(count: int, edges: object, layer: int) -> np.ndarray:
    """A caller's edges in canonical form, or an error that names the bad one."""
    wrong_shape = InputError(f"The edges of layer {layer} must be pairs of whole numbers.")
    try:
        pairs = as_array("edges", list(edges) if isinstance(edges, set | frozenset) else edges)
    except InputError as error:
        raise wrong_shape from error
    if not pairs.size:
        return np.empty((0, 2), np.int64)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
        raise wrong_shape
    if pairs.min() < 0 or pairs.max() >= count:
        edge = pairs[((pairs < 0) | (pairs >= count)).any(1)][0].tolist()
        raise InputError(
            f"The edge {edge} of layer {layer} ends at a missing vertex: they are 0 to {count - 1}."
        )
    return canonical_edges(count, pairs.astype(np.int64, copy=False))
