"""The page that sets topology against a model's distance from the oracle."""

from collections.abc import Sequence

import pandas as pd

from tabscope.lab.studies.sections import Section, bracketed
from tabscope.lab.studies.topology import flagging, plots, tables
from tabscope.lab.studies.topology.flagging import CHEAP
from tabscope.lab.studies.topology.tables import by_model, in_words, joined, label, per_model

PAPER_SIGNS = {"h1_area": 1, "h0_count": 1, "h0_total": -1}

_SETTING = ("family", "level", "n_context", "columns")  # what the draws of one setting share


def _rho(
    runs: pd.DataFrame, signal: str, removed: Sequence[str] = ()
) -> tuple[float, float, float]:
    others = [name for name in removed if name != signal]
    return tables.rho_by_group(runs, [signal, "distance", *others], _SETTING)


def _has_the_papers_sign(signal: str, found: tuple[float, ...]) -> bool:
    return all(PAPER_SIGNS[signal] * end > 0 for end in found[1:])


def _passing(results: pd.DataFrame, removed: Sequence[str]) -> str:
    """For each model, the descriptors whose interval lies on the paper's side of 0."""
    passing = {
        model: [
            name for name in PAPER_SIGNS if _has_the_papers_sign(name, _rho(runs, name, removed))
        ]
        for model, runs in per_model(results)
    }
    return "; ".join(f"{joined(names or ['none'])} in {model}" for model, names in passing.items())


def _correlations(
    results: pd.DataFrame, signals: Sequence[str], removed: Sequence[str]
) -> pd.DataFrame:
    def cell(runs: pd.DataFrame, signal: str) -> str:
        return bracketed(*_rho(runs, signal, removed), digits=2)

    return by_model(results, [(signal,) for signal in signals], cell)


def _failures(results: pd.DataFrame) -> Section:
    """Whether the models fail where the oracle does not."""
    scores = ["distance", "mar", "oracle_mar", "bayes_error", "oracle_bayes_error"]
    varied = [name for name in ("level", "n_context", "nuisance") if name in results]
    varied = [name for name in varied if results[name].nunique() > 1]
    means = results.groupby(["model", *varied], sort=False)[scores].mean()
    ranges = means["distance"].groupby("model", sort=False)
    spans = ranges.min().map("{:.3f}".format) + ranges.max().map(" to {:.3f}".format)
    return Section(
        "The models beside the oracle",
        "The oracle is P(y = 1 | the observed columns), and a model's distance from it is the mean "
        "absolute difference of their probabilities. These are means over the families and draws.",
        means.map("{:.3f}".format).rename(columns=label).rename_axis(index=label),
        [plots.along(results, name, "distance") for name in varied],
        f"The mean distance from the oracle runs from {in_words(spans)}.",
    )


def sections(results: pd.DataFrame, own: Sequence[str] = ()) -> list[Section]:
    """``own`` names further columns of the results, to be shown beside the descriptors."""
    flags = list(flagging.sections(results, flagging.OF_DISTANCE))
    results = tables.at_common_depth(results)
    signals = (*PAPER_SIGNS, *own, *CHEAP, "turnover")
    pooled = _correlations(results, signals, ())

    def within(runs: pd.DataFrame, signal: str) -> str:
        removed = [] if signal == "doubt" else ["doubt"]
        return tables.rho_within(runs, _SETTING, signal, "distance", *removed)

    varying = [(signal,) for signal in signals if signal not in _SETTING]
    return [
        _failures(results),
        Section(
            "What follows the distance",
            "Spearman's ρ over all runs. The paper has h1_area and h0_count rising with error, and "
            "h0_total falling. The intervals resample whole settings, since the draws of one are "
            "alike. Counts are scaled to 12 layers.",
            pooled,
            plots.scatters(results, (*PAPER_SIGNS, *own, *CHEAP[:2]), "distance"),
            f"Descriptors that follow the distance with the paper's sign: {_passing(results, ())}. "
            f"The ρ of h1_area is {in_words(pooled.iloc[0])}; that of 1 − confidence is "
            f"{in_words(pooled.loc[label('doubt')].iloc[0])}.",
        ),
        Section(
            "What is left without the cheap signals",
            "The same ρ, with the confidence, the loops in the inputs, the column count and the "
            "context rows removed. For one of those four, the other three are removed.",
            _correlations(results, signals, CHEAP),
            finding="Descriptors that keep the paper's sign once the cheap signals are removed: "
            f"{_passing(results, CHEAP)}.",
        ),
        Section(
            "Among the draws of one setting",
            "Runs are ranked among those that differ only in their seed, and the confidence is "
            "removed from every other signal.",
            by_model(results, varying, within),
        ),
        *flags,
    ]
