"""Arguments that several layers take."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import flowstone as tf
from flowstone._framework import convert
from flowstone._framework.tensor import Tensor


def constant_value(pred: Any) -> bool | None:
    """What a condition is, or None if only a run can tell."""
    if isinstance(pred, tf.Variable):
        return None
    if isinstance(pred, Tensor):
        value = convert.constant_value(pred)
        return None if value is None else bool(value)
    if pred not in (False, True):
        raise TypeError(f"A condition must be a bool, a tensor or a variable, not {pred!r}.")
    return bool(pred)


def smart_cond(
    pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], name: str | None = None
) -> Any:
    """`tf.cond`, but only one branch is built where the condition is known."""
    known = constant_value(pred)
    if known is None:
        return tf.cond(pred, true_fn, false_fn, name=name)
    return true_fn() if known else false_fn()


def normalize_tuple(value: Any, n: int, name: str) -> tuple[int, ...]:
    """`n` integers, from as many or from one."""
    try:
        numbers = (
            tuple(map(int, value)) if hasattr(value, "__len__") else (operator.index(value),) * n
        )
    except (TypeError, ValueError):
        numbers = ()
    if len(numbers) != n:
        raise ValueError(f"{name} must be an integer or {n} of them, not {value!r}.")
    return numbers


def _one_of(name: str, value: str, *choices: str) -> str:
    if value.lower() not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}.")
    return value.lower()


def normalize_data_format(value: str | None) -> str:
    return _one_of("data_format", value or "channels_last", "channels_last", "channels_first")


def normalize_padding(value: str, *more: str) -> str:
    return _one_of("padding", value, "valid", "same", *more)


def convert_data_format(data_format: str, ndim: int) -> str:
    """The layout as ops spell it, such as "NHWC"."""
    letters = "DHW"[2 - ndim :]
    return f"NC{letters}" if data_format == "channels_first" else f"N{letters}C"


def conv_output_length(
    input_length: int | None, filter_size: int, padding: str, stride: int, dilation: int = 1
) -> int | None:
    if input_length is None:
        return None
    lost = (filter_size - 1) * dilation if padding == "valid" else 0
    return (input_length - lost + stride - 1) // stride
