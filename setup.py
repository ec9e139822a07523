"""Builds every .pyx file of the package as an extension. The rest is in pyproject.toml."""

import os
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

HEADERS = [str(path) for path in sorted(Path("recordio").rglob("*.h"))]


def extension(source: Path) -> Extension:
    return Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        include_dirs=[".", numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        # No -march: the processor's instructions are chosen at run time.
        extra_compile_args=os.environ.get("RECORDIO_CFLAGS", "-O3 -g0").split(),
        depends=HEADERS,
    )


# Cython's worker processes import this file again where they are spawned.
if __name__ == "__main__":
    setup(
        ext_modules=cythonize(
            [extension(source) for source in sorted(Path("recordio").rglob("*.pyx"))],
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
