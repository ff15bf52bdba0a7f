"""The verdict: the first rule that holds, with the sentences that explain it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from tabscope.auditing.checks import row_hashes
from tabscope.auditing.limits import Requirement
from tabscope.auditing.skill import Skill
from tabscope.core.errors import counted, quoted
from tabscope.core.results import Verdict, above, amount, title
from tabscope.core.sample import Sample
from tabscope.estimation.estimates import Estimate
from tabscope.estimation.label_free import Z

# With fewer, no interval is narrower than the tolerance.
MIN_DISTINCT = {"context": 30, "query": 20}
_FEW_PATTERNS = 60  # of a context with more, any fair query shows enough

# The chance that a limit is broken, from which a query is degraded and under which the limit holds.
# Without labels the interval is wide whatever the truth, so less is asked of it.
_BROKEN_WITHOUT_LABELS, _BROKEN_WITH_LABELS = 0.7, 0.9
_HOLDS_WITHOUT_LABELS, _HOLDS_WITH_LABELS = 0.3, 0.25
_HALF_HEARD = 10  # with this many labels, each bar is halfway between its two values
_ENOUGH_TO_CLEAR = 30  # labels
_WORTH_OF_A_LABEL = 2.5  # random labels that one asked-for label is as good as


@dataclass(frozen=True)
class Evidence:
    """All that the verdict is drawn from."""

    distinct: dict[str, int]
    skill: Skill
    broken: dict[str, str]  # the columns that the model relies on, and their faults
    requirements: list[Requirement]
    reference: dict[str, float | None]
    estimates: dict[str, Estimate | None]
    differs: bool
    rows: int
    labels: int
    label_spread: float  # the standard deviation of one row's error
    strangers: dict[str, int]  # labels that are no class of the context, and their counts
    earlier_labels: int = 0  # of the queries before this one in a stream


class Decided(NamedTuple):
    """``harms`` are the reasons for ``degraded``, less a broken column that labels show harmless."""

    verdict: Verdict
    reasons: list[str]
    harms: list[str]
    labels_needed: int | None


def distinct_rows(context: Sample, query: Sample) -> dict[str, int]:
    """Copies count once, unless the columns are so coarse that other people share a row's values.

    The labels tell which: those of copies agree.
    """

    def count(rows: np.ndarray) -> int:
        return len(np.unique(row_hashes(rows)))

    ours, theirs = count(context.x), count(query.x)
    if ours < _FEW_PATTERNS and count(np.column_stack([context.x, context.y])) >= 1.25 * ours:
        ours, theirs = len(context.x), len(query.x)
    return {"context": ours, "query": theirs}


def chance_broken(requirement: Requirement, estimate: Estimate) -> float:
    """From the side of the interval that faces the limit. A tolerance also allows for chance."""
    past = above(estimate.value, requirement.limit)
    side = (estimate.value - estimate.low if past > 0 else estimate.high - estimate.value) / Z
    error = np.hypot(side, estimate.chance) + 1e-12
    return float(special.ndtr((-past if requirement.metric.higher_is_better else past) / error))


def _summary(evidence: Evidence, name: str, estimate: Estimate) -> str:
    value, low, high, before = (amount(v, name) for v in (*estimate[:3], evidence.reference[name]))
    if evidence.labels == evidence.rows:
        return (
            f"The {title(name)} on the query's labels is {value}, against {before} on held-out "
            "context rows"
        )
    sources = [counted(evidence.labels, "label")] * bool(evidence.labels)
    sources += ["the labels of earlier windows"] * bool(evidence.earlier_labels)
    given = f"With {' and '.join(sources)}, the" if sources else "The"
    return (
        f"{given} estimated {title(name)} is {value} (90% interval {low} to {high}), against "
        f"{before} on held-out context rows"
    )


def _limit(evidence: Evidence, requirement: Requirement) -> str:
    name, falls = requirement.metric.name, requirement.metric.higher_is_better
    if not requirement.relative:
        return f"{'below' if falls else 'above'} the limit of {amount(requirement.limit, name)}"
    allowed = amount(abs(requirement.limit - (evidence.reference[name] or 0)), name)
    return f"a {'fall' if falls else 'rise'} of more than the {allowed} allowed"


def _labels_needed(evidence: Evidence, requirement: Requirement, estimate: Estimate) -> int | None:
    """Enough for the interval to clear the limit, if the truth is about as far from it as now seems."""
    half = (estimate.high - estimate.low) / 2
    gap = max(abs(estimate.value - requirement.limit), half / 2, 1e-12)
    if (
        requirement is evidence.requirements[0]
        or requirement.metric is evidence.requirements[0].metric
    ):
        total = (
            evidence.label_spread * special.ndtri(_BROKEN_WITH_LABELS) / gap
        ) ** 2 / _WORTH_OF_A_LABEL
    else:  # it rests on the labels of one class
        total = 2 * max(50, evidence.labels)
    more = 10 * int(np.ceil(max(total - evidence.labels, 20) / 10))
    return min(more, evidence.rows - evidence.labels) or None


def _skill_sentence(skill: Skill) -> str:
    score, constant = (amount(value, skill.metric) for value in (skill.score, skill.constant))
    figures = f"{title(skill.metric)} {score} against {constant}"
    if skill.learned:
        return (
            "The model learns this target: it does clearly better than a guess that ignores "
            f"every column ({figures})."
        )
    return (
        "On held-out context rows the model is not clearly better than a guess that ignores every "
        f"column ({figures}), so it has not been shown to learn this target."
    )


def decide(evidence: Evidence) -> Decided:
    """Apply the rules of docs/report.md."""
    found: dict[Verdict, list[str]] = {
        "cannot_assess": [],
        "unreliable": [],
        "degraded": [],
        "uncertain": [],
    }
    for side, least in MIN_DISTINCT.items():
        if (count := evidence.distinct[side]) < least:
            found["cannot_assess"].append(
                f"The {side} has only {counted(count, 'distinct row')}, and a verdict needs {least}."
            )
    found["unreliable"] += [_skill_sentence(evidence.skill)] * (not evidence.skill.learned)
    heard = evidence.labels / (evidence.labels + _HALF_HEARD)
    broken_from = _BROKEN_WITHOUT_LABELS + heard * (_BROKEN_WITH_LABELS - _BROKEN_WITHOUT_LABELS)
    holds_under = _HOLDS_WITHOUT_LABELS + heard * (_HOLDS_WITH_LABELS - _HOLDS_WITHOUT_LABELS)
    found["degraded"] += [
        f"The model relies on {name!r}, which in the query {fault}."
        for name, fault in evidence.broken.items()
    ]
    needed, sound = [], []
    for requirement in evidence.requirements:
        name = requirement.metric.name
        if (estimate := evidence.estimates[name]) is None:
            if not requirement.relative:
                found["uncertain"].append(
                    f"The {title(name)} is undefined on this query, so {requirement} cannot be checked."
                )
            continue
        chance, summary = chance_broken(requirement, estimate), _summary(evidence, name, estimate)
        # A limit that the user set is broken as soon as the estimate is past it, as far as is known.
        bar = broken_from if requirement.relative else 0.5 + heard * (_BROKEN_WITH_LABELS - 0.5)
        suspect = evidence.differs or (
            chance > 0.5
            and bool(evidence.labels or evidence.earlier_labels or not requirement.relative)
        )
        if chance > bar and suspect:
            found["degraded"].append(f"{summary}: {_limit(evidence, requirement)}.")
        elif chance > holds_under and suspect:
            found["uncertain"].append(
                f"{summary}. That may or may not be {_limit(evidence, requirement)}."
            )
            needed.append(_labels_needed(evidence, requirement, estimate) or 0)
        else:
            sound.append(f"{summary}.")
    if strangers := sum(evidence.strangers.values()):
        error, estimate = (
            evidence.requirements[0],
            evidence.estimates[evidence.requirements[0].metric.name],
        )
        share = strangers / (strangers + evidence.labels)
        many = estimate is not None and estimate.value + share * (1 - estimate.value) > error.limit
        (found["uncertain"] if many else sound).append(
            f"{quoted(evidence.strangers)}, in {counted(strangers, 'row')} of the query, is "
            "no class of the context, and "
            "was kept out of the scores. Pass --new-labels placeholder, or --new-labels "
            "class to count it as an error."
        )
    verdict: Verdict = next((name for name, reasons in found.items() if reasons), "reliable")
    labels_needed = max(needed, default=0) or None if verdict == "uncertain" else None
    if labels_needed:
        more = " more" * bool(evidence.labels)
        found["uncertain"].append(f"About {labels_needed:,}{more} labels should settle it.")
    reasons = [reason for reasons in (*found.values(), sound) for reason in reasons]
    reasons += [_skill_sentence(evidence.skill)] * evidence.skill.learned
    limits_hold = len(found["degraded"]) == len(evidence.broken) and not found["uncertain"]
    harms = [] if limits_hold and evidence.labels >= _ENOUGH_TO_CLEAR else found["degraded"]
    return Decided(verdict, list(dict.fromkeys(reasons)), harms, labels_needed)
