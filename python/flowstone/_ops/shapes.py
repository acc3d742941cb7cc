"""Asking for a tensor's shape, and changing it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike, constant, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.sparse_tensor import SparseTensor, SparseTensorValue
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape, as_shape
from flowstone._ops.keywords import renamed

__all__ = [
    "bitcast",
    "broadcast_dynamic_shape",
    "broadcast_static_shape",
    "ensure_shape",
    "expand_dims",
    "rank",
    "reshape",
    "shape",
    "shape_n",
    "size",
    "squeeze",
]


def shape(input: TensorLike, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    """The sizes of the axes, as a constant if they are all known."""
    with name_scope(name, "Shape", [input]) as scope:
        if isinstance(input, (SparseTensor, SparseTensorValue)):
            return raw.Cast(input.dense_shape, DstT=out_type)
        tensor = convert_to_tensor(input)
        if tensor.shape.is_fully_defined():
            return constant(tensor.shape.as_list(), out_type, name=scope)
        return raw.Shape(tensor, out_type=out_type, name=scope)


def shape_n(
    input: Sequence[TensorLike], out_type: Any = dtypes.int32, name: str | None = None
) -> list[Tensor]:
    """The shape of each tensor."""
    return raw.ShapeN(input, out_type=out_type, name=name)


def size(input: TensorLike, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    """The number of elements, as a constant if it is known."""
    with name_scope(name, "Size", [input]) as scope:
        if isinstance(input, (SparseTensor, SparseTensorValue)):
            return raw.Prod(raw.Cast(input.dense_shape, DstT=out_type), 0, name=scope)
        tensor = convert_to_tensor(input)
        if tensor.shape.is_fully_defined():
            return constant(tensor.shape.num_elements(), out_type, name=scope)
        return raw.Size(tensor, out_type=out_type, name=scope)


def rank(input: TensorLike, name: str | None = None) -> Tensor:
    """The number of axes, as a constant if it is known."""
    with name_scope(name, "Rank", [input]) as scope:
        if isinstance(input, (SparseTensor, SparseTensorValue)):
            return raw.Size(input.dense_shape, name=scope)
        tensor = convert_to_tensor(input)
        if tensor.shape.ndims is not None:
            return constant(tensor.shape.ndims, dtypes.int32, name=scope)
        return raw.Rank(tensor, name=scope)


def reshape(tensor: TensorLike, shape: TensorLike, name: str | None = None) -> Tensor:
    """The same elements in another shape, of which one size may be -1."""
    return raw.Reshape(tensor, shape, name=name)


def expand_dims(
    input: TensorLike, axis: TensorLike = None, name: str | None = None, dim: TensorLike = None
) -> Tensor:
    """Inserts an axis of size 1."""
    axis = renamed("axis", axis, "dim", dim)
    if axis is None:
        raise ValueError("tf.expand_dims needs an axis")
    return raw.ExpandDims(input, axis, name=name)


def squeeze(
    input: TensorLike, axis: Any = None, name: str | None = None, squeeze_dims: Any = None
) -> Tensor:
    """Removes the given axes of size 1, or all such axes."""
    axis = renamed("axis", axis, "squeeze_dims", squeeze_dims)
    return raw.Squeeze(input, squeeze_dims=[axis] if np.isscalar(axis) else axis, name=name)


def ensure_shape(x: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    """`x` with more of its shape known. Unlike `set_shape`, this is checked on every run."""
    return raw.EnsureShape(x, shape=as_shape(shape), name=name)


def bitcast(input: TensorLike, type: Any, name: str | None = None) -> Tensor:
    """The same bytes as another dtype. If the widths differ, the last axis makes up for it."""
    return raw.Bitcast(input, type=type, name=name)


def broadcast_dynamic_shape(shape_x: TensorLike, shape_y: TensorLike) -> Tensor:
    """The shape to which two shape vectors broadcast."""
    return raw.BroadcastArgs(shape_x, shape_y)


def broadcast_static_shape(shape_x: TensorShape, shape_y: TensorShape) -> TensorShape:
    """What is known of the shape to which two static shapes broadcast."""
    if shape_x.ndims is None or shape_y.ndims is None:
        return TensorShape(None)
    ndims = max(shape_x.ndims, shape_y.ndims)
    padded = ([1] * ndims + each.as_list() for each in (shape_x, shape_y))
    sizes = []
    for pair in zip(*(each[len(each) - ndims :] for each in padded), strict=True):
        fixed = set(pair) - {1, None}
        if len(fixed) > 1:
            raise ValueError(f"shapes {shape_x} and {shape_y} do not broadcast")
        sizes.append(fixed.pop() if fixed else None if None in pair else 1)
    return TensorShape(sizes)
