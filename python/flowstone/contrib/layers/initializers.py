"""Initializers that keep the scale of activations from layer to layer."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import flowstone as tf
from flowstone._variables.initializers import _fans

__all__ = ["variance_scaling_initializer", "xavier_initializer", "xavier_initializer_conv2d"]


def variance_scaling_initializer(
    factor: float = 2.0,
    mode: str = "FAN_IN",
    uniform: bool = False,
    seed: int | None = None,
    dtype: Any = tf.float32,
) -> Callable[..., Any]:
    """Random with a variance near factor / n, where `mode` says which connections n counts."""
    if not tf.as_dtype(dtype).is_floating:
        raise TypeError(f"This initializer needs a floating-point type, not {dtype}.")
    if mode not in ("FAN_IN", "FAN_OUT", "FAN_AVG"):
        raise TypeError(f"mode must be FAN_IN, FAN_OUT or FAN_AVG, not {mode!r}.")

    def initializer(shape: Any, dtype: Any = dtype, partition_info: Any = None) -> Any:
        count = max(1, _fans(shape)[mode.lower()])
        if uniform:
            limit = math.sqrt(3 * factor / count)
            return tf.random_uniform(shape, -limit, limit, dtype, seed)
        # 1.3 roughly makes up for the variance that truncation takes away.
        return tf.truncated_normal(shape, 0.0, math.sqrt(1.3 * factor / count), dtype, seed)

    return initializer


def xavier_initializer(
    uniform: bool = True, seed: int | None = None, dtype: Any = tf.float32
) -> Callable[..., Any]:
    """Glorot and Bengio's initializer (2010)."""
    return variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)


xavier_initializer_conv2d = xavier_initializer
