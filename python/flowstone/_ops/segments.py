"""Reductions over the rows that share an id. Unsorted ones drop rows with negative ids."""

from __future__ import annotations

from typing import Any

import flowstone as tf
from flowstone._framework import dtypes, raw
from flowstone._framework.convert import (
    TensorLike,
    constant,
    convert_to_tensor,
)
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._ops import casting, reductions

__all__ = [
    "bincount",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_prod",
    "segment_sum",
    "unsorted_segment_max",
    "unsorted_segment_mean",
    "unsorted_segment_min",
    "unsorted_segment_prod",
    "unsorted_segment_sqrt_n",
    "unsorted_segment_sum",
]


def segment_sum(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    return raw.SegmentSum(data, segment_ids, name=name)


def segment_mean(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    return raw.SegmentMean(data, segment_ids, name=name)


def segment_prod(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    return raw.SegmentProd(data, segment_ids, name=name)


def segment_min(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    return raw.SegmentMin(data, segment_ids, name=name)


def segment_max(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    return raw.SegmentMax(data, segment_ids, name=name)


def unsorted_segment_sum(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    return raw.UnsortedSegmentSum(data, segment_ids, num_segments, name=name)


def unsorted_segment_prod(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    return raw.UnsortedSegmentProd(data, segment_ids, num_segments, name=name)


def unsorted_segment_min(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    return raw.UnsortedSegmentMin(data, segment_ids, num_segments, name=name)


def unsorted_segment_max(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    return raw.UnsortedSegmentMax(data, segment_ids, num_segments, name=name)


def _sums_and_sizes(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike
) -> tuple[Tensor, Tensor]:
    """The sizes are at least 1, and shaped to divide the sums."""
    data, ids = convert_to_tensor(data), convert_to_tensor(segment_ids)
    sizes = unsorted_segment_sum(tf.ones(tf.shape(ids), data.dtype), ids, num_segments)
    if isinstance(num_segments, int) and None not in (data.shape.ndims, ids.shape.ndims):
        column = [num_segments] + [1] * (len(data.shape) - len(ids.shape))
    else:
        ones = tf.ones([tf.rank(data) - tf.rank(ids)], dtypes.int32)
        column = tf.concat([tf.shape(sizes), ones], 0)
    sizes = raw.Maximum(tf.reshape(sizes, column), 1)
    return unsorted_segment_sum(data, ids, num_segments), sizes


def unsorted_segment_mean(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    with name_scope(name, "UnsortedSegmentMean", [data, segment_ids]):
        sums, sizes = _sums_and_sizes(data, segment_ids, num_segments)
        return sums / sizes


def unsorted_segment_sqrt_n(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    """Each segment's sum over the square root of its size."""
    with name_scope(name, "UnsortedSegmentSqrtN", [data, segment_ids]):
        sums, sizes = _sums_and_sizes(data, segment_ids, num_segments)
        return sums / raw.Sqrt(sizes)


def bincount(
    arr: TensorLike,
    weights: TensorLike = None,
    minlength: TensorLike = None,
    maxlength: TensorLike = None,
    dtype: Any = dtypes.int32,
) -> Tensor:
    """How often each of 0, 1, ... occurs in `arr`, or the sum of its `weights`."""
    with name_scope("bincount", values=[arr]):
        arr = convert_to_tensor(arr, dtypes.int32, name="arr")
        has_values = casting.cast(reductions.reduce_prod(tf.shape(arr)) > 0, dtypes.int32)
        size = has_values * (reductions.reduce_max(arr) + 1)
        if minlength is not None:
            size = raw.Maximum(convert_to_tensor(minlength, dtypes.int32, name="minlength"), size)
        if maxlength is not None:
            size = raw.Minimum(convert_to_tensor(maxlength, dtypes.int32, name="maxlength"), size)
        if weights is None:
            return raw.Bincount(arr, size, constant([], dtype))
        weights = convert_to_tensor(weights, name="weights")
        if maxlength is not None:
            arr = raw.SelectV2(arr < size, arr, -1)
        return unsorted_segment_sum(weights, arr, size)
