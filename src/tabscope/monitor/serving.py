"""Fixing the predictions that rows are served, which with adapting depend on the labels so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabscope.auditing.verdict import MIN_DISTINCT
from tabscope.core.prediction import Prediction
from tabscope.core.progress import track
from tabscope.core.sample import Sample
from tabscope.monitor import served
from tabscope.monitor.adapting import RecentRows
from tabscope.monitor.assessor import WindowAssessor, in_lots
from tabscope.monitor.batch import Batch
from tabscope.monitor.blocks import Place
from tabscope.monitor.categories import Unseen
from tabscope.monitor.history import History
from tabscope.monitor.rows import NOT_ADAPTED, Rows


@dataclass(frozen=True)
class Serving:
    """``fit`` gives the assessor, and is called only for rows that have no prediction yet."""

    history: History
    fit: Callable[[], WindowAssessor]
    adapts: bool

    def serve(self, batch: Batch, numbers: np.ndarray) -> Rows:
        """A batch's predictions: those that a row was served, if it has come, and otherwise new ones.

        A new adapted prediction is kept until its row comes, since it is that which will be judged.
        """
        history, places = self.history, np.arange(len(numbers))
        shown = numbers if (numbers >= 0).all() else batch.rows.numbers
        rows = batch.rows.only(["key", "id", "prediction"]).with_columns(number=numbers, row=shown)
        rows, has_come = self.as_served(rows)
        rows = batch.predicted(rows, places)
        ahead = places[~has_come]
        if self.adapts and len(ahead):
            unseen = batch.rows.take(ahead).unseen
            fresh = self._adapted(batch.sample.take(ahead), unseen, history.count)
            history.serve_ahead(batch.names(ahead), fresh)
            rows = rows.updated(ahead, fresh)
        return rows

    def as_served(
        self, rows: Rows, columns: Sequence[str] = served.SERVED
    ) -> tuple[Rows, np.ndarray]:
        """The rows with these ``columns`` as the history has them, and marks for those that it has."""
        stored = self.history.rows.numbered(rows.numbers, columns)
        has_come = np.isin(rows.numbers, stored.numbers)
        return rows.updated(np.flatnonzero(has_come), stored), has_come

    def serve_rows(self, window: int | None = None) -> None:
        """Fix the predictions that are still open, in a window or among the rows that wait."""
        before = self.history.count if window is None else window
        for rows in self.history.rows.unserved(Place(window)):
            changes = self._adapted(self.fit().sample(rows), rows.unseen, before)
            given = self.fit().completed(rows).table["prediction"]
            self.history.rows.change(changes.with_columns(number=rows.numbers, prediction=given))

    def _adapted(self, query: Sample, unseen: list[Unseen], index: int) -> Rows:
        """The ``adaptation`` and ``adapted`` of rows of the window ``index``, from those before it."""
        recent, lots = None, in_lots(len(query.x))
        if self.adapts:
            fitted, names = self.fit().fitted, self.fit().queries.columns
            spread_out = query.take(np.arange(0, len(query.x), len(lots)))
            findings = fitted.profile.compare(spread_out).findings
            changed = {names[query.owners[finding.feature]] for finding in findings}
            if index and len(query.x) < MIN_DISTINCT["query"]:  # too few to show it
                changed |= {c.name for c in self.history.window(index - 1).drift if c.changed}
            recent = RecentRows.before(self.history, index, changed)
        if recent is None:
            return Rows.of(adaptation=np.full(len(query.x), NOT_ADAPTED))
        predictions = []
        for own in track(lots, "Adapting"):
            adaptation, prediction = recent.predict(
                fitted, self.fit().preparation, query.take(own), unseen[own[0] : own[-1] + 1]
            )
            predictions.append(prediction)
        number = self.history.add_adaptation(adaptation)
        adapted = served.packed(Prediction.joined(predictions))
        rows = Rows.of(adaptation=np.full(len(adapted), number), adapted=adapted)
        return replace(rows, adaptations={number: adaptation})
