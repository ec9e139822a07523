"""Installs the last commit in a clean environment, and runs the README's first example there."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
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


def distributions(folder, forms):
    """The wheel is built from the sdist, so it also shows that the sdist is complete."""
    run("git", "clone", "--quiet", ROOT, folder / "clone")
    builder = environment(folder / "builder", "build")
    only = [] if "wheel" in forms else ["--sdist"]
    run(builder, "-m", "build", *only, "--outdir", folder / "dist", folder / "clone")
    wheel = next((folder / "dist").glob("*.whl"), None)
    if wheel:
        with zipfile.ZipFile(wheel) as archive:
            names = set(archive.namelist())
        stubs = {str(path.relative_to(folder / "clone")) for path in folder.glob("clone/**/*.pyi")}
        assert stubs and stubs | {"recordio/py.typed"} <= names
        assert all(name.startswith("recordio") for name in names)
    sdist = next((folder / "dist").glob("*.tar.gz"))
    return {"wheel": wheel, "sdist": sdist, "git": f"git+file://{folder / 'clone'}"}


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
