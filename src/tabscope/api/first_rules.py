"""Carrying on a monitor of release 0.1.0 whose reference is prepared in another way today."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabscope.api.auditor import Auditor, Options, digest
from tabscope.models.inputs import Prepared
from tabscope.monitor.state import State
from tabscope.tables import Table, first_rules


@dataclass(frozen=True)
class FirstRules:
    """Such a state knows its reference, batches and waiting rows only as they were encoded then."""

    reference: Table
    today: Prepared
    options: Options
    window: int

    @cached_property
    def prepared(self) -> Prepared:
        """The reference as it was prepared then."""
        table = replace(self.reference, options=first_rules.options_then(self.reference.options))
        target = self.today.target
        return Prepared.of(
            table, target.name, target.task, self.options.left_out(table), as_first_released=True
        )

    @cached_property
    def auditor(self) -> Auditor:
        """For the one window that the waiting rows began."""
        auditor = Auditor(self.reference, self.prepared, self.options)
        auditor.validate(self.window)
        return auditor

    def renumbered(self, values: list[float] | np.ndarray) -> np.ndarray:
        """Labels or predictions, in today's numbering of the classes."""
        if not (classes := self.prepared.target.classes):
            return np.asarray(values)
        return np.append(self.today.target.numbers_of(classes), -1.0)[np.asarray(values, int)]

    def upgraded(self, state: State) -> State:
        """The state as one of today's reference, if it was made with that."""
        then, today = self.prepared, self.today
        classes = then.target.classes
        if then.target.kind == "number":  # their leading zeros were lost
            classes = then.target.keys.tolist()
        found = state.setup.get("reference"), state.setup.get("classes")
        if found != (digest(then.context.x, then.context.y), classes):
            return state
        setup = {
            "reference": digest(today.context.x, today.context.y),
            "classes": today.target.classes,
        }
        labels = self.renumbered(list(state.labels.values())).tolist()
        return replace(
            state,
            setup=state.setup | setup,
            points=self.renumbered(state.points).tolist(),
            labels=dict(zip(state.labels, labels, strict=True)),
            first_rules_rows=sum(window["rows"] for window in state.windows) + len(state.waiting),
        )
