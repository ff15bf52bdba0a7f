"""The options that several commands share."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

Target = Annotated[str, Option(metavar="COL", help="The column to predict.")]
Model = Annotated[
    str,
    Option(
        metavar="NAME",
        help="builtin, builtin-cell, tabpfn, tabicl, tabdpt, LIBRARY:PATH or a pre-training folder.",
    ),
]
Models = Annotated[
    list[str] | None,
    Option(
        "--model", metavar="NAME", help="As for audit; repeat it to compare.  [default: builtin]"
    ),
]
Seed = Annotated[int, Option(metavar="N", min=0, help="Fixes every random choice.")]
Task = Annotated[
    Literal["classification", "regression"] | None, Option(help="By default, told from the target.")
]
Id = Annotated[str | None, Option(metavar="COL", help="A column that names the rows.")]
Ignore = Annotated[
    list[str] | None, Option(metavar="COL", help="A column to leave out; repeatable.")
]
Time = Annotated[str | None, Option(metavar="COL", help="Validate forward in this date or number.")]
Group = Annotated[str | None, Option(metavar="COL", help="Keep rows of one group in one fold.")]
Segment = Annotated[
    list[str] | None, Option(metavar="COL", help="Give every metric by its values; repeatable.")
]
Weight = Annotated[
    str | None, Option(metavar="COL", help="How much each row counts in every metric.")
]
Tolerance = Annotated[
    float | None,
    Option(
        help="The rise in error that is degraded.  [default: 0.05; in a regression, 0.15 of it]"
    ),
]
MaxError = Annotated[float | None, Option(help="An estimate above this is degraded.")]
Calibration = Annotated[Path | None, Option(metavar="FILE", help="From tabscope calibrate.")]
Predictions = Annotated[
    list[str] | None,
    Option(
        metavar="[CLASS=]COL",
        help="Audit stored predictions in place of a model; one per class, if over two.",
    ),
]
TrainingRows = Annotated[
    bool | None,
    Option(
        "--training-rows/--no-training-rows",
        show_default=False,
        help="Whether the model was fitted on the labelled rows, if the evidence cannot tell.",
    ),
]
Require = Annotated[
    list[str] | None, Option(metavar="LIMIT", help="Such as 'auc>=0.75'; repeatable.")
]
Threshold = Annotated[
    float | None, Option(help="For precision, recall and cost; or in points.  [default: 0.5]")
]
Positive = Annotated[
    str | None, Option(metavar="CLASS", help="The class to find.  [default: the rarer of two]")
]
Cost = Annotated[
    list[str] | None,
    Option(metavar="MISTAKE=N", help="fn=5, fp=1 or 'TRUE>PREDICTED=5'; repeatable."),
]
Labels = Annotated[
    list[Path] | None,
    Option(
        metavar="TABLE",
        help="Labels for some of the query, joined on --id or on 'row'; repeatable.",
    ),
]
NewLabels = Annotated[
    Literal["class", "placeholder"] | None, Option(help="What a label is that the context lacks.")
]
Html = Annotated[Path | None, Option(metavar="FILE", help="Write a self-contained page.")]
Json = Annotated[Path | None, Option(metavar="FILE", help="Write the result as data.")]
Table = Annotated[
    Path | None,
    Option("--table", metavar="FILE", help="Write every metric as rows, in CSV or Parquet."),
]
Device = Annotated[
    Literal["auto", "cpu", "cuda"],
    Option(help="Where networks run; auto is a GPU if there is one."),
]
Jobs = Annotated[
    int, Option(metavar="N", help="Processes to run; -1 is one per core, or one on a GPU.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]


def on_device(device: str) -> AbstractContextManager[None]:
    """Apply ``--device``. The models are imported late, so that ``--help`` is quick."""
    from tabscope.models import on_device

    return on_device(device)


def _reading(
    decimal: Annotated[
        Literal[".", ","] | None, Option(help="The decimal mark, if in doubt.")
    ] = None,
    dates: Annotated[
        Literal["day-first", "month-first"] | None,
        Option(help="How to read 01/02/2025, if in doubt."),
    ] = None,
    header: Annotated[
        bool | None,
        Option(
            "--header/--no-header",
            show_default=False,
            help="Whether the first row names the columns.",
        ),
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    query_sheet: Annotated[
        str | None,
        Option(metavar="NAME", help="The sheet of the query or the batches, if another."),
    ] = None,
    ragged: Annotated[
        Literal["pad", "skip"] | None, Option(help="What to do with a row of the wrong length.")
    ] = None,
    rename_repeats: Annotated[
        bool, Option("--rename-repeats", help="Call a second column 'age' 'age_2'.")
    ] = False,
    case: Annotated[
        Literal["keep", "ignore"] | None, Option(help="Whether Aa and AA differ, if in doubt.")
    ] = None,
    na: Annotated[
        Literal["value", "gap"] | None, Option(help="What NA is among text, if in doubt.")
    ] = None,
    database: Annotated[
        str | None,
        Option(metavar="URL", help="Where a .sql table is run.  [default: TABSCOPE_DATABASE]"),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Count long files on this Dask cluster.")
    ] = None,
) -> None:
    """The options that settle an ambiguous file, or say where a table is read."""


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command those options, which it receives as ``**reading``, unless it has its own."""
    *own, _ = signature(command).parameters.values()
    names = {parameter.name for parameter in own}
    added = [p for p in signature(_reading).parameters.values() if p.name not in names]
    vars(command)["__signature__"] = Signature([*own, *added])
    return command
