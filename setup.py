"""Builds every .pyx file of the package as an extension. The rest is in pyproject.toml."""

import gc
import os
import re
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

# Cython's support code, such as that of memoryviews, which each module would otherwise repeat.
SHARED = "recordio._runtime._cython"
# No -march: the processor's instructions are chosen at run time.
# Only debuggers and profilers read unwind tables, and they take room in the wheel.
FLAGS = "-O3 -g0 -fno-asynchronous-unwind-tables" + (" -fno-plt" if sys.platform == "linux" else "")
ALWAYS = [
    # ARM would fuse a multiplication and an addition, and so crop and resize differently.
    "-ffp-contract=off",
    # Cython leaves its decompressor of strings behind, unused.
    "-Wno-unused-function",
]
MACROS = [
    ("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"),
    # The wheel is compressed anyway, and each module would carry a decompressor.
    ("CYTHON_COMPRESS_STRINGS", "0"),
    # A cache at each use of a global name, which Python 3.12 and later cannot have anyway.
    ("CYTHON_USE_DICT_VERSIONS", "0"),
]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    # A promise for every module: docs/architecture.md says what guards the state that is shared.
    "freethreading_compatible": True,
    # No native function is public, so none needs a signature and a code object.
    "binding": False,
    "optimize.unpack_method_calls": False,
}


def headers_of(source: Path) -> set[Path]:
    """The package's headers that a file names, directly or through what it includes or cimports."""
    found: set[Path] = set()
    pending = [source, source.with_suffix(".pxd")]
    while pending:
        if (path := pending.pop()) not in found and path.exists():
            found.add(path)
            text = path.read_text()
            pending += map(Path, re.findall(r'"(recordio/[\w/]+\.h)"', text))
            modules = re.findall(r"from (recordio[\w.]+) cimport", text)
            pending += [Path(*module.split(".")).with_suffix(".pxd") for module in modules]
    return {path for path in found if path.suffix == ".h"}


def extension(name: str, source: Path) -> Extension:
    flags = os.environ.get("RECORDIO_CFLAGS")
    return Extension(
        name,
        [str(source)],
        include_dirs=[".", numpy.get_include()],
        define_macros=MACROS,
        extra_compile_args=[*ALWAYS, *(flags or FLAGS).split()],
        # Whoever chooses the flags may want the symbols, for a debugger or a sanitizer.
        extra_link_args=[] if flags else ["-Wl,-x" if sys.platform == "darwin" else "-s"],
        depends=sorted(map(str, headers_of(source))),
    )


def outline_helpers(generated: Path) -> None:
    """Take `inline` from Cython's own helpers, and leave it on the package's functions.

    The compiler still inlines the short ones. Copies of the others, at every call of a Python
    object, cost more build time and room than anything else.
    """
    code, before = generated.read_bytes(), generated.stat()
    outlined, count = re.subn(rb"CYTHON_INLINE(?= [\w *]*\b__Pyx_\w+\()", b"CYTHON_UNUSED", code)
    if count:
        generated.write_bytes(outlined)
        os.utime(generated, ns=(before.st_atime_ns, before.st_mtime_ns))


# Cython's syntax trees live long, and the collector would walk them again and again.
gc.set_threshold(200_000)

# Cython's worker processes import this file again where they are spawned.
if __name__ == "__main__":
    sources = {
        ".".join(path.with_suffix("").parts): path for path in Path("recordio").rglob("*.pyx")
    }
    sources[SHARED] = Path(*SHARED.split(".")).with_suffix(".c")
    modules = cythonize(
        [extension(name, source) for name, source in sorted(sources.items())],
        shared_utility_qualified_name=SHARED,
        # Another version of Cython or numpy needs a folder of its own.
        build_dir=os.environ.get("RECORDIO_GENERATED", "build/cython"),
        nthreads=os.cpu_count() or 1,
        compiler_directives=DIRECTIVES,
    )
    for module in modules:
        outline_helpers(Path(module.sources[0]))
    setup(ext_modules=modules, options={"build_ext": {"parallel": os.cpu_count()}})
