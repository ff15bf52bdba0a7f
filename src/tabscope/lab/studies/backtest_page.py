"""The backtest's page: real shifts first, then simulated ones. Intervals are over tables."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from tabscope.lab.evaluation import fitting
from tabscope.lab.evaluation.ablation import MEASURES
from tabscope.lab.evaluation.backtest import BUDGETS, OTHER_METRICS, RIVALS
from tabscope.lab.evaluation.shifts import FAULTS, POOLED
from tabscope.lab.evaluation.statistics import with_interval
from tabscope.lab.studies.figures import svg
from tabscope.lab.studies.sections import Section, bracketed
from tabscope.report.charts import GREY

_NAMES = {
    "estimate": "tabscope",
    "confidence": "average confidence",
    "cross_validation": "cross-validation",
    "confidence_drop": "difference of confidences",
    "nannyml": "NannyML (CBPE or DLE)",
    "atc": "ATC",
    "pape": "PAPE",
    "cot": "COT",
    "em": "class-prior correction (EM)",
    "way_judge": "tabscope's judge alone",
    "way_forest": "tabscope's forest alone",
    "way_linear": "tabscope's linear model alone",
}
_VERDICTS = ("reliable", "uncertain", "degraded", "unreliable")


def per_table(rows: pd.DataFrame, values: pd.Series) -> pd.Series:
    """Each table's mean, with every kind of shift counting equally."""
    values = values[rows.index].astype(float)
    return values.groupby([rows["table"], rows["shift"]]).mean().groupby("table").mean().dropna()


def mean_over_tables(rows: pd.DataFrame, values: pd.Series, digits: int = 3) -> str:
    """With its interval."""
    means = per_table(rows, values)
    return bracketed(*with_interval(means), digits) if len(means) else "–"


def _table(parts: dict[str, pd.DataFrame], values: dict[str, pd.Series]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            part: {n: mean_over_tables(rows, v) for n, v in values.items()}
            for part, rows in parts.items()
            if len(rows)
        }
    )


def ratio_over_tables(rows: pd.DataFrame, part: pd.Series, whole: pd.Series) -> str:
    """One mean over another, with a paired bootstrap interval."""
    both = pd.concat([per_table(rows, part), per_table(rows, whole)], axis=1).dropna().to_numpy()
    if len(both) < 2:
        return f"{both[0, 0] / both[0, 1]:.2f}" if len(both) else "–"
    found = stats.bootstrap(
        tuple(both.T),
        lambda a, b, axis: a.mean(axis) / b.mean(axis),
        paired=True,
        method="percentile",
        n_resamples=2000,
        rng=0,
    )
    return bracketed(
        both[:, 0].mean() / both[:, 1].mean(),
        found.confidence_interval.low,
        found.confidence_interval.high,
        2,
    )


def _misses(rows: pd.DataFrame) -> dict[str, pd.Series]:
    top = 1 if rows["task"].iloc[0] == "classification" else None
    present = [name for name in _NAMES if name in rows and rows[name].notna().any()]
    return {name: (rows[name].clip(0, top) - rows["truth"]).abs() for name in present}


def _interval(rows: pd.DataFrame, prefix: str = "") -> dict[str, pd.Series]:
    low, high, truth = rows[f"{prefix}low"], rows[f"{prefix}high"], rows["truth"]
    covered = ((low - 1e-4 <= truth) & (truth <= high + 1e-4)).where(low.notna())
    return {
        "coverage": covered,
        "width": high - low,
        "interval score": pd.Series(fitting.interval_score(low, high, truth)),
    }


def harm(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Harmed: the error rose by 0.10, or the MAE by 30%. Harmless: by under 0.02, or 6%."""
    rise = rows["truth"] - rows["cross_validation"]
    rise = rise.where(rows["task"] == "classification", rise / rows["cross_validation"] / 3)
    return rise >= 0.1, rise < 0.02


def _scatter(axes: Axes, rows: pd.DataFrame, name: str, label: str) -> None:
    top = rows["truth"].quantile(0.98) * 1.1
    axes.plot([0, top], [0, top], color=GREY, lw=1)
    axes.plot(rows["truth"], rows[name], ".", markersize=4, alpha=0.6)
    axes.set(xlabel="true error", ylabel=label, xlim=(0, top), ylim=(0, top))


def _real(rows: pd.DataFrame, title: str) -> Iterator[Section]:
    parts = {"all tables": rows, "eval alone": rows[rows["split"] == "eval"]}
    misses = _misses(rows)
    table = _table(parts, {_NAMES[name]: miss for name, miss in misses.items()})
    for part, own in parts.items():
        if len(own):
            rivals = [
                name for name in misses if name in RIVALS and misses[name][own.index].notna().any()
            ]
            best = min(rivals, key=lambda name: per_table(own, misses[name]).mean())
            table.loc["tabscope over the best rival", part] = ratio_over_tables(
                own, misses["estimate"], misses[best]
            )
            if "nannyml" in rivals:
                table.loc["tabscope over NannyML", part] = ratio_over_tables(
                    own, misses["estimate"].where(own["nannyml"].notna()), misses["nannyml"]
                )
    pictures = [
        svg(_scatter, rows, n, label, height=3.4)
        for n, label in (("estimate", "without labels"), ("30_value", "with 30 labels"))
        if n in rows
    ]
    scale = " Errors are divided by a constant guess's." * (rows["task"].iloc[0] == "regression")
    tables = rows["table"].nunique()
    text = (
        f"Mean absolute error of each estimate, on {len(rows)} queries of {tables} tables.{scale}"
    )
    yield Section(f"{title}: without labels", text, table, pictures)
    values = _interval(rows) | {"coverage of every metric's": rows["metrics_covered"]}
    yield Section(
        f"{title}: the 90% interval",
        "Each table's interval was fitted without it.",
        _table(parts, values),
    )
    others = {
        f"{metric}: {label}": (rows[column] - rows[f"true_{metric}"])
        .abs()
        .where(rows[metric].notna())
        for metric in OTHER_METRICS
        for label, column in (
            ("tabscope", metric),
            ("NannyML's CBPE", f"nannyml_{metric}"),
            ("cross-validation", f"reference_{metric}"),
        )
        if column in rows and rows[column].notna().any()
    }
    if others:
        text = "Mean absolute error: of the rarer of two classes, or the mean over more."
        yield Section(f"{title}: AUC and F1", text, _table(parts, others))
    yield from _labelled(rows, parts, title)


def _labelled(rows: pd.DataFrame, parts: dict[str, pd.DataFrame], title: str) -> Iterator[Section]:
    for part, own in parts.items():
        table = {}
        for key in (*map(str, BUDGETS), "riskiest"):
            if len(own) and f"{key}_value" in own and own[f"{key}_value"].notna().any():
                miss, random, interval = (
                    (own[f"{key}_value"] - own["truth"]).abs(),
                    own[f"{key}_random_miss"],
                    _interval(own, f"{key}_"),
                )
                table["the 30 riskiest rows" if key == "riskiest" else f"{key} asked for"] = {
                    "error": mean_over_tables(own, miss),
                    "of random labels": mean_over_tables(own, random),
                    "ratio": ratio_over_tables(own, miss, random),
                    "coverage": mean_over_tables(own, interval["coverage"], 2),
                    "width": mean_over_tables(own, interval["width"]),
                    "every metric's coverage": mean_over_tables(
                        own, own[f"{key}_metrics_covered"], 2
                    ),
                }
        if table:
            yield Section(f"{title}: with labels, {part}", table=pd.DataFrame(table).T)
    if "repaired" in rows and rows["repaired"].notna().any():
        (harmed, harmless), gain = harm(rows), rows["unrepaired"] - rows["repaired"]
        table = {
            part: {
                "share of the harm removed": ratio_over_tables(
                    own[harmed[own.index]], gain, own["unrepaired"] - own["cross_validation"]
                ),
                "cost where there was none": mean_over_tables(own[harmless[own.index]], -gain),
            }
            for part, own in parts.items()
            if len(own)
        }
        yield Section(
            f"{title}: repair with 50 labels",
            "Scored on the query's other rows.",
            pd.DataFrame(table),
        )


def _verdicts(parts: dict[str, tuple[pd.DataFrame, str]], title: str, text: str = "") -> Section:
    table = {
        name: {"queries": str(len(own))}
        | {v: f"{(own[column] == v).mean():.1%}" for v in _VERDICTS}
        for name, (rows, column) in parts.items()
        if column in rows and len(own := rows.dropna(subset=column))
    }
    return Section(f"{title}: verdicts", text, pd.DataFrame(table).T)


def _real_verdicts(rows: pd.DataFrame, title: str) -> Section:
    harmed, harmless = harm(rows)
    parts = {
        f"{name}, {labels}{part}": (rows[own & within], column)
        for part, within in (("", rows["split"].notna()), (", eval alone", rows["split"] == "eval"))
        for labels, column in (("no labels", "verdict"), ("30 labels", "30_verdict"))
        for name, own in (("harmed", harmed), ("harmless", harmless), ("all", harmed | ~harmed))
    }
    return _verdicts(parts, title, "Both tasks. " + str(harm.__doc__))


def _ablation(rows: pd.DataFrame, title: str) -> Section:
    """The interval is fitted again with each measure in the separation's place, on other tables."""
    fold, scores = pd.factorize(rows["table"], sort=True)[0] % 5, {}
    for name in (*MEASURES, None):
        own = rows.assign(separation=rows["differs"] * np.sqrt(rows[name]) if name else 0.0)
        scores[name] = pd.Series(np.nan, rows.index)
        for index in np.unique(fold):
            ends = fitting.intervals(own[fold == index], fitting.best_widths(own[fold != index]))
            scores[name][fold == index] = fitting.interval_score(
                *ends, own["truth"][fold == index].to_numpy()
            )
    miss = (rows["estimate"] - rows["truth"]).abs()
    table = {
        MEASURES.get(name or "", "no such measure"): {
            "ρ with the estimate's miss": f"{miss.corr(rows[name], 'spearman'):.2f}"
            if name
            else "–",
            "interval score": mean_over_tables(rows, score),
            "less the shipped one's": mean_over_tables(rows, score - scores["by_states"]),
        }
        for name, score in scores.items()
    }
    return Section(
        f"{title}: does the topology help?", str(_ablation.__doc__), pd.DataFrame(table).T
    )


def _simulated(rows: pd.DataFrame, title: str) -> Iterator[Section]:
    kinds = {
        "the first nine kinds": rows[rows["shift"].isin(POOLED)],
        "column faults": rows[rows["shift"].isin(FAULTS)],
    }
    kinds |= {
        kind: rows[rows["shift"] == kind]
        for kind in (*POOLED, "selection", "two_at_once", "query_label_noise")
    }
    misses = {
        _NAMES[name]: miss for name, miss in _misses(rows).items() if not name.startswith("way_")
    }
    tables = rows["table"].nunique()
    text = (
        f"Mean absolute error of each estimate, on {tables} tables. These are tests, not evidence."
    )
    yield Section(f"{title}: without labels", text, _table(kinds, misses).T)
    yield Section(f"{title}: the 90% interval", table=_table(kinds, _interval(rows)).T)
    plain = rows[(rows["shift"] == "none") & (rows["skill"] >= 0.1)]
    parts = {
        "no shift, 10% or more better than a constant": (plain, "verdict"),
        "the same, with 30 labels": (plain, "30_verdict"),
        "a sharp selection that did no harm": (
            rows[(rows["shift"] == "selection") & harm(rows)[1]],
            "verdict",
        ),
        "a column fault that did harm": (
            rows[rows["shift"].isin(FAULTS) & harm(rows)[0]],
            "verdict",
        ),
        "the most important column rescaled": (rows[rows["shift"] == "rescaled_top"], "verdict"),
        "the context's labels shuffled": (rows[rows["shift"] == "shuffled_labels"], "verdict"),
    }
    yield _verdicts(parts, title)
    named = rows.dropna(subset="named_first").groupby("shift")["named_first"].agg(["size", "mean"])
    gain = mean_over_tables(
        kinds["the first nine kinds"], rows["truth"] - rows["truth_without_flagged"]
    )
    yield Section(
        f"{title}: attribution",
        "How often a column that was tampered with is named first. Dropping the tenth of the rows "
        f"that are flagged lowers the true error by {gain}; dropping rows at random leaves it "
        "unchanged on average.",
        named.set_axis(["queries", "named first"], axis=1).astype(object),
    )


def _streams(rows: pd.DataFrame, title: str) -> Iterator[Section]:
    alarms = {
        "alarm": "tabscope",
        "alarm_ks": "Kolmogorov-Smirnov",
        "alarm_classifier": "classifier",
    }
    order = (
        rows["shift"].map({"time": "in time order", "shuffled_stream": "shuffled"}).rename("rows")
    )
    groups = rows.groupby(["table", order])
    table = groups[list(alarms)].mean().rename(columns=alarms).map("{:.1%}".format)
    text = "The share of windows that alarm, each detector at a false-alarm rate of 5%."
    yield Section(f"{title}: the monitor", text, table.assign(windows=groups.size()))
    timed = rows[rows["shift"] == "time"]
    figures = timed[["cross_validation", "truth", "estimate"]].assign(
        miss=(timed["estimate"] - timed["truth"]).abs(),
        coverage=_interval(timed)["coverage"].astype(float),
    )
    yield Section(
        f"{title}: windows in time order",
        "Means over the windows.",
        figures.groupby(timed["table"]).mean(),
    )


def sections(results: pd.DataFrame) -> list[Section]:
    """For each model: real shifts, the ablation, simulated shifts and streams."""
    found: list[Section] = []
    if "tabscope" in results:  # as release 0.1.0 stored them, when every shift was simulated
        results = results.rename(columns={"tabscope": "estimate"}).replace(
            {"split": {"eval": "simulated"}}
        )
    for model, own in results.groupby("model", sort=False):
        if len(real := own[own["shift"] == "real"]):
            for task, rows in real.groupby("task"):
                found += _real(rows, f"{model}, real shifts, {task}")
                if (
                    rows["table"].nunique() >= fitting.MIN_TABLES
                    and "by_states" in rows
                    and rows["by_states"].notna().all()
                ):
                    found.append(_ablation(rows, f"{model}, real shifts, {task}"))
            found.append(_real_verdicts(real, f"{model}, real shifts"))
        for task, rows in own[own["split"] == "simulated"].groupby("task"):
            found += _simulated(rows, f"{model}, simulated shifts, {task}")
        if len(streams := own[own["split"] == "drift"]):
            found += _streams(streams, str(model))
    return found
