"""The pages about what one table is worth."""

import numpy as np
import pandas as pd

from tabscope.lab.pretrain.usefulness import PROPERTIES, Usefulness
from tabscope.lab.studies.figures import svg
from tabscope.lab.studies.generalisation import comparison, plots
from tabscope.lab.studies.generalisation.comparison import NAMES, RULE, Spread, by_seed, by_table
from tabscope.lab.studies.generalisation.data import IMAGES, UNMARKED
from tabscope.lab.studies.generalisation.grids import UNCAPPED, WHOLE
from tabscope.lab.studies.sections import Section, mean_cell, rho_cell

_HOUSING = "california_housing"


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
        listed[NAMES[metric]] = by_table(results, metric).apply(mean_cell)
    housing = results[results["table"].str.endswith(_HOUSING)]
    if len(housing):
        listed["R² on California housing"] = housing.groupby("model")["r2"].mean()
    groups = means[strength != ""].groupby(strength).agg(mean_cell)
    seeds = {NAMES[m]: by_seed(results, m).groupby("model").std().dropna() for m in metrics}
    pooled = {NAMES[m]: Spread.of(results, m).deviation for m in metrics}
    return [
        Section(
            "Transfer from one table",
            "Each model starts from random weights and learns to predict one table's columns from "
            "each other. Blue tables were strong in the paper (AUC of .900 or more) and orange ones weak "
            f"(.831 or less). The paper's MNIST, here {IMAGES}, predicted California housing.",
            figures=plots.dots(results),
        ),
        Section("By the paper's finding", "Intervals are over the models.", groups),
        Section(
            "The spread between seeds",
            "Standard deviations of a model's mean score.",
            pd.concat([pd.DataFrame(seeds), pd.DataFrame(pooled, ["pooled"])]),
        ),
        Section("Every model", "Intervals are over the tables scored on.", listed),
    ]


def _agreement(scores: pd.DataFrame) -> pd.DataFrame:
    """Spearman's ρ between each two tables' scores of the models, with NaN on the diagonal."""
    return scores.T.corr("spearman").mask(np.eye(len(scores), dtype=bool))


def universality(results: pd.DataFrame) -> list[Section]:
    """How far the evaluation tables agree on the models' order, and whether a domain helps."""
    scores = by_table(results, "score")
    ranks = scores.rank(axis=1, ascending=False)
    better = scores[scores.mean().nlargest(max(2, scores.shape[1] // 2)).index]
    agreement = {"all models": _agreement(scores), "the better half": _agreement(better)}
    summary = {
        name: {
            "mean ρ": mean_cell(rho.mean().dropna(), digits=2),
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
            "Each table ranks the models by AUC or R². Spearman's ρ compares two such rankings.",
            pd.DataFrame(summary).T,
            [svg(plots.histogram, pairs)],
        ),
        Section(
            "A shared domain",
            "How many places better a model ranks on tables of its own domain than on all tables. "
            "The figure has mean ranks; lower is better.",
            pd.DataFrame(gain, ["own domain"]),
            figures,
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
            Section(
                f"Cutting {name}",
                f"A random share of its columns, or of its rows, is kept. {RULE}",
                comparison.against(arms.loc[rows.index], f"{name}, {WHOLE}"),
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
            "correlation with another, on average. The paper has R² .67, led by the feature count.",
            pd.DataFrame(fits, ["R², left out", "ρ with AUC"]).T.fillna(""),
            [plots.against_auc(tables, name, name) for name in PROPERTIES],
        ),
    ]


def task_count(results: pd.DataFrame) -> list[Section]:
    """AUC against the cap."""
    lines = results.pivot_table("auc", "cap").set_axis(["capped"], axis=1)
    lines[UNCAPPED] = results.loc[results["model"] == UNCAPPED, "auc"].mean()
    return [
        Section(
            "A cap on distinct tasks",
            "A task is a target column, a set of features and a way to cut the target; its rows are "
            f"fresh each time. That definition is ours. {RULE}",
            comparison.against(results, UNCAPPED),
            [plots.curves(lines, "distinct tasks"), *plots.dots(results, "auc")],
        )
    ]
