import subprocess
import sys

from tools.check_gil import offenders

SOURCE = """
cdef int careless(bint rare) except -1 nogil:
    if rare:
        with gil:
            text = str(rare)
            print(text)
    return 0

cdef int careful(bint rare) except -1 nogil:
    if rare:
        with gil:
            print(str(rare))
    return 0

def call(): careless(0), careful(0)
"""


def test_the_check_finds_a_python_variable_in_what_this_cython_generates(tmp_path):
    (tmp_path / "sample.pyx").write_text(SOURCE)
    subprocess.run([sys.executable, "-m", "cython", "-3", "sample.pyx"], cwd=tmp_path, check=True)
    (name,) = offenders((tmp_path / "sample.c").read_text())
    assert name.endswith("careless")
