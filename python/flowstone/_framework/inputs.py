"""Tensors that are there to be fed."""

from typing import Any

from flowstone._framework import raw
from flowstone._framework.convert import TensorLike
from flowstone._framework.dtypes import as_dtype
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import as_shape

__all__ = ["placeholder", "placeholder_with_default"]


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor that every run which needs it must feed."""
    tensor: Tensor = raw.Placeholder(dtype=as_dtype(dtype), shape=as_shape(shape), name=name)
    return tensor


def placeholder_with_default(input: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    """A tensor that is `input` unless it is fed."""
    tensor: Tensor = raw.PlaceholderWithDefault(input, shape=as_shape(shape), name=name)
    return tensor
