"""The entry point."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence

from recordio.cli._status import exit_status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command line, and return its exit status."""
    if "numpy" not in sys.modules:  # Its BLAS would start a thread for each core, for nothing.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # The locale may lack a record's characters.
            stream.reconfigure(errors="backslashreplace")
    return exit_status(lambda: _dispatch(list(sys.argv[1:] if arguments is None else arguments)))


def _dispatch(arguments: list[str]) -> None:
    command, *paths = arguments or [""]
    # Scripts call `count` in loops, and typer takes longer to start than the rest of it.
    if command == "count" and paths and all(path == "-" or path[:1] != "-" for path in paths):
        from recordio.cli.commands._count import count

        count(paths)
    else:
        from recordio.cli._app import run

        run(arguments)
