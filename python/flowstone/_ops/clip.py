"""Clipping by value and by norm. IndexedSlices stay sparse."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import (
    TensorLike,
    constant,
    convert_to_tensor,
)
from flowstone._framework.indexed_slices import IndexedSlices
from flowstone._framework.scopes import colocate_with, name_scope
from flowstone._framework.tensor import Tensor
from flowstone._ops import casting, reductions

__all__ = [
    "clip_by_average_norm",
    "clip_by_global_norm",
    "clip_by_norm",
    "clip_by_value",
    "global_norm",
]


def _values_of(t: TensorLike, name: str) -> Tensor:
    return convert_to_tensor(t.values if isinstance(t, IndexedSlices) else t, name=name)


def _with_values(t: TensorLike, values: Tensor) -> Any:
    """`values`, as IndexedSlices like `t` if `t` is one."""
    return (
        IndexedSlices(values, t.indices, t.dense_shape) if isinstance(t, IndexedSlices) else values
    )


def _values_of_all(t_list: Sequence[TensorLike]) -> list[Tensor | None]:
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"t_list should be a sequence, got {type(t_list).__name__}")
    return [None if t is None else _values_of(t, f"t_{i}") for i, t in enumerate(t_list)]


def clip_by_value(
    t: TensorLike, clip_value_min: TensorLike, clip_value_max: TensorLike, name: str | None = None
) -> Any:
    """Limits each element to a range. The bounds broadcast to the shape of `t`."""
    with name_scope(name, "clip_by_value", [t, clip_value_min, clip_value_max]) as scope:
        values = _values_of(t, "t")
        clipped = raw.Maximum(raw.Minimum(values, clip_value_max), clip_value_min, name=scope)
        values.shape.assert_is_compatible_with(clipped.shape)
        return _with_values(t, clipped)


def clip_by_norm(
    t: TensorLike, clip_norm: TensorLike, axes: Any = None, name: str | None = None
) -> Any:
    """Scales `t` down so that its L2 norm over `axes` is at most `clip_norm`."""
    with name_scope(name, "clip_by_norm", [t, clip_norm]) as scope:
        values = _values_of(t, "t")
        squares = reductions.reduce_sum(values * values, axes, keepdims=True)
        # The root never sees zero, where its slope is infinite.
        is_positive = squares > 0
        root = raw.Sqrt(raw.Select(is_positive, squares, tf.ones_like(squares)))
        norm = raw.Select(is_positive, root, squares)
        scaled = values * clip_norm
        values.shape.assert_is_compatible_with(scaled.shape)
        return _with_values(t, raw.Identity(scaled / raw.Maximum(norm, clip_norm), name=scope))


def clip_by_average_norm(t: TensorLike, clip_norm: TensorLike, name: str | None = None) -> Tensor:
    """Scales `t` down so that its L2 norm divided by its size is at most `clip_norm`."""
    with name_scope(name, "clip_by_average_norm", [t, clip_norm]) as scope:
        t = convert_to_tensor(t, name="t")
        dtype = t.dtype.base_dtype
        size = casting.cast(tf.size(t), dtype)
        inverse_norm = raw.Rsqrt(reductions.reduce_sum(t * t, tf.range(tf.rank(t))))
        clipped = t * clip_norm * raw.Minimum(inverse_norm * size, constant(1.0, dtype) / clip_norm)
        return raw.Identity(clipped, name=scope)


def global_norm(t_list: Sequence[TensorLike], name: str | None = None) -> Tensor:
    """The L2 norm of all the tensors' elements together. Entries of None are skipped."""
    with name_scope(name, "global_norm", t_list if isinstance(t_list, Sequence) else None):
        halves = []
        for values in _values_of_all(t_list):
            if values is not None:
                with colocate_with(values):
                    halves.append(raw.L2Loss(values))
        half = reductions.reduce_sum(tf.stack(halves))
        return raw.Sqrt(half * constant(2.0, half.dtype), name="global_norm")


def clip_by_global_norm(
    t_list: Sequence[TensorLike],
    clip_norm: TensorLike,
    use_norm: TensorLike = None,
    name: str | None = None,
) -> tuple[list[Any], Tensor]:
    """Scales all tensors by one factor so that their global norm is at most `clip_norm`.

    Returns them, with None kept, and the norm before clipping. If that is not finite, all are NaN.
    """
    norm = global_norm(t_list, name) if use_norm is None else convert_to_tensor(use_norm)
    dtype = norm.dtype.base_dtype
    with name_scope(name, "clip_by_global_norm", [*t_list, clip_norm]):
        scale = clip_norm * raw.Minimum(1.0 / norm, constant(1.0, dtype) / clip_norm)
        scale = raw.Select(raw.IsFinite(norm), scale, constant(float("nan"), dtype))
        clipped = list(t_list)
        for i, values in enumerate(_values_of_all(t_list)):
            if values is not None:
                with colocate_with(values):
                    scaled = raw.Identity(
                        values * scale, name=f"{name or 'clip_by_global_norm'}/_{i}"
                    )
                clipped[i] = _with_values(t_list[i], scaled)
        return clipped, norm
