"""Installs the last commit in clean environments, and runs the README's first example there."""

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
# A program for each extra, which needs that one and no other.
EXTRAS = Path(__file__).with_name("extras")
# The releases that the other tests have fetched already.
PINS = [ROOT / f"tests/interop/with_{peer}/requirements.txt" for peer in ("torch", "spark")]
# Nothing may find the source tree in place of what was installed.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
ENVIRONMENT |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "SPARK_LOCAL_IP": "127.0.0.1"}


def run(*command, cwd=None):
    options = {"cwd": cwd, "env": ENVIRONMENT, "stdout": subprocess.PIPE, "text": True}
    return subprocess.run(list(map(str, command)), check=True, **options).stdout


def environment(folder, *requirements, uv=None):
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    python = folder / "bin" / "python"
    if uv:
        install = [uv, "pip", "install", "--system-certs", "--python", python]
    else:
        install = [sys.executable, "-m", "pip", "--python", python, "install", "--no-compile"]
    run(*install, "--quiet", *requirements)
    return python


def lend_build(project):
    """Spare `project` the minutes of compiling what `make build` made of the same sources."""
    if run("git", "status", "--porcelain", "recordio", "setup.py", cwd=ROOT):
        return
    if not any(ROOT.glob(f"recordio/_runtime/*{sysconfig.get_config_var('EXT_SUFFIX')}")):
        return  # That build is for another Python, and its C for another numpy.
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
    if "RECORDIO_CFLAGS" not in ENVIRONMENT:  # Other flags keep the symbols.
        print(f"The wheel has {wheel.stat().st_size:,} bytes, and may have {LARGEST_WHEEL:,}.")
        assert wheel.stat().st_size <= LARGEST_WHEEL
    return wheel


def distributions(folder, forms):
    run("git", "clone", "--quiet", ROOT, clone := folder / "clone")
    if forms == ["git"]:
        return {"git": f"git+file://{clone}"}
    builder = environment(folder / "builder", "build")
    sdist, unpacked = checked_sdist(builder, clone, folder / "dist")
    wheel = checked_wheel(builder, unpacked, folder / "dist") if "wheel" in forms else None
    return {"wheel": wheel, "sdist": sdist, "git": f"git+file://{clone}"}


def check_extras(wheel, folder, uv):
    """Each program names its extra when that is missing, and works with that one alone."""
    with zipfile.ZipFile(wheel) as archive:
        (metadata,) = (name for name in archive.namelist() if name.endswith("/METADATA"))
        extras = re.findall(r"^Provides-Extra: (\S+)", archive.read(metadata).decode(), re.M)
    bare = environment(folder / "bare", wheel, uv=uv)
    pins = [f"--constraint={path}" for path in PINS]
    for extra in sorted({*extras} - {"test", "dev"}):
        program = (EXTRAS / f"{extra}.py").read_text()
        with tempfile.TemporaryDirectory() as empty:
            options = {"cwd": empty, "env": ENVIRONMENT, "capture_output": True, "text": True}
            refusal = subprocess.run([bare, "-c", program], **options).stderr
        assert f'pip install ".[{extra}]"' in refusal, (extra, refusal)
        # uv ignores the settings that offer pip a CPU build of PyTorch.
        installer = None if extra == "torch" else uv
        python = environment(folder / extra, f"{wheel}[{extra}]", *pins, uv=installer)
        with tempfile.TemporaryDirectory() as empty:
            run(python, "-c", program, cwd=empty)
        print(f"{extra}: works alone")


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("forms", nargs="+", choices=["wheel", "sdist", "git"])
    arguments.add_argument("--numpy", default="2", help="the series of numpy to install")
    arguments.add_argument("--extras", action="store_true", help="also try each with the wheel")
    arguments.add_argument("--uv", type=Path, help="uv's program, to install the extras sooner")
    options = arguments.parse_args()
    if options.extras and "wheel" not in options.forms:
        arguments.error("--extras needs the wheel")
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
        if options.extras:
            check_extras(sources["wheel"], folder, options.uv)


if __name__ == "__main__":
    main()
