"""The pages of the paper's own suites."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from markupsafe import Markup
from scipy import stats

from tabscope.lab.evaluation.statistics import with_interval
from tabscope.lab.studies.figures import svg
from tabscope.lab.studies.sections import Section, bracketed
from tabscope.lab.studies.topology import chance, flagging, plots, published, readings_page, tables
from tabscope.lab.studies.topology.tables import by_model, rho

_SIGNALS = ("h0_count", "h0_total", "h0_early", "h0_mean", "h1_count", "h1_area", "h1_durable")
_METRICS = ("mar", "bayes_error", "observed_error")
_DEPTH = "Counts are scaled to 12 layers."


def _common(results: pd.DataFrame, suite: str) -> Iterator[Section]:
    yield chance.section(results)
    yield Section(
        "Correlations with reliability",
        "Spearman's ρ over all runs. The model's own confidence is the cheap baseline.",
        tables.correlations(
            results, (*_SIGNALS, "doubt"), _METRICS, published.CORRELATIONS.get(suite, {})
        ),
    )
    circle = results[results["family"] == "circle"]
    paper = published.CIRCLE_WITH_LEVEL.get(suite, {})
    names = [(name,) for name in (*_SIGNALS, "h1_durable_fraction", "doubt")]
    yield Section(
        "The circle: correlations with the level",
        "The published ones are over levels 0 to 8." if paper else "",
        table=by_model(circle, names, lambda rows, name: rho(rows, name, "level"), paper.get),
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
    scissors = [svg(plots.scissors, rows) for _, rows in circle.groupby("model", sort=False)]
    text = "On the circle, the paper finds h1_area and h0_count rising while h0_total falls."
    yield Section("The scissors (the paper's figure 6)", text, figures=scissors)


def _families(results: pd.DataFrame, paper: dict[str, float]) -> Section:
    pairs = (
        *(("h1_area", "observed_error"), ("doubt", "observed_error")),
        *(("h0_count", "mar"), ("doubt", "mar")),
        ("h1_peak_layer", "level"),
    )
    keys = [(*pair, family) for pair in pairs for family in results["family"].unique()]
    return Section(
        "Correlations within each family",
        table=by_model(
            results,
            keys,
            lambda rows, a, b, family: rho(rows[rows["family"] == family], a, b),
            lambda a, _, family: paper.get(family) if a == "h1_area" else None,
        ),
    )


def _scatters(results: pd.DataFrame, names: tuple[str, ...]) -> list[Markup]:
    return [svg(plots.scatter, results, name, "mar") for name in (*names, "doubt")]


def main(results: pd.DataFrame) -> list[Section]:
    """The main suite, with seven of the paper's eight figures."""
    added = [*flagging.sections(results), *readings_page.sections(results, "main")]
    results = tables.at_common_depth(results)
    models = [rows for _, rows in results.groupby("model", sort=False)]
    heat_maps = [
        svg(plots.heat_map, part, dim, f"{rows['model'].iloc[0]}, {side}")
        for rows in models
        for dim in (1, 0)
        for side, part in zip(
            ("easy", "hard"), tables.thirds(rows[rows["family"] == "hopf"]), strict=True
        )
    ]
    by_level = [svg(plots.along, results, "level", name) for name in ("mar", "bayes_error")]
    keys = [
        (name, metric)
        for name in ("h0_count", "doubt")
        for metric in ("overconfidence", "wrong_overconfidence")
    ]
    return [
        Section(
            "The families, coloured by true probability (figure 1)",
            "As published, the two hopf rings are not linked, and its score does not follow them.",
            figures=[svg(plots.family, name, height=2.2) for name in results["family"].unique()],
        ),
        *_common(results, "main"),
        _families(results, published.BY_FAMILY),
        Section("Overconfidence", table=by_model(results, keys, rho)),
        Section(
            "Easy against hard, and error by level (figure 3)",
            _DEPTH,
            figures=[
                *(svg(plots.easy_and_hard, results, n) for n in ("h1_area", "h0_count")),
                *by_level,
            ],
        ),
        Section(
            "All runs (figure 4)", figures=_scatters(results, ("h1_area", "h0_count", "h0_total"))
        ),
        Section(
            "Effect sizes (figure 5)",
            figures=[svg(plots.effect_sizes, results, (*_SIGNALS, "doubt"), width=7.5)],
        ),
        Section(
            "Where loops are born (figure 7)",
            "Peak layers are shares of the depth; each model has one panel of them.",
            figures=[
                svg(plots.births, results),
                *(svg(plots.along, rows, "level", "h1_peak_layer", "family") for rows in models),
            ],
        ),
        Section("Hopf, easy against hard (figure 8)", figures=heat_maps),
        *added,
    ]


def extreme(results: pd.DataFrame) -> list[Section]:
    """Levels 6 to 8."""
    results = tables.at_common_depth(results)
    scatters = Section("All runs", figures=_scatters(results, ("h1_area", "h0_count", "h0_total")))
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


def _circle(suite: str, results: pd.DataFrame) -> list[Section]:
    readings = list(readings_page.sections(results, suite))
    results = tables.at_common_depth(results)
    figures = _scatters(results, ("h0_total", "h0_count", "h1_durable"))
    figures += [svg(plots.along, results, "level", name) for name in ("h1_area", "mar")]
    return [
        *_common(results, suite),
        Section("All runs, and h1_area by level (figure 2)", _DEPTH, figures=figures),
        *readings,
    ]


half, large = partial(_circle, "half"), partial(_circle, "large")


def scopes(results: pd.DataFrame) -> list[Section]:
    """Each scope against input noise, which rises with the level."""
    results = tables.at_common_depth(results)
    keys = [
        (name, scope)
        for name in ("h1_count", "h0_total", "h0_count", "doubt")
        for scope in results["scope"].unique()
    ]
    table = by_model(
        results,
        keys,
        lambda rows, name, scope: rho(rows[rows["scope"] == scope], name, "level"),
        lambda name, scope: published.SCOPES.get(name, {}).get(scope),
    )
    text = (
        "Spearman's ρ with the level, which sets the input noise. The paper prints h0_total without a "
        "sign, though elsewhere it falls. A model with one token per row has no feature scope."
    )
    figures = [
        svg(plots.along, rows, "level", name, "scope")
        for _, rows in results.groupby("model", sort=False)
        for name in ("h1_count", "h0_total")
    ]
    return [
        Section("Correlations with input noise", text, table),
        Section("By level, one row per model", _DEPTH, figures=figures),
    ]


def finetune(results: pd.DataFrame) -> list[Section]:
    """Paired changes."""

    def change(rows: pd.DataFrame, name: str, levels: str) -> str:
        rows = rows[rows["level"] == rows["level"].max()] if levels == "the hardest" else rows
        paired = rows.pivot(index="run", columns="stage", values=name)
        gap = paired["tuned"] - paired["base"]
        p_value = stats.wilcoxon(gap).pvalue if gap.any() else 1.0
        return f"{bracketed(*with_interval(gap), 4)}, p {p_value:.2g}"

    keys = [(name, "all") for name in (*_METRICS, "doubt")]
    keys += [(name, "the hardest") for name in ("signed_residual", "overconfidence")]
    moved = (
        results[results["stage"] == "tuned"]
        .groupby("model", sort=False)["moved"]
        .agg(["min", "median"])
    )
    return [
        Section(
            "Tuned less base, by metric and levels",
            "With the Wilcoxon signed-rank p-value. The paper finds no gain.",
            by_model(
                results,
                keys,
                change,
                lambda name, _: name in published.FINETUNE_P and f"p {published.FINETUNE_P[name]}",
            ),
            [
                svg(plots.along, rows, "level", "mar", "stage")
                for _, rows in results.groupby("model", sort=False)
            ],
        ),
        Section("How far the weights moved", "As a share of their length.", moved),
    ]
