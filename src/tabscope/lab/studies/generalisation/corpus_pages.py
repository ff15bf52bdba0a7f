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


def _interquartile_means(results: pd.DataFrame, metric: str) -> dict[str, tuple[float, ...]]:
    """Each model's, with an interval over the tables and the seeds."""
    statistic, seeds = statistics.interquartile_mean, results.groupby("model")["seed"].nunique()
    spread = comparison.Spread.of(results, metric, statistic)
    return {
        str(model): comparison.widened(
            statistics.with_interval(scores, statistic), spread.margin(seeds[model])
        )
        for model, scores in by_table(results, metric).items()
    }


def _resampled_scores(by_run: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """From scores (tables, models by seeds), those of a resample of the tables and of the seeds."""
    tables, scores = rng.integers(len(by_run), size=len(by_run)), {}
    for model in by_run.columns.unique("model"):
        own = by_run[model].to_numpy()[tables]
        scores[model] = own[:, rng.integers(own.shape[1], size=own.shape[1])].mean(1)
    return pd.DataFrame(scores)


def corpus(results: pd.DataFrame) -> list[Section]:
    """The paper's first table, then each preparation against the baseline."""
    metrics = [name for name in ("auc", "accuracy", "correlation", "r2") if name in results]
    found = {NAMES.get(metric, metric): _interquartile_means(results, metric) for metric in metrics}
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
        comparison.section("Against the baseline", "", results, BASELINE, plots.dots(results)),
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
    by_run = entries.pivot_table("score", "table", ["model", "seed"])
    rng = np.random.default_rng(0)
    resamples = (_resampled_scores(by_run, rng) for _ in range(_RESAMPLES))
    again = pd.DataFrame(statistics.elo(resample, anchor) for resample in resamples)
    elo = {name: resampled(ratings[name], again[name], digits=0) for name in scores}
    ranks = scores.rank(axis=1, ascending=False).mean()
    table = pd.DataFrame({"Elo": elo, "mean rank": ranks}).loc[ratings.index]
    trained = results[results["model"].isin([BASELINE, CLEANED])]
    gains = {
        (f"{size} rows", NAMES[metric]): comparison.difference(rows, metric, CLEANED, BASELINE)
        for size, rows in trained.groupby("context")
        for metric in comparison.scored(rows)
    }
    cleaning = pd.DataFrame(gains).T
    final = by_table(results[results["context"] == longest], "score")
    return [
        Section(
            "Elo",
            f"By AUC or R², with the {anchor} context rows rated 1,000. A table with fewer rows gives "
            "all that it has. The paper's ratings, on TabArena-Lite, are 1,323 and 1,300 for its "
            "cleaned models at 4,000 and 2,000 rows, and 1,321 for CatBoost. Intervals resample the "
            "tables, and the seeds of the models that were trained here.",
            table,
            [svg(plots.bars, ratings, xlabel="Elo", height=0.9 + 0.16 * len(ratings))],
            f"The highest Elo is {elo[ratings.index[0]]}, of {ratings.index[0]} rows.",
        ),
        Section(
            "What cleaning adds at each size",
            RULE,
            cleaning,
            finding=comparison.real_differences(cleaning.swaplevel(), "From cleaning"),
        ),
        Section(
            f"Win rates at {longest} rows",
            "How often the row beats the column; a tie counts half.",
            statistics.win_rates(final).map("{:.0%}".format).rename_axis(index=None),
        ),
    ]
