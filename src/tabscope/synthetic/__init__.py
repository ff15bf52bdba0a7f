"""Benchmark tasks whose true probabilities are known, and the metrics that this allows."""

from tabscope.synthetic.families import FAMILIES, LEVELS, PUBLISHED_FAMILIES, Task, make
from tabscope.synthetic.metrics import reliability

__all__ = ["FAMILIES", "LEVELS", "PUBLISHED_FAMILIES", "Task", "make", "reliability"]
