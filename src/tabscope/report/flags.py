"""A sentence for each flag."""

from tabscope.core.audit_schema import Reason
from tabscope.core.errors import counted, listed, quoted
from tabscope.core.results import Flag
from tabscope.report.options import option

# In order of importance. Those in ``FLATTERING`` make an audit look better than the truth.
_SENTENCES = {
    "training_rows": "The model seems to have been fitted on the context's rows, on which it does too "
    "well. The reference is therefore cross-validated: of a copy or, if none can be fitted, of builtin. "
    "For the model's own, give as the context rows that it has not seen.",
    "maybe_training_rows": "The model does far better on the context than any other does. Either it "
    "knows more than the table shows, or it was fitted on these rows, and the evidence cannot tell "
    "which. Its own record there is the reference. To settle it, pass {seen} or {unseen}.",
    "target_leak": "{columns} gives the target away. If it will not be known when predicting, "
    "leave it out with {ignore}: this audit is then far too hopeful.",
    "overlap": "The context already holds {rows} of the query, more than its own duplicates "
    "explain. Any score on this query flatters the model on new rows.",
    "duplicates": "The context has {rows} that repeat others, so cross-validation may flatter the "
    "model on rows that it has not seen.",
    "missing_prediction": "The model has no usable prediction for {rows} of the query. They are in "
    "no score.",
    "respelt_category": "In {rows} of the query, {columns} is written otherwise than in the context, "
    "in its capitals or spaces. The model may take that for another category.",
    "respelt_in_sample": "In {rows} of the query's sample, {columns} is written otherwise than in the "
    "context, in its capitals or spaces. The model may take that for another category.",
    "empty_in_query": "The query has no usable value in {columns}.",
    "unparsed": "Cells of {columns} in {rows} of the query are not finite numbers or dates, and "
    "count as gaps.",
    "unseen_category": "In {rows} of the query, {columns} had categories that the context lacks. "
    "They count as gaps.",
    "unparsed_in_context": "Cells of {columns} in {rows} of the context are not finite numbers or "
    "dates, and count as gaps.",
    "no_label": "The context was used without {rows} that had no {columns}.",
    "no_prediction": "The context was used without {rows} that had no {columns}.",
    "merged_labels": "Labels of {columns} that differ only in letter case count as one class, "
    "which affects {rows}. If they are different classes, pass {keep_case}.",
    "rare_class": "A class of {columns} has a single row in the context, which is too few to learn it "
    "from. That affects {rows}.",
    "counted_dates": "The query has numbers in {columns} where the context has dates. They were read "
    "as a spreadsheet's days or as Unix time.",
    "other_unit": "The query has {columns} in another unit or currency than the context, and its "
    "numbers could not be converted.",
    "overruled_option": "So many cells of {columns} contradict {decimal} or {dates} that they were "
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
_LISTED_ROWS = 3
FLATTERING = ("training_rows", "maybe_training_rows", "target_leak", "overlap", "duplicates")


def as_reasons(flags: list[Flag]) -> list[Reason]:
    """One reason for each code among the flags, the most important first."""
    reasons = []
    for code in _SENTENCES:
        if alike := [flag for flag in flags if flag["code"] == code]:
            columns = [name for flag in alike for name in flag["columns"]]
            rows = sorted({row for flag in alike for row in flag["rows"]})
            count = max(flag.get("count_of_code", len(rows)) for flag in alike)
            reasons.append(
                Reason.of(code, columns=columns, rows=count, first_rows=rows[:_LISTED_ROWS])
            )
    return reasons


def sentence(reason: Reason) -> str:
    """Word one of those reasons."""
    count, first_rows = reason.figures["rows"], reason.figures["first_rows"]
    numbers = listed(f"#{row}" for row in first_rows)
    if count > len(first_rows):
        numbers += f" and {count - len(first_rows):,} more"
    return _SENTENCES[reason.code].format(
        columns=quoted(reason.figures["columns"]),
        rows=f"{counted(count, 'row')} ({numbers})",
        ignore=option("ignore"),
        keep_case=option("case", "keep"),
        decimal=option("decimal"),
        dates=option("dates"),
        seen=option("training_rows", True),
        unseen=option("training_rows", False),
    )


def sentences(flags: list[Flag]) -> dict[str, str]:
    """One sentence for each code among the flags, the most important first."""
    return {reason.code: sentence(reason) for reason in as_reasons(flags)}
