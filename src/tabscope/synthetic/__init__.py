"""Benchmark tasks whose true probabilities are known, and the metrics that this allows."""

from tabscope.synthetic.families import FAMILIES, LEVELS, PUBLISHED_FAMILIES, Family
from tabscope.synthetic.metrics import oracle_distance, reliability
from tabscope.synthetic.tasks import Task, make

__all__ = [
    "FAMILIES",
    "LEVELS",
    "PUBLISHED_FAMILIES",
    "Family",
    "Task",
    "make",
    "oracle_distance",
    "reliability",
]
