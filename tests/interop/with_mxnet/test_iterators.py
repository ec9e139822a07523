import mxnet as mx
import numpy as np
import pytest

import recordio
import recordio.mxnet as ours

ROWS = np.random.default_rng(0).normal(size=(190, 5)).astype(np.float32)
LABELS = (ROWS[:, 0] > ROWS[:, 1]).astype(np.int64)
NAMES = {"data": "x"}, {"softmax_label": "y"}


def epochs(iterator, count=5):
    found = [[(*desc, desc.dtype, desc.layout) for desc in iterator.provide_data]]
    found += [[(*desc, desc.dtype, desc.layout) for desc in iterator.provide_label]]
    for _ in range(count):
        for batch in iterator:
            arrays = [array.asnumpy() for array in batch.data + batch.label]
            found.append(([(a.dtype, a.tolist()) for a in arrays], batch.pad, batch.index))
        found.append("end")
        iterator.reset()
    return found


def fit(iterator, contexts=1, metric="acc", **options):
    mx.random.seed(0)
    net = mx.sym.FullyConnected(mx.sym.Variable("data"), num_hidden=2, name="fc")
    net = mx.sym.SoftmaxOutput(net, name="softmax")
    module = mx.mod.Module(net, context=[mx.cpu(i) for i in range(contexts)])
    module.fit(
        iterator,
        eval_metric=metric,
        num_epoch=5,
        initializer=mx.init.Zero(),
        optimizer_params={"learning_rate": 0.5},
        **options,
    )
    return module


def weights(module):
    return module.get_params()[0]["fc_weight"].asnumpy()


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("mode", ["pad", "discard", "roll_over"])
@pytest.mark.parametrize(("rows", "size"), [(10, 4), (9, 4), (8, 4), (3, 4), (23, 7), (5, 1)])
def test_batches_are_mxnets(rows, size, mode, shuffle):
    def run(module):
        np.random.seed(1)
        return epochs(module.NDArrayIter(ROWS[:rows], LABELS[:rows], size, shuffle, mode))

    assert run(ours) == run(mx.io)


@pytest.mark.parametrize(
    "make",
    [
        lambda io: io.NDArrayIter(ROWS[:1], batch_size=4),
        lambda io: io.NDArrayIter([ROWS[:9]] * 11, {"b": LABELS[:9], "a": ROWS[:9]}, 4),
        lambda io: io.NDArrayIter(mx.nd.array(LABELS[:9], dtype="int32"), batch_size=4),
        lambda io: io.NDArrayIter(ROWS[:5], batch_size=2, layout="TN"),
        lambda io: io.ResizeIter(io.NDArrayIter(ROWS[:10], None, 4, False, "roll_over"), 2),
        lambda io: io.ResizeIter(io.NDArrayIter(ROWS[:10], None, 4, False, "roll_over"), 4, False),
        lambda io: io.PrefetchingIter(
            [io.NDArrayIter(ROWS[:10], None, 4, False, "roll_over") for _ in range(2)],
            [{"data": "a"}, {"data": "b"}],
        ),
    ],
    ids=["one row", "names", "NDArray", "time-major", "resize", "resize on", "prefetch"],
)
def test_other_arguments_match(make):
    assert epochs(make(ours)) == epochs(make(mx.io))


@pytest.mark.parametrize("name", ["ResizeIter", "PrefetchingIter"])
def test_either_library_wraps_the_others_iterator(name):
    def run(outer, inner):
        arguments = [3] if name == "ResizeIter" else []
        iterator = getattr(outer, name)(inner.NDArrayIter(ROWS[:6], LABELS[:6], 4), *arguments)
        return epochs(iterator)

    assert run(ours, mx.io) == run(mx.io, ours) == run(mx.io, mx.io)


@pytest.mark.parametrize("contexts", [1, 2])
def test_training_gives_the_same_weights_and_metrics(contexts):
    def run(io):
        metric = mx.metric.create(
            ["acc", "ce", "f1", "nll_loss", "pcc", mx.metric.Perplexity(None)]
        )
        module = fit(io.NDArrayIter(ROWS, LABELS, 20), contexts, metric)
        return weights(module).tolist(), metric.get()

    assert run(ours) == run(mx.io)


@pytest.fixture
def path(tmp_path):
    with recordio.TFRecordWriter(tmp_path / "train.tfrecord") as writer:
        writer.write_batch({"x": ROWS, "y": LABELS})
    return tmp_path / "train.tfrecord"


def records(path, **options):
    features = {
        "x": recordio.FixedLenFeature([5], "float32"),
        "y": recordio.FixedLenFeature([], "int64"),
    }
    return ours.RecordIter(recordio.Loader(path, features, 20, **options), *NAMES)


@pytest.mark.parametrize("processes", [0, 4])
@pytest.mark.parametrize(
    ("mode", "theirs"), [("pad", "pad"), ("drop", "discard"), ("roll_over", "roll_over")]
)
def test_fit_from_files_equals_fit_from_arrays(path, mode, theirs, processes):
    with records(path, last_batch=mode, processes=processes) as iterator:
        found = weights(fit(iterator))
    expected = weights(fit(mx.io.NDArrayIter(ROWS, LABELS, 20, last_batch_handle=theirs)))
    assert np.array_equal(found, expected)


@pytest.mark.parametrize("wrap", [lambda inner: inner, ours.PrefetchingIter])
def test_fit_score_and_predict_with_a_short_last_batch(path, wrap):
    with wrap(records(path, shuffle=True)) as train, records(path, last_batch="pad") as test:
        module = fit(train, contexts=2, eval_data=test)
        assert dict(module.score(test, "acc"))["accuracy"] > 0.95
        expected = module.predict(mx.io.NDArrayIter(ROWS, LABELS, 20)).asnumpy()
        parts = [outputs[0].asnumpy() for outputs, _, _ in module.iter_predict(test)]
        assert np.array_equal(np.concatenate(parts), expected)
        whole = module.predict(mx.io.ResizeIter(test, len(test.loader)))
        assert np.array_equal(whole.asnumpy(), expected)
