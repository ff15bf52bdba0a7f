"""The pages about preparing a whole corpus."""

import numpy as np
import pandas as pd

from tabscope.lab.evaluation import statistics
from tabscope.lab.evaluation.rivals import ANCHOR
from tabscope.lab.studies.figures import svg
from tabscope.lab.studies.generalisation import comparison, plots
from tabscope.lab.studies.generalisation.comparison import NAMES, RULE, by_table
from tabscope.lab.studies.generalisation.grids import BASELINE, CLEANED
from tabscope.lab.studies.sections import Section, bracketed, resampled

_PUBLISHED = {
    BASELINE: ".9039",
    "deduplicated": ".9038",
    "30 features or more": ".8927",
    "30 features + deduplicated": ".8915",
}
_RESAMPLES = 200


def corpus(results: pd.DataFrame) -> list[Section]:
    """The paper's first table, then each preparation against the baseline."""
    metrics = [name for name in ("auc", "accuracy", "correlation", "r2") if name in results]
    found = {
        NAMES.get(metric, metric): {
            model: statistics.with_interval(scores, statistics.interquartile_mean)
            for model, scores in by_table(results, metric).items()
        }
        for metric in metrics
    }
    cells = pd.DataFrame(found)
    table = cells.map(lambda cell: bracketed(*cell))
    table["average"] = cells.map(lambda cell: cell[0]).mean(axis=1).map("{:.4f}".format)
    table["published"] = pd.Series(_PUBLISHED)
    return [
        Section(
            "Interquartile means",
            "NaN drops columns that are over half missing. Pearson and Spearman drop one of two "
            "columns that correlate above 0.9. mf-5 skips tables left with under five features. "
            "Deduplication skips a table with the rows or the column names of an earlier one. The "
            "paper's best cleaning has an average of .9097.",
            table.fillna(""),
        ),
        Section(
            "Against the baseline",
            RULE,
            comparison.against(results, BASELINE),
            plots.dots(results),
        ),
    ]


def leaderboard(results: pd.DataFrame) -> list[Section]:
    """Elo, mean ranks and win rates of every contender at every context size."""
    results = results.assign(
        score=results[comparison.scored(results)].bfill(axis=1).iloc[:, 0],
        seed=results["seed"].fillna(0),
    )
    entries = results.assign(model=results["model"] + " at " + results["context"].astype(str))
    scores, longest = by_table(entries, "score"), results["context"].max()
    anchor = f"{ANCHOR} at {longest}"
    ratings = statistics.elo(scores, anchor).sort_values(ascending=False)
    picks = np.random.default_rng(0).integers(len(scores), size=(_RESAMPLES, len(scores)))
    again = pd.DataFrame(statistics.elo(scores.iloc[rows], anchor) for rows in picks)
    elo = {name: resampled(ratings[name], again[name], digits=0) for name in scores}
    ranks = scores.rank(axis=1, ascending=False).mean()
    table = pd.DataFrame({"Elo": elo, "mean rank": ranks}).loc[ratings.index]
    trained = results[results["model"].isin([BASELINE, CLEANED])]
    gains = {
        (f"{size} rows", NAMES[metric]): comparison.difference(rows, metric, CLEANED, BASELINE)
        for size, rows in trained.groupby("context")
        for metric in comparison.scored(rows)
    }
    final = by_table(results[results["context"] == longest], "score")
    return [
        Section(
            "Elo",
            f"By AUC or R², with the {anchor} context rows rated 1,000. A table with fewer rows gives "
            "all that it has. The paper's ratings, on TabArena-Lite, are 1,323 and 1,300 for its "
            "cleaned models at 4,000 and 2,000 rows, and 1,321 for CatBoost.",
            table,
            [svg(plots.bars, ratings, xlabel="Elo", height=0.9 + 0.16 * len(ratings))],
        ),
        Section("What cleaning adds at each size", RULE, pd.DataFrame(gains).T),
        Section(
            f"Win rates at {longest} rows",
            "How often the row beats the column; a tie counts half.",
            statistics.win_rates(final).map("{:.0%}".format).rename_axis(index=None),
        ),
    ]
