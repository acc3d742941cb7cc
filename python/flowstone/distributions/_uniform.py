"""The uniform distribution."""

import math
from typing import Any

import flowstone as tf
from flowstone._framework.convert import TensorLike
from flowstone.distributions._base import (
    FULLY_REPARAMETERIZED,
    ScalarDistribution,
    arguments,
)
from flowstone.distributions._checks import checked, common_float_type

__all__ = ["Uniform"]


class Uniform(ScalarDistribution):
    """Constant density from `low` up to, but without, `high`."""

    def __init__(
        self,
        low: TensorLike = 0.0,
        high: TensorLike = 1.0,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Uniform",
    ) -> None:
        parameters = arguments(locals())
        with tf.name_scope(name, values=[low, high]) as scope:
            self._low = tf.identity(low, name="low")
            self._high = tf.identity(high, name="high")
            dtype = common_float_type(self._low, self._high)
            if validate_args:
                ordered = self._low < self._high
                self._low = checked(self._low, ordered, "low must be less than high, got")
                self._high = checked(self._high, ordered, "high must be more than low, got")
        super().__init__(
            dtype,
            FULLY_REPARAMETERIZED,
            validate_args,
            allow_nan_stats,
            parameters,
            [self._low, self._high],
            scope,
        )

    @property
    def low(self) -> Any:
        return self._low

    @property
    def high(self) -> Any:
        return self._high

    def range(self, name: str = "range") -> Any:
        with self._name_scope(name):
            return self.high - self.low

    @classmethod
    def _param_shapes(cls, sample_shape: TensorLike) -> dict[str, Any]:
        return {"low": sample_shape, "high": sample_shape}

    def _sample_n(self, n: TensorLike, seed: int | None = None) -> Any:
        fractions = tf.random_uniform(self._samples_shape(n), dtype=self.dtype, seed=seed)
        return self.low + self.range() * fractions

    def _prob(self, x: Any) -> Any:
        x *= tf.ones(self.batch_shape_tensor(), x.dtype)
        inside = tf.ones_like(x) / self.range()
        density = tf.where((x < self.low) | (x >= self.high), tf.zeros_like(x), inside)
        return tf.where(tf.is_nan(x), x, density)

    def _cdf(self, x: Any) -> Any:
        x *= tf.ones(self.batch_shape_tensor(), x.dtype)
        share = tf.where(x < self.low, tf.zeros_like(x), (x - self.low) / self.range())
        return tf.where(x >= self.high, tf.ones_like(x), share)

    def _entropy(self) -> Any:
        return tf.log(self.range())

    def _mean(self) -> Any:
        return (self.low + self.high) / 2.0

    def _variance(self) -> Any:
        return tf.square(self.range()) / 12.0

    def _stddev(self) -> Any:
        return self.range() / math.sqrt(12.0)
