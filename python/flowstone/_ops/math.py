"""Elementwise arithmetic."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import flowstone as tf
from flowstone._framework import operators, raw
from flowstone._framework.convert import (
    TensorLike,
    convert_to_tensor,
    convert_to_tensor_or_indexed_slices,
)
from flowstone._framework.indexed_slices import IndexedSlices
from flowstone._framework.scopes import name_scope
from flowstone._framework.sparse_tensor import on_values
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape

__all__ = [
    "abs",
    "accumulate_n",
    "acos",
    "acosh",
    "add",
    "add_n",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "ceil",
    "cos",
    "cosh",
    "div",
    "div_no_nan",
    "divide",
    "exp",
    "expm1",
    "floor",
    "floor_div",
    "floordiv",
    "floormod",
    "log",
    "log1p",
    "log_sigmoid",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "negative",
    "pow",
    "realdiv",
    "reciprocal",
    "rint",
    "round",
    "rsqrt",
    "scalar_mul",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "squared_difference",
    "subtract",
    "tan",
    "tanh",
    "truediv",
    "truncatediv",
    "truncatemod",
]


def negative(x: TensorLike, name: str | None = None) -> Any:
    return on_values(raw.Neg, "Neg", x, name)


def abs(x: TensorLike, name: str | None = None) -> Any:
    return on_values(raw.Abs, "Abs", x, name)


def sign(x: TensorLike, name: str | None = None) -> Any:
    return on_values(raw.Sign, "Sign", x, name)


def square(x: TensorLike, name: str | None = None) -> Any:
    return on_values(raw.Square, "Square", x, name)


def sqrt(x: TensorLike, name: str | None = None) -> Any:
    return on_values(raw.Sqrt, "Sqrt", x, name)


def rsqrt(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Rsqrt(x, name=name)


def reciprocal(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Reciprocal(x, name=name)


def floor(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Floor(x, name=name)


def ceil(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Ceil(x, name=name)


def rint(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Rint(x, name=name)


def exp(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Exp(x, name=name)


def expm1(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Expm1(x, name=name)


def log(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Log(x, name=name)


def log1p(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Log1p(x, name=name)


def tanh(x: TensorLike, name: str | None = None) -> Any:
    return on_values(raw.Tanh, "Tanh", x, name)


def sigmoid(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Sigmoid(x, name=name)


def sin(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Sin(x, name=name)


def cos(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Cos(x, name=name)


def tan(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Tan(x, name=name)


def asin(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Asin(x, name=name)


def acos(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Acos(x, name=name)


def atan(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Atan(x, name=name)


def sinh(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Sinh(x, name=name)


def cosh(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Cosh(x, name=name)


def asinh(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Asinh(x, name=name)


def acosh(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Acosh(x, name=name)


def atanh(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Atanh(x, name=name)


def atan2(y: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Atan2(y, x, name=name)


def subtract(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.Sub(x, y, name=name)


def multiply(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.Mul(x, y, name=name)


def realdiv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.RealDiv(x, y, name=name)


def floormod(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.FloorMod(x, y, name=name)


def truncatediv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.TruncateDiv(x, y, name=name)


def truncatemod(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.TruncateMod(x, y, name=name)


def add(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.Add(x, y, name=name)


def floor_div(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.FloorDiv(x, y, name=name)


def pow(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.Pow(x, y, name=name)


def squared_difference(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.SquaredDifference(x, y, name=name)


def maximum(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.Maximum(x, y, name=name)


def minimum(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.Minimum(x, y, name=name)


def xlogy(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.Xlogy(x, y, name=name)


def xdivy(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    return raw.Xdivy(x, y, name=name)


mod = floormod


def round(x: TensorLike, name: str | None = None) -> Tensor:
    """Rounds to the nearest integer, ties to the even one."""
    x = convert_to_tensor(x, name="x")
    return x if x.dtype.is_integer else raw.Round(x, name=name)


def log_sigmoid(x: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "LogSigmoid", [x]) as scope:
        return negative(raw.Softplus(-convert_to_tensor(x, name="x")), name=scope)


def truediv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Python 3's division: integers become floats first."""
    with name_scope(name, "truediv", [x, y]) as scope:
        x = convert_to_tensor(x, name="x")
        return operators.true_divide(x, convert_to_tensor(y, name="y"), scope)


def divide(x: TensorLike, y: TensorLike, name: str | None = None) -> Any:
    """`x / y`, which for two Python numbers and no name is a Python number."""
    return x / y if name is None else truediv(x, y, name)


def _like_operands(x: TensorLike, y: TensorLike) -> tuple[Tensor, Tensor]:
    x = convert_to_tensor(x, name="x")
    return x, convert_to_tensor(y, x.dtype.base_dtype, name="y")


def div(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Python 2's division: the quotient of integers is rounded down."""
    with name_scope(name, "div", [x, y]) as scope:
        return operators.classic_divide(*_like_operands(x, y), scope)


def floordiv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "floordiv", [x, y]) as scope:
        return floor_div(x, y, name=scope)


def div_no_nan(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x / y`, but 0 where `y` is 0."""
    with name_scope(name, "div_no_nan", [x, y]) as scope:
        return raw.DivNoNan(*_like_operands(x, y), name=scope)


def multiply_no_nan(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x * y`, but 0 where `y` is 0, whatever `x` is."""
    with name_scope(name, "multiply_no_nan", [x, y]) as scope:
        return raw.MulNoNan(*_like_operands(x, y), name=scope)


def scalar_mul(
    scalar: TensorLike, x: TensorLike, name: str | None = None
) -> Tensor | IndexedSlices:
    """`scalar * x`, which keeps IndexedSlices sparse."""
    scalar = convert_to_tensor(scalar, x.dtype.base_dtype, name="scalar")
    if scalar.shape.ndims != 0:
        raise ValueError(f"scalar_mul needs a scalar, got shape {scalar.shape}")
    if isinstance(x, IndexedSlices):
        return IndexedSlices(multiply(scalar, x.values, name), x.indices, x.dense_shape)
    return multiply(scalar, x, name)


def _summands(inputs: Iterable[TensorLike]) -> list[Any]:
    terms = [convert_to_tensor_or_indexed_slices(term) for term in inputs]
    if not terms:
        raise ValueError("inputs must be a list of at least one tensor")
    return terms


def add_n(inputs: Iterable[TensorLike], name: str | None = None) -> Tensor:
    """The sum of tensors of one shape."""
    terms = _summands(inputs)
    if len(terms) > 1:
        return raw.AddN(terms, name=name)
    only = convert_to_tensor(terms[0])
    return raw.Identity(only, name=name) if name else only


def accumulate_n(
    inputs: Iterable[TensorLike],
    shape: Any = None,
    tensor_dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """`add_n`, checked against a shape and a dtype if they are given."""
    terms = [convert_to_tensor(term) for term in _summands(inputs)]
    dtype = terms[0].dtype.base_dtype
    if any(term.dtype.base_dtype != dtype for term in terms):
        raise ValueError(f"inputs must have one dtype, got {[term.dtype.name for term in terms]}")
    if tensor_dtype is not None and dtype != tensor_dtype:
        raise TypeError(f"tensor_dtype is {tensor_dtype!r}, but the inputs are {dtype.name}")
    shape = TensorShape(shape)
    for term in terms:
        shape = shape.merge_with(term.shape)
    return (
        add_n(terms, name) if len(terms) == 1 else raw.AccumulateNV2(terms, shape=shape, name=name)
    )


def polyval(coeffs: Sequence[TensorLike], x: TensorLike, name: str | None = None) -> Tensor:
    """A polynomial at `x`, by Horner's rule. The highest power's coefficient comes first."""
    with name_scope(name, "polyval", [*coeffs, x]) as scope:
        x = convert_to_tensor(x, name="x")
        terms = [convert_to_tensor(c, name=f"coeff_{i}") for i, c in enumerate(coeffs)]
        if not terms:
            return tf.zeros_like(x, name=scope)
        value = terms[0]
        for term in terms[1:]:
            value = term + value * x
        return value
