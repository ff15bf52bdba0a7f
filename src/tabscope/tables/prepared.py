"""From a labelled table to a model's context: the one route of audits, predictions and estimators."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tabscope.core.errors import InputError, counted
from tabscope.core.results import Flag
from tabscope.core.sample import Sample
from tabscope.tables import Preparation, Table, Target

MIN_CONTEXT_ROWS = 10


def as_context(preparation: Preparation, x: np.ndarray, y: np.ndarray, classes: int) -> Sample:
    """Join encoded rows to their labels."""
    positions = np.flatnonzero([column.used for column in preparation.columns])[preparation.owners]
    dated = np.array([column.kind == "date" for column in preparation.used])[preparation.owners]
    y = y.astype(int) if classes else y
    return Sample(
        x, y, classes, preparation.categorical, positions, tuple(np.flatnonzero(dated).tolist())
    )


@dataclass(frozen=True)
class Prepared:
    """A context, and the decisions that a query must follow."""

    table: Table  # the labelled rows, less the target
    target: Target
    preparation: Preparation
    context: Sample
    flags: list[Flag]

    @classmethod
    def of(
        cls, table: Table, target: str, task: str | None, left_out: Mapping[str, str]
    ) -> "Prepared":
        """Prepare a table. ``left_out`` maps columns to the reason that they are no features."""
        decided = Target.fit(table, table.require(target, "the target"), task)
        y = decided.encode(table)
        unused = {table.require(name, why): why for name, why in left_out.items()}
        if decided.name in unused:
            raise InputError(
                f"{decided.name!r} is the target, and cannot also be {unused[decided.name]}."
            )
        labelled = table.take(np.flatnonzero(~np.isnan(y))).without([decided.name])
        if (rows := len(labelled.frame)) < MIN_CONTEXT_ROWS:
            raise InputError(
                f"The context from {table.name} has {counted(rows, 'labelled row')}, which is too "
                f"few: at least {MIN_CONTEXT_ROWS} are needed."
            )
        preparation = Preparation.fit(labelled, unused, y[~np.isnan(y)], bool(decided.classes))
        encoded = preparation.encode(labelled)
        flags = [
            f | {"code": "unparsed_in_context"} if f["code"] == "unparsed" else f
            for f in encoded.flags
        ]
        if unlabelled := table.frame.index[np.isnan(y)].tolist():
            flags.append(Flag(code="no_label", columns=[decided.name], rows=unlabelled))
        if respelt := table.frame.index[decided.respelt(table)].tolist():
            flags.append(Flag(code="merged_labels", columns=[decided.name], rows=respelt))
        context = as_context(preparation, encoded.x, y[~np.isnan(y)], len(decided.classes))
        return cls(labelled, decided, preparation, context, flags)

    @property
    def doubts(self) -> list[str]:
        """Sentences on the decisions that the user may know better."""
        return [*self.target.doubts, *self.preparation.doubts]

    def without_labels(self, query: Table) -> Table:
        """The query less its target column, which must take no part in anything but the score."""
        found = query.find(self.target.name)
        return query.without([found] if found and found not in self.table.frame else [])
