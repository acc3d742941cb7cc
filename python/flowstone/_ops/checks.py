"""Assertions on values, ranks and types. What is known while building is checked then."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

import flowstone as tf
from flowstone import errors
from flowstone._framework import dtypes, raw
from flowstone._framework.control_flow import Assert, group, no_op
from flowstone._framework.convert import TensorLike, constant_value, convert_to_tensor, is_tensor
from flowstone._framework.operation import Operation
from flowstone._framework.scopes import control_dependencies, name_scope
from flowstone._framework.tensor import Tensor

__all__ = [
    "add_check_numerics_ops",
    "assert_equal",
    "assert_greater",
    "assert_greater_equal",
    "assert_integer",
    "assert_less",
    "assert_less_equal",
    "assert_near",
    "assert_negative",
    "assert_non_negative",
    "assert_non_positive",
    "assert_none_equal",
    "assert_positive",
    "assert_proper_iterable",
    "assert_rank",
    "assert_rank_at_least",
    "assert_rank_in",
    "assert_same_float_dtype",
    "assert_scalar",
    "assert_type",
    "is_non_decreasing",
    "is_numeric_tensor",
    "is_strictly_increasing",
]

Data = Sequence[Any] | None


def _labelled(**tensors: Tensor) -> list[Any]:
    return [part for key, x in tensors.items() for part in (f"{key} ({x.name}) = ", x)]


def _comparison(function: str, op_type: str, symbol: str) -> Callable[..., Operation]:
    extent = "for every single element" if symbol == "!=" else "element-wise"
    problem = f"Condition x {symbol} y did not hold {extent}:"

    def check(
        x: TensorLike,
        y: TensorLike,
        data: Data = None,
        summarize: int | None = None,
        message: str | None = None,
        name: str | None = None,
    ) -> Operation:
        with name_scope(name, function, [x, y]):
            x, y = convert_to_tensor(x, name="x"), convert_to_tensor(y, name="y")
            if data is None:
                data = [message or "", problem, *_labelled(x=x, y=y)]
                if symbol in (">", ">=", "<="):  # TensorFlow's graphs have one constant for these.
                    data[1:3] = [problem + data[2]]
            holds = tf.reduce_all(getattr(raw, op_type)(x, y))
            if symbol == "==":
                _refuse_unequal_constants(x, y, data)
            return Assert(holds, data, summarize)

    check.__name__ = check.__qualname__ = function
    check.__doc__ = f"An op that fails, showing `data` or the values, unless all x {symbol} y."
    return check


def _refuse_unequal_constants(x: Tensor, y: Tensor, data: Sequence[Any]) -> None:
    a, b = constant_value(x), constant_value(y)
    if a is not None and b is not None and not np.all(a == b):
        shown = (item if (value := constant_value(item)) is None else value for item in data)
        raise errors.InvalidArgumentError(None, None, "\n".join(map(str, shown)))


assert_equal = _comparison("assert_equal", "Equal", "==")
assert_none_equal = _comparison("assert_none_equal", "NotEqual", "!=")
assert_less = _comparison("assert_less", "Less", "<")
assert_less_equal = _comparison("assert_less_equal", "LessEqual", "<=")
assert_greater = _comparison("assert_greater", "Greater", ">")
assert_greater_equal = _comparison("assert_greater_equal", "GreaterEqual", ">=")


def _sign_check(function: str, symbol: str) -> Callable[..., Operation]:
    compare = assert_less_equal if symbol.endswith("=") else assert_less

    def check(
        x: TensorLike,
        data: Data = None,
        summarize: int | None = None,
        message: str | None = None,
        name: str | None = None,
    ) -> Operation:
        with name_scope(name, function, [x]):
            x = convert_to_tensor(x, name="x")
            if data is None:
                problem = f"Condition x {symbol} 0 did not hold element-wise:"
                data = [message or "", problem, *_labelled(x=x)]
                if symbol == "<=":  # TensorFlow's graphs have one constant for these two.
                    data[1:3] = [problem + data[2]]
            zero = convert_to_tensor(0, x.dtype.base_dtype)
            return compare(*((x, zero) if symbol.startswith("<") else (zero, x)), data, summarize)

    check.__name__ = check.__qualname__ = function
    check.__doc__ = f"An op that fails, showing `data` or the values, unless all x {symbol} 0."
    return check


assert_positive = _sign_check("assert_positive", ">")
assert_non_negative = _sign_check("assert_non_negative", ">=")
assert_negative = _sign_check("assert_negative", "<")
assert_non_positive = _sign_check("assert_non_positive", "<=")


def assert_near(
    x: TensorLike,
    y: TensorLike,
    rtol: TensorLike = None,
    atol: TensorLike = None,
    data: Data = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """Fails unless all |x - y| < atol + rtol * |y|. Both default to 10 machine epsilons."""
    with name_scope(name, "assert_near", [x, y, rtol, atol]):
        x = convert_to_tensor(x, name="x")
        dtype = x.dtype.base_dtype
        y = convert_to_tensor(y, dtype, "y")
        default = 10 * np.finfo(dtype.as_numpy_dtype).eps
        rtol = convert_to_tensor(default if rtol is None else rtol, dtype, "rtol")
        atol = convert_to_tensor(default if atol is None else atol, dtype, "atol")
        if data is None:
            problem = f"x and y not equal to tolerance rtol = {rtol}, atol = {atol}"
            data = [message or "", problem, *_labelled(x=x, y=y)]
        tolerance = atol + rtol * tf.abs(y)
        return Assert(tf.reduce_all(tf.abs(x - y) < tolerance), data, summarize)


def _check_rank(
    x: TensorLike,
    ranks: Iterable[TensorLike],
    relation: str,
    data: Data,
    summarize: int | None,
    message: str | None,
) -> Operation:
    """`relation` is "rank", "rank at least" or "rank in"."""
    x = x if is_tensor(x) else convert_to_tensor(x, name="x")
    wanted = [convert_to_tensor(rank, name="rank") for rank in ranks]
    problem = f"Tensor {getattr(x, 'name', '')} must have {relation}"
    if data is None:
        data = [message or "", problem, *wanted, "Received shape: ", tf.shape(x)]
    for rank in wanted:
        assert_type(rank, dtypes.int32)
        if rank.shape.ndims not in (0, None):
            raise ValueError(f"A rank must be a scalar, but has shape {rank.shape}.")
    at_least = relation == "rank at least"
    known: list[Any] = [constant_value(rank) for rank in wanted]
    if x.shape.ndims is not None and all(rank is not None for rank in known):
        if x.shape.ndims >= known[0] if at_least else x.shape.ndims in known:
            return no_op("static_checks_determined_all_ok")
        raise ValueError(
            f"{message + '. ' if message else ''}{problem} {', '.join(map(str, known))}. "
            f"Received rank {x.shape.ndims}, shape {x.shape}"
        )
    actual = tf.rank(x)
    holds = (raw.GreaterEqual if at_least else raw.Equal)(actual, wanted[0])
    for rank in wanted[1:]:
        holds = raw.LogicalOr(holds, raw.Equal(actual, rank))
    return Assert(holds, data, summarize)


def assert_rank(
    x: TensorLike,
    rank: TensorLike,
    data: Data = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    with name_scope(name, "assert_rank", [x, rank]):
        return _check_rank(x, [rank], "rank", data, summarize, message)


def assert_rank_at_least(
    x: TensorLike,
    rank: TensorLike,
    data: Data = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    with name_scope(name, "assert_rank_at_least", [x, rank]):
        return _check_rank(x, [rank], "rank at least", data, summarize, message)


def assert_rank_in(
    x: TensorLike,
    ranks: Sequence[TensorLike],
    data: Data = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    with name_scope(name, "assert_rank_in", [x, *ranks]):
        return _check_rank(x, ranks, "rank in", data, summarize, message)


def _wrong(message: str | None, tensor: Tensor, wanted: str, found: object) -> str:
    return f"{message or ''} {tensor.name} must be {wanted}, but is {found}.".lstrip()


def assert_type(
    tensor: TensorLike, tf_type: Any, message: str | None = None, name: str | None = None
) -> Operation:
    with name_scope(name, "assert_type", [tensor]):
        tensor = convert_to_tensor(tensor, name="tensor")
        wanted = dtypes.as_dtype(tf_type)
        if tensor.dtype.base_dtype != wanted.base_dtype:
            raise TypeError(_wrong(message, tensor, f"of type {wanted.name}", tensor.dtype.name))
        return no_op("statically_determined_correct_type")


def assert_integer(x: TensorLike, message: str | None = None, name: str | None = None) -> Operation:
    with name_scope(name, "assert_integer", [x]):
        x = convert_to_tensor(x, name="x")
        if not x.dtype.is_integer:
            raise TypeError(_wrong(message, x, "of an integer type", x.dtype.name))
        return no_op("statically_determined_was_integer")


def assert_scalar(tensor: TensorLike, name: str | None = None, message: str | None = None) -> Any:
    """`tensor`, whose static shape must be that of a scalar."""
    with name_scope(name, "assert_scalar", [tensor]) as scope:
        tensor = convert_to_tensor(tensor, name=scope)
    if tensor.shape.ndims != 0:
        raise ValueError(_wrong(message, tensor, "a scalar", f"of shape {tensor.shape}"))
    return tensor


def assert_same_float_dtype(tensors: Iterable[Any] | None = None, dtype: Any = None) -> Any:
    """The floating type that `tensors` and `dtype` share, or float32 if there are none."""
    for tensor in tensors or ():
        if tensor is not None:
            dtype = dtype or tensor.dtype.base_dtype
            if tensor.dtype.base_dtype != dtype:
                raise ValueError(_wrong(None, tensor, f"of type {dtype.name}", tensor.dtype.name))
    if dtype is not None and not dtype.is_floating:
        raise ValueError(f"Expected a floating type, not {dtype.name}.")
    return dtype or dtypes.float32


def assert_proper_iterable(values: Any) -> None:
    """Raises TypeError for what cannot be iterated, and for tensors, arrays and strings."""
    is_single = is_tensor(values) or isinstance(values, np.ndarray | str | bytes)
    if is_single or not isinstance(values, Iterable):
        raise TypeError(f"Expected a list or the like, not a {type(values).__name__}.")


def is_numeric_tensor(tensor: Any) -> bool:
    return isinstance(tensor, Tensor) and (
        tensor.dtype.is_floating or tensor.dtype.is_integer or tensor.dtype.is_complex
    )


def _is_ordered(compare: Any, x: TensorLike) -> Tensor:
    flat = tf.reshape(x, [-1])
    if not is_numeric_tensor(flat):
        raise TypeError(_wrong(None, flat, "numeric", flat.dtype.name))
    return tf.reduce_all(compare(flat[:-1], flat[1:]))


def is_non_decreasing(x: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "is_non_decreasing", [x]):
        return _is_ordered(raw.LessEqual, x)


def is_strictly_increasing(x: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "is_strictly_increasing", [x]):
        return _is_ordered(raw.Less, x)


def add_check_numerics_ops() -> Operation:
    """An op that fails at the first floating tensor of the graph that holds a NaN or infinity."""
    checks: list[Tensor] = []
    for op in tf.get_default_graph().get_operations():
        for output in op.outputs:
            if output.dtype not in (dtypes.float16, dtypes.float32, dtypes.float64):
                continue
            if op._node.context is not None:
                raise ValueError(
                    f"add_check_numerics_ops cannot check {output.name}, which is inside a "
                    "tf.cond or a tf.while_loop."
                )
            with control_dependencies(checks):
                checks = [raw.CheckNumerics(output, message=output.name)]
    return group(*checks)
