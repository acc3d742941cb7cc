"""Functions that say, from its shape and dtype, how many parts each axis of a variable has."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import flowstone as tf

__all__ = [
    "create_partitioned_variables",
    "fixed_size_partitioner",
    "min_max_variable_partitioner",
    "variable_axis_size_partitioner",
]

Partitioner = Callable[..., list[int]]


def _along(axis: int, string_size: int, count: Callable[[int, int], int]) -> Partitioner:
    """`count` takes the size of the axis and the bytes of the whole variable."""

    def partitioner(shape: Any, dtype: Any = None) -> list[int]:
        sizes = [int(size) for size in shape]
        if not -len(sizes) <= axis < len(sizes):
            raise ValueError(f"A variable of shape {sizes} has no axis {axis} to partition.")
        dtype = tf.as_dtype(dtype or tf.float32)
        total = math.prod(sizes) * (string_size if dtype == tf.string else dtype.size)
        counts = [1] * len(sizes)
        counts[axis] = max(1, min(sizes[axis], count(sizes[axis], total))) if total else 1
        return counts

    return partitioner


def fixed_size_partitioner(num_shards: int, axis: int = 0) -> Partitioner:
    if num_shards < 1:
        raise ValueError(f"num_shards must be positive, but is {num_shards}.")
    return _along(axis, 1, lambda size, total: num_shards)


def min_max_variable_partitioner(
    max_partitions: int = 1,
    axis: int = 0,
    min_slice_size: int = 256 << 10,
    bytes_per_string_element: int = 16,
) -> Partitioner:
    """A part for each `min_slice_size` bytes, up to `max_partitions`."""

    def count(size: int, total: int) -> int:
        return min(max_partitions, math.ceil(total / min_slice_size))

    return _along(axis, bytes_per_string_element, count)


def variable_axis_size_partitioner(
    max_shard_bytes: int,
    axis: int = 0,
    bytes_per_string_element: int = 16,
    max_shards: int | None = None,
) -> Partitioner:
    """As few parts as keep each within `max_shard_bytes`, up to `max_shards`."""
    if max_shard_bytes < 1 or (max_shards or 1) < 1:
        raise ValueError("max_shard_bytes and max_shards must be positive.")

    def count(size: int, total: int) -> int:
        rows = max(1, max_shard_bytes // (total // size))
        return min(max_shards or size, math.ceil(size / rows))

    return _along(axis, bytes_per_string_element, count)


def create_partitioned_variables(
    shape: Sequence[int],
    slicing: Sequence[int],
    initializer: Any,
    dtype: Any = "float32",
    trainable: bool = True,
    collections: Any = None,
    name: str | None = None,
    reuse: Any = None,
) -> list[Any]:
    """The parts of a new variable. `slicing` has their number along each axis."""
    with tf.variable_scope(name, "PartitionedVariable", reuse=reuse) as scope:
        full_name = scope.name
    with tf.variable_scope(tf.VariableScope(scope.reuse), auxiliary_name_scope=False):
        whole = tf.get_variable(
            full_name,
            shape,
            dtype,
            initializer,
            trainable=trainable,
            collections=collections,
            partitioner=lambda **_: slicing,
        )
    return list(whole)
