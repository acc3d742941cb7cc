"""Learning rates as functions of the step.

The order of the arithmetic fixes the nodes' names, which are TensorFlow's.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import flowstone as tf

__all__ = [
    "cosine_decay",
    "cosine_decay_restarts",
    "exponential_decay",
    "inverse_time_decay",
    "linear_cosine_decay",
    "natural_exp_decay",
    "noisy_linear_cosine_decay",
    "piecewise_constant",
    "piecewise_constant_decay",
    "polynomial_decay",
]


def _tensors(learning_rate: Any, *others: Any) -> list[Any]:
    """The rate as a tensor, followed by the others in its dtype."""
    rate = tf.convert_to_tensor(learning_rate, name="initial_learning_rate")
    return [rate, *(tf.cast(other, rate.dtype) for other in others)]


def _periods(step: Any, length: Any, staircase: bool) -> Any:
    periods = step / length
    return tf.floor(periods) if staircase else periods


def _raised_cosine(half_turns: Any) -> Any:
    """Falls from 2 to 0 as its argument goes from 0 to 1."""
    return 1.0 + tf.cos(tf.constant(math.pi, half_turns.dtype) * half_turns)


def exponential_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Any:
    """learning_rate * decay_rate ** (global_step / decay_steps); `staircase` floors the power."""
    with tf.name_scope(name or "ExponentialDecay") as scope:
        rate, length, factor, step = _tensors(learning_rate, decay_steps, decay_rate, global_step)
        return tf.multiply(rate, tf.pow(factor, _periods(step, length, staircase)), name=scope)


def natural_exp_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Any:
    """learning_rate * exp(-decay_rate * global_step / decay_steps)"""
    factor = tf.exp(tf.negative(decay_rate))
    return exponential_decay(learning_rate, global_step, decay_steps, factor, staircase, name)


def inverse_time_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Any:
    """learning_rate / (1 + decay_rate * global_step / decay_steps)"""
    with tf.name_scope(name or "InverseTimeDecay") as scope:
        rate, length, slope, step = _tensors(learning_rate, decay_steps, decay_rate, global_step)
        periods = _periods(step, length, staircase)
        divisor = tf.add(tf.cast(tf.constant(1), rate.dtype), tf.multiply(slope, periods))
        return tf.div(rate, divisor, name=scope)


def polynomial_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    end_learning_rate: Any = 0.0001,
    power: Any = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Any:
    """Reaches end_learning_rate at decay_steps or, with `cycle`, at each multiple of that."""
    with tf.name_scope(name or "PolynomialDecay") as scope:
        rate, end, power, step, length = _tensors(
            learning_rate, end_learning_rate, power, global_step, decay_steps
        )
        # A plain number takes the step's dtype by itself, as a constant of its own.
        limit = length if isinstance(decay_steps, tf.Tensor | tf.Variable) else decay_steps
        if cycle:
            cycles = tf.cond(
                tf.equal(step, 0),
                lambda: tf.constant(1.0, rate.dtype),
                lambda: tf.ceil(step / limit),
            )
            done = tf.div(step, tf.multiply(length, cycles))
        else:
            done = tf.div(tf.minimum(step, limit), length)
        return tf.add(tf.multiply(rate - end, tf.pow(1 - done, power)), end, name=scope)


def cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Any:
    """Falls along half a cosine to alpha * learning_rate at decay_steps."""
    with tf.name_scope(name or "CosineDecay"):
        rate, length, step = _tensors(learning_rate, decay_steps, global_step)
        wave = 0.5 * _raised_cosine(tf.minimum(step, length) / length)
        return tf.multiply(rate, (1 - alpha) * wave + alpha)


def cosine_decay_restarts(
    learning_rate: Any,
    global_step: Any,
    first_decay_steps: Any,
    t_mul: Any = 2.0,
    m_mul: Any = 1.0,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Any:
    """Repeats cosine_decay, each period t_mul times as long and m_mul times as high as the last."""
    with tf.name_scope(name or "SGDRDecay") as scope:
        rate, length, alpha, t_mul, m_mul, step = _tensors(
            learning_rate, first_decay_steps, alpha, t_mul, m_mul, global_step
        )
        time = step / length

        def in_equal_periods() -> tuple[Any, Any]:
            period = tf.floor(time)
            return period, time - period

        def in_growing_periods() -> tuple[Any, Any]:
            period = tf.floor(tf.log(1.0 - time * (1.0 - t_mul)) / tf.log(t_mul))
            start = (1.0 - t_mul**period) / (1.0 - t_mul)
            return period, (time - start) / t_mul**period

        period, done = tf.cond(tf.equal(t_mul, 1.0), in_equal_periods, in_growing_periods)
        wave = 0.5 * m_mul**period * _raised_cosine(done)
        return tf.multiply(rate, (1 - alpha) * wave + alpha, name=scope)


def linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Any:
    """learning_rate * ((alpha + a line from 1 to 0) * a cosine between 1 and 0 + beta)"""
    with tf.name_scope(name or "LinearCosineDecay") as scope:
        rate, length, periods, alpha, beta, step = _tensors(
            learning_rate, decay_steps, num_periods, alpha, beta, global_step
        )
        step = tf.minimum(step, length)
        line = (length - step) / length
        return tf.multiply(rate, _modulated(line, step / length, periods, alpha, beta), name=scope)


def noisy_linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    initial_variance: Any = 1.0,
    variance_decay: Any = 0.55,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Any:
    """linear_cosine_decay with fading normal noise on its line."""
    with tf.name_scope(name or "NoisyLinearCosineDecay") as scope:
        settings = (initial_variance, variance_decay, num_periods, alpha, beta)
        rate, length, variance, fading, periods, alpha, beta, step = _tensors(
            learning_rate, decay_steps, *settings, global_step
        )
        step = tf.minimum(step, length)
        line = (length - step) / length
        stddev = tf.sqrt(variance / tf.pow(1.0 + step, fading))
        line += tf.random_normal(line.shape, stddev=stddev, dtype=rate.dtype)
        return tf.multiply(rate, _modulated(line, step / length, periods, alpha, beta), name=scope)


def _modulated(line: Any, done: Any, periods: Any, alpha: Any, beta: Any) -> Any:
    wave = 0.5 * _raised_cosine(2.0 * periods * done)
    return (alpha + line) * wave + beta


def piecewise_constant(
    x: Any, boundaries: Sequence[Any], values: Sequence[Any], name: str | None = None
) -> Any:
    """values[i] for the first i with x <= boundaries[i], and values[-1] beyond them all."""
    if not len(boundaries) or len(values) != len(boundaries) + 1:
        raise ValueError(
            "There must be a boundary, and one value more than boundaries, but there are "
            f"{len(boundaries)} boundaries and {len(values)} values."
        )
    with tf.name_scope(name or "PiecewiseConstant"):
        bounds = [tf.convert_to_tensor(boundary) for boundary in boundaries]
        levels = [tf.convert_to_tensor(value) for value in values]
        x = tf.convert_to_tensor(x)
        bounds = [_comparable(bound, x.dtype.base_dtype) for bound in bounds]
        if len(dtypes := {level.dtype.base_dtype.name for level in levels}) > 1:
            raise ValueError(f"The values must have one dtype, but have {sorted(dtypes)}.")
        pieces = [(x <= bounds[0], levels[0]), (x > bounds[-1], levels[-1])]
        for (low, high), level in zip(itertools.pairwise(bounds), levels[1:-1], strict=True):
            pieces.append(((x > low) & (x <= high), level))
        cases = [(holds, lambda level=level: level) for holds, level in pieces]
        return tf.case(cases, default=lambda: levels[0], exclusive=True)


piecewise_constant_decay = piecewise_constant


def _comparable(boundary: Any, dtype: Any) -> Any:
    found = boundary.dtype.base_dtype
    if found != dtype and (found, dtype) != (tf.int32, tf.int64):
        raise ValueError(f"The boundaries are {found.name}, but x is {dtype.name}.")
    return tf.cast(boundary, dtype)
