"""Tensors made of one or two values."""

import functools
import numbers
import operator
from typing import Any

import numpy as np

from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike, constant, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape
from flowstone._ops import shapes

__all__ = ["eye", "fill", "one_hot", "ones", "ones_like", "sequence_mask", "zeros", "zeros_like"]

# From this many elements on, a Fill node keeps the graph smaller than a constant does.
_LARGE = 1000


def fill(dims: TensorLike, value: TensorLike, name: str | None = None) -> Tensor:
    """A tensor of shape `dims` with the scalar `value` everywhere."""
    return raw.Fill(dims, value, name=name)


def _small_constant(value: Any, shape: Any, dtype: dtypes.DType, name: str) -> Tensor | None:
    # Where sizes are tensors, the product and the comparison leave unused nodes behind. TensorFlow
    # has them too, and the seeds of later random ops depend on the number of nodes.
    try:
        sizes = shape.as_list() if isinstance(shape, TensorShape) else list(shape)
        if not sizes or functools.reduce(operator.mul, sizes) < _LARGE:
            return constant(value, dtype, [int(size) for size in sizes], name)
    except (TypeError, ValueError):
        pass
    return None


def _shape_vector(shape: Any) -> Tensor:
    try:
        return convert_to_tensor(TensorShape(shape))
    except (TypeError, ValueError):
        return convert_to_tensor(shape, dtypes.int32)


def _filled(value: Any, shape: Any, dtype: dtypes.DType, scope: str) -> Tensor:
    if not isinstance(shape, Tensor):
        if (small := _small_constant(value, shape, dtype, scope)) is not None:
            return small
        shape = _shape_vector(shape)
    if shape.shape.ndims in (0, None):
        shape = raw.Reshape(shape, [-1])
    return raw.Fill(shape, constant(value, dtype), name=scope)


def zeros(shape: TensorLike, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """A tensor of zeros, of False or of empty strings."""
    dtype = dtypes.as_dtype(dtype).base_dtype
    zero = False if dtype == dtypes.bool else "" if dtype == dtypes.string else 0
    with name_scope(name, "zeros", [shape]) as scope:
        return _filled(zero, shape, dtype, scope)


def ones(shape: TensorLike, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """A tensor of ones or of True."""
    dtype = dtypes.as_dtype(dtype).base_dtype
    with name_scope(name, "ones", [shape]) as scope:
        return _filled(True if dtype == dtypes.bool else 1, shape, dtype, scope)


def _shape_vector_of(tensor: Tensor, optimize: bool) -> Tensor:
    return shapes.shape(tensor) if optimize else raw.Shape(tensor)


def zeros_like(
    tensor: TensorLike, dtype: Any = None, name: str | None = None, optimize: bool = True
) -> Tensor:
    """Zeros in the shape of `tensor`. With `optimize`, a known shape is not read again."""
    with name_scope(name, "zeros_like", [tensor]) as scope:
        tensor = convert_to_tensor(tensor, name="tensor")
        dtype = dtypes.as_dtype(tensor.dtype if dtype is None else dtype).base_dtype
        if optimize and tensor.shape.is_fully_defined():
            return zeros(tensor.shape, dtype, scope)
        if dtype == tensor.dtype.base_dtype:
            return raw.ZerosLike(tensor, name=scope)
        return zeros(_shape_vector_of(tensor, optimize), dtype, scope)


def ones_like(
    tensor: TensorLike, dtype: Any = None, name: str | None = None, optimize: bool = True
) -> Tensor:
    """Ones in the shape of `tensor`. With `optimize`, a known shape is not read again."""
    with name_scope(name, "ones_like", [tensor]) as scope:
        tensor = convert_to_tensor(tensor, name="tensor")
        dtype = tensor.dtype if dtype is None else dtype
        return ones(_shape_vector_of(tensor, optimize), dtype, scope)


def eye(
    num_rows: TensorLike,
    num_columns: TensorLike = None,
    batch_shape: TensorLike = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """An identity matrix, or a batch of them."""
    with name_scope(name, "eye", [num_rows, num_columns, batch_shape]):
        is_square = num_columns is None
        sizes = [num_rows, num_rows if is_square else num_columns]
        if any(isinstance(size, Tensor) for size in sizes):
            shorter = raw.Minimum(*sizes)
            shorter.set_shape([])
        elif all(isinstance(size, numbers.Integral) for size in sizes):
            shorter, is_square = min(sizes), sizes[0] == sizes[1]
        else:
            raise TypeError(f"num_rows and num_columns must be integers, not {sizes}")

        batch = [] if batch_shape is None else batch_shape
        tails = [[shorter]] if is_square else [[shorter], sizes]
        if isinstance(batch, Tensor) or isinstance(shorter, Tensor):
            batch = convert_to_tensor(batch, dtypes.int32, "shape")
            full = [raw.ConcatV2([batch, tail], 0, name="concat") for tail in tails]
        else:
            full = [[*batch, *tail] for tail in tails]
        diagonal = ones(full[0], dtype)
        if is_square:
            return raw.MatrixDiag(diagonal)
        return raw.MatrixSetDiag(zeros(full[1], dtype), diagonal)


def one_hot(
    indices: TensorLike,
    depth: TensorLike,
    on_value: TensorLike = None,
    off_value: TensorLike = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """Adds an axis of size `depth` that is on (1) at each index and off (0) elsewhere."""
    with name_scope(name, "one_hot", [indices, depth, on_value, off_value]) as scope:
        given = [value for value in (on_value, off_value) if value is not None]
        types = [convert_to_tensor(value).dtype.base_dtype for value in given]
        if dtype is not None:
            types.append(dtypes.as_dtype(dtype).base_dtype)
        if len(set(types)) > 1:
            names = " and ".join(each.name for each in types)
            raise TypeError(f"on_value, off_value and dtype must have one type, not {names}")
        dtype = types[0] if types else dtypes.float32
        if on_value is None:
            on_value = convert_to_tensor(1, dtype, "on_value")
        if off_value is None:
            off_value = convert_to_tensor(0, dtype, "off_value")
        return raw.OneHot(indices, depth, on_value, off_value, axis=axis, name=scope)


def _longest(lengths: Tensor) -> Tensor:
    ndims = lengths.shape.ndims
    if ndims is None:
        axes = raw.Range(0, shapes.rank(lengths), 1)
    else:
        axes = constant(np.arange(ndims), dtypes.int32)
    longest = raw.Max(lengths, axes)
    return raw.Maximum(constant(0, longest.dtype), longest)


def sequence_mask(
    lengths: TensorLike,
    maxlen: TensorLike = None,
    dtype: Any = dtypes.bool,
    name: str | None = None,
) -> Tensor:
    """Adds an axis of size `maxlen` whose first `lengths[...]` elements are true."""
    with name_scope(name, "SequenceMask", [lengths, maxlen]):
        lengths = convert_to_tensor(lengths)
        maxlen = _longest(lengths) if maxlen is None else convert_to_tensor(maxlen)
        if maxlen.shape.ndims not in (0, None):
            raise ValueError(f"maxlen must be a scalar, but has shape {maxlen.shape}")
        index_type = maxlen.dtype.base_dtype
        steps = raw.Range(constant(0, index_type), maxlen, constant(1, index_type))
        mask = raw.Less(steps, raw.Cast(raw.ExpandDims(lengths, -1), DstT=index_type))
        if dtype is None or dtypes.as_dtype(dtype).base_dtype == dtypes.bool:
            return mask
        return raw.Cast(mask, DstT=dtype)
