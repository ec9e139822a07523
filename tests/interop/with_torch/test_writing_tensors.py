"""Tensors are written as the numpy arrays with the same values are."""

import numpy as np
import pytest
import torch

import recordio as rio

DTYPES = "bool uint8 int8 int16 int32 int64 uint32 bfloat16 float16 float32 float64"


def written(folder, columns, features=None):
    with rio.TFRecordWriter(folder / "data", features=features) as writer:
        writer.write_batch(columns)
    return list(rio.TFRecordReader(folder / "data"))


@pytest.mark.parametrize("dtype", DTYPES.split())
def test_every_dtype_and_layout(tmp_path, dtype):
    tensor = torch.arange(24).reshape(4, 3, 2).to(getattr(torch, dtype))
    for view in (tensor, tensor.transpose(0, 2), tensor[:, 1, 0], tensor[:1].expand(4, 3, 2)):
        expected = [rio.encode_example({"x": row}) for row in view.tolist()]
        assert written(tmp_path, {"x": view}) == expected
        assert written(tmp_path, {"x": list(view)}) == expected
        assert [rio.encode_example({"x": row}) for row in view] == expected


def test_a_long_tensor_that_requires_a_gradient(tmp_path):
    tensor = torch.arange(600_000.0, requires_grad=True).reshape(-1, 100) * 2
    assert written(tmp_path, {"x": tensor}) == written(tmp_path, {"x": tensor.detach().numpy()})


def test_ragged_and_sparse_arrays_of_tensors(tmp_path):
    values = torch.tensor([1, 2, 3])
    ragged = rio.RaggedArray(values, torch.tensor([0, 2, 2, 3]))
    sparse = rio.SparseArray(torch.tensor([[0, 0], [0, 1], [2, 0]]), values, torch.tensor([3, 2]))
    expected = written(tmp_path, {"x": [[1, 2], [], [3]]})
    assert written(tmp_path, {"x": ragged}) == written(tmp_path, {"x": sparse}) == expected


@pytest.mark.parametrize("spec", [rio.RawFeature, rio.TensorFeature])
def test_encoded_arrays(tmp_path, spec):
    tensor = torch.linspace(0, 1, 12, dtype=torch.float64, requires_grad=True).reshape(4, 3)
    features = {"x": spec([3], "float64")}
    for column in (tensor, list(tensor)):
        found = rio.parse_example(written(tmp_path, {"x": column}, features), features)
        assert np.array_equal(found["x"], tensor.detach().numpy())


@pytest.mark.parametrize(
    "tensor",
    [torch.zeros(2, device="meta"), torch.eye(2).to_sparse(), torch.zeros(2, dtype=torch.cfloat)],
)
def test_tensors_that_cannot_be_written(tmp_path, tensor):
    with pytest.raises(rio.SchemaError, match="'x'"):
        rio.encode_example({"x": tensor})
    with pytest.raises(rio.SchemaError, match="'x'"):
        written(tmp_path, {"x": tensor})
