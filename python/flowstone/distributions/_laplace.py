"""The Laplace distribution."""

import math
from typing import Any

import numpy as np

import flowstone as tf
from flowstone._framework.convert import TensorLike
from flowstone.distributions._base import FULLY_REPARAMETERIZED, ScalarDistribution, arguments
from flowstone.distributions._checks import after_positive, common_float_type

__all__ = ["Laplace"]


class Laplace(ScalarDistribution):
    """The density falls off as exp(-|x - loc| / scale)."""

    def __init__(
        self,
        loc: TensorLike,
        scale: TensorLike,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Laplace",
    ) -> None:
        parameters = arguments(locals())
        with (
            tf.name_scope(name, values=[loc, scale]) as scope,
            after_positive(validate_args, scale=scale),
        ):
            self.loc = tf.identity(loc, name="loc")
            self.scale = tf.identity(scale, name="scale")
        parents = [self.loc, self.scale]
        dtype = common_float_type(*parents)
        super().__init__(
            dtype, FULLY_REPARAMETERIZED, validate_args, allow_nan_stats, parameters, parents, scope
        )

    @classmethod
    def _param_shapes(cls, sample_shape: TensorLike) -> dict[str, Any]:
        return {"loc": sample_shape, "scale": sample_shape}

    def _sample_n(self, n: TensorLike, seed: int | None = None) -> Any:
        # -1 itself would give an infinite sample.
        lowest = np.nextafter(*np.array([-1, 0], self.dtype.as_numpy_dtype))
        u = tf.random_uniform(self._samples_shape(n), lowest, 1.0, self.dtype, seed)
        return self.loc - self.scale * tf.sign(u) * tf.log1p(-tf.abs(u))

    def _log_prob(self, x: Any) -> Any:
        return -tf.abs(x - self.loc) / self.scale - tf.log(2 * self.scale)

    def _log_cdf(self, x: Any) -> Any:
        return _standard_log_cdf((x - self.loc) / self.scale)

    def _log_survival_function(self, x: Any) -> Any:
        return _standard_log_cdf((self.loc - x) / self.scale)

    def _entropy(self) -> Any:
        return 1 + tf.log(2 * self.scale) + tf.zeros_like(self.loc)

    def _mean(self) -> Any:
        return self.loc + tf.zeros_like(self.scale)

    _mode = _mean

    def _stddev(self) -> Any:
        return math.sqrt(2) * self.scale + tf.zeros_like(self.loc)


def _standard_log_cdf(z: Any) -> Any:
    return tf.where(z < 0, z - math.log(2), tf.log1p(-0.5 * tf.exp(-tf.maximum(z, 0))))
