"""Moving and replacing elements by their positions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.scopes import name_scope

__all__ = [
    "parallel_stack",
    "roll",
    "tensor_scatter_add",
    "tensor_scatter_nd_add",
    "tensor_scatter_nd_sub",
    "tensor_scatter_nd_update",
    "tensor_scatter_sub",
    "tensor_scatter_update",
    "unravel_index",
]


def roll(input: TensorLike, shift: TensorLike, axis: TensorLike) -> Any:
    """Moves elements `shift` places up each `axis`, around the end."""
    return raw.Roll(input, shift, axis)


def unravel_index(indices: TensorLike, dims: TensorLike, name: str | None = None) -> Any:
    """The coordinates of row-major `indices` in shape `dims`, with a row for each axis."""
    return raw.UnravelIndex(indices, dims, name=name)


def parallel_stack(values: Sequence[TensorLike], name: str | None = "parallel_stack") -> Any:
    """`stack` for tensors of a known shape, without a gradient."""
    with name_scope(name):
        shape = tf.TensorShape([len(values)]).concatenate(convert_to_tensor(values[0]).shape)
        return raw.ParallelConcat([tf.expand_dims(value, 0) for value in values], shape=shape)


def tensor_scatter_nd_update(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None = None
) -> Any:
    """A copy of `tensor` with `updates` written to the coordinates `indices`."""
    return raw.TensorScatterUpdate(tensor, indices, updates, name=name)


def tensor_scatter_nd_add(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None = None
) -> Any:
    """A copy of `tensor` with `updates` added at the coordinates `indices`."""
    return raw.TensorScatterAdd(tensor, indices, updates, name=name)


def tensor_scatter_nd_sub(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None = None
) -> Any:
    """A copy of `tensor` with `updates` subtracted at the coordinates `indices`."""
    return raw.TensorScatterSub(tensor, indices, updates, name=name)


tensor_scatter_update = tensor_scatter_nd_update
tensor_scatter_add = tensor_scatter_nd_add
tensor_scatter_sub = tensor_scatter_nd_sub
