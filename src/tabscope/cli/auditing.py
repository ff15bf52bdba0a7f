"""The commands for people with a table: audit and predict."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

from tabscope.cli import options as o
from tabscope.cli.console import FAILED, progress, show, tell
from tabscope.core.errors import counted
from tabscope.core.results import at_least
from tabscope.core.storage import check_outputs, json_bytes, write_files

if TYPE_CHECKING:
    from tabscope.auditing.result import Audit
    from tabscope.monitor.monitor import Monitor

Context = Annotated[Path, Argument(metavar="TABLE", help="Labelled rows; - is standard input.")]


def contents_of(
    result: "Audit | Monitor", html: Path | None, json: Path | None, table: Path | None
) -> dict[Path, bytes]:
    """The files that were asked for, to be written all or none."""
    from tabscope.report import metric_table

    contents = {}
    if html:
        contents[html] = result.to_html().encode()
    if json:
        contents[json] = json_bytes(result.to_dict())
    if table:
        contents[table] = metric_table.as_bytes(result.to_frame(), table)
    return contents


@o.reads_tables
def audit(
    table: Context,
    target: o.Target,
    query: Annotated[
        Path | None, Option(metavar="TABLE", help="Rows to predict. By default a quarter of TABLE.")
    ] = None,
    html: o.Html = None,
    json: o.Json = None,
    metric_table: o.Table = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write every row's prediction, as it goes.")
    ] = None,
    to_label: Annotated[
        Path | None, Option(metavar="FILE", help="Write the rows most worth labelling, to fill in.")
    ] = None,
    budget: Annotated[int, Option(metavar="N", min=1, help="How many rows that is.")] = 30,
    labels: o.Labels = None,
    new_labels: o.NewLabels = None,
    fail_on: Annotated[
        Literal["uncertain", "degraded", "unreliable", "cannot_assess"] | None,
        Option(help="Exit with 3 on this verdict or a later one in the list."),
    ] = None,
    model: o.Model = "builtin",
    predictions: o.Predictions = None,
    training_rows: o.TrainingRows = None,
    device: o.Device = "auto",
    seed: o.Seed = 0,
    task: o.Task = None,
    id: o.Id = None,
    ignore: o.Ignore = None,
    time: o.Time = None,
    group: o.Group = None,
    weight: o.Weight = None,
    segment: o.Segment = None,
    tolerance: o.Tolerance = None,
    max_error: o.MaxError = None,
    require: o.Require = None,
    threshold: o.Threshold = None,
    positive: o.Positive = None,
    cost: o.Cost = None,
    calibration: o.Calibration = None,
    scope: Annotated[
        Literal["query", "context_label", "context_feature"], Option(help="Whose states to follow.")
    ] = "query",
    sub_blocks: Annotated[
        bool, Option("--sub-blocks", help="Three layers per TabPFN v2 block.")
    ] = False,
    k: Annotated[int, Option(metavar="N", help="Neighbours per row.")] = 4,
    metric: Annotated[Literal["euclidean", "cosine"], Option(help="Between states.")] = "euclidean",
    graph: Annotated[
        Literal["union", "mutual", "rips"], Option(help="Which pairs join.")
    ] = "union",
    max_dim: Annotated[int, Option(metavar="N", help="The highest dimension of homology.")] = 1,
    **reading: Any,
) -> None:
    """Estimate how a model does on a query, with few labels or none, and give a verdict."""
    settings: dict[str, Any] = locals() | {"ignore": ignore or ()}
    outputs = ("html", "json", "metric_table", "out", "to_label")
    for name in ("table", *outputs, "budget", "fail_on", "reading"):
        del settings[name]
    check_outputs(
        [html, json, metric_table, out, to_label], [table, query, calibration, *(labels or [])]
    )
    with progress():
        from tabscope.auditing import one_call
        from tabscope.report.spreadsheet import check_table_name
        from tabscope.tables.sheets import check_unfilled

        for path in filter(None, (out, metric_table, to_label)):
            check_table_name(path)
        if to_label:
            check_unfilled(to_label, target)
        result = one_call.audit(table, **settings, **reading)
        if out:
            result.write_predictions(out)
        write_files(contents_of(result, html, json, metric_table))
        rows = len(result.rows_to_label(budget)) if to_label else 0
        if to_label and rows:
            result.write_to_label(to_label, budget)
    show(result.summary())
    if to_label and not rows:
        tell([f"Every row of the query has a label, so {to_label} was not written."])
    elif to_label:
        count = counted(rows, "row")
        tell([f"Wrote {count} to {to_label}. Fill in {target!r}, and pass the file as --labels."])
    if fail_on and at_least(result.verdict, fail_on):
        raise Exit(FAILED)


@o.reads_tables
def predict(
    table: Context,
    target: o.Target,
    query: Annotated[Path, Option(metavar="TABLE", help="Rows to predict.")],
    out: Annotated[Path, Option(metavar="FILE", help="A .csv, .tsv or .parquet file to write.")],
    labels: o.Labels = None,
    recent: Annotated[
        list[Path] | None,
        Option(metavar="TABLE", help="Labelled rows since the context, to adapt on; repeatable."),
    ] = None,
    new_labels: o.NewLabels = None,
    model: o.Model = "builtin",
    device: o.Device = "auto",
    seed: o.Seed = 0,
    task: o.Task = None,
    id: o.Id = None,
    ignore: o.Ignore = None,
    **reading: Any,
) -> None:
    """Write a prediction, with probabilities or quantiles, for each row of a query.

    If some of its rows have labels, in its target column or in --labels, the model learns from them.
    So it does from the rows of --recent.
    """
    check_outputs([out], [table, query, *(labels or []), *(recent or [])])
    with progress(), o.on_device(device):
        from tabscope.inference import predicting
        from tabscope.report.spreadsheet import check_table_name
        from tabscope.tables import ReadOptions, roles, sources

        check_table_name(out)
        count, notes = predicting.predict(
            context=sources.open_source(table, "the context", ReadOptions(**reading)),
            target=target,
            query=query,
            out=out,
            model=model,
            seed=seed,
            task=task,
            roles=roles.Roles(id=id, ignore=ignore or ()),
            label_tables=labels,
            recent=recent or (),
            new_labels=new_labels,
        )
    tell([*notes, f"Wrote {counted(count, 'prediction')} to {out}."])


COMMANDS = (audit, predict)
