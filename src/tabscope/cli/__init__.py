"""The command line: arguments to calls, and errors to messages.

Each command imports what it needs when it runs, so that ``--help`` is quick.
"""

import gc
import sys
from typing import Annotated

import typer
from rich.text import Text

from tabscope.cli import auditing, monitoring, research
from tabscope.cli.console import BAD_INPUT, complain, prepare_streams, show
from tabscope.core.errors import InputError
from tabscope.core.version import __version__
from tabscope.report.options import on_command_line

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (*auditing.COMMANDS, *monitoring.COMMANDS, *research.COMMANDS):
    app.command(short_help=command.__doc__)(command)


def _version(asked: bool) -> None:
    if asked:
        show(Text(f"tabscope {__version__}"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Know whether to trust a tabular foundation model on your table, before the labels arrive."""


def run() -> None:
    """The program: ``main`` in a process of its own.

    The libraries make some 400,000 objects that live to the end. Left to itself, the collector
    would search them again and again while they load, and once more at exit.
    """
    gc.set_threshold(500_000)
    gc.callbacks.append(lambda phase, info: gc.set_threshold(100_000, 20, 100))
    try:
        main()
    finally:
        gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit: 0 when done, 2 on bad input, 3 when --fail-on is met."""
    prepare_streams()
    try:
        with on_command_line():
            app(arguments, prog_name="tabscope")
    except (InputError, PermissionError) as error:
        complain(error)
        sys.exit(BAD_INPUT)
