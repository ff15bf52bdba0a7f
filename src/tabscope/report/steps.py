"""What to do after an audit."""

from typing import NamedTuple

from tabscope.core.errors import counted, quoted
from tabscope.core.results import Record, title
from tabscope.report import repairs, words
from tabscope.report.deciding import deciding_metric

USUAL_LABELS = 30  # the default of --budget

_MOST_STRETCHES = 2
_SAID_BY_A_STEP = ("mend_column", "labels_needed")
_ADVICE = {
    "reliable": ("Decide whether the error is low enough.", "The verdict does not say that it is."),
    "uncertain": ("Settle what the reasons leave open.", "Then run the audit again."),
    "degraded": ("Do not act on the predictions yet.", "Find the cause, or retrain on rows like these."),
    "unreliable": ("Do not act on the predictions.", "Try more rows, other columns or another model."),
    "cannot_assess": ("Gather more rows.", "Then run the audit again."),
}  # fmt: skip


class Step(NamedTuple):
    """An action, what it should bring, and the commands that do it."""

    action: str
    detail: str
    commands: tuple[str, ...] = ()


def check_predictions(reason_codes: list[Record]) -> list[Step]:
    """The step for broken predictions, if they are among the reasons."""
    if all(reason["code"] != "broken_predictions" for reason in reason_codes):
        return []
    detail = "The fault lies in the job that scores the rows, or in what joins the scores to them."
    return [Step("Check how the predictions were made and stored.", detail)]


def check_stretches(reason_codes: list[Record]) -> list[Step]:
    """A step for each of the first few broken stretches among the reasons."""
    steps = []
    for figures in (r["figures"] for r in reason_codes if r["code"] == "broken_stretch"):
        what = repr(figures["column"]) if figures["column"] else "the predictions"
        rows = f"{figures['first_row']:,} to {figures['last_row']:,}"
        detail = "The other rows do not show this fault, so look at what delivered these."
        steps.append(Step(f"Check {what} in rows {rows}.", detail))
    return steps[:_MOST_STRETCHES]


def _fixable(audit: Record) -> list[Record]:
    return [c for c in audit["attribution"]["columns"] if c["fix"] and c["gain"] is not None]


def _mend(column: Record, audit: Record) -> Step:
    """A column's gain is in the error, so it is only given if that decides."""
    metric, detail = deciding_metric(audit, audit["requirements"]), "Then run the audit again."
    if metric != audit["estimate"]["metric"]:
        detail = f"That should undo what it does to the {title(metric)}. {detail}"
    elif column["gain"] > 0:
        gain = words.change(column["gain"], metric)
        detail = f"That should lower the {title(metric)} by {gain}. {detail}"
    return Step(f"Mend {column['name']!r} in the query: {column['fix']}.", detail)


def _label(audit: Record, count: int, purpose: str) -> Step:
    again = bool(audit["with_labels"])
    sheet = "more.csv" if again else "sheet.csv"
    if words.model_kind(audit["provenance"]) == "estimator":  # the command line cannot load one
        labels = f'[..., "{sheet}"]' if again else f'"{sheet}"'
        commands = (
            f'result.write_to_label("{sheet}", {count})',
            f"tabscope.audit(..., labels={labels})",
        )
    else:
        commands = (
            f"tabscope audit ... --to-label {sheet} --budget {count}",
            f"tabscope audit ... --labels {sheet}",
        )
    return Step(
        f"Label {counted(count, 'more row' if again else 'row')}.",
        f"{purpose} Write the sheet, fill in {audit['target']['name']!r}, and hand it back"
        f"{' with the labels that you have' if again else ''}:",
        commands,
    )


def _advice(audit: Record) -> Step:
    """What the verdict alone calls for."""
    action, detail = _ADVICE[audit["verdict"]]
    metric = deciding_metric(audit, audit["requirements"])
    if audit["verdict"] == "reliable" and metric != audit["estimate"]["metric"]:
        action = f"Decide whether the {title(metric)} is good enough."
    return Step(action, detail)


def next_steps(audit: Record) -> list[Step]:
    """At least one, the most pressing first."""
    verdict, worth_adapting = audit["verdict"], repairs.worth_adapting(audit)
    steps = [_mend(column, audit) for column in _fixable(audit)]
    steps += check_predictions(audit["reason_codes"])
    steps += check_stretches(audit["reason_codes"])
    if needed := audit["labels_needed"]:
        steps.append(_label(audit, needed, "About that many should settle it."))
    if verdict == "degraded" and not steps:
        if broken := [c["name"] for c in audit["attribution"]["columns"] if c["fault"]]:
            steps.append(
                Step(f"Check {quoted(broken, 3)} in the query.", "The fault may be upstream.")
            )
        if audit["labelling"] and not audit["with_labels"]:
            count = min(USUAL_LABELS, audit["rows"]["query"])
            steps.append(_label(audit, count, "They will measure the harm, and may repair it."))
    if verdict in ("unreliable", "cannot_assess") or not (steps or worth_adapting):
        steps.insert(0, _advice(audit))
    if worth_adapting:
        command = "tabscope predict ... --labels LABELS --out predictions.csv"
        steps.append(Step("Repair it with the labels.", repairs.sentence(audit), (command,)))
    return steps


def other_reasons(audit: Record) -> list[str]:
    """The verdict's reasons, less those that only say what a step says."""
    if not audit["reason_codes"]:  # an earlier release stored none
        return list(audit["reasons"])
    pairs = zip(audit["reasons"], audit["reason_codes"], strict=True)
    return [words for words, reason in pairs if reason["code"] not in _SAID_BY_A_STEP]
