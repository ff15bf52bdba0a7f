"""The pages about how the single-table models work."""

import numpy as np
import pandas as pd
from scipy import stats

from tabscope.lab.evaluation.statistics import cohens_d
from tabscope.lab.studies.figures import svg
from tabscope.lab.studies.generalisation import comparison, plots
from tabscope.lab.studies.generalisation.comparison import NAMES, RULE, Spread, by_table
from tabscope.lab.studies.generalisation.runs import DESCRIPTORS
from tabscope.lab.studies.sections import Section, resampled, rho_cell
from tabscope.lab.studies.topology.tables import label

_RETRIEVALS = {
    "lookup": "look-up AUC",
    "blind_lookup": "look-up AUC, labels shuffled",
    "same_class": "same-class attention AUC",
}
_PUBLISHED = {
    "strong-strong": ".504",
    "strong-weak": ".341",
    "weak-weak": ".290",
    "SS − SW": ".163 [.143, .183]",
    "SW − WW": ".051 [.027, .075]",
}
_RESAMPLES = 10_000


def _models(results: pd.DataFrame) -> pd.DataFrame:
    grouped = results.groupby("model", sort=False)
    return grouped.mean(numeric_only=True).join(grouped["strength"].first())


def retrieval(results: pd.DataFrame) -> list[Section]:
    """Each reading of retrieval against the ordinary AUC."""
    models = _models(results)
    better = models[models["auc"] >= models["auc"].median()]
    table = {
        title: {
            "lowest": models[name].min(),
            "highest": models[name].max(),
            "ρ with AUC": rho_cell(models[name], models["auc"]),
            "in the better half": rho_cell(better[name], better["auc"]),
        }
        for name, title in _RETRIEVALS.items()
    }
    return [
        Section(
            "Retrieval against transfer",
            "All three definitions are ours. Look-up scores query rows that stand, labelled, in the "
            "context; a good predictor does well at that without finding them. With the labels "
            "shuffled, only finding them helps. The third is how well attention, averaged over heads "
            "and blocks, picks out context rows of the query's class.",
            pd.DataFrame(table).T,
            [plots.against_auc(models, name, title) for name, title in _RETRIEVALS.items()],
            "Across the models, ρ with AUC is "
            + "; ".join(f"{row['ρ with AUC']} for {title}" for title, row in table.items())
            + ".",
        )
    ]


def tied_qk(results: pd.DataFrame) -> list[Section]:
    """Tied less free, table by table."""
    arms = results.assign(model=results["model"] + ", " + results["keys"])
    rows = {}
    for metric in comparison.scored(results):
        means = by_table(arms, metric).mean()
        for (name, strength), own in results.groupby(["model", "strength"], sort=False):
            free, tied = f"{name}, free", f"{name}, tied"
            spread = Spread.of(arms.loc[own.index], metric)
            rows[NAMES[metric], name] = {
                "published": strength,
                "free": means[free],
                "tied": means[tied],
                **comparison.difference(
                    arms, metric, tied, free, spread if spread.freedom else None
                ),
            }
    return [
        Section(
            "W_Q = W_K",
            "With one projection, a row attends to the rows most like it from the first step. A "
            f"table with one seed is judged by the others' pooled spread. {RULE}",
            pd.DataFrame(rows).T,
            plots.dots(arms),
            comparison.real_differences(pd.DataFrame(rows).T, "With keys tied"),
        )
    ]


def group_similarity(alike: pd.DataFrame, strong: list[str], weak: list[str]) -> dict[str, str]:
    """Mean similarity within and between the groups, from a matrix with NaN on its diagonal.

    The models are resampled, not the pairs: pairs that share a model are not independent.
    """
    rng, names = np.random.default_rng(0), list(_PUBLISHED)
    counts = [
        np.vstack([np.ones(len(g)), rng.multinomial(len(g), np.ones(len(g)) / len(g), _RESAMPLES)])
        for g in (strong, weak)
    ]
    means = []
    for first, second in ((0, 0), (0, 1), (1, 1)):
        block = alike.loc[(strong, weak)[first], (strong, weak)[second]]
        total, pairs = (
            (counts[first] @ cells.to_numpy(float) * counts[second]).sum(1)
            for cells in (block.fillna(0), block.notna())
        )
        means.append(total / np.where(pairs > 0, pairs, np.nan))
    means += [means[0] - means[1], means[1] - means[2]]
    return {name: resampled(own[0], own[1:]) for name, own in zip(names, means, strict=True)}


def _pair_rho(pairs: pd.DataFrame, models: pd.Index) -> str:
    """Similarity against AUC, with an interval from resampling the models."""
    count, values = len(models), pairs[["mean", "auc"]].to_numpy()
    first, second = (models.get_indexer(pairs[side]) for side in ("first", "second"))
    draws = np.random.default_rng(0).multinomial(count, np.ones(count) / count, _RESAMPLES // 20)
    samples = [values.repeat(d[first] * d[second], 0) for d in (np.ones(count, int), *draws)]
    rhos = pd.Series(
        stats.spearmanr(s).statistic if len(s) and np.ptp(s, 0).all() else np.nan for s in samples
    )
    return resampled(rhos[0], rhos[1:])


def attention(results: pd.DataFrame) -> list[Section]:
    """Pair similarity by group and block, and against the pair's mean AUC."""
    models, pairs = _models(results.dropna(subset="model")), results.dropna(subset="first")
    blocks = list(pairs.filter(like="block "))
    pairs = pairs.assign(
        mean=pairs[blocks].mean(axis=1),
        auc=(pairs["first"].map(models["auc"]) + pairs["second"].map(models["auc"])) / 2,
    )

    def alike(column: str) -> pd.DataFrame:
        half = pairs.pivot_table(column, "first", "second").reindex(
            index=models.index, columns=models.index
        )
        return half.fillna(half.T)

    ranked, third = list(models["auc"].sort_values().index), max(2, len(models) // 3)
    groups = {
        "our best and worst thirds": (ranked[-third:], ranked[:third]),
        "the paper's tables": tuple(
            list(models.index[models["strength"] == s]) for s in ("strong", "weak")
        ),
    }
    overall = {name: group_similarity(alike("mean"), *g) for name, g in groups.items() if all(g)}
    by_block = {b: group_similarity(alike(b), ranked[-third:], ranked[:third]) for b in blocks}
    ours = overall["our best and worst thirds"]
    return [
        Section(
            "Pair similarity",
            "For each query row, two models' weights over the context are correlated, after averaging "
            "the heads; that definition is ours. All models start from the same weights. Intervals "
            "come from resampling the models.",
            pd.DataFrame({"published": _PUBLISHED} | overall),
            finding=f"Two of our best third have a similarity of {ours['strong-strong']}, and two "
            f"of the worst third {ours['weak-weak']}.",
        ),
        Section("By block", "For our best and worst thirds.", pd.DataFrame(by_block).T),
        Section(
            "Against the pair's mean AUC",
            f"Spearman's ρ is {_pair_rho(pairs, models.index)}, over {len(pairs):,} pairs and "
            "probe tables. The paper has .537.",
            figures=[svg(plots.cloud, pairs)],
        ),
    ]


def topology_of_transfer(results: pd.DataFrame) -> list[Section]:
    """Each descriptor against transfer, beside the cheap signals."""
    models = _models(results)
    strong, weak = (models[models["strength"] == side] for side in ("strong", "weak"))
    table = {
        label(name): {
            "ρ with AUC": rho_cell(models[name], models["auc"]),
            "confidence removed": rho_cell(models[name], models["auc"], models["doubt"]),
            "strong": strong[name].mean(),
            "weak": weak[name].mean(),
            "Cohen's d": cohens_d(weak[name], strong[name]),
        }
        for name in (*DESCRIPTORS, "doubt", "turnover")
    }
    scattered = ("h0_count", "h0_total", "h1_area", "doubt")
    return [
        Section(
            "Descriptors against transfer",
            "Each is a model's mean over the classification tables, at 400 context and 150 query "
            "rows. Strong and weak are the paper's findings on the training tables.",
            pd.DataFrame(table).T,
            [plots.against_auc(models, name, label(name)) for name in scattered],
            "Across the models, ρ with AUC is "
            + "; ".join(f"{table[name]['ρ with AUC']} for {name}" for name in map(label, scattered))
            + ".",
        )
    ]
