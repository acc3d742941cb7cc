"""Reductions, norms and scans along axes."""

from __future__ import annotations

from math import inf
from numbers import Integral, Real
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
from flowstone._ops import casting
from flowstone._ops.keywords import renamed

__all__ = [
    "arg_max",
    "arg_min",
    "argmax",
    "argmin",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "norm",
    "reduce_all",
    "reduce_any",
    "reduce_logsumexp",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_prod",
    "reduce_sum",
]


def _axis_and_keepdims(
    axis: Any, keepdims: bool | None, reduction_indices: Any, keep_dims: bool | None
) -> tuple[Any, bool]:
    return (
        renamed("axis", axis, "reduction_indices", reduction_indices),
        bool(renamed("keepdims", keepdims, "keep_dims", keep_dims)),
    )


def _all_axes(x: TensorLike) -> Tensor:
    if isinstance(x, Tensor) and x.shape.ndims is not None:
        return constant(list(range(x.shape.ndims)), dtypes.int32)
    return tf.range(0, tf.rank(x))


def _reduce(op: Any, x: TensorLike, axis: Any, keepdims: bool, name: str | None) -> Tensor:
    result = op(x, _all_axes(x) if axis is None else axis, keep_dims=keepdims, name=name)
    if axis is None and not keepdims:
        result.set_shape(())
    return result


def reduce_sum(
    input_tensor: TensorLike,
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
) -> Tensor:
    axis, keepdims = _axis_and_keepdims(axis, keepdims, reduction_indices, keep_dims)
    return _reduce(raw.Sum, input_tensor, axis, keepdims, name)


def reduce_mean(
    input_tensor: TensorLike,
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
) -> Tensor:
    axis, keepdims = _axis_and_keepdims(axis, keepdims, reduction_indices, keep_dims)
    return _reduce(raw.Mean, input_tensor, axis, keepdims, name)


def reduce_prod(
    input_tensor: TensorLike,
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
) -> Tensor:
    axis, keepdims = _axis_and_keepdims(axis, keepdims, reduction_indices, keep_dims)
    return _reduce(raw.Prod, input_tensor, axis, keepdims, name)


def reduce_min(
    input_tensor: TensorLike,
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
) -> Tensor:
    axis, keepdims = _axis_and_keepdims(axis, keepdims, reduction_indices, keep_dims)
    return _reduce(raw.Min, input_tensor, axis, keepdims, name)


def reduce_max(
    input_tensor: TensorLike,
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
) -> Tensor:
    axis, keepdims = _axis_and_keepdims(axis, keepdims, reduction_indices, keep_dims)
    return _reduce(raw.Max, input_tensor, axis, keepdims, name)


def reduce_all(
    input_tensor: TensorLike,
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
) -> Tensor:
    axis, keepdims = _axis_and_keepdims(axis, keepdims, reduction_indices, keep_dims)
    return _reduce(raw.All, input_tensor, axis, keepdims, name)


def reduce_any(
    input_tensor: TensorLike,
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
) -> Tensor:
    axis, keepdims = _axis_and_keepdims(axis, keepdims, reduction_indices, keep_dims)
    return _reduce(raw.Any, input_tensor, axis, keepdims, name)


def reduce_logsumexp(
    input_tensor: TensorLike,
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """`log(sum(exp(x)))` without overflow."""
    axis, keepdims = _axis_and_keepdims(axis, keepdims, reduction_indices, keep_dims)
    x = convert_to_tensor(input_tensor)
    with name_scope(name, "ReduceLogSumExp", [x]):
        peak = reduce_max(x, axis, keepdims=True)
        shift = raw.StopGradient(raw.Select(raw.IsFinite(peak), peak, tf.zeros_like(peak)))
        result = raw.Log(reduce_sum(raw.Exp(raw.Sub(x, shift)), axis, keepdims))
        if not keepdims:
            shift = tf.reshape(shift, tf.shape(result))
        return raw.Add(result, shift)


def reduce_euclidean_norm(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    return _reduce(raw.EuclideanNorm, input_tensor, axis, bool(keepdims), name)


def reduce_variance(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The mean squared distance from the mean."""
    with name_scope(name, "reduce_variance", [input_tensor]):
        deviations = input_tensor - reduce_mean(input_tensor, axis, keepdims=True)
        return reduce_mean(raw.Square(deviations), axis, keepdims)


def reduce_std(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    with name_scope(name, "reduce_std", [input_tensor]):
        return raw.Sqrt(reduce_variance(input_tensor, axis, keepdims))


def count_nonzero(
    input_tensor: TensorLike = None,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
    input: TensorLike = None,
) -> Tensor:
    """Counts the elements that are not 0, False or the empty string."""
    axis, keepdims = _axis_and_keepdims(axis, keepdims, reduction_indices, keep_dims)
    x = renamed("input", input, "input_tensor", input_tensor)
    with name_scope(name, "count_nonzero", [x]):
        x = convert_to_tensor(x, name="input")
        flags = casting.cast(raw.NotEqual(x, tf.zeros([], x.dtype.base_dtype)), dtypes.int64)
        return casting.cast(reduce_sum(flags, axis, keepdims), dtype)


def _is_matrix_axis(axis: Any) -> bool:
    if axis is None or isinstance(axis, Integral):
        return False
    is_pair = isinstance(axis, (tuple, list)) and len(axis) == 2
    if is_pair and all(isinstance(each, Integral) for each in axis) and axis[0] != axis[1]:
        return True
    raise ValueError(f"'axis' must be None, an integer or two different integers, got {axis!r}")


def _spectral_norm(x: Tensor, pair: Any) -> Any:
    """The greatest singular value over a pair of axes, which stay with size 1."""
    rank = x.shape.ndims
    if rank is None:
        axes = tf.range(tf.rank(x))
        last = tf.stack([axes[axis] for axis in pair])
        order = tf.concat([raw.ListDiff(axes, last).out, last], 0)
        back = raw.InvertPermutation(order)
    else:
        if not all(-rank <= axis < rank for axis in pair):
            raise ValueError(f"Axes {pair} are outside shape {x.shape}")
        last = [axis % rank for axis in pair]
        order = [axis for axis in range(rank) if axis not in last] + last
        back = [order.index(axis) for axis in range(rank)]
    values = raw.Svd(tf.transpose(x, order), compute_uv=False).s
    # Abs makes the gradient zero at the origin.
    return tf.transpose(tf.expand_dims(reduce_max(raw.Abs(values), -1, keepdims=True), -1), back)


def norm(
    tensor: TensorLike,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """A vector norm over one axis or all elements, or a matrix norm over a pair of axes.

    The gradient at the origin is zero.
    """
    keepdims = renamed("keepdims", keepdims, "keep_dims", keep_dims)
    is_matrix = _is_matrix_axis(axis)
    if is_matrix and ord not in ("euclidean", "fro", 1, 2, inf):
        raise ValueError(f"'ord' of a matrix norm is 'euclidean', 'fro', 1, 2 or inf, got {ord!r}")
    if not is_matrix and ord != "euclidean" and not (isinstance(ord, Real) and float(ord) > 0):
        raise ValueError(f"'ord' of a vector norm is 'euclidean' or positive, got {ord!r}")
    axes = None if axis is None else list(axis) if is_matrix else [axis]

    with name_scope(name, "norm", [tensor]):
        x = convert_to_tensor(tensor)
        if is_matrix and ord == 2:
            result = _spectral_norm(x, axis)
        elif ord in ("euclidean", "fro", 2):
            # The engine knows a norm by these very nodes, to give it its gradient at the origin.
            result = raw.Sqrt(reduce_sum(x * x, axes, keepdims=True))
        elif ord not in (1, inf):
            result = raw.Pow(reduce_sum(raw.Pow(raw.Abs(x), ord), axes, keepdims=True), 1 / ord)
        elif is_matrix:
            summed, compared = axis if ord == 1 else reversed(axis)
            result = reduce_max(
                reduce_sum(raw.Abs(x), summed, keepdims=True), compared, keepdims=True
            )
        else:
            result = (reduce_sum if ord == 1 else reduce_max)(raw.Abs(x), axis, keepdims=True)
        return result if keepdims else tf.squeeze(result, axes)


def arg_max(
    input: TensorLike,
    dimension: TensorLike,
    output_type: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    return raw.ArgMax(input, dimension, output_type=output_type, name=name)


def argmax(
    input: TensorLike,
    axis: TensorLike = None,
    name: str | None = None,
    dimension: TensorLike = None,
    output_type: Any = dtypes.int64,
) -> Tensor:
    """The first position of the greatest value along `axis`, which is 0 by default."""
    axis = renamed("axis", axis, "dimension", dimension)
    return arg_max(input, 0 if axis is None else axis, output_type, name)


def arg_min(
    input: TensorLike,
    dimension: TensorLike,
    output_type: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    return raw.ArgMin(input, dimension, output_type=output_type, name=name)


def argmin(
    input: TensorLike,
    axis: TensorLike = None,
    name: str | None = None,
    dimension: TensorLike = None,
    output_type: Any = dtypes.int64,
) -> Tensor:
    """The first position of the least value along `axis`, which is 0 by default."""
    axis = renamed("axis", axis, "dimension", dimension)
    return arg_min(input, 0 if axis is None else axis, output_type, name)


def cumsum(
    x: TensorLike,
    axis: TensorLike = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Tensor:
    return raw.Cumsum(x, axis, exclusive=exclusive, reverse=reverse, name=name)


def cumprod(
    x: TensorLike,
    axis: TensorLike = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Tensor:
    return raw.Cumprod(x, axis, exclusive=exclusive, reverse=reverse, name=name)
