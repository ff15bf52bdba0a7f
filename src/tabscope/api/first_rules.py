"""Carrying on a monitor of release 0.1.0 whose reference is prepared in another way today."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from tabscope.api.auditor import Auditor, digest
from tabscope.models.inputs import Prepared
from tabscope.monitor.state import State
from tabscope.tables import Table, first_rules


@dataclass(frozen=True)
class FirstRules:
    """Such a state knows its reference, batches and waiting rows only as they were encoded then."""

    reference: Table
    left_out: dict[str, str]
    today: Prepared
    make_auditor: Callable[[Prepared], Auditor]

    @cached_property
    def prepared(self) -> Prepared:
        """The reference as it was prepared then."""
        table = replace(self.reference, options=first_rules.options_then(self.reference.options))
        target = self.today.target
        return Prepared.of(table, target.name, target.task, self.left_out, as_first_released=True)

    @cached_property
    def auditor(self) -> Auditor:
        """For the one window that the waiting rows began."""
        return self.make_auditor(self.prepared)

    def renumbered(self, values: list[float] | np.ndarray) -> np.ndarray:
        """Labels or predictions, in today's numbering of the classes."""
        if not (classes := self.prepared.target.classes):
            return np.asarray(values)
        target = self.today.target
        numbers = target.encode(Table(pd.DataFrame({target.name: classes}), "the classes"))
        return np.append(numbers, -1)[np.asarray(values, int)]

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
