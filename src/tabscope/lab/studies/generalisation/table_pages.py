"""The pages about what one table is worth."""

import numpy as np
import pandas as pd

from tabscope.lab.evaluation.statistics import with_interval
from tabscope.lab.pretrain.usefulness import PROPERTIES, Usefulness
from tabscope.lab.studies.figures import svg
from tabscope.lab.studies.generalisation import comparison, plots
from tabscope.lab.studies.generalisation.comparison import NAMES, Spread, by_seed, by_table
from tabscope.lab.studies.generalisation.data import IMAGES, UNMARKED
from tabscope.lab.studies.generalisation.grids import UNCAPPED, WHOLE
from tabscope.lab.studies.sections import Section, bracketed, mean_cell, rho_cell

_HOUSING = "california_housing"
_RESAMPLES = 200
_ROUNDING = 1e-9  # a constant prediction has a correlation of 0, but for this


def _means_with_intervals(results: pd.DataFrame, metric: str) -> pd.Series:
    """Each model's mean, with an interval over the tables and, if it was trained, over seeds."""
    spread = Spread.of(results, metric)
    seeds = results[results["strength"] != ""].groupby("model")["seed"].nunique()
    cells = {}
    for model, scores in by_table(results, metric).items():
        margin = spread.margin(seeds[model]) if model in seeds else 0
        cells[model] = bracketed(*comparison.widened(with_interval(scores), margin))
    return pd.Series(cells)


def single_table(results: pd.DataFrame) -> list[Section]:
    """Every model's means, the paper's two groups, and the spread between seeds."""
    metrics = comparison.scored(results)
    results = results.assign(
        seed=results["seed"].fillna(0), strength=results["strength"].fillna("")
    )
    order = by_table(results, "auc").mean().sort_values(ascending=False).index
    results = results.set_index("model").loc[order].reset_index()
    means = pd.DataFrame({NAMES[m]: by_table(results, m).mean() for m in metrics})
    strength = results.groupby("model")["strength"].first()[order]

    listed = pd.DataFrame({"published": strength.replace(UNMARKED, "")})
    for metric in metrics:
        listed[NAMES[metric]] = _means_with_intervals(results, metric)
    housing = results[results["table"].str.endswith(_HOUSING)]
    if len(housing):
        listed["R² on California housing"] = housing.groupby("model")["r2"].mean()
    groups = means[strength != ""].groupby(strength).agg(mean_cell)
    seeds = {NAMES[m]: by_seed(results, m).groupby("model").std().dropna() for m in metrics}
    pooled = {NAMES[m]: Spread.of(results, m).deviation for m in metrics}
    best, worst = order[strength != ""][[0, -1]]
    return [
        Section(
            "Transfer from one table",
            "Each model starts from random weights and learns to predict one table's columns from "
            "each other. Blue tables were strong in the paper (AUC of .900 or more) and orange ones weak "
            f"(.831 or less). The paper's MNIST, here {IMAGES}, predicted California housing.",
            figures=plots.dots(results),
            finding=f"From one table, mean AUC runs from {listed['AUC'][worst]} for {worst} to "
            f"{listed['AUC'][best]} for {best}.",
        ),
        Section("By the paper's finding", "Intervals are over the models.", groups),
        Section(
            "The spread between seeds",
            "Standard deviations of a model's mean score.",
            pd.concat([pd.DataFrame(seeds), pd.DataFrame(pooled, ["pooled"])]),
        ),
        Section(
            "Every model",
            "Intervals are over the tables scored on, and the pooled spread of seeds.",
            listed,
        ),
    ]


def _agreement(scores: pd.DataFrame) -> pd.DataFrame:
    """Spearman's ρ between each two tables' scores of the models, with NaN on the diagonal."""
    return scores.T.corr("spearman").mask(np.eye(len(scores), dtype=bool))


def _mean_agreement(scores: pd.DataFrame) -> str:
    """The mean ρ, with an interval over the tables and over the models, which each have one seed."""
    picks = np.random.default_rng(0).integers(scores.shape[1], size=(_RESAMPLES, scores.shape[1]))
    again = pd.Series(_agreement(scores.iloc[:, models]).stack().mean() for models in picks)
    over_tables = _agreement(scores).mean().dropna()
    if over_tables.empty:
        return "–"
    return bracketed(*comparison.widened(with_interval(over_tables), 1.96 * again.std()), digits=2)


def universality(results: pd.DataFrame) -> list[Section]:
    """How far the evaluation tables agree on the models' order, and whether a domain helps."""
    scores = by_table(results, "score")
    ranks = scores.rank(axis=1, ascending=False)
    better = scores[scores.mean().nlargest(max(2, scores.shape[1] // 2)).index]
    groups = {"all models": scores, "the better half": better}
    agreement = {name: _agreement(group) for name, group in groups.items()}
    summary = {
        name: {
            "mean ρ": _mean_agreement(groups[name]),
            "median ρ": rho.stack().median(),
            "share above 0.5": (rho.stack().dropna() > 0.5).mean(),
        }
        for name, rho in agreement.items()
    }

    cells = results.groupby(["model", "table"], as_index=False)[["trained_on", "domain"]].first()
    cells["rank"] = (
        ranks.stack().loc[list(zip(cells["table"], cells["model"], strict=True))].to_numpy()
    )
    cells["lead"] = cells.groupby("model")["rank"].transform("mean") - cells["rank"]
    shared = cells[(cells["trained_on"] == cells["domain"]) & (cells["domain"] != UNMARKED)]
    leads = shared.groupby("model")["lead"].mean()
    figures, both = [], sorted(set(shared["domain"]))
    if both:
        mean_ranks = cells.pivot_table("rank", "trained_on", "domain").loc[both, both]
        figures = [svg(plots.matrix, mean_ranks, height=3.6)]
    gain = {"models": str(len(leads)), "places gained": mean_cell(leads, digits=2)}
    pairs = agreement["all models"].to_numpy()[np.triu_indices(len(scores), 1)]
    return [
        Section(
            "Agreement between evaluation tables",
            "Each table ranks the models by AUC or R². Spearman's ρ compares two such rankings. "
            "The intervals are over the tables and the models.",
            pd.DataFrame(summary).T,
            [svg(plots.histogram, pairs)],
            f"Two tables' rankings have a mean ρ of {summary['all models']['mean ρ']}, and of "
            f"{summary['the better half']['mean ρ']} among the better half of the models.",
        ),
        Section(
            "A shared domain",
            "How many places better a model ranks on tables of its own domain than on all tables. "
            "The figure has mean ranks; lower is better.",
            pd.DataFrame(gain, ["own domain"]),
            figures,
            f"A shared domain gains {gain['places gained']} places." if len(leads) else "",
        ),
    ]


def measured_tables(results: pd.DataFrame, part: str) -> pd.DataFrame:
    """Each single table's properties, and its model's mean AUC on ``"dev"`` or ``"eval"``."""
    described = results.dropna(subset="features").set_index("model")[list(PROPERTIES)]
    means = (
        results[results["part"] == part].groupby("model").agg({"auc": "mean", "strength": "first"})
    )
    return described.astype({"features": int, "rows": int}).join(means).rename_axis("table")


def features_vs_rows(results: pd.DataFrame) -> list[Section]:
    """The same share of a table's cells, kept as columns or as rows; and a regression over tables."""
    cuts = results.dropna(subset="cut")
    kept = cuts["kept"].map(" × {:.2f}".format).where(cuts["cut"] != WHOLE, "")
    arms = cuts.assign(model=cuts["model"] + ", " + cuts["cut"] + kept)
    sections = []
    for name, rows in cuts.groupby("model", sort=False):
        lines = rows.pivot_table("auc", "kept", "cut")
        lines = lines.drop(columns=WHOLE).apply(lambda line, whole=lines[WHOLE]: line.fillna(whole))
        sections.append(
            comparison.section(
                f"Cutting {name}",
                "A random share of its columns, or of its rows, is kept.",
                arms.loc[rows.index],
                f"{name}, {WHOLE}",
                [plots.curves(lines, "share kept")],
            )
        )

    tables = measured_tables(results, "eval")
    fits = {
        name: [Usefulness(tables, [name]).accuracy()["r2"], rho_cell(tables[name], tables["auc"])]
        for name in PROPERTIES
    }
    fits["all four"] = [Usefulness(tables).accuracy()["r2"], ""]
    if (results["part"] == "dev").any():
        predicted = Usefulness(measured_tables(results, "dev")).left_out
        explained = 1 - np.square(tables["auc"] - predicted).mean() / tables["auc"].var(ddof=0)
        fits["all four, fitted on dev/"] = [explained, rho_cell(predicted, tables["auc"])]
    return [
        *sections,
        Section(
            "Across the single tables",
            "A ridge regression of mean AUC on the tables' properties, each table predicted from the "
            "others. Categorical is the share of such columns, and related is a column's closest rank "
            "correlation with another, on average. The paper has the feature count in the lead. "
            "Summaries of an earlier one, by Ma et al. (arXiv 2511.09665), give an R² of .67.",
            pd.DataFrame(fits, ["R², left out", "ρ with AUC"]).T.fillna(""),
            [plots.against_auc(tables, name, name) for name in PROPERTIES],
            f"A table's four properties predict its model's AUC with an R² of {fits['all four'][0]:.2f}.",
        ),
    ]


def task_count(results: pd.DataFrame) -> list[Section]:
    """AUC against the cap."""
    lines = results.pivot_table("auc", "cap").set_axis(["capped"], axis=1)
    lines[UNCAPPED] = results.loc[results["model"] == UNCAPPED, "auc"].mean()
    seeds = results.groupby(["model", "seed"], sort=False)
    means = seeds[comparison.scored(results)].mean().rename(columns=NAMES)
    constant = []
    if "correlation" in results:
        largest = seeds["correlation"].agg(lambda values: values.abs().max())
        constant = [f"seed {seed} at {model}" for model, seed in largest.index[largest < _ROUNDING]]
    return [
        comparison.section(
            "A cap on distinct tasks",
            "A task is a target column, a set of features and a way to cut the target; its rows are "
            "fresh each time. That definition is ours.",
            results,
            UNCAPPED,
            [plots.curves(lines, "distinct tasks"), *plots.dots(results)],
        ),
        Section(
            "Each seed",
            "A seed also draws the tasks. If none of them is a regression, the regression head is "
            "never trained, and predicts a constant.",
            means,
            finding=f"Every regression is a constant for {', '.join(constant)}."
            if constant
            else "",
        ),
    ]
