import pytest

from recordio.integrations.spark._options import read_options, write_options


def test_options():
    options = read_options(
        {"paths": '["file:/a", "s3://b/c"]', "oncorrupt": "SKIP", "splitsize": "2MB"}
    )
    assert (options.paths, options.skips, options.split_size) == (["/a", "s3://b/c"], True, 2**21)
    codec = "org.apache.hadoop.io.compress.DefaultCodec"
    options = write_options({"path": "a", "codec": codec, "level": "3", "sequencefeatures": "x, y"})
    assert (options.compression, options.level, options.sequences) == ("zlib", 3, ("x", "y"))


@pytest.mark.parametrize(
    ("parse", "options", "words"),
    [
        (read_options, {"pathglobfilter": "*"}, "no option 'pathglobfilter'"),
        (read_options, {"splitsize": "-1"}, "a size such as"),
        (read_options, {"on_corrupt": "ignore"}, "'raise', 'skip'"),
        (write_options, {"codec": "snappy"}, "found 'snappy'"),
        (write_options, {"codec": "gzip", "compression": "none"}, "disagree"),
        (write_options, {"level": "10"}, "from 0 to 9"),
        (write_options, {"path": ""}, "empty"),
    ],
)
def test_bad_options(parse, options, words):
    with pytest.raises(ValueError, match=words):
        parse({"path": "data", **options})
