"""Hard inputs for ``zigzag``, through only the calls that release 0.1.0 has too.

Each function builds its input and returns the call to time.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from baseline.stacks import make_stack

from tabscope import topology


def dense_graphs() -> Callable[[], topology.Barcode]:
    """zigzag at k = 30 on 1,500 points with churn 0.05"""
    return partial(topology.zigzag, make_stack(1500, churn=0.05), k=30)


def equal_points() -> Callable[[], topology.Barcode]:
    """zigzag on 12,000 equal points"""
    return partial(topology.zigzag, np.ones((12, 12_000, 64), np.float32))
