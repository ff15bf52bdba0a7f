"""A query's columns are matched to its context's by name or, if either has no header, by position."""

from dataclasses import replace

import pandas as pd

from tabscope.core.errors import InputError, counted
from tabscope.tables.sources import Source, TableLike, open_source
from tabscope.tables.table import Table


def open_query(source: TableLike | Source, role: str, context: Table) -> Source:
    """Open a table with the context's options."""
    options = context.options
    wanted = (*options.wanted, *context.frame.columns)
    sheet = options.query_sheet or options.sheet
    return open_source(source, role, replace(options, sheet=sheet, wanted=wanted))


def load_query(source: TableLike, role: str, context: Table, target: str) -> Table:
    """Read a table as the context was read. By position, it may leave out only the target."""
    options, names = context.options, list(context.frame.columns)
    query = source if isinstance(source, Table) else open_query(source, role, context).whole()
    if options.sheet and not options.query_sheet and query.frame.equals(context.frame):
        raise InputError(
            f"The sheet {options.sheet!r} would be both the context and {role}. "
            "Name the other with --query-sheet."
        )
    if query.named and (context.named or any(map(context.find, query.frame.columns))):
        return query
    features = (name for name in names if name != context.find(target))
    from_pandas = query.original is not None and query.as_given is pd.DataFrame
    if from_pandas and all(map(query.find, features)):  # named 0, 1 and so on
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
        kinds = context.kind(ours), query.kind(theirs)
        if kinds == ("number", "category") and query.filled(theirs).any():
            raise InputError(
                f"{unnamed}, and by position {theirs!r} of {query.name}, which holds text, would "
                f"stand for {ours!r}, which holds numbers. Give both a header."
            )
    return query.renamed(names, "was matched to the context's columns by position")
