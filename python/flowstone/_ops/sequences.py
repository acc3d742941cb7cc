"""Evenly spaced numbers."""

from __future__ import annotations

from typing import Any

from flowstone._framework import dtypes, raw
from flowstone._framework.convert import (
    TensorLike,
    convert_to_tensor,
)
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._ops import casting

__all__ = ["lin_space", "linspace", "range"]


_RANGE_TYPES = (dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64)


def range(
    start: TensorLike,
    limit: TensorLike = None,
    delta: TensorLike = 1,
    dtype: Any = None,
    name: str | None = "range",
) -> Tensor:
    """Python's `range`, for floats too. Without `dtype`, the widest of the arguments' is taken."""
    if limit is None:
        start, limit = 0, start
    with name_scope(name, "Range", [start, limit, delta]) as scope:
        given = {"start": start, "limit": limit, "delta": delta}
        bounds = [convert_to_tensor(value, dtype, name=key) for key, value in given.items()]
        if dtype is None:
            types = [bound.dtype.base_dtype for bound in bounds]
            if any(each not in _RANGE_TYPES for each in types):
                raise TypeError(
                    f"range takes int32, int64, float32 or float64, got {[t.name for t in types]}"
                )
            bounds = [casting.cast(bound, max(types, key=_RANGE_TYPES.index)) for bound in bounds]
        return raw.Range(*bounds, name=scope)


def linspace(
    start: TensorLike, stop: TensorLike, num: TensorLike, name: str | None = None
) -> Tensor:
    """`num` evenly spaced values, from `start` to `stop` inclusive."""
    return raw.LinSpace(start, stop, num, name=name)


lin_space = linspace
