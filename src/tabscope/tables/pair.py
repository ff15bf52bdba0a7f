"""A context and a query from what the user passed: shared by ``audit`` and ``trace``."""

from typing import NamedTuple

from tabscope.core.errors import InputError, counted
from tabscope.core.progress import announce
from tabscope.tables import ReadOptions, Table, TableLike, load, load_query
from tabscope.tables.prepared import MIN_CONTEXT_ROWS
from tabscope.tables.roles import Roles


class Tables(NamedTuple):
    """Both tables, the target as the context spells it, and the roles that the context has."""

    context: Table
    query: Table
    target: str
    roles: Roles
    notes: list[str]


def read_tables(
    context: TableLike,
    target: str,
    query: TableLike | None,
    roles: Roles,
    seed: int,
    reading: ReadOptions,
) -> Tables:
    """With no query, a quarter of the context is held out as one."""
    announce("Reading the tables")
    table = load(context, "the context", reading)
    target = table.require(target, "the target")
    if query is not None:
        rows = load_query(query, "the query", table, target)
        notes = table_notes(context=table, query=rows)
        return Tables(table, rows, target, roles.of_context(table), notes)
    if (count := len(table.frame)) <= MIN_CONTEXT_ROWS * 4 // 3:
        raise InputError(
            f"{table.name} has {counted(count, 'row')}, which is too few to hold some out: at "
            f"least {MIN_CONTEXT_ROWS * 4 // 3 + 1} are needed."
        )
    given, held = roles.structure(table).hold_out(count, seed)
    return Tables(table.take(given), table.take(held), target, roles, table_notes(table=table))


def table_notes(**tables: Table) -> list[str]:
    """Sentences on how each table was read."""
    return [f"The {role} {note}." for role, table in tables.items() for note in table.notes]
