"""All the reasons of an audit, in the order in which a reader should meet them."""

from tabscope.auditing.verdict import Judgement
from tabscope.core.audit_schema import Challenger, Reason
from tabscope.core.results import Flag
from tabscope.report.deciding import led_by
from tabscope.report.flags import FLATTERING, as_reasons

_EARLY = (
    *FLATTERING,
    "respelt_category",
    "respelt_in_sample",
)  # the last two may be why the predictions have changed


def ordered_reasons(
    judgement: Judgement,
    deciding: str,
    stretches: list[Reason],
    flags: list[Flag],
    challengers: list[Challenger],
) -> list[Reason]:
    """The verdict's reasons and then the flags, but whatever flatters the audit is near the top.

    So are faults in ``stretches`` that did not decide the verdict.
    """
    flagged = as_reasons(flags)
    early = [reason for reason in flagged if reason.code in _EARLY]
    first = 0 if judgement.verdict == "reliable" else 1
    own = led_by(judgement.reasons, deciding)
    reasons = [*own[:first], *early, *stretches, *own[first:]]
    if better := [challenger for challenger in challengers if challenger.better]:
        best = min(better, key=lambda challenger: challenger.error)
        reasons.append(Reason.of("better_challenger", name=best.name))
    return reasons + [reason for reason in flagged if reason not in early]
