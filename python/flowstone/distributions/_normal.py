"""The normal distribution."""

import math
from typing import Any

import flowstone as tf
from flowstone._framework.convert import TensorLike
from flowstone.distributions._base import (
    FULLY_REPARAMETERIZED,
    ScalarDistribution,
    arguments,
)
from flowstone.distributions._checks import after_positive, common_float_type
from flowstone.distributions._divergence import RegisterKL

__all__ = ["Normal"]

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class Normal(ScalarDistribution):
    """The bell curve with mean `loc` and standard deviation `scale`."""

    def __init__(
        self,
        loc: TensorLike,
        scale: TensorLike,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Normal",
    ) -> None:
        parameters = arguments(locals())
        with (
            tf.name_scope(name, values=[loc, scale]) as scope,
            after_positive(validate_args, scale=scale),
        ):
            self._loc = tf.identity(loc, name="loc")
            self._scale = tf.identity(scale, name="scale")
        dtype = common_float_type(self._loc, self._scale)
        super().__init__(
            dtype,
            FULLY_REPARAMETERIZED,
            validate_args,
            allow_nan_stats,
            parameters,
            [self._loc, self._scale],
            scope,
        )

    @property
    def loc(self) -> Any:
        return self._loc

    @property
    def scale(self) -> Any:
        return self._scale

    @classmethod
    def _param_shapes(cls, sample_shape: TensorLike) -> dict[str, Any]:
        return {"loc": sample_shape, "scale": sample_shape}

    def _sample_n(self, n: TensorLike, seed: int | None = None) -> Any:
        standard = tf.random_normal(self._samples_shape(n), dtype=self.dtype, seed=seed)
        return standard * self.scale + self.loc

    def _standardized(self, x: Any) -> Any:
        with tf.name_scope("standardize"):
            return (x - self.loc) / self.scale

    def _log_prob(self, x: Any) -> Any:
        return -0.5 * tf.square(self._standardized(x)) - (_HALF_LOG_TWO_PI + tf.log(self.scale))

    def _cdf(self, x: Any) -> Any:
        return _standard_cdf(self._standardized(x))

    def _log_cdf(self, x: Any) -> Any:
        return _standard_log_cdf(self._standardized(x))

    def _survival_function(self, x: Any) -> Any:
        return _standard_cdf(-self._standardized(x))

    def _log_survival_function(self, x: Any) -> Any:
        return _standard_log_cdf(-self._standardized(x))

    def _quantile(self, p: Any) -> Any:
        return _standard_quantile(p) * self.scale + self.loc

    def _entropy(self) -> Any:
        return 0.5 + _HALF_LOG_TWO_PI + tf.log(self._stddev())

    def _mean(self) -> Any:
        return self.loc * tf.ones_like(self.scale)

    _mode = _mean

    def _stddev(self) -> Any:
        return self.scale * tf.ones_like(self.loc)


@RegisterKL(Normal, Normal)
def _divergence(a: Normal, b: Normal, name: str | None = None) -> Any:
    with tf.name_scope(name, "kl_normal_normal", [a.loc, b.loc]):
        one, two, half = (tf.constant(value, a.dtype) for value in (1, 2, 0.5))
        variance_a, variance_b = tf.square(a.scale), tf.square(b.scale)
        ratio = variance_a / variance_b
        distance = tf.squared_difference(a.loc, b.loc) / (two * variance_b)
        return distance + half * (ratio - one - tf.log(ratio))


def _standard_cdf(z: Any) -> Any:
    return 0.5 * tf.erfc(z * -math.sqrt(0.5))


def _standard_log_cdf(z: Any) -> Any:
    """Each formula sees only its own range of `z`, so that no other spoils the gradient."""
    if z.dtype.size < 4:
        return tf.cast(_standard_log_cdf(tf.cast(z, tf.float32)), z.dtype)
    # Not far below this, the cdf underflows.
    edge = -30.0 if z.dtype == tf.float64 else -10.0
    far = tf.minimum(z, edge)
    inverse_square = 1 / tf.square(far)
    series = 1.0
    for odd in (9.0, 7.0, 5.0, 3.0, 1.0):
        series = 1 - odd * inverse_square * series
    tail = -0.5 * tf.square(far) - _HALF_LOG_TWO_PI + tf.log(series) - tf.log(-far)
    middle = tf.log(_standard_cdf(tf.maximum(z, edge)))
    upper = tf.log1p(-_standard_cdf(-tf.maximum(z, 0.0)))
    return tf.where(z > 0, upper, tf.where(z < edge, tail, middle))


def _standard_quantile(p: Any) -> Any:
    """Abramowitz and Stegun's 26.2.23, good to 4.5e-4, refined by Newton's method."""
    is_lower = p < 0.5
    tail = tf.where(is_lower, p, 1 - p)
    is_outside = tail <= 0
    ones = tf.ones_like(p)
    log_tail = tf.log(tf.where(is_outside, 0.5 * ones, tail))
    t = tf.stop_gradient(tf.sqrt(-2 * log_tail))
    numerator = 2.515517 + t * (0.802853 + t * 0.010328)
    z = numerator / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))) - t
    for _ in range(3):
        log_cdf = _standard_log_cdf(z)
        z -= (log_cdf - log_tail) * tf.exp(log_cdf + 0.5 * tf.square(z) + _HALF_LOG_TWO_PI)
    z = tf.where(is_outside, -math.inf * ones, z)
    return tf.where(is_lower, z, -z)
