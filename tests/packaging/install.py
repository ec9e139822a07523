"""Installs the last commit in a clean environment, and runs the README's first example there."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LARGEST_WHEEL = 2_300_000
# Nothing may find the source tree in place of what was installed.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*command, cwd=None):
    options = {"cwd": cwd, "env": ENVIRONMENT, "stdout": subprocess.PIPE, "text": True}
    return subprocess.run(list(map(str, command)), check=True, **options).stdout


def environment(folder, *requirements):
    run(sys.executable, "-m", "venv", folder)
    python = folder / "bin" / "python"
    run(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *requirements)
    return python


def lend_build(project):
    """Spare `project` the minutes of compiling what `make build` made of the same sources."""
    if run("git", "status", "--porcelain", "recordio", "setup.py", cwd=ROOT):
        return
    library = project / "build" / f"lib.{sysconfig.get_platform()}-{sys.implementation.cache_tag}"
    sources = [path.relative_to(project) for path in project.glob("recordio/**/*.pyx")]
    for source in [*sources, Path("recordio/_runtime/_cython")]:
        generated = Path("build/cython", source.with_suffix(".c"))
        extension = source.with_suffix(sysconfig.get_config_var("EXT_SUFFIX"))
        for hours, (name, folder) in enumerate([(generated, project), (extension, library)], 1):
            if (ROOT / name).exists():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                # Each must be newer than its inputs, such as the numpy that the build installs.
                os.utime(shutil.copy(ROOT / name, folder / name), (time.time() + 3600 * hours,) * 2)


def checked_sdist(builder, clone, folder):
    """Build the sdist, and unpack it. It must hold all that a build reads, unchanged."""
    lend_build(clone)
    run(builder, "-m", "build", "--sdist", "--outdir", folder, clone)
    (sdist,) = folder.glob("*.tar.gz")
    run("tar", "-xf", sdist, cwd=folder)
    unpacked = folder / sdist.name.removesuffix(".tar.gz")
    for name in run("git", "ls-files", "recordio", "setup.py", "pyproject.toml", cwd=clone).split():
        assert (unpacked / name).read_bytes() == (clone / name).read_bytes(), name
    return sdist, unpacked


def checked_wheel(builder, project, folder):
    lend_build(project)
    run(builder, "-m", "build", "--wheel", "--outdir", folder, project)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    stubs = {str(path.relative_to(project)) for path in project.glob("recordio/**/*.pyi")}
    assert stubs and stubs | {"recordio/py.typed"} <= names
    assert all(name.startswith("recordio") for name in names)
    print(f"The wheel has {wheel.stat().st_size:,} bytes, and may have {LARGEST_WHEEL:,}.")
    assert wheel.stat().st_size <= LARGEST_WHEEL
    return wheel


def distributions(folder, forms):
    run("git", "clone", "--quiet", ROOT, clone := folder / "clone")
    builder = environment(folder / "builder", "build")
    sdist, unpacked = checked_sdist(builder, clone, folder / "dist")
    wheel = checked_wheel(builder, unpacked, folder / "dist") if "wheel" in forms else None
    return {"wheel": wheel, "sdist": sdist, "git": f"git+file://{clone}"}


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("forms", nargs="+", choices=["wheel", "sdist", "git"])
    arguments.add_argument("--numpy", default="2", help="the series of numpy to install")
    options = arguments.parse_args()
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    promised = re.search(r"print\(.*\)  # (.*)", example)[1]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        sources = distributions(folder, options.forms)
        for form in options.forms:
            python = environment(folder / form, sources[form], f"numpy=={options.numpy}.*")
            (elsewhere := folder / f"{form}-user").mkdir()
            assert run(python, "-c", example, cwd=elsewhere).splitlines()[0] == promised
            (written,) = elsewhere.iterdir()
            assert int(run(python.with_name("recordio"), "count", written, cwd=elsewhere)) > 0
            print(f"{form}: works on Python {sys.version.split()[0]} with numpy {options.numpy}")


if __name__ == "__main__":
    main()
