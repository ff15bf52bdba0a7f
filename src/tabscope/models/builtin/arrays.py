"""What the cell encoding needs beyond the array API, for NumPy's arrays and torch's tensors."""

from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, is_numpy_array

Array: TypeAlias = Any  # a NumPy array or a torch tensor

_ROOT_ITERATIONS = 16  # enough for eigenvalues down to a ten-thousandth of the norm


def on_gpu(x: Array) -> bool:
    """Whether to take a GPU's way with this array."""
    return str(x.device) != "cpu"


def transposed(x: Array) -> Array:
    """``x.mT``, laid out in memory in its new order."""
    return np.ascontiguousarray(x.mT) if is_numpy_array(x) else x.mT.contiguous()


def ascending(x: Array) -> Array:
    """``x`` sorted along its last axis."""
    return array_namespace(x).sort(x, axis=-1, stable=False)


def search_sorted(ordered: Array, x: Array, side: Any = "left") -> Array:
    """``searchsorted`` of each line of x (..., R) in its own line of ``ordered`` (..., N)."""
    if not is_numpy_array(x):
        return array_namespace(x).searchsorted(ordered, x, side=side)
    places = np.empty(x.shape, np.int64)
    for line in np.ndindex(x.shape[:-1]):
        places[line] = ordered[line].searchsorted(x[line], side)
    return places


def gather(x: Array, places: Array) -> Array:
    """``take_along_axis`` on the last axis, in each library's quickest way."""
    if not is_numpy_array(x):
        return x.gather(-1, places)
    starts = np.arange(0, x.size, x.shape[-1]).reshape(*x.shape[:-1], 1)
    return x.take(starts + places)


def identity_like(matrices: Array) -> Array:
    """The identity matrix of the size, type and device of square matrices (..., F, F)."""
    xp = array_namespace(matrices)
    return xp.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)


def inverse_cholesky(matrices: Array) -> Array:
    """The inverses of the lower Cholesky factors of definite matrices (..., F, F)."""
    if is_numpy_array(matrices):
        return np.linalg.inv(np.linalg.cholesky(matrices))
    linalg = array_namespace(matrices).linalg
    factor = linalg.cholesky_ex(matrices).L  # a check that they are definite would wait for a GPU
    return linalg.solve_triangular(factor, identity_like(matrices), upper=False)


def inverse_root(matrices: Array) -> Array:
    """The inverse square roots of definite matrices (B, F, F)."""
    xp = array_namespace(matrices)
    if not on_gpu(matrices):
        values, vectors = xp.linalg.eigh(matrices)
        return vectors / xp.sqrt(values)[:, None] @ vectors.mT
    # There, eigh is slow on a batch and waits for its result. Coupled Newton-Schulz steps do not.
    identity, scale = identity_like(matrices), matrices.norm(dim=(1, 2), keepdim=True)
    root, inverse = matrices / scale, identity.expand_as(matrices)
    for _ in range(_ROOT_ITERATIONS):
        step = xp.baddbmm(identity, inverse, root, beta=1.5, alpha=-0.5)
        root, inverse = root @ step, step @ inverse
    return inverse * scale.rsqrt()
