"""The verdict: the first rule that holds, with the sentences that explain it."""

from dataclasses import dataclass

from tabscope.core.errors import InputError, counted
from tabscope.core.results import Record, amount
from tabscope.reliability.reference import Reference

MIN_DISTINCT = {"context": 30, "query": 20}
SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Limits:
    """How much error is acceptable. ``tolerance`` is a rise in the rate, or a share of the MAE."""

    tolerance: float | None = None
    max_error: float | None = None

    def __post_init__(self) -> None:
        for name in ("tolerance", "max_error"):
            if (value := getattr(self, name)) is not None and not 0 <= value < float("inf"):
                raise InputError(f"{name} must be a number of at least 0, not {value}.")

    def check(self, classify: bool) -> None:
        """Refuse a percentage given in place of a rate."""
        for name in ("tolerance", "max_error"):
            if classify and (value := getattr(self, name) or 0) > 1:
                raise InputError(
                    f"{name} is a rate from 0 to 1: for {value:g}%, give {value / 100:g}."
                )

    def allowed_rise(self, reference: Reference) -> float:
        """How far the estimate may lie above the context's error."""
        if reference.context.classes:
            return 0.05 if self.tolerance is None else self.tolerance
        return reference.error * (0.15 if self.tolerance is None else self.tolerance)


def decide(
    reference: Reference,
    estimate: Record,
    distinct: dict[str, int],
    broken: dict[str, str],
    limits: Limits,
) -> tuple[str, list[str], list[str]]:
    """The verdict, its reasons, and those of them that would alone make it ``degraded``.

    ``broken`` maps columns that the model relies on to their faults.
    """

    def shown(value: float) -> str:
        return amount(value, reference.metric)

    value, before = estimate["value"], reference.error
    kind = "error rate" if reference.context.classes else "mean absolute error"
    summary = (
        f"The estimated {kind} is {shown(value)} (90% interval {shown(estimate['low'])} to "
        f"{shown(estimate['high'])}), against {shown(before)} on held-out context rows"
    )
    allowed = limits.allowed_rise(reference)
    findings: dict[str, list[str]] = {"cannot_assess": [], "unreliable": [], "degraded": []}
    for side, least in MIN_DISTINCT.items():
        if distinct[side] < least:
            findings["cannot_assess"].append(
                f"The {side} has only {counted(distinct[side], 'distinct row')}, and a verdict needs {least}."
            )
    if reference.skill_p_value >= SIGNIFICANCE:
        findings["unreliable"].append(
            "On held-out context rows the model is not clearly better than a guess that ignores "
            f"every column ({kind} {shown(before)} against {shown(reference.constant_error)}), "
            "so it has not been shown to learn this target."
        )
    for name, fault in broken.items():
        findings["degraded"].append(f"The model relies on {name!r}, which in the query {fault}.")
    if rose := value - before > allowed:
        findings["degraded"].append(f"{summary}: a rise of more than the {shown(allowed)} allowed.")
    if limits.max_error is not None and value > limits.max_error:
        findings["degraded"].append(
            f"The estimate of {shown(value)} is above the limit of {shown(limits.max_error)}."
        )
    verdict = next((name for name, found in findings.items() if found), "reliable")
    reasons = [reason for found in findings.values() for reason in found]
    reasons += [] if rose else [f"{summary}."]
    if not findings["unreliable"]:
        reasons.append(
            "The model learns this target: it does clearly better than a guess that ignores every "
            f"column, whose {kind} is {shown(reference.constant_error)}."
        )
    return verdict, reasons, findings["degraded"]
