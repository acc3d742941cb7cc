"""Conversions between dtypes."""

from __future__ import annotations

from math import floor, frexp, ldexp
from typing import Any

from flowstone._framework import dtypes, raw
from flowstone._framework.convert import (
    TensorLike,
    convert_to_tensor,
)
from flowstone._framework.indexed_slices import IndexedSlices
from flowstone._framework.scopes import name_scope
from flowstone._framework.sparse_tensor import SparseTensor
from flowstone._framework.tensor import Tensor

__all__ = ["cast", "saturate_cast", "to_bfloat16", "to_double", "to_float", "to_int32", "to_int64"]


def cast(x: TensorLike, dtype: Any, name: str | None = None) -> Any:
    """`x` as `dtype`, which is `x` itself if it has that type. Sparse values stay sparse."""
    dtype = dtypes.as_dtype(dtype).base_dtype
    if isinstance(x, Tensor) and x.dtype == dtype:
        return x
    with name_scope(name, "Cast", [x]) as scope:
        if isinstance(x, IndexedSlices):
            return IndexedSlices(cast(x.values, dtype, scope), x.indices, x.dense_shape)
        if isinstance(x, SparseTensor):
            return x._with_values(cast(x.values, dtype, scope))
        x = convert_to_tensor(x, name="x")
        return x if x.dtype.base_dtype == dtype else raw.Cast(x, DstT=dtype, name=scope)


def to_float(x: TensorLike, name: str | None = "ToFloat") -> Any:
    return cast(x, dtypes.float32, name)


def to_double(x: TensorLike, name: str | None = "ToDouble") -> Any:
    return cast(x, dtypes.float64, name)


def to_int32(x: TensorLike, name: str | None = "ToInt32") -> Any:
    return cast(x, dtypes.int32, name)


def to_int64(x: TensorLike, name: str | None = "ToInt64") -> Any:
    return cast(x, dtypes.int64, name)


def to_bfloat16(x: TensorLike, name: str | None = "ToBFloat16") -> Any:
    return cast(x, dtypes.bfloat16, name)


_SIGNIFICANT_BITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}


def _upper_bound(source: dtypes.DType, target: dtypes.DType) -> float:
    """The greatest value of `source` that `target` holds. One that is rounded up would overflow."""
    if not source.is_floating:
        return int(target.max)
    fraction, exponent = frexp(float(target.max))
    bits = _SIGNIFICANT_BITS[source.name]
    nearest = ldexp(floor(ldexp(fraction, bits)), exponent - bits)
    # float(2**63 - 1) is itself rounded up.
    if target.is_integer and nearest > int(target.max):
        return nearest * (1 - 2.0**-bits)
    return nearest


def saturate_cast(value: TensorLike, dtype: Any, name: str | None = None) -> Tensor:
    """A cast that first clips `value` to the range of `dtype`."""
    with name_scope(name, "saturate_cast", [value]) as scope:
        value = convert_to_tensor(value, name="value")
        source, target = value.dtype.base_dtype, dtypes.as_dtype(dtype).base_dtype
        if float(source.min) < float(target.min):
            low = float(target.min) if source.is_floating else int(target.min)
            value = raw.Maximum(value, convert_to_tensor(low, source, name="min"))
        if float(source.max) > float(target.max):
            high = _upper_bound(source, target)
            value = raw.Minimum(value, convert_to_tensor(high, source, name="max"))
        return cast(value, target, scope)
