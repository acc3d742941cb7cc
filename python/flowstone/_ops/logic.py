"""Comparisons, logic and checks for special values."""

from __future__ import annotations

from flowstone._framework import raw
from flowstone._framework.convert import (
    TensorLike,
    convert_to_tensor,
)
from flowstone._framework.scopes import colocate_with, control_dependencies, name_scope
from flowstone._framework.tensor import Tensor
from flowstone._ops.keywords import renamed

__all__ = [
    "check_numerics",
    "equal",
    "greater",
    "greater_equal",
    "is_finite",
    "is_inf",
    "is_nan",
    "less",
    "less_equal",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "not_equal",
    "verify_tensor_all_finite",
]


def is_nan(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.IsNan(x, name=name)


def is_inf(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.IsInf(x, name=name)


def is_finite(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.IsFinite(x, name=name)


def logical_not(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.LogicalNot(x, name=name)


def equal(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.Equal(x, y, name=name)


def not_equal(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.NotEqual(x, y, name=name)


def less(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.Less(x, y, name=name)


def less_equal(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.LessEqual(x, y, name=name)


def greater(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.Greater(x, y, name=name)


def greater_equal(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.GreaterEqual(x, y, name=name)


def logical_and(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.LogicalAnd(x, y, name=name)


def logical_or(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.LogicalOr(x, y, name=name)


def logical_xor(x: TensorLike, y: TensorLike, name: str | None = "LogicalXor") -> Tensor:
    return logical_and(logical_or(x, y), logical_not(logical_and(x, y)), name=name)


def check_numerics(tensor: TensorLike, message: str, name: str | None = None) -> Tensor:
    """Passes `tensor` on, or fails the run with `message` if it holds an infinity or a NaN."""
    return raw.CheckNumerics(tensor, message=message, name=name)


def verify_tensor_all_finite(
    t: TensorLike = None,
    msg: str | None = None,
    name: str | None = None,
    x: TensorLike = None,
    message: str | None = None,
) -> Tensor:
    """`check_numerics`, except that the gradient is not checked."""
    x = renamed("x", x, "t", t)
    with name_scope(name, "VerifyFinite", [x]):
        x = convert_to_tensor(x, name="x")
        with colocate_with(x):
            check = check_numerics(x, renamed("message", message, "msg", msg))
            with control_dependencies([check]):
                return raw.Identity(x, name="control_dependency")
