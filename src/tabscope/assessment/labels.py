"""The one rule for a label that is no class of the context."""

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError, counted, quoted

NEW_LABELS = ("class", "placeholder")


def check_new_labels(new_labels: str | None) -> None:
    """Refuse any other answer."""
    if new_labels not in (None, *NEW_LABELS):
        raise InputError(f"new_labels must be one of {quoted(NEW_LABELS)}.")


def settled(
    found: pd.DataFrame, classify: bool, new_labels: str | None
) -> tuple[np.ndarray, dict[str, int], list[str]]:
    """The labels to score, those that are no class and have not been explained, and notes."""
    check_new_labels(new_labels)
    y = found["y"].to_numpy(float, copy=True)
    strange = (y < 0) if classify else np.isnan(y) & found["text"].notna().to_numpy()
    counts = found["text"][strange].value_counts().to_dict()
    which = f"{quoted(counts)}, in {counted(strange.sum(), 'row')} of the query,"
    if not counts:
        return y, {}, []
    if classify and new_labels == "class":
        return y, {}, [f"{which} is a new class."]
    y[strange] = np.nan
    if classify and new_labels is None:
        return y, counts, []
    return y, {}, [f"{which} was taken as no label."]
