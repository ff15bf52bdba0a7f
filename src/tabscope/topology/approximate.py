"""Approximate neighbours, from faiss, with their recall measured against exact ones."""

import numpy as np

from tabscope.core.extras import require

_PROBES = 100


def approximate_neighbours(points: np.ndarray, k: int) -> tuple[np.ndarray, float]:
    """Neighbours (points, k) from an HNSW index, and the share that a sample shows to be true."""
    faiss = require("faiss", "approximate")
    centred = points - points.mean(0, dtype=np.float64)
    centred = np.ascontiguousarray(centred / (np.abs(centred).max() or 1), np.float32)
    index = faiss.IndexHNSWFlat(centred.shape[1], 16)
    index.add(centred)
    index.hnsw.efSearch = max(32, 4 * k)
    found = index.search(centred, k + 1)[1]
    own = np.arange(len(found))[:, None]
    found = np.where(found < 0, own, found)  # a neighbour not found becomes a loop, and no edge
    found = np.take_along_axis(found, np.argsort(found == own, axis=1, kind="stable")[:, :k], 1)

    hits = []
    for probe in np.unique(np.linspace(0, len(found) - 1, _PROBES).astype(int)):
        difference = centred - centred[probe]
        squared = np.einsum("ij,ij->i", difference, difference)
        squared[probe] = np.inf
        hits.append(squared[found[probe]] <= np.partition(squared, k - 1)[k - 1])
    return found, float(np.mean(hits))
