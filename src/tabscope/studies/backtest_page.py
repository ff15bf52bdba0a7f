"""The backtest's page."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from tabscope.evaluation import fitting
from tabscope.evaluation.backtest import CHEAP, PUBLISHED
from tabscope.evaluation.shifts import POOLED
from tabscope.evaluation.statistics import with_interval
from tabscope.evaluation.trial_signals import GROUPS
from tabscope.reliability.signals import CANDIDATES
from tabscope.report.figures import GREY, svg
from tabscope.report.sections import Section, bracketed

_NAMES = {
    "tabscope": "tabscope",
    "rule": "tabscope's fixed rule",
    "confidence": "average confidence",
    "cross_validation": "cross-validation",
    "confidence_drop": "difference of confidences",
    "nannyml": "NannyML (CBPE or DLE)",
    "atc": "ATC",
    "pape": "PAPE",
    "cot": "COT",
    "em": "class-prior correction (EM)",
}
_ALL = "all shifts"
_REPLAY = ("replay", "replay_drop", "repair")


def per_table(rows: pd.DataFrame, values: pd.Series) -> pd.Series:
    """Each table's mean, with every kind of shift counting equally."""
    return values.groupby([rows["table"], rows["shift"]]).mean().groupby("table").mean().dropna()


def _by_shift(rows: pd.DataFrame, values: dict[str, pd.Series]) -> pd.DataFrame:
    parts = {_ALL: rows["shift"].isin(POOLED)}
    parts |= {kind: rows["shift"] == kind for kind in (*POOLED, "query_label_noise", "time")}
    table = {
        kind: {
            name: bracketed(*with_interval(means))
            if len(means := per_table(rows[own], v[own]))
            else "–"
            for name, v in values.items()
        }
        for kind, own in parts.items()
        if own.any()
    }
    return pd.DataFrame(table)


def _scatter(axes: Axes, rows: pd.DataFrame, name: str) -> None:
    top = rows["truth"].quantile(0.995)
    axes.plot([0, top], [0, top], color=GREY, lw=1)
    axes.plot(rows["truth"], rows[name], ".", markersize=2.5, alpha=0.5)
    axes.set(xlabel="true error", ylabel=_NAMES[name], xlim=(0, top), ylim=(0, top))


def _accuracy(rows: pd.DataFrame, title: str) -> Iterator[Section]:
    rows = rows.assign(rule=fitting.estimated(rows, None)["value"])
    names = [
        n for n in ("tabscope", "rule", *CHEAP, *PUBLISHED) if n in rows and rows[n].notna().any()
    ]
    top = 1 if rows["task"].iloc[0] == "classification" else None
    misses = {_NAMES[n]: (rows[n].clip(0, top) - rows["truth"]).abs() for n in names}
    pooled = rows[rows["shift"].isin(POOLED)]
    yield Section(
        f"{title}: mean absolute error of each estimate",
        f"{pooled['table'].nunique()} tables and {len(pooled):,} queries; intervals are over tables. "
        f"'{_ALL}' leaves out noise in the query's labels alone, which no method without labels can "
        "see, and the tables in time order."
        + " Errors are divided by a constant guess's."
        * (top is None),
        _by_shift(rows, misses),
        [svg(_scatter, pooled, name, height=3.4) for name in ("tabscope", "confidence_drop")],
    )
    ours = per_table(pooled, misses["tabscope"][pooled.index])
    leads = {
        name: bracketed(*with_interval((per_table(pooled, miss[pooled.index]) - ours).dropna()), 4)
        for name, miss in misses.items()
        if name != "tabscope" and miss[pooled.index].notna().any()
    }
    yield Section(
        f"{title}: each rival's error less tabscope's",
        "Paired by table, over all shifts.",
        pd.DataFrame({"difference": leads}),
    )
    intervals: dict[str, pd.Series] = {}
    for name, own in (("tabscope", rows), ("the fixed rule", fitting.estimated(rows, None))):
        covered = (own["low"] <= own["truth"]) & (own["truth"] <= own["high"])
        intervals |= {
            f"{name}: coverage": 1.0 * covered,
            f"{name}: width": own["high"] - own["low"],
        }
    yield Section(
        f"{title}: the 90% interval",
        "The rivals give a point and no interval for their own bias.",
        _by_shift(rows, intervals).T,
    )


def _verdicts(rows: pd.DataFrame, title: str) -> Iterator[Section]:
    plain = rows[rows["shift"] == "none"]
    learnable = rows["table"].isin(plain.loc[plain["skill"] >= 0.1, "table"])
    rise = rows["truth"] - rows["table"].map(plain.groupby("table")["truth"].mean())
    parts = {
        "no shift, every table": rows["shift"] == "none",
        "no shift, 10% or more better than a constant": (rows["shift"] == "none") & learnable,
        "true error up by 0.10 or more": rows["shift"].isin(POOLED)
        & (rise >= 0.1)
        & (rows["shift"] != "label_noise"),
        "context labels shuffled": rows["shift"] == "shuffled_labels",
        "the most important column rescaled": rows["shift"] == "rescaled_top",
    }
    table = {
        name: {"queries": int(own.sum())}
        | {
            v: f"{(rows.loc[own, 'verdict'] == v).mean():.1%}"
            for v in ("reliable", "degraded", "unreliable")
        }
        for name, own in parts.items()
        if own.any()
    }
    yield Section(f"{title}: verdicts", table=pd.DataFrame(table).T)
    named = rows.dropna(subset="named_first").groupby("shift")["named_first"].agg(["size", "mean"])
    pooled = rows[rows["shift"].isin(POOLED)]
    gain = with_interval(per_table(pooled, pooled["truth"] - pooled["truth_without_flagged"]))
    yield Section(
        f"{title}: attribution",
        "How often a column that was tampered with is named first. Dropping the tenth of the rows "
        f"that are flagged lowers the true error by {bracketed(*gain)}; dropping rows at random "
        "leaves it unchanged on average.",
        named.set_axis(["queries", "named first"], axis=1).astype(object),
    )
    if "true_auc" in pooled and pooled["true_auc"].notna().any():
        measures = {
            label: {
                name: bracketed(
                    *with_interval(
                        per_table(
                            pooled, (pooled[f"{prefix}_{name}"] - pooled[f"true_{name}"]).abs()
                        )
                    )
                )
                for name in ("auc", "precision", "recall")
            }
            for label, prefix in (
                ("tabscope", "estimated"),
                ("the model's own probabilities", "raw"),
            )
        }
        text = "Mean absolute error on the two-class tables, for the rarer class at a threshold of 0.5."
        yield Section(f"{title}: AUC, precision and recall", text, pd.DataFrame(measures).T)


def variants(rows: pd.DataFrame) -> dict[str, tuple[list[str], list[str]]]:
    """The candidates and cues of each combiner in the ablation."""
    candidates, cues = list(fitting.WEIGHED), list(fitting.CUES)
    rivals = [name for name in PUBLISHED if name in rows and rows[name].notna().all()]
    cheap = list(CANDIDATES)[:4]
    found = {
        "as shipped, without topology": (candidates, cues),
        "with the descriptors against their reference": (candidates, [*cues, *fitting.TOPOLOGY]),
        **{f"with {name}": (candidates, [*cues, *extra]) for name, extra in GROUPS.items()},
        "with the published estimates": ([*candidates, *rivals], cues),
        "without replay and repair": ([c for c in candidates if c not in _REPLAY], cues),
        "without the probes' cues": (candidates, [c for c in cues if not c.startswith("probe")]),
        "without class shares": (
            [c for c in candidates if not c.startswith("class_")],
            [c for c in cues if "share_" not in c],
        ),
        "the cheap estimates alone": (cheap, []),
        "the cheap estimates with every topological signal": (
            cheap,
            [*fitting.TOPOLOGY, *(c for name in list(GROUPS)[:3] for c in GROUPS[name])],
        ),
    }
    if not rivals:
        del found["with the published estimates"]
    return found


def _ablation(fit_on: pd.DataFrame, scored: pd.DataFrame, title: str) -> Iterator[Section]:
    misses = {}
    for name, (candidates, cues) in variants(fit_on if len(fit_on) else scored).items():
        if len(fit_on):
            parts = [(scored, fitting.fit_combiner(fit_on, candidates, cues))]
        else:
            parts = fitting.cross_fitted(scored, candidates, cues)
        rows = pd.concat(fitting.estimated(*part) for part in parts)
        misses[name] = per_table(rows, (rows["value"] - rows["truth"]).abs())
    first = next(iter(misses.values()))
    table = {
        name: {
            "error": bracketed(*with_interval(m), 4),
            "change": bracketed(*with_interval(m - first), 4),
        }
        for name, m in misses.items()
    }
    where = (
        "fitted on the dev tables and scored on the others"
        if len(fit_on)
        else "cross-validated over tables"
    )
    yield Section(f"{title}: what earns its place", f"Combiners {where}.", pd.DataFrame(table).T)


def _streams(rows: pd.DataFrame, title: str) -> Section:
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
    return Section(f"{title}: the monitor", text, table.assign(windows=groups.size()))


def sections(results: pd.DataFrame) -> list[Section]:
    """For each model and task: accuracy, coverage, verdicts, attribution and the ablation."""
    found: list[Section] = []
    for model, own in results.groupby("model", sort=False):
        for task, rows in own[own["truth"].notna()].groupby("task"):
            title, pooled = f"{model}, {task}", rows[np.isin(rows["shift"], POOLED)]
            fit_on, scored = (pooled[pooled["split"] == split] for split in ("dev", "eval"))
            if len(scored):
                found += _accuracy(rows[rows["split"] != "dev"], title)
                found += _verdicts(rows[rows["split"] == "eval"], title)
                if len(fit_on) or scored["table"].nunique() >= fitting.MIN_TABLES:
                    found += _ablation(fit_on, scored, title)
        if (own["split"] == "drift").any():
            found.append(_streams(own[own["split"] == "drift"], str(model)))
    return found
