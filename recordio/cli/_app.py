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
    rich_markup_mode="markdown",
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
    """Look into, check, repair and convert record files, whose format is told from their content.

    One MindRecord shard stands for its whole set. A TFDS folder stands for the shards of all its
    splits, except in `repair` and `convert`. Quote a glob to have it checked for missing shards.

    A file that is written appears whole or not at all, and is no more readable to others than the
    inputs are. Control characters in the data are printed as escapes, and `NO_COLOR=1` turns
    colours off. The exit status is 0, 1 for a fault in the data, or 2 for wrong usage.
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
    """Describe the format and every feature, and print a schema to paste into Python.

    Images and tensors stay bytes in the schema, and a comment names the spec that decodes them. A
    key whose type changes between records is named and left out. Of damaged data, it describes the
    intact records and exits with 1.

    With `--json`, the object has these keys. Lengths, sizes and ranges are pairs of the least and
    the most, or null where there is nothing to measure.

    - `format`, `compression`, `files`, `bytes` and `record_bytes` describe the files.
    - `records` counts the intact records that were read, and `sampled` says whether `--sample`
      ended the reading. `damaged_ranges` counts the losses.
    - `payload` says what most records are, and `other_payloads` how many are something else.
    - `features` has each key's `type`, `length`, `steps`, `present` (a count of records), `range`,
      `nans`, `value_bytes`, `content`, `tensor` and `spec`. `schema` is the Python code.
    - `tfds` has a TFDS folder's `name`, `config`, `version`, `splits` and `features`.
    """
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
    """Show the first records. Damage after them is not looked for.

    In JSON, an Example's feature is always a list, or null if it has no kind, and a payload that
    has no fields is under the key `record`. Bytes are a string if they are UTF-8, and otherwise
    `{"b64": "..."}`. NaN and the infinities are `{"float": "nan"}`, `{"float": "inf"}` and
    `{"float": "-inf"}`. Integers keep every digit, though JavaScript rounds those beyond 2^53.

    The HTML page has no script and loads nothing else. PNG and JPEG values become thumbnails, up
    to 16 for each key of a record, which needs the `image` extra.
    """
    from recordio.cli.commands import _head

    _head.head(paths, records, as_json, html, force)


@command
def count(paths: Paths) -> None:
    """Print the number of records, and nothing else.

    It goes through the data and trusts no index. At damage it prints no number and exits with 1;
    `verify` counts the intact records.
    """
    from recordio.cli.commands import _count

    _count.count(paths)


@command
def verify(
    paths: Paths,
    frames_only: Annotated[
        bool,
        typer.Option("--frames-only", help="Accept any payload, in a format that allows it."),
    ] = False,
    images: Annotated[bool, typer.Option("--images", help="Also decode every image.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Check checksums, payloads and indexes, and list every damaged range.

    Each line gives the number of intact records before a range, and the range's start and size. In
    a compressed file those count inflated bytes. `--json` gives `files`, `records` and `faults`,
    each with `path`, `record`, `offset`, `size` and `reason`.

    Where the format allows any payload, a file's payloads are checked only if most of its first 256
    are Examples, or have an IRHeader. Indexes are checked if they lie beside a local file. A
    MindRecord's `.db` must exist, and its float values are not compared.

    `--images` decodes every PNG, JPEG, BMP, GIF and WebP value, and needs the `image` extra. If a
    sample shows images under a key, every value of that key must be one, so an empty value or an
    error page is a fault. `--json` then counts the `images` that decode, and gives such a fault its
    `key`. `repair` keeps these records, but a loader that decodes them can skip them.
    """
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
    """Copy the intact records, and report the rest. SRC is never changed.

    It exits with 0 if all that it left out is damaged. It exits with 1 if no record is intact, or
    if it wrote DST but the bytes do not prove what was a record; the report then says where. A
    record whose frame is sound but whose payload is malformed is kept, with a warning.

    - A TFRecord is compressed as DST's suffix says, or like SRC if neither name has such a suffix.
    - An ArrayRecord gets groups of 1, compressed like SRC. SRC needs no footer.
    - A MindRecord set becomes one shard, with its `.db`.
    - A `.rec` gets a `.idx` with the keys of SRC's, or else with new ones as from `index`.
    """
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
    """Store the index beside the data, or rebuild a .idx or .db.

    The files must be local and undamaged.

    - A TFRecord gets `PATH.rioidx`, which saves readers a first pass over the file. It stays valid
      when it is copied with the data.
    - A `.rec` gets the same, and a `.idx`. Its keys are the records' ids if those are unique, and
      otherwise count from 0. An older `.idx` with other keys is kept as `.NAME.idx.old`.
    - An ArrayRecord gets `PATH.rioidx`, which only readers that skip damage need.
    - A MindRecord gets the `.db` that MindSpore needs.
    """
    from recordio.cli.commands import _index

    _index.index(paths, output, force)


def _columns_option(help: str, metavar: str = "KEY") -> Any:
    return typer.Option(
        metavar=metavar,
        help=help,
        rich_help_panel="Columns (by their keys in SRC; each may be repeated)",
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
            help="tfrecord, array_record, mindrecord, rec, jsonl, csv, tsv or parquet. By default"
            " DST's suffix.",
        ),
    ] = None,
    shards: Annotated[
        int | None, typer.Option(min=1, max=99_999, metavar="N", help="Write N files, in order.")
    ] = None,
    compression: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="none, gzip, zlib, or for Parquet snappy or zstd. ArrayRecord takes none, zstd,"
            " brotli or snappy. By default DST's suffix decides, Parquet has snappy, and"
            " ArrayRecord zstd.",
        ),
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
    encoding: Annotated[
        str | None, _text_option("Of CSV or JSON Lines, such as latin-1.", "NAME")
    ] = None,
) -> None:
    """Convert between record files, JSON Lines, CSV and Parquet, or pack a folder of images.

    SRC's content tells its format, and DST's suffix the other: `recordio convert a.csv a.tfrecord`.
    A DST without a suffix keeps a record file's format, and DST's folder is created. `--force` also
    deletes the other shards of a MindRecord set that is replaced.

    - A key of Examples that always has one value gives single values, and a column of bytes becomes
      text if all its values are UTF-8. Bools become 0 and 1 in record files.
    - Payloads that have no fields become the column `record`. If that is the only column, its
      values become whole payloads again.
    - A `.rec` takes the only column of bytes or text as `data`. `label` and `id2` are 0 if left
      out, and `id` counts the records. Of a folder of images it keeps the bytes and the label.
    - A copy from `.rec` to `.rec` keeps the keys of the local `.idx` files if they are unique, and
      holds them in memory. Otherwise the new keys count from 0.
    - A folder named `KEY=VALUE` gives its files the column KEY, and `--drop KEY` prevents that.
    - Parquet's decimals of over 15 digits become text, and its durations integers. Its metadata is
      not carried over, nor are a MindRecord's index fields and description.
    - A line or cell has fewer than 2^28 characters, and a row of a MindRecord at most 32 MiB. JSON
      Lines may have 10,000 different keys, and lists that nest 30 deep.
    """
    from recordio.cli.convert import _command
    from recordio.cli.convert._source import Options

    given = {name: value for name in Options._fields if (value := context.params[name]) is not None}
    _command.convert(sources, destination, Options(**given))
