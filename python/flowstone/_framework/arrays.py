"""Python values as the NumPy arrays that constants hold."""

import math
import numbers
import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowstone._framework import dtypes
from flowstone._framework.dtypes import DType
from flowstone._framework.tensor_shape import Dimension
from flowstone.compat import as_bytes

_MAX_RANK = 64  # NumPy's
_NUMBERS = (Dimension, numbers.Real)
# By the kind of a dtype, the kinds of Python values that it takes.
_TAKES = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}


def leaf_types(value: Any) -> set[type]:
    """The types found inside nested lists and tuples."""
    found: set[type] = set()
    level = [value]
    for _ in range(_MAX_RANK):
        types = set(map(type, level))
        leaves = {kind for kind in types if not issubclass(kind, (list, tuple))}
        found |= leaves
        if leaves == types:
            return found
        level = [inner for item in level if isinstance(item, (list, tuple)) for inner in item]
    raise ValueError(f"Lists nested more than {_MAX_RANK} deep cannot be a tensor")


def exceeds_int32(value: Any) -> bool:
    """Whether `value` is or holds an integer that a cast to int32 would change."""
    if isinstance(value, (list, tuple)):
        return any(map(exceeds_int32, value))
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "iu" and not np.array_equal(value.astype(np.int32), value)
    return isinstance(value, (int, np.integer)) and not -(2**31) <= int(value) < 2**31


def string_array(value: Any) -> NDArray[Any]:
    """An array of `bytes` objects. NumPy's own string types would drop trailing zero bytes."""
    items = np.array(value, dtype=object)
    return np.array([as_bytes(item) for item in items.flat], dtype=object).reshape(items.shape)


def _mismatch(value: Any, dtype: DType | None) -> TypeError:
    wanted = "a tensor" if dtype is None else dtype.name
    return TypeError(f"Expected {wanted}, got {reprlib.repr(value)} of type {type(value).__name__}")


def _from_python(value: Any, dtype: DType | None) -> NDArray[Any]:
    if value is None:
        raise ValueError("None values not supported: None cannot be converted to a tensor")
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"The rows of {reprlib.repr(value)} differ in length") from None
    if array.dtype.kind == "O" and all(isinstance(item, _NUMBERS) for item in array.flat):
        # Dimensions, and integers too large for NumPy.
        items = [int(item) if isinstance(item, Dimension) else item for item in array.flat]
        wide = float if dtype is not None and dtype.is_floating else None
        array = np.array(items, wide).reshape(array.shape)
    if array.dtype.kind in "OSU":
        if dtype not in (None, dtypes.string):
            raise _mismatch(value, dtype)
        try:
            return string_array(value)
        except TypeError:
            raise _mismatch(value, dtype) from None
    if dtype is not None:
        wanted = np.dtype(dtype.as_numpy_dtype)
        if array.size and array.dtype.kind not in _TAKES.get(wanted.kind, ""):
            raise _mismatch(value, dtype)
        return array.astype(wanted, copy=False)
    if array.dtype == np.float64:
        return array.astype(np.float32)
    if array.dtype == np.int64 and np.array_equal(narrow := array.astype(np.int32), array):
        return narrow
    return array


def to_array(value: Any, dtype: DType | None) -> NDArray[Any]:
    """NumPy values are cast to `dtype`. Python values must be of its kind, or a narrower one."""
    if dtype is not None and dtype.is_quantized:
        raise TypeError(f"flowstone cannot make constants of the quantized type {dtype.name}")
    if not hasattr(value, "__array__"):
        return _from_python(value, dtype)
    array = np.asarray(value)
    if dtype is None:
        dtype = dtypes.as_dtype(array.dtype)
    if dtype is dtypes.string:
        return string_array(array)
    return array.astype(dtype.as_numpy_dtype, copy=False)


def fit_to_shape(array: NDArray[Any], shape: Any) -> NDArray[Any]:
    """Reshapes `array`, repeating its last element to fill what is left."""
    sizes = [int(size) for size in shape]
    if any(size < 0 for size in sizes):
        raise ValueError(f"A constant cannot have the shape {sizes}")
    count = math.prod(sizes)
    if array.size == count:
        return array.reshape(sizes)
    if array.size > max(count, 1):
        raise ValueError(f"Too many elements: the shape {sizes} holds {count}, not {array.size}")
    zero = b"" if array.dtype.kind == "O" else 0
    filled = np.empty(count, array.dtype)
    filled.fill(array.flat[-1] if array.size else zero)
    filled[: array.size] = array.reshape(-1)[:count]
    return filled.reshape(sizes)
