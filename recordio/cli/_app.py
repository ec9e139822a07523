"""The commands and their options. Each loads what it needs only when it runs."""

import functools
from collections.abc import Callable
from typing import Annotated, Any

import typer

import recordio
from recordio.cli._status import USAGE, Exit, UsageError, exit_status
from recordio.cli._terminal import say

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Paths = Annotated[
    list[str],
    typer.Argument(metavar="PATH...", help="Files, folders or globs, or - for stdin."),
]
Force = Annotated[bool, typer.Option("--force", "-f", help="Replace a file that exists.")]


def command(function: Callable[..., None]) -> None:
    """Add a command. Its errors are reported here, before typer can take them for its own."""

    @functools.wraps(function)
    def reported(**options: Any) -> None:
        raise Exit(exit_status(lambda: function(**options)))

    app.command()(reported)


def run(arguments: list[str]) -> None:
    try:
        status = app(arguments or ["--help"], prog_name="recordio", standalone_mode=False)
    except Exception as error:
        # The class is click's or typer's own, by version. Typer would print file names raw.
        if not hasattr(error, "format_message"):
            raise
        name = getattr(getattr(error, "ctx", None), "command_path", "recordio")
        raise UsageError(f"{error.format_message()} (see '{name} --help')") from None
    raise Exit((status or 0) if arguments else USAGE)


def _show_version(asked: bool) -> None:
    if asked:
        say(f"recordio {recordio.__version__}")
        raise Exit(0)


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """Look into, check and repair TFRecord, MindRecord and MXNet .rec files.

    The exit status is 0, 1 for a fault in the data, or 2 for wrong usage.
    """


@command
def count(paths: Paths) -> None:
    """Print the number of records, and nothing else."""
    from recordio.cli import _count

    _count.count(paths)
