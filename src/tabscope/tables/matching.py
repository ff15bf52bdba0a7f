"""A query's columns are matched to its context's by name or, if either has no header, by position."""

from tabscope.core.errors import InputError, counted
from tabscope.tables import cells, columns
from tabscope.tables.reader import TableLike, load
from tabscope.tables.table import Table


def load_query(source: TableLike, role: str, context: Table, target: str) -> Table:
    """Read a table as the context was read. By position, it may leave out only the target."""
    query, names = load(source, role, context.options), list(context.frame.columns)
    if query.named and (context.named or any(map(context.find, query.frame.columns))):
        return query
    if (count := query.frame.shape[1]) == len(names) - 1:
        names.remove(context.require(target, "the target"))
    if list(query.frame.columns)[: len(names)] == names:
        return query
    unnamed = f"{(context if query.named else query).name} has no header"
    if count != len(names):
        raise InputError(
            f"{unnamed}, and {query.name} has {counted(count, 'column')} where {context.name} has "
            f"{len(names)}, so they cannot be matched by position. Give both a header."
        )
    for ours, theirs in zip(names, query.frame.columns, strict=True):
        kinds = columns.kind_of(context, ours), columns.kind_of(query, theirs)
        if kinds == ("number", "category") and cells.filled(query.frame[theirs]).any():
            raise InputError(
                f"{unnamed}, and by position {theirs!r} of {query.name}, which holds text, would "
                f"stand for {ours!r}, which holds numbers. Give both a header."
            )
    return query.renamed(names, "was matched to the context's columns by position")
