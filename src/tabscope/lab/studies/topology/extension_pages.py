"""The pages of the studies that go beyond the paper."""

from itertools import product

import pandas as pd

from tabscope.lab.evaluation.statistics import spearman
from tabscope.lab.studies.sections import Section, bracketed
from tabscope.lab.studies.topology import oracle_page, plots, tables
from tabscope.lab.studies.topology.grids import FACTORS, FRESH_SEED
from tabscope.lab.studies.topology.tables import by_model, compared, in_words, rho, rho_within

_DESCRIPTORS = ("h0_count", "h0_total", "h0_early", "h1_count", "h1_area", "h1_durable")
_RIVALS = ("doubt", "cross_validation", "columns", "turnover")
_SETTING = ("family", "level")
_WITHIN = (
    "Runs are ranked among those of their own family and level, and the confidence is removed. The "
    "intervals resample those groups."
)
_CONTROLS = {
    "pooled": (),
    "level removed": ("level",),
    "confidence removed": ("doubt",),
    "both removed": ("level", "doubt"),
}


def confounds(results: pd.DataFrame) -> list[Section]:
    """Partial correlations, and each factor of difficulty alone."""
    results = oracle_page.with_excess(tables.at_common_depth(results))
    suite = results[results["cross_validation"].notna()]
    signals = (*_DESCRIPTORS, *_RIVALS, "input_loops")

    def partial(rows: pd.DataFrame, signal: str, view: str, metric: str) -> str:
        if view != "within level":
            return rho(rows, signal, metric, *_CONTROLS[view])
        ranks = rows.groupby("level")[[signal, metric]].rank(pct=True)
        return rho(ranks, signal, metric)

    views = ("pooled", "within level", *list(_CONTROLS)[1:])
    found = []
    for metric in ("mar", "excess_mar", "bayes_error", "observed_error"):
        keys = product(signals, views)
        table = by_model(suite, keys, lambda rows, s, v, m=metric: partial(rows, s, v, m))
        lead = f"Against {tables.label(metric)}, with the level and the confidence removed"
        shown = ("h0_count", "h0_total", "h1_area", "cross_validation")
        section = Section(
            f"Against {tables.label(metric)}",
            "Spearman's ρ. Within level, runs are ranked among those of their own level. Column "
            "count rises with the level, so anything that tracks it will correlate when pooled.",
            table,
            finding=compared(lead, table, shown, "both removed") if "mar" in metric else "",
        )
        found.append(section)
    followed = (
        *("mar", "oracle_mar", "excess_mar"),
        *("doubt", "input_loops", "h0_count", "h0_total", "h1_area"),
    )
    alone = by_model(results, product(FACTORS, followed), rho)
    return [
        *found,
        Section(
            "One factor at a time",
            "From level 0, only the noise, the number of nuisance columns or the warp is raised. "
            "Spearman's ρ with that factor.",
            alone,
            [
                plots.along(results.dropna(subset=f), f, name)
                for f in FACTORS
                for name in ("h0_count", "mar")
            ],
            compared(
                "With the noise alone", alone.swaplevel(), (*followed[:5], "h1_area"), "noise"
            ),
        ),
    ]


def _span(values: pd.Series) -> str:
    return tables.from_to([values.min(), values.max()])


def _variants(results: pd.DataFrame, title: str, text: str) -> list[Section]:
    keys = list(product(("h0_count", "h0_total", "h1_area"), results["variant"].unique()))

    def table(*controls: str) -> pd.DataFrame:
        return by_model(
            results, keys, lambda rows, name: rho(rows, name, "mar", *controls), within="variant"
        )

    def within(rows: pd.DataFrame, name: str) -> str:
        return rho_within(rows, _SETTING, name, "mar", "doubt")

    first = results[results["variant"] == results["variant"].iloc[0]]
    pooled, baseline = table(), by_model(first, [("doubt", "mar")], rho)
    areas = pooled.loc["h1_area"].apply(tables.figures_of)
    finding = (
        f"Over the variants, the ρ of h1_area against MAR is {in_words(areas.apply(_span))}. "
        f"That of 1 − confidence is {in_words(baseline.iloc[0])}."
    )
    return [
        Section(title, f"Spearman's ρ against MAR. {text}", pooled, finding=finding),
        Section("The cheap baseline", table=baseline),
        Section("The same, with the level and the confidence removed", "", table("level", "doubt")),
        Section(
            "The same, within family and level",
            _WITHIN,
            by_model(results, keys, within, within="variant"),
        ),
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

    def within(rows: pd.DataFrame, name: str) -> str:
        return rho_within(rows, _SETTING, name, "mar", "doubt")

    key = [("h1_area", "attention over rows")]
    pooled, apart = (by_model(fresh, key, way, within="variant").iloc[0] for way in (cell, within))
    return Section(
        title,
        "Spearman's ρ of the h1_area of attention over rows against MAR, with the level and the "
        "confidence removed. It was singled out as negative among many, and is confirmed if its "
        "interval lies below 0 on these seeds, which the tables below leave out. A difference between "
        "the families would also confirm it, so the second row ranks runs within family and level.",
        pd.DataFrame({"across families": pooled, "within family and level": apart}).T,
        finding="On fresh seeds, the ρ of the loops of attention against MAR, with the level and the "
        f"confidence removed, is {in_words(pooled.str.partition(' on ')[0])}. Within family and "
        f"level it is {in_words(apart)}.",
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


def unattended(results: pd.DataFrame) -> list[Section]:
    """The loops of attention beside a count that needs no topology."""
    alike = by_model(
        results,
        [("h1_area", "unattended")],
        lambda rows, *names: bracketed(*spearman(*(rows[name] for name in names))),
    )

    def cell(rows: pd.DataFrame, signal: str, metric: str, view: str) -> str:
        if view == "within family and level":
            others = [] if signal == "doubt" else ["doubt"]
            return rho_within(rows, _SETTING, signal, metric, *others)
        return rho(rows, signal, metric, *_CONTROLS[view])

    signals, within = ("h1_area", "unattended", "doubt"), "within family and level"
    keys = product(signals, ("mar", "distance"), ("pooled", "both removed", within))
    table = by_model(results, keys, cell)
    return [
        Section(
            "Loops against unattended rows",
            "Each query row is joined to the four context rows that it weighs most. That graph has "
            "no triangles and a fixed number of edges, so it has one more loop for each further "
            "piece, and a context row that no query row chose is a piece of its own.",
            alike,
            plots.scatters(results, ["unattended"], "h1_area"),
            f"The ρ of the loops with the count of unattended rows is {in_words(alike.iloc[0])}.",
        ),
        Section(
            "Against MAR, and against distance from the oracle",
            f"Spearman's ρ. Both removed are the level and the confidence. In the last view: {_WITHIN}",
            table,
            finding=compared(f"Against MAR, {within}", table, signals, "mar", within),
        ),
    ]


def real_tables(results: pd.DataFrame) -> list[Section]:
    """One point per table."""

    def cell(rows: pd.DataFrame, signal: str, view: str) -> str:
        return rho(rows, signal, "observed_error", *_CONTROLS[view])

    keys = list(product((*_DESCRIPTORS, *_RIVALS), ("pooled", "confidence removed")))
    scattered = ("h0_count", "h1_area", "doubt", "cross_validation")
    sections = []
    for task, rows in tables.at_common_depth(results).groupby("task"):
        table, lead = by_model(rows, keys, cell), f"Against observed error in {task}"
        section = Section(
            f"{str(task).capitalize()}: against observed error",
            f"Spearman's ρ over {rows['table'].nunique()} tables, each with as many query rows.",
            table,
            plots.scatters(rows, scattered, "observed_error"),
            compared(lead, table, scattered, "pooled"),
        )
        sections.append(section)
    return sections
