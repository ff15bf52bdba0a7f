"""The rules by which each earlier release turned a table into numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tabscope.tables import columns, numbers
from tabscope.tables.options import ReadOptions
from tabscope.tables.preparation import Encoded, Preparation
from tabscope.tables.prepared import Prepared, as_context
from tabscope.tables.table import Table

_FIRST = "0.1.0"


@dataclass(frozen=True)
class Rules:
    """One way in which a release read and prepared tables."""

    release: str

    def options(self, options: ReadOptions) -> ReadOptions:
        """In 0.1.0 case was always ignored, NA was always a gap, and a footer was a row."""
        if self.release == _FIRST:
            return replace(options, case="ignore", na="gap", footers=False)
        return options

    def read(self, table: Table) -> Table:
        """A table of today, with its cells as they were understood then."""
        return replace(table, options=self.options(table.options))

    def fit(self, table: Table, left_out: Mapping[str, str]) -> Preparation:
        """The decisions on a table without labels."""
        return _Preparation(_first_decisions(self.read(table), left_out), self)

    def prepare(
        self, table: Table, target: str, task: str | None, left_out: Mapping[str, str]
    ) -> Prepared:
        """What ``Prepared.of`` gave."""
        prepared = Prepared.of(self.read(table), target, task, left_out)
        unused = {table.require(name, why): why for name, why in left_out.items()}
        preparation = self.fit(prepared.table, unused)
        x = preparation.encode(prepared.table).x
        context = as_context(preparation, x, prepared.context.y, len(prepared.target.classes))
        return replace(prepared, preparation=preparation, context=context)


RULES = (Rules(_FIRST),)


@dataclass(frozen=True)
class _Preparation(Preparation):
    rules: Rules

    def encode(self, table: Table) -> Encoded:
        return super().encode(self.rules.read(table))


def _first_decisions(table: Table, left_out: Mapping[str, str]) -> list[columns.Column]:
    """What release 0.1.0 decided on each column."""
    table, decided = replace(table, declared={}), []
    for name in table.frame.columns:
        if name in left_out:
            decided.append(columns.Column(name, table.kind(name), False, left_out[name]))
            continue
        column = columns.decide(table, name)
        if found := column.convention:
            if not set(found.units) <= set(numbers.SIGNS) and not table.cells[name].native:
                column = columns.decide_text(table, name)  # units and times were text
            else:  # and no two-digit year was put back a century
                parts = column.parts if column.kind == "date" else ()
                column = replace(column, convention=replace(found, past=False), parts=parts)
        if column.used:
            values = column.encode(table, name)[0][:, 0]
            column = replace(column, used=len(np.unique(values[~np.isnan(values)])) > 1)
        decided.append(column)
    return decided
