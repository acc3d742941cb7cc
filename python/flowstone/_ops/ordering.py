"""Sorting, searching and counting by value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import flowstone as tf
from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike, constant_value, convert_to_tensor
from flowstone._framework.scopes import name_scope

__all__ = [
    "argsort",
    "histogram_fixed_width",
    "histogram_fixed_width_bins",
    "is_non_decreasing",
    "is_strictly_increasing",
    "searchsorted",
    "setdiff1d",
    "sort",
]


def _sort(values: TensorLike, axis: TensorLike, direction: str, gives_positions: bool) -> Any:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"direction is 'ASCENDING' or 'DESCENDING', got {direction!r}")
    axis = convert_to_tensor(axis, name="axis")
    known_axis = constant_value(axis)
    if known_axis is None or known_axis.ndim != 0:
        raise ValueError("axis must be a constant scalar")
    along = int(known_axis)
    x = convert_to_tensor(values, name="values")
    # Negation would not reverse the order of unsigned integers, nor move the least signed one.
    reverse = raw.Invert if x.dtype.is_integer else raw.Neg
    if direction == "ASCENDING":
        x = reverse(x)
    count, rank, known_rank = tf.shape(x)[along], tf.rank(x), x.shape.ndims
    swap = None
    if known_rank is not None and along % known_rank != known_rank - 1:
        order = list(range(known_rank))
        order[along], order[-1] = order[-1], order[along]
        swap = tf.constant(order, dtypes.int64, name="transposition")
    elif known_rank is None and along != -1:
        axes, pair = tf.range(rank), tf.stack([along % rank, rank - 1])
        swap = raw.TensorScatterUpdate(axes, pair[:, None], pair[::-1])
    ranked = raw.TopKV2(x if swap is None else tf.transpose(x, swap), count)
    result = ranked.indices if gives_positions else ranked.values
    if swap is not None:
        result = tf.transpose(result, swap)
    return reverse(result) if direction == "ASCENDING" and not gives_positions else result


def sort(
    values: TensorLike, axis: TensorLike = -1, direction: str = "ASCENDING", name: str | None = None
) -> Any:
    """`values` in order along `axis`. NaN comes first in both directions."""
    with name_scope(name, "sort"):
        return _sort(values, axis, direction, gives_positions=False)


def argsort(
    values: TensorLike,
    axis: TensorLike = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    name: str | None = None,
) -> Any:
    """The positions that sort `values`. Equal values always keep their order."""
    with name_scope(name, "argsort"):
        return _sort(values, axis, direction, gives_positions=True)


def searchsorted(
    sorted_sequence: TensorLike,
    values: TensorLike,
    side: str = "left",
    out_type: Any = dtypes.int32,
    name: str | None = None,
) -> Any:
    """Where in its row of `sorted_sequence` each value belongs, on this side of its equals."""
    if side not in ("left", "right"):
        raise ValueError(f"side is 'left' or 'right', got {side!r}")
    length, count = tf.shape(sorted_sequence)[-1], tf.shape(values)[-1]
    rows, sought = tf.reshape(sorted_sequence, [-1, length]), tf.reshape(values, [-1, count])
    bound = raw.LowerBound if side == "left" else raw.UpperBound
    return tf.reshape(bound(rows, sought, out_type=out_type, name=name), tf.shape(values))


def setdiff1d(
    x: TensorLike, y: TensorLike, index_dtype: Any = dtypes.int32, name: str | None = None
) -> Any:
    """The elements of `x` that are not in `y`, and their positions."""
    return raw.ListDiff(x, y, out_idx=index_dtype, name=name)


def _all_neighbours(x: TensorLike, compare: Callable[[Any, Any], Any]) -> Any:
    flat = tf.reshape(x, [-1])
    return tf.reduce_all(compare(flat[:-1], flat[1:]))


def is_non_decreasing(x: TensorLike, name: str | None = None) -> Any:
    """Whether the elements, in row-major order, never fall."""
    with name_scope(name, "is_non_decreasing", [x]):
        return _all_neighbours(x, raw.LessEqual)


def is_strictly_increasing(x: TensorLike, name: str | None = None) -> Any:
    """Whether the elements, in row-major order, always rise."""
    with name_scope(name, "is_strictly_increasing", [x]):
        return _all_neighbours(x, raw.Less)


def histogram_fixed_width(
    values: TensorLike,
    value_range: TensorLike,
    nbins: TensorLike = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Any:
    """Counts `values` in equal bins. Those outside the range count in the nearest bin."""
    with name_scope(name, "histogram_fixed_width", [values, value_range, nbins]) as scope:
        return raw.HistogramFixedWidth(values, value_range, nbins, dtype=dtype, name=scope)


def histogram_fixed_width_bins(
    values: TensorLike,
    value_range: TensorLike,
    nbins: TensorLike = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Any:
    """The bin of `histogram_fixed_width` for each value."""
    with name_scope(name, "histogram_fixed_width_bins", [values, value_range, nbins]):
        values = convert_to_tensor(values, name="values")
        shape, flat = tf.shape(values), tf.reshape(values, [-1])
        ends = convert_to_tensor(value_range, flat.dtype, "value_range")
        nbins = convert_to_tensor(nbins, dtypes.int32, "nbins")
        count = tf.cast(nbins, flat.dtype if flat.dtype.is_floating else dtypes.float64)
        shares = tf.truediv(flat - ends[0], ends[1] - ends[0], name="scaled_values")
        bins = tf.floor(count * shares, name="indices")
        return tf.reshape(tf.cast(tf.clip_by_value(bins, 0, count - 1), dtype), shape)
