"""The pages that try variants of our own network and sampler."""

import pandas as pd

from tabscope.lab.studies.generalisation import comparison, plots
from tabscope.lab.studies.generalisation.comparison import by_table
from tabscope.lab.studies.generalisation.grids import CONTROL, GEOMETRIES
from tabscope.lab.studies.sections import Section

# The kinds of figure that each benchmark family is, or is made of. No kind is a closed surface.
_KINDS = {
    "circle": {"loop", "link"},
    "hopf": {"link"},
    "hopf_linked": {"link"},
    "trefoil": {"knot"},
    "swiss_roll": {"fold"},
}


def _real_tables(results: pd.DataFrame, text: str) -> Section:
    return comparison.section("On real tables", text, results, CONTROL, plots.dots(results))


def topology_aware(results: pd.DataFrame) -> list[Section]:
    """MAR on the families of kinds that a model never met, and on the rest."""
    tasks, rows = results.dropna(subset="family"), {}
    for model in (name for name in GEOMETRIES if name in set(tasks["model"])):
        families = [family for family, kinds in _KINDS.items() if kinds & set(GEOMETRIES[model])]
        met = tasks["family"].isin(families)
        for side, part in (("never met", tasks[~met]), ("met", tasks[met])):
            means = by_table(part, "mar").mean()
            rows[side, model] = {
                "families": ", ".join(part["family"].unique()),
                CONTROL: means[CONTROL],
                "MAR": means[model],
                **comparison.difference(part, "mar", model, CONTROL),
            }
    table = pd.DataFrame(rows).T.sort_index(level=0, ascending=False, sort_remaining=False)
    return [
        Section(
            "On the benchmark families",
            "A quarter of the tasks lie on random figures of the kinds named. The control takes as "
            "many steps and rows, all from the old tasks. Lower MAR is better. Intervals are over "
            "families and levels, and over seeds.",
            table,
            plots.dots(tasks, "mar"),
            comparison.real_differences(table, "In MAR against the control"),
        ),
        Section("MAR by family", "", tasks.pivot_table("mar", "family", "model", sort=False)),
        _real_tables(results[results["family"].isna()], "What those tasks cost."),
    ]


def looped(results: pd.DataFrame) -> list[Section]:
    """The scores, and what sharing saves."""
    counts = results.groupby("model", sort=False)["parameters"].first()
    shares = (counts / counts[CONTROL]).map("{:.0%}".format)
    return [
        _real_tables(results, "The control has a block of its own for each layer."),
        Section(
            "Size",
            "Balef et al. report a comparable score with 20% of the parameters. Here the cells' "
            "directions and the head are not shared, and no computing is saved. The gate is our "
            "reading of TAFFY's: it scales each pass's update by a function of the mean context token.",
            pd.DataFrame({"parameters": counts.astype(float), "share": shares}),
        ),
    ]


def context_diversity(results: pd.DataFrame) -> list[Section]:
    """Each of TAFFY's two parts, and both."""
    text = (
        "In a diverse context, the rows of a synthetic task come from four environments that shift "
        "or intervene on its features. That is our reading of TAFFY, which reports only both parts "
        "together."
    )
    return [_real_tables(results, text)]
