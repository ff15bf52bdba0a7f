"""Scores of many contenders on many tables, summed up."""

import pandas as pd

from tabscope.core.results import Record
from tabscope.lab.evaluation import statistics
from tabscope.lab.evaluation.rivals import ANCHOR
from tabscope.lab.evaluation.scores import METRICS

FORMAT = 1


def leaderboard(results: pd.DataFrame) -> Record:
    """Per task: means, interquartile means, Elo and win rates. Elo and wins go by the first metric.

    ``results`` has one row per table and contender.
    """
    summary: Record = {"format": FORMAT}
    for task, rows in results.groupby("task"):
        metrics = METRICS[str(task)]
        ranked = rows.pivot(index="table", columns="contender", values=metrics[0])
        ratings = statistics.elo(ranked, ANCHOR if ANCHOR in ranked else ranked.columns[0])
        contenders = {}
        for name in ratings.sort_values(ascending=False).index:
            own = rows[rows["contender"] == name]
            entry: Record = {"elo": float(ratings[name])}
            for metric in metrics:
                iqm, low, high = statistics.with_interval(
                    own[metric], statistics.interquartile_mean
                )
                entry[metric] = {
                    "mean": float(own[metric].mean()),
                    "iqm": iqm,
                    "low": low,
                    "high": high,
                }
            contenders[name] = entry
        summary[str(task)] = {
            "tables": len(ranked),
            "contenders": contenders,
            "win_rates": statistics.win_rates(ranked).to_dict("index"),
            "scores": rows[["table", "contender", "classes", *metrics]].to_dict("records"),
        }
    return summary
