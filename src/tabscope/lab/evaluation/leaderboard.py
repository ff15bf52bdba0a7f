"""Scores of many contenders on many tables, summed up."""

import pandas as pd

from tabscope.core.results import Record
from tabscope.lab.evaluation.rivals import ANCHOR
from tabscope.lab.evaluation.scores import SCORES
from tabscope.lab.evaluation.statistics import elo, interquartile_mean, win_rates, with_interval

FORMAT = 1


def _means(scores: pd.Series) -> Record:
    iqm, low, high = with_interval(scores, interquartile_mean)
    return {"mean": float(scores.mean()), "iqm": iqm, "low": low, "high": high}


def leaderboard(results: pd.DataFrame) -> Record:
    """Per task: means, interquartile means, Elo and win rates. Elo and wins go by the first metric.

    ``results`` has one row per table and contender.
    """
    summary: Record = {"format": FORMAT}
    for task, rows in results.groupby("task"):
        metrics = SCORES[str(task)]
        ranked = rows.pivot(index="table", columns="contender", values=metrics[0])
        ratings = elo(ranked, ANCHOR if ANCHOR in ranked else ranked.columns[0])
        contenders = {}
        for name in ratings.sort_values(ascending=False).index:
            own = rows[rows["contender"] == name]
            contenders[name] = {"elo": float(ratings[name])} | {m: _means(own[m]) for m in metrics}
        summary[str(task)] = {
            "tables": len(ranked),
            "contenders": contenders,
            "win_rates": win_rates(ranked).to_dict("index"),
            "scores": rows[["table", "contender", "classes", *metrics]].to_dict("records"),
        }
    return summary
