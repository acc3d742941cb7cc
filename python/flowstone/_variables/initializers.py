"""Objects that build a variable's initial value, given its shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.dtypes import DType, as_dtype, float32

__all__ = [
    "constant_initializer",
    "glorot_normal_initializer",
    "glorot_uniform_initializer",
    "ones_initializer",
    "orthogonal_initializer",
    "random_normal_initializer",
    "random_uniform_initializer",
    "truncated_normal_initializer",
    "uniform_unit_scaling_initializer",
    "variance_scaling_initializer",
    "zeros_initializer",
]

# The standard deviation of a unit normal distribution that is cut off at -2 and 2.
_TRUNCATED_STDDEV = math.sqrt(
    1 - 4 * math.exp(-2) / math.sqrt(2 * math.pi) / math.erf(math.sqrt(2))
)


def _floating(dtype: Any) -> DType:
    result = as_dtype(dtype)
    if not result.is_floating:
        raise ValueError(f"This initializer needs a floating-point type, not {result.name}.")
    return result


class Initializer:
    """Called with a shape, it returns a tensor of that shape."""

    dtype: DType
    _arguments: tuple[str, ...] = ()  # the constructor's, without dtype

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Any:
        return self._build(shape, self.dtype if dtype is None else dtype)

    def _build(self, shape: Any, dtype: Any) -> Any:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, as plain values."""
        return {name: getattr(self, name) for name in self._arguments} | {"dtype": self.dtype.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Initializer:
        return cls(**config)


class Zeros(Initializer):
    def __init__(self, dtype: Any = float32) -> None:
        self.dtype = as_dtype(dtype)

    def _build(self, shape: Any, dtype: Any) -> Any:
        return tf.zeros(shape, dtype)


class Ones(Initializer):
    def __init__(self, dtype: Any = float32) -> None:
        self.dtype = as_dtype(dtype)

    def _build(self, shape: Any, dtype: Any) -> Any:
        return tf.ones(shape, dtype)


class Constant(Initializer):
    """`value` in the wanted shape. If it has too few elements, its last one is repeated."""

    _arguments = ("value",)

    def __init__(self, value: Any = 0, dtype: Any = float32, verify_shape: bool = False) -> None:
        if not (np.isscalar(value) or isinstance(value, list | tuple | np.ndarray)):
            raise TypeError(
                f"The value must be a scalar, list, tuple or array, not a {type(value).__name__}."
            )
        self.value = value
        self.dtype = as_dtype(dtype)
        self._verify_shape = verify_shape

    def __call__(
        self,
        shape: Any,
        dtype: Any = None,
        partition_info: Any = None,
        verify_shape: bool | None = None,
    ) -> Any:
        return tf.constant(
            self.value,
            self.dtype if dtype is None else dtype,
            shape,
            verify_shape=self._verify_shape if verify_shape is None else verify_shape,
        )


class RandomUniform(Initializer):
    _arguments = ("minval", "maxval", "seed")

    def __init__(
        self, minval: Any = 0, maxval: Any = None, seed: int | None = None, dtype: Any = float32
    ) -> None:
        self.minval = minval
        self.maxval = maxval
        self.seed = seed
        self.dtype = as_dtype(dtype)

    def _build(self, shape: Any, dtype: Any) -> Any:
        return tf.random_uniform(shape, self.minval, self.maxval, dtype, self.seed)


class _Normal(Initializer):
    _arguments = ("mean", "stddev", "seed")

    def __init__(
        self, mean: Any = 0.0, stddev: Any = 1.0, seed: int | None = None, dtype: Any = float32
    ) -> None:
        self.mean = mean
        self.stddev = stddev
        self.seed = seed
        self.dtype = _floating(dtype)


class RandomNormal(_Normal):
    def _build(self, shape: Any, dtype: Any) -> Any:
        return tf.random_normal(shape, self.mean, self.stddev, dtype, self.seed)


class TruncatedNormal(_Normal):
    """Normal, without the values beyond two standard deviations."""

    def _build(self, shape: Any, dtype: Any) -> Any:
        return tf.truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


class _Scaled(Initializer):
    """The scale follows from the shape of the whole variable, also for a part of one."""

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Any:
        whole = shape if partition_info is None else partition_info.full_shape
        return self._draw(shape, whole, self.dtype if dtype is None else dtype)

    def _draw(self, shape: Any, whole: Any, dtype: Any) -> Any:
        raise NotImplementedError


class UniformUnitScaling(_Scaled):
    """Uniform, so that a product with the weights has `factor` times the scale of its input."""

    _arguments = ("factor", "seed")

    def __init__(self, factor: float = 1.0, seed: int | None = None, dtype: Any = float32) -> None:
        self.factor = factor
        self.seed = seed
        self.dtype = _floating(dtype)

    def _draw(self, shape: Any, whole: Any, dtype: Any) -> Any:
        inputs = max(1, math.prod(map(int, whole[:-1])))
        limit = math.sqrt(3 / inputs) * self.factor
        return tf.random_uniform(shape, -limit, limit, dtype, self.seed)


def _fans(shape: Sequence[Any]) -> dict[str, float]:
    """How many inputs feed a unit, and how many units an input feeds, by mode."""
    sizes = [int(size) for size in shape] or [1]
    window = math.prod(sizes[:-2])
    fan_in, fan_out = window * sizes[-2:][0], window * sizes[-1]
    return {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}


class VarianceScaling(_Scaled):
    """Random with variance scale / n, where `mode` says which connections n counts."""

    _arguments: tuple[str, ...] = ("scale", "mode", "distribution", "seed")

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: int | None = None,
        dtype: Any = float32,
    ) -> None:
        distribution = distribution.lower()
        distributions = ["truncated_normal", "normal", "untruncated_normal", "uniform"]
        if scale <= 0:
            raise ValueError(f"scale must be positive, but is {scale}.")
        if mode not in _fans([]):
            raise ValueError(f"mode must be one of {list(_fans([]))}, not {mode!r}.")
        if distribution not in distributions:
            raise ValueError(f"distribution must be one of {distributions}, not {distribution!r}.")
        self.scale = scale
        self.mode = mode
        self.distribution = distribution
        self.seed = seed
        self.dtype = _floating(dtype)

    def _draw(self, shape: Any, whole: Any, dtype: Any) -> Any:
        variance = self.scale / max(1, _fans(whole)[self.mode])
        if self.distribution == "uniform":
            limit = math.sqrt(3 * variance)
            return tf.random_uniform(shape, -limit, limit, dtype, self.seed)
        stddev = math.sqrt(variance)
        if self.distribution == "untruncated_normal":
            return tf.random_normal(shape, 0.0, stddev, dtype, self.seed)
        return tf.truncated_normal(shape, 0.0, stddev / _TRUNCATED_STDDEV, dtype, self.seed)


class GlorotUniform(VarianceScaling):
    _arguments = ("seed",)

    def __init__(self, seed: int | None = None, dtype: Any = float32) -> None:
        super().__init__(1.0, "fan_avg", "uniform", seed, dtype)


class GlorotNormal(VarianceScaling):
    _arguments = ("seed",)

    def __init__(self, seed: int | None = None, dtype: Any = float32) -> None:
        super().__init__(1.0, "fan_avg", "truncated_normal", seed, dtype)


def he_normal(seed: int | None = None) -> VarianceScaling:
    return VarianceScaling(2.0, "fan_in", "truncated_normal", seed)


def he_uniform(seed: int | None = None) -> VarianceScaling:
    return VarianceScaling(2.0, "fan_in", "uniform", seed)


def lecun_normal(seed: int | None = None) -> VarianceScaling:
    return VarianceScaling(1.0, "fan_in", "truncated_normal", seed)


def lecun_uniform(seed: int | None = None) -> VarianceScaling:
    return VarianceScaling(1.0, "fan_in", "uniform", seed)


class Orthogonal(Initializer):
    """`gain` times a random orthogonal matrix, whose rows span all axes but the last."""

    _arguments = ("gain", "seed")

    def __init__(self, gain: Any = 1.0, seed: int | None = None, dtype: Any = float32) -> None:
        self.gain = gain
        self.seed = seed
        self.dtype = _floating(dtype)

    def _build(self, shape: Any, dtype: Any) -> Any:
        if len(shape) < 2:
            raise ValueError(f"An orthogonal initializer needs two or more axes, not {shape}.")
        rows, columns = math.prod(map(int, shape[:-1])), int(shape[-1])
        tall = (max(rows, columns), min(rows, columns))
        q, r = raw.Qr(tf.random_normal(tall, dtype=dtype, seed=self.seed))
        # With R's diagonal made positive, Q is uniform over the orthogonal matrices.
        q *= tf.sign(tf.diag_part(r))
        return self.gain * tf.reshape(tf.matrix_transpose(q) if rows < columns else q, shape)


class Identity(Initializer):
    _arguments = ("gain",)

    def __init__(self, gain: Any = 1.0, dtype: Any = float32) -> None:
        self.gain = gain
        self.dtype = _floating(dtype)

    def _build(self, shape: Any, dtype: Any) -> Any:
        if len(shape) != 2:
            raise ValueError(f"An identity initializer needs two axes, not {shape}.")
        return self.gain * tf.eye(int(shape[0]), int(shape[1]), dtype=dtype)


constant_initializer = Constant
glorot_normal_initializer = GlorotNormal
glorot_uniform_initializer = GlorotUniform
ones_initializer = Ones
orthogonal_initializer = Orthogonal
random_normal_initializer = RandomNormal
random_uniform_initializer = RandomUniform
truncated_normal_initializer = TruncatedNormal
uniform_unit_scaling_initializer = UniformUnitScaling
variance_scaling_initializer = VarianceScaling
zeros_initializer = Zeros
