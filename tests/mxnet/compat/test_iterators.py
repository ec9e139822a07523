import gc
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

from recordio.mxnet import DataBatch, DataDesc, DataIter, NDArrayIter, PrefetchingIter, ResizeIter

# What MXNet 1.9.1 gives in three epochs with batches of 4. A digit is a row, and (n) is the pad.
EPOCHS = {
    (10, "pad"): ["0123 4567 8901(2)"] * 3,
    (10, "discard"): ["0123 4567"] * 3,
    (10, "roll_over"): ["0123 4567", "8901(2) 2345 6789", "0123 4567"],
    (9, "pad"): ["0123 4567 8012(3)"] * 3,
    (9, "roll_over"): ["0123 4567", "8012(1) 3456", "7801(2) 2345"],
    (8, "pad"): ["0123 4567"] * 3,
    (8, "roll_over"): ["0123 4567"] * 3,
    (3, "pad"): ["0120(1)"] * 3,
    (3, "discard"): [""] * 3,
    (3, "roll_over"): ["", "0120(3)", "1201(2)"],
    (1, "pad"): ["0000(3)"] * 3,
}


def counting(rows=10, mode="pad", **options):
    return NDArrayIter(np.arange(rows), -np.arange(rows), 4, last_batch_handle=mode, **options)


def show(batches):
    words = []
    for batch in batches:
        assert np.array_equal(batch.data[0], -batch.label[0])
        digits = "".join(str(int(row)) for row in batch.data[0])
        words.append(digits + (f"({batch.pad})" if batch.pad else ""))
    return " ".join(words)


def epochs(iterator, count=3, read=iter):
    shown = []
    for _ in range(count):
        shown.append(show(read(iterator)))
        iterator.reset()
    return shown


def through_getters(iterator):
    while iterator.iter_next():
        iterator.getdata()
        yield DataBatch(iterator.getdata(), iterator.getlabel(), iterator.getpad())


class Scripted(DataIter):
    """Gives batches of these sizes, or raises. Like many, it never calls the base's __init__."""

    def __init__(self, *steps):
        self.provide_data = [("x", (4,))]
        self.steps, self.read, self.closed = steps, 0, False
        self.second_read = threading.Event()

    def reset(self):
        self.read = 0

    def close(self):
        self.closed = True

    def next(self):
        if self.read == len(self.steps):
            raise StopIteration
        step = self.steps[self.read]
        self.read += 1
        if self.read == 2:
            self.second_read.set()
        if not isinstance(step, int):
            raise step
        return DataBatch([np.zeros(step)], index=[self.read], bucket_key=step)


def test_mxnet_and_the_loader_are_not_imported():
    code = "import sys, recordio.mxnet; assert not {'mxnet', 'recordio.loading'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_descriptor_is_a_pair_with_attributes():
    desc = pickle.loads(pickle.dumps(DataDesc("x", (4, 2), np.uint8, "TN")))
    assert desc == ("x", (4, 2))
    assert (desc.name, desc.shape, desc.dtype, desc.layout) == ("x", (4, 2), np.uint8, "TN")
    assert [DataDesc.get_batch_axis(layout) for layout in ("NC", "TN", "C", None)] == [0, 1, -1, 0]
    assert DataDesc.get_list([desc], None)[0].dtype is np.float32
    assert DataDesc.get_list([desc], [("x", np.int8)])[0].dtype is np.int8


def test_a_batch_wraps_numpy_arrays_without_a_copy():
    values = np.arange(4)
    batch = pickle.loads(pickle.dumps(DataBatch((values,))))
    assert repr(batch) == "DataBatch: data shapes: [(4,)] label shapes: None"
    batch.label = [values]
    assert np.shares_memory(batch.label[0], values)
    assert not np.shares_memory(batch.label[0].asnumpy(), values)
    assert type(batch.data[0].asnumpy()) is np.ndarray
    assert type(batch.data[0].sum()) is np.int64
    assert (batch.data[0][2:] * 2).copyto(np.zeros(2)).tolist() == [4, 6]
    with pytest.raises(ValueError, match="shape"):
        batch.data[0].copyto(np.zeros((2, 4)))
    with pytest.raises(TypeError, match="list of arrays"):
        DataBatch(values)
    assert DataBatch([np.ma.masked_all(2)]).data[0].mask.all()


def test_a_subclass_may_use_getters_and_properties():
    class Countdown(DataIter):
        left = 2
        provide_data = property(lambda self: [DataDesc("x", (1,))])

        def iter_next(self):
            self.left -= 1
            return self.left >= 0

        def getdata(self):
            return [np.array([self.left])]

    batches = [(batch.data[0].asnumpy(), batch.label, batch.pad) for batch in Countdown(1)]
    assert batches == [(1, None, 0), (0, None, 0)]
    with pytest.raises(NotImplementedError):
        next(DataIter())


@pytest.mark.parametrize("read", [iter, through_getters])
@pytest.mark.parametrize("wrap", [lambda inner: inner, PrefetchingIter], ids=["plain", "prefetch"])
@pytest.mark.parametrize(("rows", "mode"), EPOCHS)
def test_epochs_are_mxnets(rows, mode, wrap, read):
    with wrap(counting(rows, mode)) as iterator:
        assert epochs(iterator, read=read) == EPOCHS[rows, mode]


@pytest.mark.parametrize("wrap", [lambda inner: inner, PrefetchingIter], ids=["plain", "prefetch"])
def test_rolled_over_rows_survive_extra_calls(wrap):
    with wrap(counting(mode="roll_over")) as iterator:
        iterator.reset()
        assert [show(iterator), show(iterator)] == ["0123 4567", ""]
        with pytest.raises(RuntimeError, match="no current batch"):
            iterator.getdata()
        iterator.reset()
        iterator.reset()
        assert show([next(iterator)]) == "8901(2)"
        iterator.reset()
        assert show(iterator) == "0123 4567"


def test_hard_reset_drops_the_rolled_over_rows():
    iterator = counting(mode="roll_over")
    list(iterator)
    iterator.hard_reset()
    assert show(iterator) == "0123 4567"


def test_one_row_and_no_rows():
    assert epochs(counting(1, "roll_over"), 5) == ["", "", "", "0000(3)", ""]
    assert epochs(counting(0)) == epochs(counting(0, "roll_over")) == [""] * 3


def test_shuffling_follows_numpys_seed_and_pads_from_its_own_order():
    runs = []
    for _ in range(2):
        np.random.seed(0)
        runs.append(epochs(counting(shuffle=True)))
    assert runs[0] == runs[1] and len(set(runs[0])) == 3
    for epoch in runs[0]:
        digits = epoch.replace(" ", "")
        assert sorted(digits[:10]) == list("0123456789") and digits[10:] == digits[:2] + "(2)"


def test_names_shapes_and_dtypes():
    images, ids = np.zeros((5, 3), np.uint8), np.arange(5)
    iterator = NDArrayIter([images, ids], {"z": ids, "a": images}, batch_size=2)
    assert iterator.provide_data == [("_0_data", (2, 3)), ("_1_data", (2,))]
    assert iterator.provide_label == [("a", (2, 3)), ("z", (2,))]
    batch = next(iterator)
    assert {item.dtype.name for item in batch.data + batch.label} == {"float32"}
    unlabelled = NDArrayIter(images, dtype=None)
    assert (unlabelled.provide_data[0].dtype, unlabelled.provide_label) == (np.uint8, [])
    batch = next(unlabelled)
    assert (batch.data[0].dtype, batch.label, batch.index) == (np.uint8, [], None)
    assert not np.shares_memory(batch.data[0], images)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (2**24 + 1, "float32"),
        (2.0**24 + 1, "float32"),
        (1e300, "float32"),
        (2**53 + 1, "float64"),
        (300, "int8"),
        (7e4, "float16"),
    ],
)
def test_a_value_that_would_change_is_refused(value, dtype):
    array = np.array([[0, 0], [0, 0], [0, value]])
    with pytest.raises(ValueError, match=r"'data': row 2: .*dtype=None"):
        list(NDArrayIter(array, batch_size=2, dtype=dtype))
    assert next(NDArrayIter(array, batch_size=3, dtype=None)).data[0].tolist() == array.tolist()


def test_time_major_data():
    steps = np.arange(6).reshape(2, 3)
    iterator = NDArrayIter(steps, np.arange(3), batch_size=2, layout="TN")
    assert [(batch.data[0].tolist(), batch.label[0].tolist()) for batch in iterator] == [
        ([[0, 1], [3, 4]], [0, 1]),
        ([[2, 0], [5, 3]], [2, 0]),
    ]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"label": np.arange(4)}, "same number of rows"),
        ({"batch_size": 0}, "at least 1"),
        ({"last_batch_handle": "keep"}, "one of"),
        ({"layout": "C"}, "batch axis"),
        ({"data": []}, "at least one array"),
        ({"data": [1, 2]}, "array of rows"),
        ({"data": np.array(["1"])}, "cannot convert"),
        ({"data": np.ma.masked_all(3)}, "masked"),
    ],
)
def test_bad_arguments(arguments, error):
    with pytest.raises((TypeError, ValueError), match=error):
        NDArrayIter(**{"data": np.arange(3), **arguments})


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((0,), [""] * 3),
        ((2,), ["0123 4567"] * 3),
        ((2, False), ["0123 4567", "8901(2) 0123", "4567 8901(2)"]),
        ((5,), ["0123 4567 8901(2) 0123 4567"] * 3),
    ],
)
def test_resizing(arguments, expected):
    assert epochs(ResizeIter(counting(), *arguments)) == expected


def test_resizing_never_gives_a_short_epoch():
    assert show(ResizeIter(counting(1, "roll_over"), 2)) == "0000(3) 0000(3)"
    with pytest.raises(ValueError, match="no batch"):
        next(ResizeIter(counting(3, "discard"), 2))


@pytest.mark.parametrize("wrap", [lambda inner: ResizeIter(inner, 2), PrefetchingIter])
def test_wrappers_pass_on_what_the_inner_iterator_says(wrap):
    inner = Scripted(4, 1)
    with wrap(inner) as outer:
        assert (outer.batch_size, outer.provide_data, outer.provide_label) == (4, [("x", (4,))], [])
        assert [(batch.index, batch.bucket_key) for batch in outer] == [([1], 4), ([2], 1)]
    assert inner.closed


def test_prefetching_reads_one_batch_ahead():
    inner = Scripted(4, 1, 4)
    with PrefetchingIter(inner) as iterator:
        next(iterator)
        assert inner.second_read.wait(30) and inner.read == 2
        assert next(iterator).provide_data == [("x", (1,))]


def test_prefetching_joins_and_renames():
    renames = [{"data": "left"}, {"data": "right"}], [{}, {"softmax_label": "other"}]
    with PrefetchingIter([counting(), counting(dtype=None)], *renames) as iterator:
        assert [(desc.name, desc.dtype) for desc in iterator.provide_data] == [
            ("left", np.float32),
            ("right", np.int64),
        ]
        batch = next(iterator)
        assert [desc.name for desc in batch.provide_label] == ["softmax_label", "other"]
        assert [array[1] for array in batch.data + batch.label] == [1, 1, -1, -1]


def test_prefetching_refuses_bad_arguments():
    inner = counting()
    for arguments in [([],), ([inner, inner],), (inner, [{}, {}]), (inner, [{"dta": "x"}])]:
        with pytest.raises(ValueError):
            PrefetchingIter(*arguments)


@pytest.mark.parametrize("rows", [(8, 12), (12, 8), (10, 11)])
def test_unequal_lengths_are_an_error(rows):
    with PrefetchingIter([counting(n) for n in rows]) as iterator, pytest.raises(AssertionError):
        list(iterator)


@pytest.mark.parametrize("error", [OSError, SystemExit])
def test_an_inner_error_reaches_the_consumer_until_reset(error):
    with PrefetchingIter(Scripted(4, error, 4)) as iterator:
        for _ in range(2):
            assert next(iterator).index == [1]
            for _ in range(2):
                with pytest.raises(error):
                    next(iterator)
            iterator.reset()


@pytest.mark.parametrize("ending", ["close", "drop", "drop after an error"])
@pytest.mark.threaded
def test_no_thread_is_left(ending):
    before = set(threading.enumerate())
    iterator = PrefetchingIter(Scripted(4, OSError))
    next(iterator)
    (thread,) = set(threading.enumerate()) - before
    if ending == "drop after an error":
        with pytest.raises(OSError):
            next(iterator)
    if ending == "close":
        iterator.close()
        with pytest.raises(ValueError, match="closed"):
            next(iterator)
    else:
        del iterator
        gc.collect()
        thread.join(30)
    assert not thread.is_alive()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.forks_beside_threads
def test_a_forked_child_gets_an_error_and_not_a_hang():
    with PrefetchingIter(counting()) as iterator:
        next(iterator)
        if (child := os.fork()) == 0:
            try:
                list(iterator)
            finally:
                os._exit(0 if sys.exc_info()[0] is RuntimeError else 1)
        assert os.waitpid(child, 0)[1] == 0


def test_an_array_iterator_shows_its_whole_arrays():
    rows = NDArrayIter({"x": np.ones((5, 2))}, np.arange(5), 2, shuffle=True)
    assert [(name, array.shape) for name, array in rows.data] == [("x", (5, 2))]
    assert rows.label[0][1].asnumpy().tolist() == [0, 1, 2, 3, 4]
    assert rows.num_data == 5
