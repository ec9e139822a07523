"""The commands and their options. Each loads what it needs only when it runs."""

import functools
from collections.abc import Callable
from typing import Annotated, Any

import typer

from recordio import __version__
from recordio.cli._status import USAGE, Exit, UsageError, exit_status
from recordio.cli.output._terminal import say

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Paths = Annotated[
    list[str],
    typer.Argument(metavar="PATH", help="Files, folders, globs or URLs, or - for stdin."),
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
        say(f"recordio {__version__}")
        raise Exit(0)


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """Look into, check, repair and convert TFRecord, MindRecord and MXNet .rec files.

    The exit status is 0, 1 for a fault in the data, or 2 for wrong usage.
    """


@command
def inspect(
    paths: Paths,
    sample: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Read at most N records, spread over the files."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Describe the format and every feature, and print a schema to paste into Python."""
    from recordio.cli.commands import _inspect

    _inspect.inspect(paths, sample, as_json)


@command
def head(
    paths: Paths,
    records: Annotated[
        int, typer.Option("--records", "-n", min=0, metavar="N", help="How many to show.")
    ] = 5,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print whole records as JSON Lines.")
    ] = False,
    html: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write one page with thumbnails.")
    ] = None,
    force: Force = False,
) -> None:
    """Show the first records."""
    from recordio.cli.commands import _head

    _head.head(paths, records, as_json, html, force)


@command
def count(paths: Paths) -> None:
    """Print the number of records, and nothing else."""
    from recordio.cli.commands import _count

    _count.count(paths)


@command
def verify(
    paths: Paths,
    frames_only: Annotated[
        bool,
        typer.Option("--frames-only", help="Accept any payload in a TFRecord or .rec file."),
    ] = False,
    images: Annotated[bool, typer.Option("--images", help="Also decode every image.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Check checksums, payloads and indexes, and list every damaged range."""
    from recordio.cli.commands import _verify

    _verify.verify(paths, frames_only, images, as_json)


@command
def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Remove all that it holds.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show or clear the cache of remote data and indexes."""
    from recordio.cli.commands import _cache

    _cache.cache(clear, as_json)


@command
def repair(
    source: Annotated[
        str, typer.Argument(metavar="SRC", help="A damaged file, or a killed writer's hidden one.")
    ],
    destination: Annotated[
        str, typer.Argument(metavar="DST", help="The file to write, in the same format.")
    ],
    drop_malformed: Annotated[
        bool,
        typer.Option(
            "--drop-malformed",
            help="Also leave out sound frames with no valid Example or IRHeader.",
        ),
    ] = False,
    force: Force = False,
) -> None:
    """Copy the intact records, and report the rest. SRC is never changed."""
    from recordio.cli.commands import _repair

    _repair.repair(source, destination, force, drop_malformed)


@command
def index(
    paths: Paths,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write the text index of DALI and the tfrecord package instead.",
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", "-f", help="Replace FILE, or a .idx or .db that is sound.")
    ] = False,
) -> None:
    """Store the index beside the data, or rebuild a .idx or .db."""
    from recordio.cli.commands import _index

    _index.index(paths, output, force)


def _columns_option(help: str, metavar: str = "KEY") -> Any:
    return typer.Option(
        metavar=metavar, help=help, rich_help_panel="Columns (each may be repeated)"
    )


def _text_option(help: str, metavar: str, **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Reading text", **limits)


@command
def convert(
    context: typer.Context,
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SRC", help="Files, globs, - for stdin, or a folder of images by class."
        ),
    ],
    destination: Annotated[
        str, typer.Argument(metavar="DST", help="The file to write, or - for stdout.")
    ],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT",
            help="tfrecord, mindrecord, rec, jsonl, csv, tsv or parquet. By default DST's suffix.",
        ),
    ] = None,
    shards: Annotated[
        int | None, typer.Option(min=1, max=99_999, metavar="N", help="Write N files.")
    ] = None,
    compression: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="none, gzip, zlib, or for Parquet snappy or zstd."),
    ] = None,
    shuffle: Annotated[bool, typer.Option("--shuffle", help="Shuffle all records.")] = False,
    seed: Annotated[
        int | None,
        typer.Option(min=0, max=2**64 - 1, metavar="N", help="Fixes the shuffle. By default 0."),
    ] = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Refuse to round floats to float32.")
    ] = False,
    round: Annotated[
        list[str] | None, _columns_option("Round this column to float32, even its large numbers.")
    ] = None,
    with_index: Annotated[
        bool, typer.Option("--index", help="Write each file's .rioidx too.")
    ] = False,
    force: Force = False,
    class_level: Annotated[
        int | None,
        typer.Option(min=1, max=99, metavar="N", help="Folders N deep name the images' classes."),
    ] = None,
    keep: Annotated[list[str] | None, _columns_option("Convert only this column.")] = None,
    drop: Annotated[list[str] | None, _columns_option("Leave this column out.")] = None,
    rename: Annotated[list[str] | None, _columns_option("Rename a column.", "OLD=NEW")] = None,
    text: Annotated[list[str] | None, _columns_option("Keep its numbers as text.")] = None,
    delimiter: Annotated[str | None, _text_option("A CSV's separator, or tab.", "CHAR")] = None,
    decimal: Annotated[str | None, _text_option("A CSV's decimal mark.", "CHAR")] = None,
    header_line: Annotated[
        int | None, _text_option("A CSV's header is in line N; 0 for none.", "N", min=0, max=10**6)
    ] = None,
    footer_rows: Annotated[
        int | None, _text_option("Leave out a CSV's last N rows.", "N", min=0, max=10**6)
    ] = None,
    quotes: Annotated[
        bool | None,
        typer.Option(
            "--quotes/--no-quotes",
            help="Whether quotes enclose a CSV's cells, or are plain text.",
            rich_help_panel="Reading text",
        ),
    ] = None,
    encoding: Annotated[str | None, _text_option("Such as latin-1 or shift_jis.", "NAME")] = None,
) -> None:
    """Convert between TFRecord, MindRecord, .rec, JSON Lines, CSV and Parquet, or pack images.

    SRC's content tells its format, and DST's suffix the other: recordio convert a.csv a.tfrecord
    """
    from recordio.cli.convert import _command
    from recordio.cli.convert._source import Options

    given = {name: value for name in Options._fields if (value := context.params[name]) is not None}
    _command.convert(sources, destination, Options(**given))
