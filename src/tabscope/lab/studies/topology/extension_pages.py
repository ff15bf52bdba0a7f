"""The pages of the studies that go beyond the paper."""

from itertools import product

import pandas as pd

from tabscope.lab.evaluation.statistics import spearman
from tabscope.lab.studies.sections import Section, bracketed
from tabscope.lab.studies.topology import plots, tables
from tabscope.lab.studies.topology.grids import FACTORS, FRESH_SEED
from tabscope.lab.studies.topology.tables import by_model, rho

_DESCRIPTORS = ("h0_count", "h0_total", "h0_early", "h1_count", "h1_area", "h1_durable")
_RIVALS = ("doubt", "cross_validation", "columns", "turnover")
_CONTROLS = {
    "pooled": (),
    "level removed": ("level",),
    "confidence removed": ("doubt",),
    "both removed": ("level", "doubt"),
}


def confounds(results: pd.DataFrame) -> list[Section]:
    """Partial correlations, and each factor of difficulty alone."""
    results = tables.at_common_depth(results)
    suite, signals = results[results["cross_validation"].notna()], (*_DESCRIPTORS, *_RIVALS)

    def partial(rows: pd.DataFrame, signal: str, view: str, metric: str) -> str:
        if view != "within level":
            return rho(rows, signal, metric, *_CONTROLS[view])
        ranks = rows.groupby("level")[[signal, metric]].rank(pct=True)
        return rho(ranks, signal, metric)

    views = ("pooled", "within level", *list(_CONTROLS)[1:])
    found = [
        Section(
            f"Against {tables.label(metric)}",
            "Spearman's ρ. Within level, runs are ranked among those of their own level. Column "
            "count rises with the level, so anything that tracks it will correlate when pooled.",
            by_model(
                suite, product(signals, views), lambda rows, s, v, m=metric: partial(rows, s, v, m)
            ),
        )
        for metric in ("mar", "bayes_error", "observed_error")
    ]
    followed = ("mar", "doubt", "h0_count", "h0_total", "h1_area")
    return [
        *found,
        Section(
            "One factor at a time",
            "From level 0, only the noise, the number of nuisance columns or the warp is raised. "
            "Spearman's ρ with that factor.",
            by_model(results, product(FACTORS, followed), rho),
            [
                plots.along(results.dropna(subset=f), f, name)
                for f in FACTORS
                for name in ("h0_count", "mar")
            ],
        ),
    ]


def _variants(results: pd.DataFrame, title: str, text: str) -> list[Section]:
    keys = list(product(("h0_count", "h0_total", "h1_area"), results["variant"].unique()))

    def table(*controls: str) -> pd.DataFrame:
        return by_model(
            results, keys, lambda rows, name: rho(rows, name, "mar", *controls), within="variant"
        )

    first = results[results["variant"] == results["variant"].iloc[0]]
    return [
        Section(title, f"Spearman's ρ against MAR. {text}", table()),
        Section("The cheap baseline", table=by_model(first, [("doubt", "mar")], rho)),
        Section("The same, with the level and the confidence removed", "", table("level", "doubt")),
    ]


def sensitivity(results: pd.DataFrame) -> list[Section]:
    """Each way of building the complexes."""
    text = "Each variant departs from Euclidean union graphs at k = 4 in one way."
    cavities = tables.at_common_depth(results).dropna(subset="h2_area")

    def cell(rows: pd.DataFrame, family: str, variant: str) -> str:
        own = rows[(rows["family"] == family) & (rows["variant"] == variant)]
        return f"{own['h2_area'].mean():.1f}; ρ {rho(own, 'h2_area', 'mar')}"

    return [
        *_variants(results, "Descriptors under each variant", text),
        Section(
            "Cavities (H2)",
            "The mean h2_area, scaled to 12 layers, and its ρ against MAR. Only the sphere and the "
            "torus enclose a cavity; the other families are the control.",
            by_model(
                cavities, product(cavities["family"].unique(), cavities["variant"].unique()), cell
            ),
        ),
    ]


def _confirmation(fresh: pd.DataFrame) -> Section:
    """The one correlation that was chosen on the other seeds, with its sign."""
    title = "One correlation, tested on fresh seeds"
    if fresh.empty:
        return Section(title, "These results have no fresh seeds. Run the study again to get them.")

    def cell(rows: pd.DataFrame, name: str) -> str:
        found = spearman(*(rows[column] for column in (name, "mar", "level", "doubt")))
        verdict = "confirmed" if found[2] < 0 else "not confirmed"
        return f"{bracketed(*found, digits=2)} on {len(rows)} tasks: {verdict}"

    return Section(
        title,
        "Spearman's ρ against MAR, with the level and the confidence removed. It was singled out as "
        "negative among many, and is confirmed if its interval lies below 0 on these seeds, which "
        "the tables below leave out.",
        by_model(fresh, [("h1_area", "attention over rows")], cell, within="variant"),
    )


def attention(results: pd.DataFrame) -> list[Section]:
    """Attention graphs beside the states."""
    fresh = results["seed"] >= results["seed"].min() + FRESH_SEED
    text = (
        "Over rows, each query row is joined to the four context rows that it weighs most; that "
        "graph has no triangles and a fixed size, so its h0_total and h1_area say the same. Over "
        "features, query rows are joined by how alike their label tokens' weights are."
    )
    return [
        _confirmation(results[fresh]),
        *_variants(results[~fresh], "Descriptors of states and of attention", text),
    ]


def real_tables(results: pd.DataFrame) -> list[Section]:
    """One point per table."""

    def cell(rows: pd.DataFrame, signal: str, view: str) -> str:
        return rho(rows, signal, "observed_error", *_CONTROLS[view])

    keys = list(product((*_DESCRIPTORS, *_RIVALS), ("pooled", "confidence removed")))
    scattered = ("h0_count", "h1_area", "doubt", "cross_validation")
    return [
        Section(
            f"{str(task).capitalize()}: against observed error",
            f"Spearman's ρ over {rows['table'].nunique()} tables, each with as many query rows.",
            by_model(rows, keys, cell),
            plots.scatters(rows, scattered, "observed_error"),
        )
        for task, rows in tables.at_common_depth(results).groupby("task")
    ]
