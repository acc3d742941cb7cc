"""The parts of complex numbers, for real tensors only."""

from __future__ import annotations

from typing import Any

import flowstone as tf
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor

__all__ = ["angle", "conj", "imag", "real"]


def _real_tensor(value: TensorLike, name: str) -> Tensor:
    x = convert_to_tensor(value, name=name)
    if x.dtype.is_complex:
        raise NotImplementedError(f"arithmetic on {x.dtype.name} is not supported")
    if not x.dtype.is_floating and not x.dtype.is_integer:
        raise TypeError(f"Expected a numeric tensor, got {x.dtype.name}")
    return x


def real(input: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "Real", [input]):
        return _real_tensor(input, "input")


def imag(input: TensorLike, name: str | None = None) -> Any:
    with name_scope(name, "Imag", [input]):
        return tf.zeros_like(_real_tensor(input, "input"))


def conj(x: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "Conj", [x]):
        return _real_tensor(x, "x")


def angle(input: TensorLike, name: str | None = None) -> Any:
    """Zero for every real number, the negative ones too, as in TensorFlow 1.14."""
    with name_scope(name, "Angle", [input]):
        return tf.zeros_like(_real_tensor(input, "input"))
