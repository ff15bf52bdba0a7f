"""The ways of forming a belief about a query's labels without any of them."""

from tabscope.estimation.ways import challengers, confidence, judge

WAYS = (judge.JUDGE, challengers.FOREST, challengers.LINEAR, confidence.CONFIDENCE)
