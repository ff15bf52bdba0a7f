"""The monitor's own sentences: the reasons that only a window has, and notes on what came in."""

from collections import Counter
from collections.abc import Callable

from tabscope.core.errors import counted, quoted
from tabscope.core.results import Record, amount, title
from tabscope.report import faults
from tabscope.report.options import option
from tabscope.report.words import with_interval

WORDED = "worded"  # the code of a reason that was stored as a sentence, and is given as it is

WEIGHTS_CHANGED = (
    "The model's shipped weights have changed. The windows so far keep the estimates that the "
    "earlier ones gave."
)


_LONGEST_NAME = 80


def shortened(name: str) -> str:
    """A user's name for something, less its middle if it would crowd out the rest of a message."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}"


def _input_differs(figures: Record, sides: object) -> str:
    what = quoted(figures["columns"], most=4) or "the model's predictions"
    return f"The window differs from the reference in {what}."


def _too_few_clusters(figures: Record, sides: object) -> str:
    what = "groups" if figures["grouped"] else "stretches of time"
    return (
        f"The test of a window resamples whole {what}, and the reference has only "
        f"{figures['clusters']} held out. That is too few, so a real difference may raise no "
        "input alarm."
    )


def _lasting_rise(figures: Record, sides: object) -> str:
    metric, windows = figures["metric"], figures["windows"]
    whose = "This window's" if windows == 1 else f"Over {counted(windows, 'window')}, the"
    return (
        f"{whose} labels put the {title(metric)} above its limit of "
        f"{amount(figures['limit'], metric)}, by more than chance explains."
    )


def _unpredicted_rows(figures: Record, sides: object) -> str:
    return without_prediction(figures["rows"], "the window")


def segment_name(column: str, segment: str) -> str:
    """A segment in a sentence."""
    return f"{shortened(column)} {shortened(segment)!r}"


def _segment_broken(figures: Record, sides: object) -> str:
    metric, rows, labels = figures["metric"], figures["rows"], figures["labels"]
    score, reference, limit = (amount(figures[n], metric) for n in ("value", "reference", "limit"))
    if labels == rows:
        evidence = f"the {title(metric)} on its {counted(labels, 'label')} is {score}"
    else:
        given = counted(labels, "label") if labels else "no labels"
        evidence = (
            f"the estimated {title(metric)} of its {counted(rows, 'row')}, with {given}, is "
            f"{with_interval(figures, metric)}"
        )
    where = (
        "in the whole reference, to which it is new" if figures["is_new"] else "in the reference"
    )
    said = (
        f"In {segment_name(figures['column'], figures['segment'])}, {evidence}, against {reference} "
        f"{where}: {'below' if figures['at_least'] else 'above'} its limit of {limit}."
    )
    if figures["columns"]:
        said += f" Its rows have changed in {quoted(figures['columns'])}."
    return said


def _segment_broken_column(figures: Record, sides: object) -> str:
    fault = faults.of_column(figures["change"], figures["size"], "reference")
    return (
        f"In {segment_name(figures['column'], figures['segment'])}, the model relies on "
        f"{figures['broken_column']!r}, which {fault}."
    )


def _segment_unpredicted(figures: Record, sides: object) -> str:
    return (
        f"In {segment_name(figures['column'], figures['segment'])}, the model has no usable "
        f"prediction for {figures['missing']:,} of {counted(figures['rows'], 'row')}."
    )


WORDINGS: dict[str, Callable[[Record, object], str]] = {
    "input_differs": _input_differs,
    "too_few_clusters": _too_few_clusters,
    "lasting_rise": _lasting_rise,
    "unpredicted_rows": _unpredicted_rows,
    "segment_broken": _segment_broken,
    "segment_broken_column": _segment_broken_column,
    "segment_unpredicted": _segment_unpredicted,
    WORDED: lambda figures, sides: figures["sentence"],
}


def without_prediction(rows: int, where: str) -> str:
    """On rows whose prediction is missing, or is no probability."""
    return (
        f"The model has no usable prediction for {counted(rows, 'row')} of {where}. They are "
        "kept, with any labels, and are in no score."
    )


def default_window(size: int | str, reference_rows: int) -> str:
    """On a size that the user did not choose."""
    return (
        f"A window has {size:,} rows, which is the default for this reference of "
        f"{reference_rows:,}. A new monitor can be given another with {option('window')}."
    )


def skipped(rows: int, batch: str) -> str:
    """On rows that have come before."""
    return f"Skipped {counted(rows, 'row')} of {batch}, already taken in."


def came_late(rows: int, size: str, period: str) -> str:
    """On rows of a period that had ended."""
    return (
        f"{counted(rows, 'row')} came late for the {size} from {period}, which was assessed again."
    )


def far_off(rows: int, size: str, period: str) -> str:
    """On rows whose date may be mistyped."""
    return (
        f"The {size} from {period} is far from the other rows' dates, and has only "
        f"{counted(rows, 'row')}. Check the year: it ends no window, and waits."
    )


def early_labels(count: int) -> str:
    """On labels that wait for their rows."""
    return f"No row has yet arrived for {counted(count, 'label')}."


def repeated_labels(replaced: int) -> str:
    """On a table of labels that has come before."""
    return (
        f"These labels have come before, and {replaced:,} of them have been replaced since. The "
        f"later ones stand, unless you pass {option('relabel', True)}."
    )


def unknown_labels(labels: Counter[str], classify: bool, new_labels: str | None) -> str:
    """On labels that are no class of the reference, or are words among numbers."""
    fate = "was taken as no label."
    if classify and new_labels == "class":
        fate = "is a new class."
    elif classify and new_labels is None:
        fate = (
            "is no class of the reference, and was kept out of the scores. Pass "
            f"{option('new_labels', 'placeholder')}, or {option('new_labels', 'class')} to count "
            "it as an error."
        )
    return f"{quoted(labels)}, in {counted(labels.total(), 'row')}, {fate}"
