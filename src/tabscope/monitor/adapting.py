"""Keeping the context current with the labelled rows of earlier windows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.estimation.blend import mixture
from tabscope.estimation.fitted_context import FittedContext
from tabscope.models.reference import Validated
from tabscope.monitor.history import History
from tabscope.monitor.window import Adaptation
from tabscope.tables.labels import is_real

MOST_ROWS, _MOST_WINDOWS = 2000, 100
_FEWEST_NEW = 100  # whole windows count as new until they have this many labelled rows
_MOST_WEIGHT = 0.5  # of the model that reads the new rows alone. All chosen on shifts/dev


def numbered(labels: pd.DataFrame, y: np.ndarray, classes: int, new: list[str]) -> np.ndarray:
    """``y``, with each of the ``new`` classes numbered after those of the reference."""
    place = pd.Index(new, dtype=object).get_indexer(labels["text"])
    return np.where((y < 0) & (place >= 0), classes + place, y) if classes else y


def _read_alone(model: Validated, new: Sample, query: Sample, seed: int) -> Prediction:
    """From the new rows only. A regression learns what its old answers are off by, given them too."""
    if new.classes:
        return model.model.condition(new, seed).predict(query)
    theirs, ours = (model.predictor.predict(side).point for side in (new, query))
    misses = replace(new.with_feature(theirs), y=new.y - theirs)
    found = model.model.condition(misses, seed).predict(query.with_feature(ours))
    return Prediction(found.distribution + ours[:, None], found.point + ours)


@dataclass(frozen=True)
class RecentRows:
    """Labelled rows, the oldest first. The last ``new`` of them show how things now are."""

    x: np.ndarray
    labels: pd.DataFrame
    new: int
    faults: list[str]  # the columns that were broken in the last of their windows

    @classmethod
    def before(cls, history: History, index: int, changed: set[str]) -> "RecentRows | None":
        """The latest labelled rows from before a window, in which these columns have ``changed``.

        A window in which a column was broken that has since been mended would only mislead.
        """
        about = history.about
        x: list[np.ndarray] = []
        labels, faults = [], []
        for window in history.labelled_before(index, _MOST_WINDOWS):
            broken = [column.name for column in window.drift if column.fault]
            if not changed.issuperset(broken):
                continue
            rows = history.rows(window.index)
            known = is_real(rows.labels, about.classify, about.new_labels).to_numpy()
            if rows.x is not None and known.any():
                if not x:
                    faults = broken
                x.append(rows.x[known])
                labels.append(rows.labels[known])
            if sum(map(len, x)) >= MOST_ROWS:
                break
        if not x:
            return None
        totals = np.cumsum([len(part) for part in x])
        new = min(MOST_ROWS, totals[min(len(x) - 1, int(totals.searchsorted(_FEWEST_NEW)))])
        return cls(
            np.vstack(x[::-1])[-MOST_ROWS:], pd.concat(labels[::-1])[-MOST_ROWS:], new, faults
        )

    def predict(self, fitted: FittedContext, query: Sample) -> tuple[Adaptation, Prediction]:
        """What the model predicts once it has these rows. The judge stands in for one that cannot.

        It reads the new rows once beside all the others, marked, and once alone: after a break,
        thousands of old rows can outweigh the mark.
        """
        classes, validated = fitted.context.classes, fitted.adaptable
        y = self.labels["y"].to_numpy()
        model = validated.model
        names = sorted(set(self.labels["text"][y < 0])) if classes else []
        context = fitted.context.with_classes(classes + len(names))
        y = numbered(self.labels, y, classes, names)
        cut = len(y) - self.new
        old = context.extended(self.x[:cut], y[:cut])
        prediction = model.adapt(old, self.x[cut:], y[cut:], fitted.seed).predict(query)
        if len(np.unique(y[cut:])) > 1:
            alone = _read_alone(
                validated,
                context.take(np.arange(0)).extended(self.x[cut:], y[cut:]),
                query,
                fitted.seed,
            )
            weight = _MOST_WEIGHT * self.new / (self.new + _FEWEST_NEW / 2)
            prediction = mixture([prediction, alone], np.array([1 - weight, weight]))
        about = Adaptation(
            model=model.name,
            labels=len(y),
            judged=fitted.audited.model.can_adapt,
            new_classes=names,
            faults=self.faults,
        )
        return about, prediction
