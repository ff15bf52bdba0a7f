"""Carrying on a monitor of release 0.1.0 whose reference is prepared in another way today."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabscope.auditing.auditor import Auditor
from tabscope.auditing.inputs import ModelAndContext
from tabscope.core.sample import digest
from tabscope.monitor.assessor import Subject, WindowAssessor
from tabscope.monitor.batch import Released
from tabscope.monitor.history import About
from tabscope.monitor.migrations.released import ReleasedState
from tabscope.monitor.window import Entry
from tabscope.tables import Table, earlier
from tabscope.tables.prepared import Prepared


@dataclass(frozen=True)
class FirstRules:
    """Such a state knows its reference, batches and waiting rows only as they were encoded then."""

    inputs: ModelAndContext
    rate: float

    @cached_property
    def prepared(self) -> Prepared:
        """The reference as it was prepared then."""
        table, target = self.inputs.table, self.inputs.prepared.target
        left_out = self.inputs.left_out
        found = earlier.preparations(table, target.name, target.task, left_out, release="0.1.0")
        return next(found, self.inputs.prepared)

    def released(self, rows: Table, x: np.ndarray, ids: list[str] | None, about: About) -> Released:
        """A batch whose encoding today is ``x``, as it was known then."""
        x = self.prepared.preparation.encode(rows).x if about.first_rules else x
        named = np.frombuffer("\n".join(ids or []).encode(), np.uint8)
        return Released(x, f"0.1.0 {digest(x, named)}")

    def finish(self, subject: Subject) -> tuple[Entry, np.ndarray]:
        """Judge the one window that the waiting rows began, without its labels."""
        today = self.inputs
        then = ModelAndContext(today.table, "", today.options, prepared=self.prepared)
        auditor = Auditor.of_inputs(then, len(subject.rows.numbers))
        assessor = WindowAssessor(auditor.assessor, self.rate, auditor.topology, str)
        rows = replace(subject.rows, labels=subject.rows.labels.assign(y=np.nan, text=None))
        entry = assessor.judge(replace(subject, rows=rows, look=assessor.look(subject.index, rows)))
        return entry, self.renumbered(assessor.evidence(rows).comparison.prediction.point)

    def renumbered(self, values: list[float] | np.ndarray) -> np.ndarray:
        """Labels or predictions, in today's numbering of the classes."""
        if not (classes := self.prepared.target.classes):
            return np.asarray(values)
        return np.append(self.inputs.prepared.target.numbers_of(classes), -1.0)[
            np.asarray(values, int)
        ]

    def renumber(self, state: ReleasedState) -> bool:
        """Make the state one of today's reference, if it was made with that in another encoding."""
        today, found = (
            self.inputs.prepared,
            (state.setup.get("reference"), state.setup.get("classes")),
        )
        now = digest(today.context.x, today.context.y), today.target.classes
        if found == now:
            return False
        then = self.prepared
        classes = then.target.classes
        if then.target.kind == "number":  # their leading zeros were lost
            classes = then.target.keys.tolist()
        if found != (digest(then.context.x, then.context.y), classes):
            return False
        labels = self.renumbered(list(state.labels.values())).tolist()
        state.setup |= {"reference": now[0], "classes": now[1]}
        state.points = self.renumbered(state.points).tolist()
        state.labels = dict(zip(state.labels, labels, strict=True))
        return True
