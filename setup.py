"""Builds every .pyx file of the package as an extension. The rest is in pyproject.toml."""

import os
import re
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

# Cython's support code, such as that of memoryviews, which each module would otherwise repeat.
SHARED = "recordio._runtime._cython"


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
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        # No -march: the processor's instructions are chosen at run time.
        # Only debuggers and profilers read unwind tables, and they take room in the wheel.
        extra_compile_args=(flags or "-O3 -g0 -fno-asynchronous-unwind-tables").split(),
        # Whoever chooses the flags may want the symbols, for a debugger or a sanitizer.
        extra_link_args=[] if flags else ["-Wl,-x" if sys.platform == "darwin" else "-s"],
        depends=sorted(map(str, headers_of(source))),
    )


# Cython's worker processes import this file again where they are spawned.
if __name__ == "__main__":
    sources = {
        ".".join(path.with_suffix("").parts): path for path in Path("recordio").rglob("*.pyx")
    }
    sources[SHARED] = Path(*SHARED.split(".")).with_suffix(".c")
    setup(
        ext_modules=cythonize(
            [extension(name, source) for name, source in sorted(sources.items())],
            shared_utility_qualified_name=SHARED,
            build_dir="build/cython",
            nthreads=os.cpu_count() or 1,
            compiler_directives={
                "language_level": 3,
                "boundscheck": False,
                "wraparound": False,
                "cdivision": True,
                "auto_pickle": False,
            },
        ),
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
