"""Between NumPy arrays and `TensorProto` messages."""

import math
from typing import Any

from numpy.typing import NDArray

from flowstone import _engine, _messages
from flowstone._framework.arrays import to_array
from flowstone._framework.dtypes import as_dtype

__all__ = ["make_ndarray", "make_tensor_proto"]


def make_tensor_proto(
    values: Any,
    dtype: Any = None,
    shape: Any = None,
    verify_shape: bool = False,
    allow_broadcast: bool = False,
) -> Any:
    """The last of `values` repeats to fill `shape`. With `allow_broadcast`, only a scalar may."""
    if verify_shape and allow_broadcast:
        raise ValueError("verify_shape and allow_broadcast exclude each other.")
    if isinstance(values, _messages.TensorProto):
        return values
    array = to_array(values, None if dtype is None else as_dtype(dtype).base_dtype)
    sizes = array.shape if shape is None else tuple(map(int, shape))
    if (verify_shape and sizes != array.shape) or (
        allow_broadcast and array.size not in (1, math.prod(sizes))
    ):
        raise TypeError(f"Expected values of shape {sizes}, got {array.shape}.")
    return _messages.TensorProto.FromString(_engine.serialize_tensor(array, sizes))


def make_ndarray(tensor: Any) -> NDArray[Any]:
    return _engine.parse_tensor(tensor.SerializeToString())
