import ast
from pathlib import Path

import recordio
from tests.support.resources import run_script

PACKAGE = Path(recordio.__file__).parent


def test_the_stub_and_the_package_offer_the_same_names():
    stub = ast.parse((PACKAGE / "__init__.pyi").read_text())
    homes = {
        alias.name: node.module
        for node in stub.body
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    assert homes == {name: f"recordio.{home}" for name, home in recordio._HOMES.items()}
    assert all(getattr(recordio, name) is not None for name in recordio.__all__)


def test_every_extension_has_a_stub():
    sources = list(PACKAGE.rglob("*.pyx"))
    assert sources and [each for each in sources if not each.with_suffix(".pyi").exists()] == []


def test_reading_and_writing_load_no_other_package_than_numpy(tmp_path):
    code = """
        import sys, numpy
        before = set(sys.modules)
        import recordio
        with recordio.TFRecordWriter(sys.argv[1]) as writer:
            writer.write_batch({"x": numpy.arange(3)})
        (batch,) = recordio.Loader(sys.argv[1], {"x": recordio.FixedLenFeature((), "int64")})
        loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(sorted(name for name in loaded - sys.stdlib_module_names if "cython" not in name))
    """
    output = run_script(tmp_path, code, tmp_path / "data", env={"RECORDIO_PORTABLE": "0"})
    assert output in ("['recordio']\n", "['numpy', 'recordio']\n")


def test_reading_in_order_with_specs_loads_neither_inference_nor_hashes(tmp_path):
    with recordio.TFRecordWriter(tmp_path / "data") as writer:
        writer.write({"x": 1})
    code = """
        import sys, numpy
        before = set(sys.modules)
        import recordio
        (batch,) = recordio.Loader(sys.argv[1], {"x": recordio.FixedLenFeature((), "int64")})
        print({"recordio.example.infer", "difflib", "hashlib"} & (set(sys.modules) - before))
    """
    assert run_script(tmp_path, code, tmp_path / "data") == "set()\n"


def test_a_folder_with_indexes_loads_no_other_format(tmp_path):
    with recordio.ShardedWriter(tmp_path / "set" / "train", shards=2, index=True) as writer:
        writer.write_batch({"x": [1, 2]})
    code = """
        import sys, recordio
        print(len(recordio.Dataset(sys.argv[1])), "recordio.mindrecord" in sys.modules)
    """
    assert run_script(tmp_path, code, tmp_path / "set") == "2 False\n"


def test_an_integration_is_an_attribute_of_the_package(tmp_path):
    code = """
        import recordio
        print(recordio.integrations.tfds.load.__name__, hasattr(recordio.integrations, "other"))
    """
    assert run_script(tmp_path, code) == "load False\n"


def test_the_packages_namespace_rebuilds_a_schema_that_it_inferred(tmp_path):
    code = (
        "import recordio\n"
        "with recordio.TFRecordWriter('data') as writer:\n"
        "    writer.write_batch({'a': [1, None], 'b': [[1], [2, 3]]})\n"
        "schema = recordio.infer_schema('data')\n"
        "assert eval(repr(schema), vars(recordio)) == schema"
    )
    run_script(tmp_path, code, cwd=tmp_path)
