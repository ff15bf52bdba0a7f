"""The backtest's page: real shifts first, then simulated ones. Intervals are over tables."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from tabscope.lab.evaluation import fitting
from tabscope.lab.evaluation.ablation import MEASURES
from tabscope.lab.evaluation.backtest import BUDGETS, OTHER_METRICS, RIVALS
from tabscope.lab.evaluation.shifts import FAULTS, POOLED
from tabscope.lab.studies import backtest_labels_page
from tabscope.lab.studies.figures import svg
from tabscope.lab.studies.over_tables import (
    has,
    mean_over_tables,
    per_table,
    ratio_over_tables,
    share,
    table_over_tables,
    with_eval_alone,
)
from tabscope.lab.studies.sections import Section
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


def _misses(rows: pd.DataFrame) -> dict[str, pd.Series]:
    top = 1 if rows["task"].iloc[0] == "classification" else None
    present = [name for name in _NAMES if has(rows, name)]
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
    parts = with_eval_alone(rows)
    misses = _misses(rows)
    table = table_over_tables(parts, {_NAMES[name]: miss for name, miss in misses.items()})
    for part, own in parts.items():
        rivals = [name for name in misses if name in RIVALS and has(own, name)]
        best = min(rivals, key=lambda name: per_table(own, misses[name]).mean())
        ours = misses["estimate"]
        table.loc["tabscope over the best rival", part] = ratio_over_tables(own, ours, misses[best])
        if "nannyml" in rivals:
            ours, theirs = ours.where(own["nannyml"].notna()), misses["nannyml"]
            table.loc["tabscope over NannyML", part] = ratio_over_tables(own, ours, theirs)
    pictures = [
        svg(_scatter, rows, n, label, height=3.4)
        for n, label in (("estimate", "without labels"), ("30_value", "with 30 labels"))
        if n in rows
    ]
    tables = rows["table"].nunique()
    text = f"Mean absolute error of each estimate, on {len(rows)} queries of {tables} tables."
    if rows["task"].iloc[0] == "regression":
        text += " Errors are divided by a constant guess's."
    yield Section(f"{title}: without labels", text, table, pictures)
    values = _interval(rows) | {"coverage of every metric's": rows["metrics_covered"]}
    text = "Each table's interval was fitted without it."
    yield Section(f"{title}: the 90% interval", text, table_over_tables(parts, values))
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
        if has(rows, column)
    }
    if others:
        text = "Mean absolute error: of the rarer of two classes, or the mean over more."
        yield Section(f"{title}: AUC and F1", text, table_over_tables(parts, others))
    yield from _labelled(rows, parts, title)


def _with_labels(rows: pd.DataFrame, key: str) -> dict[str, str]:
    """How the estimate does with the labels whose columns start with ``key``."""
    miss, random = (rows[f"{key}_value"] - rows["truth"]).abs(), rows[f"{key}_random_miss"]
    interval = _interval(rows, f"{key}_")
    return {
        "error": mean_over_tables(rows, miss),
        "of random labels": mean_over_tables(rows, random),
        "ratio": ratio_over_tables(rows, miss, random),
        "coverage": mean_over_tables(rows, interval["coverage"], 2),
        "width": mean_over_tables(rows, interval["width"]),
        "every metric's coverage": mean_over_tables(rows, rows[f"{key}_metrics_covered"], 2),
    }


def _repair(rows: pd.DataFrame) -> dict[str, str]:
    harmed, harmless = harm(rows)
    gain = rows["unrepaired"] - rows["repaired"]
    rise = rows["unrepaired"] - rows["cross_validation"]
    return {
        "share of the harm removed": ratio_over_tables(rows[harmed], gain, rise),
        "cost where there was none": mean_over_tables(rows[harmless], -gain),
    }


def _labelled(rows: pd.DataFrame, parts: dict[str, pd.DataFrame], title: str) -> Iterator[Section]:
    names = {str(n): f"{n} asked for" for n in BUDGETS} | {"riskiest": "the 30 riskiest rows"}
    for part, own in parts.items():
        table = {names[key]: _with_labels(own, key) for key in names if has(own, f"{key}_value")}
        if table:
            yield Section(f"{title}: with labels, {part}", table=pd.DataFrame(table).T)
    if has(rows, "repaired"):
        repairs = pd.DataFrame({part: _repair(own) for part, own in parts.items()})
        yield Section(
            f"{title}: repair with 50 labels", "Scored on the query's other rows.", repairs
        )


def _verdicts(parts: dict[str, tuple[pd.DataFrame, str]], title: str, text: str = "") -> Section:
    table = {}
    for name, (rows, column) in parts.items():
        if has(rows, column):
            verdicts = rows[column].dropna()
            shares = {verdict: f"{(verdicts == verdict).mean():.1%}" for verdict in _VERDICTS}
            table[name] = {"queries": str(len(verdicts))} | shares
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


def _summary(rows: pd.DataFrame, title: str) -> Iterator[Section]:
    """The interval and the verdict without labels, by the metrics that the verdict watches."""
    parts = with_eval_alone(rows)
    for task, own in rows.groupby("task"):
        misses, interval = _misses(own), _interval(own)
        values = {
            f"miss: {_NAMES[name]}": misses[name]
            for name in ("estimate", "nannyml", "cross_validation")
            if name in misses
        }
        values |= interval | {"coverage of the watched metrics": own["watched_covered"]}
        own_parts = {
            part: all_tasks[all_tasks["task"] == task] for part, all_tasks in parts.items()
        }
        table = table_over_tables(own_parts, values)
        for part in table if "nannyml" in misses else []:
            ours = misses["estimate"].where(own["nannyml"].notna())
            table.loc["tabscope over NannyML", part] = ratio_over_tables(
                own_parts[part], ours, misses["nannyml"]
            )
        text = f"On {len(own)} queries of {own['table'].nunique()} tables."
        figures = table.iloc[:, 0]
        finding = (
            f"The estimate misses by {figures['miss: tabscope']}. Its interval is "
            f"{figures['width']} wide, and covers {figures['coverage of the watched metrics']} of "
            "the watched metrics."
        )
        yield Section(f"{title}, {task}: in brief", text, table, finding=finding)
    text = (
        "A query's harm is its worst true change among the watched metrics, in units of their "
        "tolerances. It is harmed from 2, and harmless under 0.4."
    )
    verdicts = pd.DataFrame({part: _by_harm(own) for part, own in parts.items()})
    uncertain, cleared = verdicts.iloc[:, 0][
        ["queries called uncertain", "harmed, called reliable"]
    ]
    finding = f"Of the queries, {uncertain} are uncertain. Of the harmed, {cleared} are reliable."
    yield Section(f"{title}: verdicts by harm", text, verdicts, finding=finding)


def _by_harm(rows: pd.DataFrame) -> dict[str, str]:
    harm, verdict = rows["harm"], rows["verdict"]
    return {
        "queries called uncertain": share(harm.notna(), verdict == "uncertain"),
        "harmless, called reliable": share(harm < 0.4, verdict == "reliable"),
        "harmless, called degraded": share(harm < 0.4, verdict == "degraded"),
        "harmed, called reliable": share(harm >= 2, verdict == "reliable"),
        "reliable, with a limit in truth broken": share(verdict == "reliable", harm > 1),
    }


def _ablation(rows: pd.DataFrame, title: str) -> Section:
    """The interval is fitted again with each measure in the place of the columns' drift, on other tables."""
    fold, scores = pd.factorize(rows["table"], sort=True)[0] % 5, {}
    power = 1 if rows["task"].iloc[0] == "classification" else 0.5  # as for the drift
    measures = [name for name in MEASURES if name in rows]
    for name in (*measures, None):
        own = rows.assign(drift=rows["differs"] * rows[name] ** power if name else 0.0)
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
            "less the first's": mean_over_tables(rows, score - scores[measures[0]]),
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
    table = table_over_tables(kinds, misses).T
    ours, plain = table.iloc[0][["tabscope", "cross-validation"]]
    finding = f"The estimate misses by {ours}, and cross-validation by {plain}. This is a test."
    yield Section(f"{title}: without labels", text, table, finding=finding)
    yield Section(f"{title}: the 90% interval", table=table_over_tables(kinds, _interval(rows)).T)
    shift = rows["shift"]
    harmed, harmless = harm(rows)
    plain = rows[(shift == "none") & (rows["skill"] >= 0.1)]
    parts = {
        "no shift, 10% or more better than a constant": (plain, "verdict"),
        "the same, with 30 labels": (plain, "30_verdict"),
        "a sharp selection that did no harm": (rows[(shift == "selection") & harmless], "verdict"),
        "a column fault that did harm": (rows[shift.isin(FAULTS) & harmed], "verdict"),
        "the most important column rescaled": (rows[shift == "rescaled_top"], "verdict"),
        "the context's labels shuffled": (rows[shift == "shuffled_labels"], "verdict"),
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
    means = figures.groupby(timed["table"]).mean()
    yield Section(f"{title}: windows in time order", "Means over the windows.", means)


def sections(results: pd.DataFrame) -> list[Section]:
    """For each model: real shifts, the ablation, simulated shifts and streams."""
    found: list[Section] = []
    if "tabscope" in results:  # as release 0.1.0 stored them, when every shift was simulated
        results = results.rename(columns={"tabscope": "estimate"}).replace(
            {"split": {"eval": "simulated"}}
        )
    if "rise" in results:  # as release 0.2.0 stored them
        results = results.assign(move=results["rise"], blend=results["estimate"])
    if "reference_rows" not in results:
        results = results.assign(reference_rows=0)
    for model, own in results.groupby("model", sort=False):
        real, streams = own[own["shift"] == "real"], own[own["split"] == "drift"]
        for folder, kind in (("at production size", "large"), ("real shifts", "real")):
            if has(rows := own[own["shift"] == kind], "harm"):
                found += _summary(rows, f"{model}, {folder}")
        found += backtest_labels_page.sections(own, str(model))
        for task, rows in real.groupby("task"):
            found += _real(rows, f"{model}, real shifts, {task}")
            measured = "by_states" in rows and rows["by_states"].notna().all()
            if measured and rows["table"].nunique() >= fitting.MIN_TABLES:
                found.append(_ablation(rows, f"{model}, real shifts, {task}"))
        if len(real):
            found.append(_real_verdicts(real, f"{model}, real shifts"))
        for task, rows in own[own["split"] == "simulated"].groupby("task"):
            found += _simulated(rows, f"{model}, simulated shifts, {task}")
        if len(streams):
            found += _streams(streams, str(model))
    return found
