"""The commands for people with many tables to train on, to score on or to study."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from tabscope.cli import options as o
from tabscope.cli.console import progress, show, tell
from tabscope.core.errors import counted
from tabscope.core.extras import require
from tabscope.core.storage import check_outputs, json_bytes, write_files
from tabscope.lab import require_lab, summaries

Folder = Annotated[Path, Argument(metavar="FOLDER", help="Tables whose last column is the target.")]
Tables = Annotated[list[Path], Argument(metavar="TABLE_OR_FOLDER", help="No labels needed.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="Pre-training settings, in TOML.")]
Runs = Annotated[
    Path | None, Option(metavar="DIR", help="Keep finished runs here, to resume from.")
]


def _tables_in(folder: Path) -> list[Path]:
    return [path for path in (folder, *folder.rglob("*")) if path.suffix != ".json"]


def _unused(id: str | None, ignore: list[str] | None) -> list[str]:
    return [*(ignore or []), *filter(None, [id])]


@o.reads_tables
def pretrain(
    tables: Tables,
    out: Annotated[Path, Option(metavar="DIR", help="The run's folder, later used as --model.")],
    minutes: Annotated[float | None, Option(help="How long to train.  [default: 5]")] = None,
    steps: Annotated[int | None, Option(help="Or how many steps, which is repeatable.")] = None,
    config: Config = None,
    size: Annotated[int | None, Option(help="Sets the width and depth.  [default: 4]")] = None,
    seed: Annotated[int | None, Option(help="Fixes the first weights and every task.")] = None,
    start: Annotated[
        str | None,
        Option(metavar="NAME", help="Carry on these weights: builtin, builtin-cell or a folder."),
    ] = None,
    device: o.Device = "auto",
    workers: Annotated[
        int | None,
        Option(metavar="N", help="Processes that draw batches ahead.  [default: none on a CPU]"),
    ] = None,
    held_out: Annotated[
        list[Path] | None,
        Option("--eval", metavar="FOLDER", help="Refuse a corpus that overlaps these tables."),
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in --out.")] = False,
    id: o.Id = None,
    ignore: o.Ignore = None,
    **reading: Any,
) -> None:
    """Train a model by self-supervision, on one table or on many."""
    with progress():
        require("torch", "lab")
        from tabscope.lab.pretrain import curves, prepare_corpus, read_settings, starting, trainer
        from tabscope.models import devices
        from tabscope.tables import ReadOptions

        given = {"minutes": minutes, "steps": steps, "size": size, "seed": seed, "workers": workers}
        settings = read_settings(config, **given, device=None if device == "auto" else device)
        earlier = None if start is None else starting.earlier_weights(start)
        devices.resolved(settings.device)  # these refuse now what train would after the reading
        starting.settled(settings, earlier)
        trainer.check_folder(out, resume, overwrite)
        unused, options = _unused(id, ignore), ReadOptions(**reading)
        corpus = prepare_corpus(tables, settings.corpus, held_out or [], unused, options)
        state = trainer.train(corpus, settings, out, resume, overwrite, earlier)
    if os.environ.get("RANK", "0") != "0":
        return
    tell(f"{record.name} {note}." for record in corpus.records for note in record.notes)
    tell(f"Skipped {record.name}: {record.skipped}." for record in corpus.records if record.skipped)
    tell([f"Trained {counted(state.step, 'step')} on {counted(len(corpus.tables), 'table')}."])
    passed = state.losses.count(curves.PASSED_OVER)
    if passed:
        tell([f"Passed over {counted(passed, 'step')} whose gradient overflowed."])
    dropped = sum(len(record.dropped) for record in corpus.records if not record.skipped)
    if dropped:
        tell([f"Dropped {counted(dropped, 'column')}: {out / 'model.json'} says why."])
    tell([f"Use it with --model {out}"])


@o.reads_tables
def inspect_corpus(
    tables: Tables,
    config: Config = None,
    json: o.Json = None,
    id: o.Id = None,
    ignore: o.Ignore = None,
    **reading: Any,
) -> None:
    """Show what pre-training would drop, and how useful each table is likely to be."""
    check_outputs([json], [config, *(path for folder in tables for path in _tables_in(folder))])
    with progress():
        require("torch", "lab")
        from tabscope.lab.pretrain import inspection, read_settings
        from tabscope.tables import ReadOptions

        options = ReadOptions(**reading)
        found = inspection.inspect_corpus(
            tables, read_settings(config), _unused(id, ignore), options
        )
        write_files({json: json_bytes(found)} if json else {})
    show(summaries.corpus(found))


def evaluate(
    folder: Folder,
    model: o.Models = None,
    rival: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="forest, lightgbm, catboost, linear or knn.  [default: all installed]",
        ),
    ] = None,
    json: o.Json = None,
    fetch: Annotated[
        Literal["cc18", "ctr23", "tabarena"] | None,
        Option(help="First download this OpenML suite into FOLDER."),
    ] = None,
    rows: Annotated[int, Option(min=30, help="The most rows taken from a table.")] = 1500,
    max_classes: Annotated[int | None, Option(help="Skip tables with more classes.")] = None,
    seed: o.Seed = 0,
    runs: Runs = None,
    jobs: o.Jobs = -1,
    device: o.Device = "auto",
) -> None:
    """Score models beside classical rivals, on the same splits."""
    check_outputs([json], _tables_in(folder))
    with progress(), o.on_device(device):
        require_lab()
        from tabscope.lab.evaluation import datasets, rivals
        from tabscope.lab.studies import runner, scoring, study

        tell(datasets.fetch_suite(fetch, folder) if fetch else [])
        setup = study.Setup(tuple(model or ["builtin"]), seed=seed)
        chosen = rival or rivals.installed()
        summary = scoring.evaluate(
            folder, setup, chosen, rows, max_classes, runner.RunStore(runs), jobs
        )
        write_files({json: json_bytes(summary)} if json else {})
    show(summaries.leaderboard(summary))
    if not rival and len(chosen) < len(rivals.RIVALS):
        tell(["For LightGBM and CatBoost too: pip install 'tabscope[rivals]'."])


def calibrate(
    folders: Annotated[
        list[Path], Argument(metavar="FOLDER", help="Of labelled tables; one or more.")
    ],
    out: Annotated[Path, Option(metavar="FILE", help="A JSON file, later used as --calibration.")],
    model: o.Model = "builtin",
    other_targets: Annotated[int, Option(min=0, help="More columns per table to predict.")] = 6,
    seed: o.Seed = 0,
    runs: Runs = None,
    jobs: o.Jobs = -1,
    device: o.Device = "auto",
) -> None:
    """Fit the estimate's interval to the shifts in labelled tables of your own."""
    check_outputs([out], [table for folder in folders for table in _tables_in(folder)])
    with progress(), o.on_device(device):
        require_lab()
        from tabscope.lab.studies import backtest, runner, study

        setup = study.Setup((model,), seed=seed)
        fitted = backtest.calibrate(folders, setup, other_targets, runner.RunStore(runs), jobs)
        write_files({out: json_bytes(fitted)})
    show(summaries.calibration(fitted))


def study(
    name: Annotated[str, Argument(metavar="NAME", help="A wrong name lists them all.")],
    out: Annotated[
        Path, Option(metavar="DIR", help="For the results, page and figures; it resumes.")
    ],
    preset: Annotated[Literal["quick", "full"], Option(help="quick takes seconds.")] = "full",
    data: Annotated[
        Path | None, Option(metavar="FOLDER", help="For studies of real tables.")
    ] = None,
    model: o.Models = None,
    seed: o.Seed = 0,
    seeds: Annotated[int | None, Option(min=1, help="How many seeds, from --seed on.")] = None,
    config: Config = None,
    calibration: o.Calibration = None,
    nannyml: Annotated[
        str | None, Option(metavar="PYTHON", help="Backtest NannyML, from this environment.")
    ] = None,
    redraw: Annotated[
        bool, Option("--redraw", help="Only draw the page, from results.csv.")
    ] = False,
    jobs: o.Jobs = -1,
    scheduler: o.Scheduler = None,
    device: o.Device = "auto",
) -> None:
    """Run a study, and write its results and a page about them."""
    with progress():
        require_lab()
        from tabscope.lab.studies import study as studies
        from tabscope.lab.studies.catalogue import find_study
        from tabscope.lab.studies.page import PAGE

        if redraw:
            studies.redraw(find_study(name), out)
        else:
            setup = studies.Setup(
                models=tuple(model or ["builtin"]),
                quick=preset == "quick",
                data=data,
                seed=seed,
                seeds=seeds,
                calibration=calibration,
                nannyml=nannyml,
                config=config,
                out=out,
                device=device,
                processes=jobs,
            )
            studies.run_study(find_study(name), setup, scheduler)
    tell([f"Wrote {out / PAGE}"])


COMMANDS = (pretrain, inspect_corpus, evaluate, calibrate, study)
