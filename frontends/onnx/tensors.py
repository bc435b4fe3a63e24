"""Turns ONNX's dense and sparse tensors into arrays."""

import numpy as np
import onnx

from ...dialects.common.elements import Array
from ...errors import InputError
from .values import expect_small


def array_of(tensor: onnx.TensorProto) -> Array:
    if tensor.data_location == tensor.EXTERNAL:
        raise InputError(
            f"tensor '{tensor.name}' has external data that is not loaded; load the model "
            "by its path"
        )
    try:
        array = onnx.numpy_helper.to_array(tensor)
        # An array of objects would be taken for one of sizes.
        return array.astype(np.str_) if array.dtype == object else array
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"tensor '{tensor.name}' is damaged: {error}") from None


def dense_array_of(tensor: onnx.SparseTensorProto) -> Array:
    """Its indices are flat positions, or one row of coordinates for each value."""
    values = array_of(tensor.values)
    indices = array_of(tensor.indices)
    shape = tuple(tensor.dims)
    try:
        expect_small(shape)
        dense = np.zeros(shape, values.dtype)
        if indices.ndim == 2:
            indices = np.asarray(np.ravel_multi_index(tuple(indices.T), shape))
        if indices.shape != values.shape:
            raise InputError(f"it has {indices.size} indices for {values.size} values")
        if ((indices < 0) | (indices >= dense.size)).any():
            raise InputError(f"an index lies outside the shape {list(shape)}")
        np.put(dense, indices, values)
    except (InputError, ValueError, TypeError) as error:
        raise InputError(f"cannot read the sparse tensor '{tensor.values.name}': {error}") from None
    return dense


def initializers_of(graph: onnx.GraphProto) -> dict[str, Array]:
    arrays = {tensor.name: array_of(tensor) for tensor in graph.initializer}
    for tensor in graph.sparse_initializer:
        arrays[tensor.values.name] = dense_array_of(tensor)
    return arrays
