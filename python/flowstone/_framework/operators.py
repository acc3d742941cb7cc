"""The nodes behind Python's binary operators."""

from collections.abc import Callable
from typing import Any

import flowstone as tf
from flowstone._framework import dtypes, raw
from flowstone._framework.composite import Composite
from flowstone._framework.convert import convert_to_tensor
from flowstone._framework.operand import Operand
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor


def true_divide(x: Tensor, y: Tensor, name: str) -> Any:
    dtype = x.dtype.base_dtype
    if dtype != y.dtype.base_dtype:
        raise TypeError(f"x and y must have the same dtype, got {dtype!r} and {y.dtype!r}")
    if dtype.is_integer:
        wide = dtypes.float32 if dtype.size <= 2 else dtypes.float64
        x, y = raw.Cast(x, DstT=wide), raw.Cast(y, DstT=wide)
    return raw.RealDiv(x, y, name=name)


def classic_divide(x: Tensor, y: Tensor, name: str) -> Any:
    return (raw.FloorDiv if x.dtype.is_integer else raw.RealDiv)(x, y, name=name)


def _exclusive_or(x: Tensor, y: Tensor, name: str) -> Any:
    return raw.LogicalAnd(raw.LogicalOr(x, y), ~raw.LogicalAnd(x, y), name=name)


_OP_TYPES = {
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "floordiv": "FloorDiv",
    "mod": "FloorMod",
    "pow": "Pow",
    "and": "LogicalAnd",
    "or": "LogicalOr",
}
_COMPOSED: dict[str, Callable[..., Any]] = {
    "truediv": true_divide,
    "div": classic_divide,
    "xor": _exclusive_or,
    "matmul": lambda x, y, name: tf.matmul(x, y, name=name),
}


def binary(operator: str, operand: Operand, other: Any, reflected: bool) -> Any:
    """`operand <operator> other`, or the reverse. A plain value takes the operand's dtype."""
    if isinstance(other, Composite) and not hasattr(other, "_as_tensor"):
        return NotImplemented
    build = _COMPOSED.get(operator) or getattr(raw, _OP_TYPES[operator])
    x = convert_to_tensor(operand)
    with name_scope(None, operator, (x, other)) as scope:
        if isinstance(other, Operand):
            y = convert_to_tensor(other)
        else:
            y = convert_to_tensor(other, x.dtype.base_dtype, "x" if reflected else "y")
        return build(y, x, name=scope) if reflected else build(x, y, name=scope)
