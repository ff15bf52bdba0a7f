"""Whether an audit's repair is worth making, by the metric that decides, and the words for it."""

from tabscope.core.errors import counted
from tabscope.core.results import Record, amount, title
from tabscope.report import words
from tabscope.report.deciding import deciding_metric


def _gains(audit: Record) -> dict[str, Record | None]:
    """By watched metric, the deciding one first. An earlier release measured only the error."""
    repair = audit["repair"]
    known = repair["metrics"] or {repair["metric"]: repair | {"breaks_limit": False}}
    names = [deciding_metric(audit, audit["requirements"]), *repair["metrics"]]
    return {name: known.get(name) for name in names}


def worth_adapting(audit: Record) -> bool:
    """A clear gain in the deciding metric always is; a doubtful one only for a degraded model.

    None is if it would break another limit, or if its effect on one is not known.
    """
    if not audit["repair"]:
        return False
    gains = list(_gains(audit).values())
    harmless = [gain for gain in gains if gain and not gain["breaks_limit"]]
    needed = "gain" if audit["verdict"] == "degraded" else "low"
    return len(harmless) == len(gains) and harmless[0][needed] > 0


def _change(metric: str, gain: Record, where: str = "") -> str:
    before, after = (amount(gain[when], metric) for when in ("before", "after"))
    return f"the {title(metric)}{where} from {before} to {after}"


def _doing(audit: Record) -> str:
    model, labels = audit["repair"]["model"], counted(audit["repair"]["labels"], "label")
    if model == audit["provenance"]["model"]:
        return f"Adapting the model to the {labels}"
    return f"Switching to {words.model_name(model)}, adapted to the {labels},"


def sentence(audit: Record) -> str:
    """What adapting to the query's labels would gain; empty if that was not tried."""
    if not audit["repair"]:
        return ""
    gains, doing = _gains(audit), _doing(audit)
    metric = next(iter(gains))
    gain, known = gains[metric], {name: own for name, own in gains.items() if own}
    if gain and gain["gain"] <= 0:
        before, after = (amount(gain[when], metric) for when in ("before", "after"))
        return (
            f"{doing} would not help: on those rows its {title(metric)} is {after}, against "
            f"{before} now."
        )
    if broken := [name for name, own in known.items() if own["breaks_limit"]]:
        harm = " and ".join(_change(name, known[name]) for name in broken)
        if gain and metric not in broken:
            harm = f"{_change(metric, gain)}, but {harm}"
        return f"{doing} would do harm: on those rows it takes {harm}."
    if gain is None or len(known) < len(gains):
        unknown = " or ".join(f"the {title(name)}" for name in gains if name not in known)
        why = "those rows are too few to show" if audit["repair"]["metrics"] else "it is not known"
        return f"{doing} cannot be advised: {why} what it would do to {unknown}."

    low = amount(gain["low"], metric).removesuffix("%")
    said = (
        f"{doing} takes {_change(metric, gain, ' on those rows')}: a gain of "
        f"{words.change(gain['gain'], metric)} ({low} to {words.change(gain['high'], metric)})"
        + (", which chance could explain." if gain["low"] <= 0 else ".")
    )
    if losses := [_change(name, own) for name, own in known.items() if own["gain"] < 0]:
        said += f" It also takes {' and '.join(losses)}, which the limits allow."
    return said
