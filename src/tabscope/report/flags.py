"""A sentence for each flag."""

from collections import defaultdict

from tabscope.core.errors import counted, listed, quoted
from tabscope.core.results import Flag

# In order of importance. The first four make an audit look better than the truth.
_SENTENCES = {
    "training_rows": "The model seems to have been fitted on the context's rows, on which it does too "
    "well. The reference is therefore cross-validated: of a copy or, if none can be fitted, of builtin. "
    "For the model's own, give as the context rows that it has not seen.",
    "target_leak": "{columns} gives the target away. If it will not be known when predicting, "
    "leave it out with --ignore: this audit is then far too hopeful.",
    "overlap": "The context already holds {rows} of the query, more than its own duplicates "
    "explain. Any score on this query flatters the model on new rows.",
    "duplicates": "The context has {rows} that repeat others, so cross-validation may flatter the "
    "model on rows that it has not seen.",
    "empty_in_query": "The query has no usable value in {columns}.",
    "unparsed": "Cells of {columns} in {rows} of the query are not finite numbers or dates, and "
    "count as gaps.",
    "unseen_category": "In {rows} of the query, {columns} had categories that the context lacks. "
    "They count as gaps.",
    "unparsed_in_context": "Cells of {columns} in {rows} of the context are not finite numbers or "
    "dates, and count as gaps.",
    "no_label": "The context was used without {rows} that had no {columns}.",
    "merged_labels": "Labels of {columns} that differ only in letter case count as one class, "
    "which affects {rows}. If they are different classes, pass --case keep.",
    "rare_class": "A class of {columns} has a single row in the context, which is too few to learn it "
    "from. That affects {rows}.",
    "counted_dates": "The query has numbers in {columns} where the context has dates. They were read "
    "as a spreadsheet's days or as Unix time.",
    "other_unit": "The query has {columns} in another unit or currency than the context, and its "
    "numbers could not be converted.",
    "overruled_option": "So many cells of {columns} contradict --decimal or --dates that they were "
    "read the other way.",
    "constant_in_context": "{columns} is constant or empty in the context, so the model knows nothing "
    "of it, but it is not so in the query.",
    "extra_columns": "The query's {columns} is not in the context, and was not used.",
    "reordered_columns": "The query's columns are in another order, and were matched by name.",
    "topology_fragmented": "Inside the model the query's rows change neighbours more than held-out "
    "context rows do. Something about them differs; this alone does not mean more errors.",
    "topology_collapsed": "Inside the model the query's rows form fewer pieces or loops than "
    "held-out context rows do. Something about them differs; this alone does not mean more errors.",
}
FLATTERING = ("training_rows", "target_leak", "overlap", "duplicates")


def _rows(rows: list[int]) -> str:
    return f"{counted(len(rows), 'row')} ({listed((f'#{row}' for row in rows), most=3)})"


def sentences(flags: list[Flag]) -> dict[str, str]:
    """One sentence per code, the most important first."""
    by_code = defaultdict(list)
    for flag in flags:
        by_code[flag["code"]].append(flag)
    return {
        code: sentence.format(
            columns=quoted(name for flag in by_code[code] for name in flag["columns"]),
            rows=_rows(sorted({row for flag in by_code[code] for row in flag["rows"]})),
        )
        for code, sentence in _SENTENCES.items()
        if code in by_code
    }
