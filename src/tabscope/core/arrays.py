"""Reading the arrays that researchers hand to a call."""

from typing import Any

import numpy as np

from tabscope.core.errors import InputError


def is_tensor(value: object) -> bool:
    """Whether it is a torch tensor, found without importing torch."""
    return any(
        kind.__module__ == "torch" and kind.__name__ == "Tensor" for kind in type(value).__mro__
    )


def as_array(name: str, value: Any) -> np.ndarray:
    """An array of real numbers from nested lists, a frame, or a tensor on any device.

    Floats too narrow for NumPy are widened, and a masked cell becomes NaN.
    """
    if is_tensor(value):
        value = value.detach().cpu()
        if value.is_floating_point() and value.element_size() < 4:
            value = value.float()
    elif isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        value = np.ma.filled(value.astype(float), np.nan)
    elif isinstance(value, list | tuple) and len(value) and is_tensor(value[0]):
        value = [as_array(name, part) for part in value]
    try:
        array = np.asarray(value)
        if array.dtype == object and array.ndim:  # as a frame of mixed columns gives
            array = np.array(array.tolist())
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers, with rows of one length.") from error
    if array.dtype.kind not in "fiub":
        found = array.dtype if array.ndim else f"a {type(value).__name__}"
        raise InputError(f"{name} must be real numbers, not {found}.")
    return array


def without_batch(array: np.ndarray) -> np.ndarray:
    """An array of three axes or more, less any axis for a batch of one, before its rows or after them."""
    if array.ndim > 2 and 1 in array.shape[:2]:
        return array.squeeze(array.shape.index(1))
    return array
