"""Every reading of a bar, beside the published figures."""

from collections.abc import Iterator, Sequence
from itertools import product

import pandas as pd

from tabscope.lab.studies.sections import Section
from tabscope.lab.studies.topology import published, tables
from tabscope.lab.studies.topology.readings import COUNTED, DURABLE, EARLY, LENGTHS, Reading, reread

_FIGURES = ("easy to hard", "ρ MAR", "ρ level")


def _signed(rho: float | None) -> str:
    return "–" if rho is None or rho != rho else f"{rho:+.2f}"


def _reported(suite: str, name: str) -> list[str]:
    return [
        tables.from_to(published.EASY_TO_HARD.get(suite, {}).get(name, ())) or "–",
        _signed(published.CORRELATIONS.get(suite, {}).get(name, {}).get("mar")),
        _signed(published.CIRCLE_WITH_LEVEL.get(suite, {}).get(name)),
    ]


def _measured(runs: pd.DataFrame, name: str, reading: Reading) -> list[str]:
    runs = tables.at_common_depth(reread(runs, reading))
    circle = runs[runs["family"] == "circle"]
    return [
        tables.from_to(part[name].mean() for part in tables.thirds(runs)),
        _signed(runs[[name, "mar"]].corr("spearman").to_numpy()[0, 1]),
        _signed(circle[[name, "level"]].corr("spearman").to_numpy()[0, 1]),
    ]


def _table(
    results: pd.DataFrame, suite: str, names: Sequence[str], readings: dict[str, Reading]
) -> pd.DataFrame:
    """For each descriptor, the published row and then one for each reading."""
    models = dict(tables.per_model(results))
    rows = {}
    for name in names:
        rows[name, "published, for TabPFN v2"] = _reported(suite, name) * len(models)
        for words, reading in readings.items():
            rows[name, words] = [
                cell for runs in models.values() for cell in _measured(runs, name, reading)
            ]
    columns = [
        figure if place else f"{model}: {figure}"
        for model in models
        for place, figure in enumerate(_FIGURES)
    ]
    return pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(rows), columns)


def sections(results: pd.DataFrame, suite: str) -> Iterator[Section]:
    """From a suite's records as they are stored. Those of release 0.1.0 lack what it takes."""
    if "h1_spans" not in results or results["h1_spans"].isna().any():
        yield Section(
            "Other readings of a bar",
            "These results do not hold the lengths of their bars. Run the study again to get them.",
        )
        return
    lengths = {length: Reading(length) for length in LENGTHS}
    counts = {f"{a}; {b}": Reading(a, counted=b) for b, a in product(COUNTED, LENGTHS)}
    distinct = {"all bars": Reading()} | {
        words: reading for words, reading in counts.items() if COUNTED[reading.counted]
    }
    durable = {f"{a}; {b}": Reading(a, durable=b) for a, b in product(LENGTHS, DURABLE)}
    early = {words: Reading(early=words) for words in EARLY}
    for title, text, names, readings in (
        (
            "its length",
            "The paper does not say how positions become layers, which bars it counts, or which "
            "are durable. In each table, the first row under the published one is the reading of "
            "the rest of this page. Each model has the means over the easiest and the hardest third "
            "of the levels, scaled to 12 layers, then Spearman's ρ with MAR over all runs, and with "
            "the level on the circle. Rounding an end moves it from an intersection to a layer.",
            ("h0_total", "h1_area"),
            lengths,
        ),
        (
            "which are counted",
            "By layers covered, a bar has no length if it lives in one intersection only.",
            ("h0_count", "h1_count"),
            distinct,
        ),
        ("area per bar", "It does not depend on what is durable.", ("h1_mean",), counts),
        (
            "which are durable",
            "The least length of a durable bar is in the reading's own unit.",
            ("h1_durable", "h1_durable_fraction"),
            durable,
        ),
        (
            "what is early",
            "A bar's persistence is spread over the layers that it covers, or put where it is born.",
            ("h0_early",),
            early,
        ),
    ):
        table = _table(results, suite, names, readings)
        yield Section(f"Other readings of a bar: {title}", text, table)
