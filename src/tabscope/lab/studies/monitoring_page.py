"""The page of the monitor's study. Each table counts equally, and intervals are over tables."""

import pandas as pd
from markupsafe import Markup

from tabscope.lab.studies.backtest_page import harm
from tabscope.lab.studies.figures import curves, svg
from tabscope.lab.studies.over_tables import mean_over_tables, ratio_over_tables
from tabscope.lab.studies.sections import Section

ASKED = 10

_ARMS = {
    "none": "without labels",
    "late": "with all the labels of earlier windows, and none of its own",
    "few": f"with {ASKED} asked-for labels a window",
    "all": "with all labels",
}
_LINES = {
    "truth": "as it is",
    "none_value": "estimate",
    "adapted": "adapting",
    "lightgbm": "LightGBM",
}
_NANNYML = {
    "nannyml_estimated": "NannyML, without labels: CBPE or DLE",
    "nannyml_drift": "NannyML, without labels: drift in any column",
    "nannyml_realised": "NannyML, with all labels",
}
_ABOUT_ALARMS = (
    "A window is harmed if its error rose by 0.10, or its MAE by 30%, and harmless if by under "
    "0.02, or 6%. NannyML's alerts count only on the worse side."
)
_ABOUT_ADAPTING = (
    "The labels of each window arrive before the next one closes. A regression's error is over that "
    "of a constant guess."
)


def _alarms(rows: pd.DataFrame) -> pd.DataFrame:
    alarms = {label: rows[name] == "performance" for name, label in _ARMS.items()}
    alarms["any alarm without labels, input alarms included"] = rows["none"] != "quiet"
    alarms |= {label: rows[name] for name, label in _NANNYML.items() if name in rows}
    table = {}
    for kind, chosen in zip(("harmed", "harmless"), harm(rows), strict=True):
        part = rows[chosen]
        if part.empty:
            continue
        head = f"{kind}: {len(part)} windows of {part['table'].nunique()} tables"
        table[head] = {
            label: f"{mean_over_tables(part, alarm, 2)}; {alarm[chosen].mean():.2f} of the windows"
            for label, alarm in alarms.items()
        }
    return pd.DataFrame(table)


def _adapting(rows: pd.DataFrame) -> pd.DataFrame:
    harmed, harmless = harm(rows)
    rise, later = rows["truth"] - rows["cross_validation"], rows["window"] > 0
    contenders = {"adapted": "adapting", "lightgbm": "LightGBM, refitted"}
    table = {}
    for name in (name for name in contenders if rows[name].notna().any()):
        gain = rows["truth"] - rows[name]
        table[contenders[name]] = {
            "share of the harm removed": ratio_over_tables(rows[harmed], gain, rise),
            "the same, from the second window": ratio_over_tables(rows[harmed & later], gain, rise),
            "error added to harmless windows": mean_over_tables(rows[harmless], -gain),
        }
    return pd.DataFrame(table)


def _alarms_while_adapting(rows: pd.DataFrame) -> pd.DataFrame:
    kinds = zip(("harmed", "harmless"), harm(rows.assign(truth=rows["adapted"])), strict=True)
    alarm = rows["adapting"] == "performance"
    cells = {kind: mean_over_tables(rows[chosen], alarm, 2) for kind, chosen in kinds}
    return pd.DataFrame(cells, ["performance alarms"])


def _timeline(rows: pd.DataFrame) -> Markup:
    """The errors of one table's windows, beside the reference's."""
    lines = rows.set_index("window")[list(_LINES)].rename(columns=_LINES)
    reference, label = rows["cross_validation"].iloc[0], f"window of {rows['table'].iloc[0]}"
    return svg(curves, lines, reference, xlabel=label, ylabel="error", ylim=(0, None))


def sections(results: pd.DataFrame) -> list[Section]:
    """For each model: alarms, then adapting, on all the streams and on each part of them."""
    found = []
    for model, own in results.assign(shift="time").groupby("model", sort=False):
        parts = {"all streams": own}
        if own["split"].nunique() > 1:
            parts |= {f"{split} alone": rows for split, rows in own.groupby("split", sort=False)}
        for part, rows in parts.items():
            title = f"{model}: performance alarms, on {part}"
            alarms = _alarms(rows)
            shares = (f"{cell} ({kind})" for kind, cell in alarms.iloc[:1].T.itertuples())
            finding = f"Without labels, the share that pages is {' and '.join(shares)}."
            found.append(Section(title, _ABOUT_ALARMS, alarms, finding=finding * (rows is own)))
            tasks = {"both tasks": rows} | {f"{task}s": same for task, same in rows.groupby("task")}
            found += [
                Section(f"{model}: adapting, on {part}: {task}", _ABOUT_ADAPTING, _adapting(same))
                for task, same in tasks.items()
            ]
        longest = own["table"].value_counts().index[:2]
        found.append(
            Section(
                f"{model}: alarms while adapting",
                "Before a window's own labels, by the harm that is left in the adapted model.",
                _alarms_while_adapting(own),
                [_timeline(own[own["table"] == table]) for table in longest],
            )
        )
    return found
