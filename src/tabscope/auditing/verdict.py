"""From the limits' states and the faults found to one verdict, with its reasons as data."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from tabscope.auditing.limits import Limit
from tabscope.auditing.skill import Skill
from tabscope.core.audit_schema import LimitState, Reason
from tabscope.core.results import State, Verdict
from tabscope.estimation.asking import Worth
from tabscope.estimation.estimates import Estimate
from tabscope.estimation.label_free import Z
from tabscope.estimation.selection import Selection
from tabscope.estimation.tuning import TUNED
from tabscope.metrics import Metric

# With fewer distinct rows, no interval is narrower than the tolerance.
MIN_DISTINCT = {"context": 30, "query": 20}

_ENOUGH_TO_CLEAR = 30  # labels that can show a fault to be harmless
_FEWEST_ASKED = 20


@dataclass(frozen=True)
class Scores:
    """Each metric on the reference and on a query, and what the query's estimates rest on."""

    reference: dict[str, float | None]
    estimates: dict[str, Estimate | None]
    rows: int
    differs: bool  # whether the query's rows or predictions are not like the reference's
    labels: int
    # What labels can do for a metric, if they are chosen for the listed ones.
    worth: Callable[[Metric, list[Metric]], Worth]
    selection: Selection | None = None
    earlier_labels: int = 0  # of the windows before this one
    unknown_labels: dict[str, int] = field(default_factory=dict)  # no class, with their counts


@dataclass(frozen=True)
class Judgement:
    """The verdict, and all that follows from it. Nothing later judges a limit again."""

    verdict: Verdict
    limits: list[LimitState]
    reasons: list[Reason]  # the most important first
    harms: list[Reason]  # those that should page someone
    labels_needed: int | None
    asked_for: list[Metric]  # those that rows to label are chosen for; none for the error alone


def judge(
    limits: list[Limit],
    scores: Scores,
    skill: Skill,
    distinct_rows: dict[str, int],
    faults: list[Reason],
) -> Judgement:
    """Apply the rules of docs/report.md. ``faults`` are broken predictions and broken columns."""
    too_few = [
        Reason.of("too_few_rows", side=side, rows=distinct_rows[side], least=least)
        for side, least in MIN_DISTINCT.items()
        if distinct_rows[side] < least
    ]
    states = {limit: state for limit in limits if (state := _state(limit, scores))}
    broken = [limit for limit in states if states[limit] == "broken"]
    in_doubt = [limit for limit in states if states[limit] == "in_doubt"]
    unmet = {limit.metric for limit in broken + in_doubt}
    met = {limit.metric: limit for limit in states if limit.metric not in unmet}
    asked_for = list(dict.fromkeys(limit.metric for limit in in_doubt or broken or states))
    if asked_for == [limits[0].metric]:  # rows that stand for all serve the error best
        asked_for = []

    verdict: Verdict = "reliable"
    if too_few:
        verdict = "cannot_assess"
    elif not skill.learned:
        verdict = "unreliable"
    elif faults or broken:
        verdict = "degraded"
    elif in_doubt:
        verdict = "uncertain"

    labels_needed = None
    if verdict == "uncertain":
        labels_needed = max(_labels_needed(limit, scores, asked_for) for limit in in_doubt) or None
    harms = faults + [_limit_reason(limit, "broken", scores) for limit in broken]
    learning = Reason.of(
        "learned" if skill.learned else "not_learned",
        metric=skill.metric,
        score=skill.score,
        constant=skill.constant,
    )
    reasons = too_few if skill.learned else [*too_few, learning]
    reasons += harms
    if unknown := scores.unknown_labels:
        on_unknown = [Reason.of("unknown_labels", labels=list(unknown), rows=sum(unknown.values()))]
    else:
        on_unknown = []
    # Where those labels are the cause of the doubt, they come before it.
    if _unknown_labels_could_break(limits[0], scores):
        reasons += on_unknown
        on_unknown = []
    reasons += [_limit_reason(limit, "in_doubt", scores) for limit in in_doubt]
    if selection := scores.selection:
        figures = {"rows": selection.rows, "end": "highest" if selection.is_above else "lowest"}
        reasons.append(Reason.of("selected_labels", **figures, withheld=selection.is_withheld))
    if labels_needed:
        reasons.append(Reason.of("labels_needed", needed=labels_needed, given=scores.labels))
    reasons += [_limit_reason(limit, "met", scores) for limit in met.values()]
    reasons += on_unknown
    if skill.learned:
        reasons.append(learning)

    if scores.labels >= _ENOUGH_TO_CLEAR and not broken and not in_doubt:
        # The labels show the faults to be harmless, but say nothing of rows without a prediction.
        harms = [fault for fault in faults if fault.figures["change"] == "missing"]
    return Judgement(
        verdict=verdict,
        limits=[_limit_state(limit, state) for limit, state in states.items()],
        reasons=reasons,
        harms=harms,
        labels_needed=labels_needed,
        asked_for=asked_for,
    )


def _state(limit: Limit, scores: Scores) -> State | None:
    """None for a tolerance on a metric that is undefined on this query, which is not watched."""
    state = _state_of_the_estimate(limit, scores)
    if state == "met" and _unknown_labels_could_break(limit, scores):
        return "in_doubt"
    return state


def _state_of_the_estimate(limit: Limit, scores: Scores) -> State | None:
    estimate = scores.estimates[limit.metric.name]
    if estimate is None:
        return None if limit.tolerance else "in_doubt"
    any_labels = bool(scores.labels or scores.earlier_labels)
    return limit.state(estimate, scores.labels, scores.differs, any_labels)


def _unknown_labels_could_break(limit: Limit, scores: Scores) -> bool:
    """Whether the error rate would be past its limit, were those labels of a new class."""
    estimate = scores.estimates[limit.metric.name]
    unknown = sum(scores.unknown_labels.values())
    if not unknown or estimate is None or limit.metric.name != "error_rate":
        return False
    share = unknown / (unknown + scores.labels)
    return estimate.value + share * (1 - estimate.value) > limit.value


def _limit_state(limit: Limit, state: State) -> LimitState:
    return LimitState(
        metric=limit.metric.name,
        limit=limit.value,
        at_least=limit.at_least,
        tolerance=limit.tolerance,
        state=state,
    )


def _limit_reason(limit: Limit, state: State, scores: Scores) -> Reason:
    name = limit.metric.name
    estimate = scores.estimates[name]
    if estimate is None:
        return Reason.of("metric_undefined", metric=name, requirement=str(limit))
    return Reason.of(
        f"limit_{state}",
        **_limit_state(limit, state).model_dump(exclude={"state"}),
        reference=scores.reference[name],
        value=estimate.value,
        low=estimate.low,
        high=estimate.high,
        rows=scores.rows,
        labels=scores.labels,
        earlier_labels=scores.earlier_labels,
    )


def _labels_needed(limit: Limit, scores: Scores, asked_for: list[Metric]) -> int:
    """Enough for the interval to clear the limit, if the truth is about as far from it as now seems.

    It is 0 for a doubt that more labels would not settle.
    """
    estimate = scores.estimates[limit.metric.name]
    if estimate is None or _state_of_the_estimate(limit, scores) != "in_doubt":
        return 0
    if scores.labels == scores.rows:
        return 0
    worth, width = scores.worth(limit.metric, asked_for), estimate.high - estimate.low
    least, reference = TUNED.least_gap * width, scores.reference[limit.metric.name]
    if limit.tolerance and reference is not None:
        least = min(least, TUNED.least_gap_of_tolerance * abs(limit.value - reference))
    gap = max(abs(estimate.value - limit.value), least)
    # Variances: the present one and the one that would settle it, less what no label can take away.
    present = (width / 2 / Z) ** 2
    settling = min(present / 2, (gap / special.ndtri(TUNED.tolerance_broken_from[1])) ** 2)
    present, settling = (own - worth.withheld * present for own in (present, settling))
    if not worth.rows or (settling <= 0 and worth.withheld):
        return 0
    random_labels = worth.spread**2 * (1 / settling - 1 / present) if settling > 0 else 0.0
    needed = max(_FEWEST_ASKED, random_labels / (1 + random_labels / worth.rows))
    step = 10 ** max(1, int(np.log10(needed)) - 1)  # two figures are more than can be known
    return min(step * int(np.ceil(needed / step)), worth.rows, scores.rows - scores.labels)
