"""Which of several labels for one row stands. A later one does, unless it is only a retry."""

from collections.abc import Iterable, Mapping

import pandas as pd

from tabscope.core.errors import counted, quoted
from tabscope.monitor.history import History, Label


def labels_of(written: pd.DataFrame, classify: bool) -> dict[int, Label]:
    """By position, the labels in a frame of ``y`` and ``text``."""
    y = written["y"]
    real = y >= 0 if classify else y.notna()
    given = y.notna() if classify else y.notna() | written["text"].notna()
    rows = zip(written.index[given], y[given], written["text"][given], real[given], strict=True)
    return {at: Label(value if known else None, str(text)) for at, value, text, known in rows}


def merged(earlier: Mapping[str, Label], later: Mapping[str, Label]) -> dict[str, Label]:
    """Two tables that come together. A real label stands against what may be a placeholder."""
    real = {key: label for key, label in earlier.items() if label.y is not None}
    return {**earlier, **later} | {k: real[k] for k in real if k in later and later[k].y is None}


def correct(history: History, labels: Mapping[str, Label]) -> list[str]:
    """Take a table of labels that has not come before. Gives the keys whose label changed."""
    real = history.about.new_labels == "class"
    return [key for key, label in labels.items() if _take(history, key, label, True, real)]


def offer(history: History, labels: Mapping[str, Label], again: Mapping[str, bool]) -> list[str]:
    """Take a batch's own labels, which never bring back one that was overruled.

    A row that has come ``again`` may correct its label. Its first coming may be the retry of a run
    that failed, so it then gives way to a label that is already there.
    """
    real = history.about.new_labels == "class"
    return [
        key
        for key, label in labels.items()
        if not history.is_overruled(key, label) and _take(history, key, label, again[key], real)
    ]


def _take(history: History, key: str, label: Label, replaces: bool, new_is_real: bool) -> bool:
    """What may be a placeholder, such as ``pending``, always gives way to a real label."""
    if standing := history.label(key):
        if standing.meaning == label.meaning:
            return False
        real, was_real = (new_is_real or it.y is not None for it in (label, standing))
        if not (replaces if real == was_real else real):
            history.overrule(key, label)
            return False
        history.overrule(key, standing)
    history.put_label(key, label)
    return True


def remarks(history: History, labels: Iterable[Label]) -> list[str]:
    """A sentence on those that are no class of the reference, if there are any."""
    if not (strange := [label.text for label in labels if label.y is None]):
        return []
    about, fate = history.about, "was taken as no label."
    if about.new_labels == "class":
        fate = "is a new class."
    elif about.setup["classes"] and about.new_labels is None:
        fate = (
            "is no class of the reference, and was kept out of the scores. Pass --new-labels "
            "placeholder, or --new-labels class to count it as an error."
        )
    return [f"{quoted(dict.fromkeys(strange))}, in {counted(len(strange), 'row')}, {fate}"]
