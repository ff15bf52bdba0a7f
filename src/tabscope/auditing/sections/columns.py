"""What was done to each column of the context."""

from tabscope.core.audit_schema import Column
from tabscope.tables import Table
from tabscope.tables.prepared import Prepared


def column_section(table: Table, prepared: Prepared) -> list[Column]:
    """One entry for each column of the table, with the target in its place."""
    target = prepared.target
    columns = [Column(**record) for record in prepared.preparation.records()]
    position = list(table.frame.columns).index(target.name)
    columns.insert(
        position, Column(name=target.name, kind=target.kind, used=False, note="the target")
    )
    return columns
