"""The pages of the paper's own suites."""

from collections.abc import Iterator
from itertools import product

import pandas as pd
from scipy import stats

from tabscope.lab.studies.figures import svg
from tabscope.lab.studies.sections import Section, mean_cell
from tabscope.lab.studies.topology import (
    chance,
    flagging,
    oracle_page,
    plots,
    published,
    readings_page,
    tables,
)
from tabscope.lab.studies.topology.grids import SUITES
from tabscope.lab.studies.topology.tables import by_model, compared, in_words, per_model, rho

_SIGNALS = ("h0_count", "h0_total", "h0_early", "h0_mean", "h1_count", "h1_area", "h1_durable")
_METRICS = ("mar", "bayes_error", "observed_error")
_SCATTERED = ("h1_area", "h0_count", "h0_total", "doubt")
_BASELINES = ("doubt", "input_loops")
_LONGEST_TRAINING_CONTEXT = {"builtin-cell": 1536, "builtin": 4096}
_DEPTH = "Counts are scaled to 12 layers."


def _common(results: pd.DataFrame, suite: str) -> Iterator[Section]:
    yield chance.section(results)
    pooled = tables.correlations(
        results, (*_SIGNALS, *_BASELINES), _METRICS, published.CORRELATIONS.get(suite, {})
    )
    yield Section(
        "Correlations with reliability",
        "Spearman's ρ over all runs. There are two cheap baselines: the model's own confidence, and "
        "the loops in the neighbour graph of the standardised query rows, which need no model.",
        pooled,
        finding=compared("Against MAR", pooled, ("h1_area", "h0_count", *_BASELINES), "mar"),
    )
    yield from oracle_page.sections(results, suite)
    circles = results[results["family"] == "circle"]
    paper = published.CIRCLE_WITH_LEVEL.get(suite, {})
    names = [(name,) for name in (*_SIGNALS, "h1_durable_fraction", *_BASELINES)]
    by_level = by_model(circles, names, lambda rows, name: rho(rows, name, "level"), paper.get)
    shown = ("h1_area", "h0_count", "h0_total", *_BASELINES)
    yield Section(
        "The circle: correlations with the level",
        "The published ones are over levels 0 to 8"
        + ("." if paper else ", as in the study circle."),
        by_level,
        finding=compared("With the level, on the circle", by_level, shown) if paper else "",
    )
    yield Section(
        "The easiest third of the levels against the hardest",
        _DEPTH,
        tables.easy_against_hard(
            results,
            (*_SIGNALS, "h1_durable_fraction", *_METRICS, "doubt"),
            published.EASY_TO_HARD.get(suite, {}),
        ),
    )
    scissors = [plots.scissors(rows, model) for model, rows in per_model(circles)]
    text = "On the circle, the paper finds h1_area and h0_count rising while h0_total falls."
    yield Section("The scissors (the paper's figure 6)", text, figures=scissors)


def _families(results: pd.DataFrame, paper: dict[str, float]) -> Section:
    pairs = (
        *product(("h1_area", "h0_count", *_BASELINES), ["observed_error"]),
        *product(["h1_area"], ("true_error", "excess_error")),
        *(("h0_count", "mar"), ("doubt", "mar")),
        ("h1_peak_layer", "level"),
    )
    keys = [(*pair, family) for pair in pairs for family in results["family"].unique()]

    def reported(name: str, metric: str, family: str) -> float | None:
        return paper.get(family) if (name, metric) == pairs[0] else None

    table = by_model(oracle_page.with_excess(results), keys, rho, reported, within="family")
    finding = ""
    if "swiss_roll" in set(results["family"]):
        finding = compared(
            "On the swiss roll, the negative control, against observed error",
            table,
            ("h1_area", "doubt"),
            *("observed_error", "swiss_roll"),
        )
    return Section(
        "Correlations within each family",
        "The swiss roll has no loop, and is the paper's negative control. The true probabilities' "
        "own error is the observed error of a model that knew them: a descriptor that follows it "
        "follows the noise in the labels.",
        table,
        finding=finding,
    )


def main(results: pd.DataFrame) -> list[Section]:
    """The main suite, with seven of the paper's eight figures."""
    added = [*flagging.sections(results), *readings_page.sections(results, "main")]
    results = tables.at_common_depth(results)
    heat_maps = [
        svg(plots.heat_map, part, dim, xlabel=f"birth layer ({model}, {side})")
        for model, hopf in per_model(results[results["family"] == "hopf"])
        for dim in (1, 0)
        for side, part in zip(("easy", "hard"), tables.thirds(hopf), strict=True)
    ]
    by_level = [svg(plots.easy_and_hard, results, name) for name in ("h1_area", "h0_count")]
    by_level += [plots.along(results, "level", name) for name in ("mar", "bayes_error")]
    peaks = [
        plots.along(rows, "level", "h1_peak_layer", "family") for _, rows in per_model(results)
    ]
    keys = product(("h0_count", "doubt"), ("overconfidence", "wrong_overconfidence"))
    return [
        Section(
            "The families, coloured by true probability (figure 1)",
            "As published, the two hopf rings are not linked, and its score does not follow them.",
            figures=[svg(plots.family, name, height=2.2) for name in results["family"].unique()],
        ),
        *_common(results, "main"),
        _families(results, published.BY_FAMILY),
        Section("Overconfidence", table=by_model(results, keys, rho)),
        Section("Easy against hard, and error by level (figure 3)", _DEPTH, figures=by_level),
        Section("All runs (figure 4)", figures=plots.scatters(results, _SCATTERED)),
        Section(
            "Effect sizes (figure 5)",
            figures=[svg(plots.effect_sizes, results, (*_SIGNALS, "doubt"), width=7.5)],
        ),
        Section(
            "Where loops are born (figure 7)",
            "Peak layers are shares of the depth; each model has one panel of them.",
            figures=[svg(plots.births, results), *peaks],
        ),
        Section("Hopf, easy against hard (figure 8)", figures=heat_maps),
        *added,
    ]


def extreme(results: pd.DataFrame) -> list[Section]:
    """Levels 6 to 8."""
    results = tables.at_common_depth(results)
    scatters = Section("All runs", figures=plots.scatters(results, _SCATTERED))
    solved = Section(
        "Correlations where the model beats chance",
        "Spearman's ρ, without the families and levels that are in round brackets above.",
        tables.correlations(
            chance.solved(results),
            ("h0_count", "h0_total", "h1_area", "doubt"),
            ("mar", "observed_error", "level"),
            {},
        ),
    )
    return [*_common(results, "extreme"), solved, _families(results, {}), scatters]


def _beyond_training(results: pd.DataFrame, suite: str) -> Iterator[Section]:
    """Says so if the suite's context is longer than any that a shipped model was trained on."""
    rows = SUITES[suite].get("rows", (0,))[0]
    times = [
        f"{rows / longest:.1f} times the longest that {model} was trained on"
        for model, longest in _LONGEST_TRAINING_CONTEXT.items()
        if rows > longest and model in set(results["model"])
    ]
    if times:
        yield Section(
            "Beyond the training contexts",
            "The models are given the whole context, as the paper's is. A claim about hidden states "
            "that fails here may fail because no such context was met in training.",
            finding=f"The full preset's context of {rows:,} rows is {tables.joined(times)}.",
        )


def circle(suite: str, results: pd.DataFrame) -> list[Section]:
    """The circle at every level, with as many rows as the suite has."""
    readings = list(readings_page.sections(results, suite))
    results = tables.at_common_depth(results)
    figures = plots.scatters(results, ("h0_total", "h0_count", "h1_durable", "doubt"))
    figures += [plots.along(results, "level", name) for name in ("h1_area", "mar")]
    return [
        *_common(results, suite),
        *_beyond_training(results, suite),
        Section("All runs, and h1_area by level (figure 2)", _DEPTH, figures=figures),
        *readings,
    ]


def scopes(results: pd.DataFrame) -> list[Section]:
    """Each scope against input noise, which rises with the level."""
    results = tables.at_common_depth(results)
    table = by_model(
        results,
        product(("h1_count", "h0_total", "h0_count", "doubt"), results["scope"].unique()),
        lambda rows, name: rho(rows, name, "level"),
        lambda name, scope: published.SCOPES.get(name, {}).get(scope),
        within="scope",
    )
    text = (
        "Spearman's ρ with the level, which sets the input noise. The paper prints h0_total without a "
        "sign, though elsewhere it falls. A model with one token per row has no feature scope."
    )
    shown = ("h1_count", "h0_total", "doubt")
    finding = compared("With input noise, in the query's scope", table, shown, "query")
    figures = [
        plots.along(rows, "level", name, "scope")
        for _, rows in per_model(results)
        for name in ("h1_count", "h0_total")
    ]
    return [
        Section("Correlations with input noise", text, table, finding=finding),
        Section("By level, one row per model", _DEPTH, figures=figures),
    ]


def finetune(results: pd.DataFrame) -> list[Section]:
    """Paired changes."""

    def change(rows: pd.DataFrame, name: str, levels: str) -> str:
        rows = rows[rows["level"] == rows["level"].max()] if levels == "the hardest" else rows
        paired = rows.pivot(index="run", columns="stage", values=name)
        gap = paired["tuned"] - paired["base"]
        p_value = stats.wilcoxon(gap).pvalue if gap.any() else 1.0
        return f"{mean_cell(gap, 4)}, p {p_value:.2g}"

    keys = [(name, "all") for name in (*_METRICS, "doubt")]
    keys += [(name, "the hardest") for name in ("signed_residual", "overconfidence")]
    paper = {name: f"p {p_value}" for name, p_value in published.FINETUNE_P.items()}
    moved = results[results["stage"] == "tuned"].groupby("model", sort=False)["moved"]
    changes = by_model(results, keys, change, lambda name, _: paper.get(name))
    return [
        Section(
            "Tuned less base, by metric and levels",
            "With the Wilcoxon signed-rank p-value. The paper finds no gain.",
            changes,
            [plots.along(rows, "level", "mar", "stage") for _, rows in per_model(results)],
            f"Fine-tuning changes MAR by {in_words(changes.iloc[0])}.",
        ),
        Section(
            "How far the weights moved", "As a share of their length.", moved.agg(["min", "median"])
        ),
    ]
