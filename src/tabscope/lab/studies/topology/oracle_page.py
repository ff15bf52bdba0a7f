"""The oracle's scores on a suite's tasks, and what is left of the correlations without them."""

from collections.abc import Iterator

import pandas as pd

from tabscope.lab.studies.figures import curves, svg
from tabscope.lab.studies.sections import Section
from tabscope.lab.studies.topology import published, tables
from tabscope.lab.studies.topology.tables import compared, in_words, label, per_model

_SCORES = ("mar", "bayes_error", "observed_error")
_SIGNALS = ("h0_count", "h0_total", "h1_area", "h1_durable", "doubt", "input_loops")


def with_excess(results: pd.DataFrame) -> pd.DataFrame:
    """The results, with each run's MAR and observed error less the oracle's on the same task."""
    return results.assign(
        excess_mar=results["mar"] - results["oracle_mar"],
        excess_error=results["observed_error"] - results["oracle_observed_error"],
    )


def _easy_and_hard(runs: pd.DataFrame, columns: dict[str, str]) -> dict[tuple[str, str], float]:
    """The means of the ``columns``, which are given by the score that each holds."""
    sides = dict(zip(("easy", "hard"), tables.thirds(runs), strict=True))
    return {
        (label(score), side): part[column].mean()
        for score, column in columns.items()
        for side, part in sides.items()
    }


def _scores(results: pd.DataFrame, suite: str) -> Section:
    tasks = results.drop_duplicates(["family", "level", "seed"])
    paper = published.EASY_TO_HARD.get(suite, {})
    found = {
        "the oracle": _easy_and_hard(tasks, {score: f"oracle_{score}" for score in _SCORES}),
        "the posterior's median": _easy_and_hard(tasks, {"mar": "median_mar"}),
        **{
            model: _easy_and_hard(runs, {score: score for score in _SCORES})
            for model, runs in per_model(results)
        },
    }
    reported = {
        (label(score), side): value
        for score in _SCORES
        for side, value in zip(("easy", "hard"), paper.get(score, ()), strict=False)
    }
    table = pd.DataFrame(found | ({"published, for TabPFN v2": reported} if reported else {}))
    table = table.map("{:.3f}".format, na_action="ignore").fillna("–")
    lines = results.pivot_table("mar", "level", "model", sort=False)
    lines["the oracle"] = tasks.groupby("level")["oracle_mar"].mean()
    hard = (
        table.iloc[1]
        .drop("the posterior's median")
        .rename({"published, for TabPFN v2": "the paper's TabPFN v2"})
    )
    return Section(
        "The oracle's scores",
        "The oracle is P(y = 1 | the observed columns): what a calibrated model would give if it "
        "knew how the task is made. These are means over the easiest and the hardest third of the "
        "levels. Its MAR is 0 where the true probability is a function of the observed columns, as "
        "for hopf and the trefoil. Elsewhere it is no floor: the posterior's median is "
        "overconfident, and has a lower MAR.",
        table,
        [svg(curves, lines, xlabel="level", ylabel="MAR")],
        f"On the hardest third of the levels, MAR is {in_words(hard)}.",
    )


def sections(results: pd.DataFrame, suite: str) -> Iterator[Section]:
    """From a suite's records, with those of its tasks."""
    yield _scores(results, suite)
    metrics = ("mar", "oracle_mar", "excess_mar")
    table = tables.correlations(with_excess(results), _SIGNALS, metrics, {})
    shown = ("h1_area", "h0_count", "doubt", "input_loops")
    yield Section(
        "The task's share of MAR, and the model's",
        "Spearman's ρ over all runs. The oracle's MAR is the task's noise alone. What is left is "
        "a rough measure of the model's share: overconfidence can lower it, and the same mistake adds "
        "less to it where the noise is large. The study oracle-distance has a measure with neither "
        "fault.",
        table,
        finding=compared(
            "Against MAR less the oracle's, which a sign of trouble would rise with",
            table,
            shown,
            "excess_mar",
        ),
    )
