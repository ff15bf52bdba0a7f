"""Keeping the context current with the labelled rows of earlier windows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.estimation.blend import mixture
from tabscope.estimation.fitted_context import FittedContext
from tabscope.models.reference import Validated
from tabscope.monitor.blocks import Place
from tabscope.monitor.categories import Unseen, with_learned_categories
from tabscope.monitor.history import History
from tabscope.monitor.rows import Rows
from tabscope.monitor.window import Adaptation
from tabscope.tables import Preparation
from tabscope.tables.ids import places_of
from tabscope.tables.labels import is_real

MOST_ROWS, _MOST_WINDOWS = 2000, 100
_FEWEST_NEW = 100  # whole windows count as new until they have this many labelled rows
_MOST_WEIGHT = 0.5  # of the model that reads the new rows alone. All chosen on shifts/dev


def numbered(labels: pd.DataFrame, y: np.ndarray, classes: int, new: list[str]) -> np.ndarray:
    """``y``, with each of the ``new`` classes numbered after those of the reference."""
    if not (classes and new):
        return y
    place = places_of(labels["text"].fillna(""), pd.Series(new))
    return np.where((y < 0) & (place >= 0), classes + place, y)


def _corrected(
    model: Validated, new: Sample, query: Sample, answers: np.ndarray, seed: int
) -> Prediction:
    """Learn from the new rows alone what a regression's old ``answers`` are off by.

    Those are its answers for the new rows and then for the query, and are given to it as a feature.
    """
    theirs, ours = np.split(answers, [len(new.y)])
    if model.model.takes_any_columns:
        new, query = new.with_feature(theirs), query.with_feature(ours)
    found = model.model.condition(replace(new, y=new.y - theirs), seed).predict(query)
    return replace(found, distribution=found.distribution + ours[:, None], mean=found.point + ours)


def _last(rows: Rows) -> Rows:
    return rows.take(np.arange(len(rows))[-MOST_ROWS:])


def _last_labelled(history: History, index: int) -> Rows:
    """The last rows of a window that have both a label and their values."""
    about, found = history.about, Rows.joined([])
    for rows in history.rows.parts(Place(index)):
        rows = rows.only(["x", "unseen", "y", "text"]).take(rows.has("x"))
        known = is_real(rows.labels, about.classify, about.new_labels).to_numpy()
        found = _last(Rows.joined([found, rows.take(known)]))
    return found


@dataclass(frozen=True)
class RecentRows:
    """Labelled rows, the oldest first. The last ``new`` of them show how things now are."""

    x: np.ndarray
    unseen: list[Unseen]
    labels: pd.DataFrame
    new: int
    faults: list[str]  # the columns that were broken in the last of their windows

    @classmethod
    def before(cls, history: History, index: int, changed: set[str]) -> "RecentRows | None":
        """The latest labelled rows from before a window, in which these columns have ``changed``.

        A window in which a column was broken that has since been mended would only mislead.
        """
        parts: list[Rows] = []
        faults = []
        for window in history.labelled_before(index, _MOST_WINDOWS):
            broken = [column.name for column in window.drift if column.fault]
            if not changed.issuperset(broken):
                continue
            rows = _last_labelled(history, window.index)
            if len(rows):
                if not parts:
                    faults = broken
                parts.append(rows)
            if sum(map(len, parts)) >= MOST_ROWS:
                break
        if not parts:
            return None
        totals = np.cumsum([len(part) for part in parts])
        new = min(MOST_ROWS, totals[min(len(parts) - 1, int(totals.searchsorted(_FEWEST_NEW)))])
        rows = _last(Rows.joined(parts[::-1]))
        return cls(
            x=rows.matrix("x").copy(),
            unseen=rows.unseen,
            labels=rows.labels,
            new=new,
            faults=faults,
        )

    def predict(
        self,
        fitted: FittedContext,
        preparation: Preparation | None,
        query: Sample,
        unseen: list[Unseen],
    ) -> tuple[Adaptation, Prediction]:
        """What the model predicts once it has these rows. The judge stands in for one that cannot.

        It reads the new rows once beside all the others, marked, and once alone: after a break,
        thousands of old rows can outweigh the mark. ``unseen`` has the query's new categories.
        """
        classes, validated = fitted.context.classes, fitted.adaptable
        model, y = validated.model, self.labels["y"].to_numpy()
        names = sorted(set(self.labels["text"][y < 0])) if classes else []
        y = numbered(self.labels, y, classes, names)
        cut = len(y) - self.new
        context, x, asked = fitted.context.with_classes(classes + len(names)), self.x, query
        if preparation is not None and any(self.unseen):
            context, both = with_learned_categories(
                preparation, context, np.vstack([x, query.x]), self.unseen + unseen, len(y)
            )
            x, asked = both[: len(y)], context.query(both[len(y) :])

        old = context.extended(x[:cut], y[:cut])
        prediction = model.adapt(old, x[cut:], y[cut:], fitted.seed).predict(asked)
        if len(np.unique(y[cut:])) > 1:
            new = context.take(np.arange(0)).extended(x[cut:], y[cut:])
            if classes:
                alone = model.condition(new, fitted.seed).predict(asked)
            else:
                sides = (fitted.context.query(self.x[cut:]), query)
                answers = np.concatenate([validated.predictor.predict(s).point for s in sides])
                alone = _corrected(validated, new, asked, answers, fitted.seed)
            weight = _MOST_WEIGHT * self.new / (self.new + _FEWEST_NEW / 2)
            weights = np.array([1 - weight, weight])
            if prediction.probabilistic:
                prediction = mixture([prediction, alone], weights)
            else:
                prediction = Prediction.of_values(weights @ [prediction.point, alone.point])
        about = Adaptation(
            model=model.name,
            labels=len(y),
            judged=fitted.audited.model.can_adapt,
            new_classes=names,
            faults=self.faults,
        )
        return about, prediction
