"""The backtest's page, on the labels that teams really have and on what each correction earns."""

from collections.abc import Iterator

import pandas as pd

from tabscope.lab.evaluation.corrections import CORRECTIONS, LABELS
from tabscope.lab.evaluation.labelling import ASKED, OF_A_RARE_CLASS
from tabscope.lab.studies.over_tables import (
    has,
    mean_over_tables,
    ratio_over_tables,
    share,
    with_eval_alone,
)
from tabscope.lab.studies.sections import Section

_KINDS = {
    "unlabelled": "no labels",
    "approved": "approved cases only",
    "asked": f"{ASKED} asked for",
}
_SHIFTS = {"large": "real shifts", "unshifted": "no shift"}
_FIGURES = {"covered": "coverage", "miss": "miss", "width": "width"}


def _of_a_rare_class(rows: pd.DataFrame, title: str) -> Iterator[Section]:
    for part, of_part in with_eval_alone(rows).items():
        table = {
            f"{_SHIFTS[str(shift)]}, {label}": {"queries": str(len(own))}
            | {
                f"{metric}: {name}": mean_over_tables(own, own[f"{kind}_{metric}_{figure}"])
                for metric in OF_A_RARE_CLASS
                for figure, name in _FIGURES.items()
            }
            for shift, own in of_part.groupby("shift")
            for kind, label in _KINDS.items()
        }
        noticed = share(of_part["noticed"].notna(), of_part["noticed"] == 1)
        text = (
            "The threshold flags twice the rare class's share of the reference, and the rows under "
            "it are the approved ones. For no shift, the rows of the reference and of the queries "
            f"are dealt out again. The selection was noticed in {noticed} of the queries. The "
            f"asked-for rows held {of_part['positives'].mean():.0f} of the rare class on average."
        )
        yield Section(f"{title}: a rare class, {part}", text, pd.DataFrame(table).T)


def _labels_needed(rows: pd.DataFrame, title: str) -> Section:
    if "needed_verdict" in rows:
        settled = (rows["needed_verdict"] != "uncertain").where(rows["needed_verdict"].notna())
        rows = rows.assign(settled=rows.get("settled", settled).fillna(settled))
    table = {
        f"{'at production size' if shift == 'large' else 'real shifts'}, {task}": {
            "median count": f"{own['labels_needed'].median():.0f}",
            "settled": share(own["settled"].notna(), own["settled"] == 1),
        }
        for (shift, task), own in rows.dropna(subset="settled").groupby(["shift", "task"])
    }
    text = "How often an uncertain query has another verdict once it has the labels it asked for."
    return Section(f"{title}: the count of labels needed", text, pd.DataFrame(table).T)


def _corrections(rows: pd.DataFrame, title: str) -> Section:
    def of(key: str, count: int, kind: str) -> pd.Series:
        return rows[f"without_{key}_{count}_{kind}_score"]

    table = {
        name: {
            f"{metric}, {count} labels": ratio_over_tables(
                rows, of(key, count, kind), of("none", count, kind)
            )
            for kind, metric in (("error", "error"), ("other", "AUC or RMSE"))
            for count in LABELS
            if has(rows, f"without_{key}_{count}_{kind}_score")
        }
        for key, (name, _) in CORRECTIONS.items()
        if key != "none"
    }
    text = (
        f"The interval score without each correction, over that with it, on {len(rows)} queries of "
        f"{rows['table'].nunique()} dev tables. Above 1, the correction helps."
    )
    return Section(f"{title}: each correction taken out", text, pd.DataFrame(table).T)


def sections(rows: pd.DataFrame, model: str) -> Iterator[Section]:
    """Those that one model's records allow."""
    if has(rows, "noticed"):
        yield from _of_a_rare_class(rows.dropna(subset="noticed"), f"{model}, at production size")
    if has(rows, "settled") or has(rows, "needed_verdict"):
        yield _labels_needed(rows[rows["shift"].isin(["large", "real"])], model)
    if has(rows, ablated := "without_none_0_error_score"):
        for (shift, task), own in rows.dropna(subset=ablated).groupby(["shift", "task"]):
            folder = (
                "real shifts" if shift == "real" else f"at production size, {_SHIFTS[str(shift)]}"
            )
            yield _corrections(own, f"{model}, {folder}, {task}")
