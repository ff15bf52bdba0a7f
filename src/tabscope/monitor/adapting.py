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

MOST_ROWS, _MOST_WINDOWS = 2000, 100
_FEWEST_NEW = 100  # whole windows count as new until they have this many labelled rows
_MOST_SAY = 0.5  # of the model that reads the new rows alone. All chosen on shifts/dev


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
class Lesson:
    """Labelled rows, the oldest first. The last ``new`` of them show how things now are."""

    x: np.ndarray
    labels: pd.DataFrame
    new: int
    faults: list[str]  # the columns that were broken in the last of their windows

    @classmethod
    def before(cls, history: History, index: int, changed: set[str]) -> "Lesson | None":
        """The latest of the windows before this one, whose ``changed`` columns are these.

        A window in which a column was broken that has since been mended would only mislead.
        """
        x, labels, faults, about = list[np.ndarray](), [], list[str](), history.about
        only_known = about.setup["classes"] and about.new_labels != "class"
        for entry in history.labelled_before(index, _MOST_WINDOWS):
            broken = [column.name for column in entry.judged.drift if column.fault]
            if not changed.issuperset(broken):
                continue
            rows = history.rows(entry.judged.index)
            y = rows.labels["y"].to_numpy()
            known = y >= 0 if only_known else ~np.isnan(y)
            if rows.x is not None and known.any():
                faults = faults if x else broken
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

    def applied(self, fitted: FittedContext, query: Sample) -> tuple[Adaptation, Prediction]:
        """What the model predicts once it has these rows. The judge stands in for one that cannot.

        It reads the new rows once beside all the others, marked, and once alone: after a break,
        thousands of old rows can outweigh the mark.
        """
        own, classes = fitted.audited.model.can_adapt, fitted.context.classes
        validated, y = fitted.adaptable, self.labels["y"].to_numpy()
        model = validated.model
        names = sorted(set(self.labels["text"][y < 0])) if classes else []
        context = fitted.context.with_classes(classes + len(names))
        y, cut = numbered(self.labels, y, classes, names), len(y) - self.new
        old = context.extended(self.x[:cut], y[:cut])
        prediction = model.adapt(old, self.x[cut:], y[cut:], fitted.seed).predict(query)
        if len(np.unique(y[cut:])) > 1:
            alone = _read_alone(
                validated,
                context.take(np.arange(0)).extended(self.x[cut:], y[cut:]),
                query,
                fitted.seed,
            )
            say = _MOST_SAY * self.new / (self.new + _FEWEST_NEW / 2)
            prediction = mixture([prediction, alone], np.array([1 - say, say]))
        # The metrics and their limits are those of the reference's classes.
        about = Adaptation(
            model=model.name,
            labels=len(y),
            judged=own and not names,
            new_classes=names,
            faults=self.faults,
        )
        return about, prediction
