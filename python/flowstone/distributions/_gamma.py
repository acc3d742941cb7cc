"""The gamma distribution and those that are made of it."""

import hashlib
from typing import Any

import numpy as np

import flowstone as tf
from flowstone._framework.convert import TensorLike
from flowstone.distributions._base import (
    FULLY_REPARAMETERIZED,
    ScalarDistribution,
    arguments,
)
from flowstone.distributions._checks import after_positive, checked, common_float_type, positive
from flowstone.distributions._divergence import RegisterKL

__all__ = ["Beta", "Exponential", "Gamma"]


def _parameter(value: TensorLike, name: str, validate: bool) -> Any:
    return positive(value, name) if validate else tf.convert_to_tensor(value, name=name)


class Gamma(ScalarDistribution):
    """Density in proportion to x ** (`concentration` - 1) * exp(-`rate` * x), for x > 0."""

    def __init__(
        self,
        concentration: TensorLike,
        rate: TensorLike,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Gamma",
    ) -> None:
        parameters = arguments(locals())
        with (
            tf.name_scope(name, values=[concentration, rate]) as scope,
            after_positive(validate_args, concentration=concentration, rate=rate),
        ):
            self._concentration = tf.identity(concentration, name="concentration")
            self._rate = tf.identity(rate, name="rate")
        dtype = common_float_type(self._concentration, self._rate)
        super().__init__(
            dtype,
            FULLY_REPARAMETERIZED,
            validate_args,
            allow_nan_stats,
            parameters,
            [self._concentration, self._rate],
            scope,
        )

    @property
    def concentration(self) -> Any:
        return self._concentration

    @property
    def rate(self) -> Any:
        return self._rate

    @classmethod
    def _param_shapes(cls, sample_shape: TensorLike) -> dict[str, Any]:
        return {"concentration": sample_shape, "rate": sample_shape}

    def _sample_n(self, n: TensorLike, seed: int | None = None) -> Any:
        return tf.random_gamma([n], self.concentration, self.rate, self.dtype, seed)

    def _log_prob(self, x: Any) -> Any:
        x = _parameter(x, "value", self.validate_args)
        shape = self.concentration
        unnormalized = tf.math.xlogy(shape - 1.0, x) - self.rate * x
        return unnormalized - (tf.lgamma(shape) - shape * tf.log(self.rate))

    def _cdf(self, x: Any) -> Any:
        return tf.igamma(self.concentration, self.rate * _parameter(x, "value", self.validate_args))

    def _entropy(self) -> Any:
        shape = self.concentration
        return shape - tf.log(self.rate) + tf.lgamma(shape) + (1.0 - shape) * tf.digamma(shape)

    def _mean(self) -> Any:
        return self.concentration / self.rate

    def _variance(self) -> Any:
        return self.concentration / tf.square(self.rate)

    def _stddev(self) -> Any:
        return tf.sqrt(self.concentration) / self.rate

    def _mode(self) -> Any:
        mode = (self.concentration - 1.0) / self.rate
        defined = self.concentration * tf.ones_like(mode) > 1.0
        return self._defined_where(defined, mode, "There is no mode unless concentration > 1:")


class Exponential(Gamma):
    """The wait for the next of some events that come at `rate`."""

    def __init__(
        self,
        rate: TensorLike,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Exponential",
    ) -> None:
        parameters = arguments(locals())
        with tf.name_scope(name, values=[rate]) as scope:
            rate = tf.convert_to_tensor(rate, name="rate")
        super().__init__(tf.ones([], rate.dtype), rate, validate_args, allow_nan_stats, scope)
        self._parameters = parameters

    @classmethod
    def _param_shapes(cls, sample_shape: TensorLike) -> dict[str, Any]:
        return {"rate": sample_shape}

    def _sample_n(self, n: TensorLike, seed: int | None = None) -> Any:
        shape = tf.concat([[n], tf.shape(self.rate)], 0)
        smallest = np.finfo(self.dtype.as_numpy_dtype).tiny
        return -tf.log(tf.random_uniform(shape, smallest, 1.0, self.dtype, seed)) / self.rate

    def _log_survival_function(self, x: Any) -> Any:
        return -self.rate * _parameter(x, "value", self.validate_args)


class Beta(ScalarDistribution):
    """Density in proportion to x ** (`concentration1` - 1) * (1 - x) ** (`concentration0` - 1)."""

    def __init__(
        self,
        concentration1: TensorLike = None,
        concentration0: TensorLike = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Beta",
    ) -> None:
        parameters = arguments(locals())
        with tf.name_scope(name, values=[concentration1, concentration0]) as scope:
            self._concentration1 = a = _parameter(concentration1, "concentration1", validate_args)
            self._concentration0 = b = _parameter(concentration0, "concentration0", validate_args)
            dtype = common_float_type(a, b)
            self._total_concentration = a + b
        super().__init__(
            dtype,
            FULLY_REPARAMETERIZED,
            validate_args,
            allow_nan_stats,
            parameters,
            [self._total_concentration],
            scope,
        )

    @property
    def concentration1(self) -> Any:
        return self._concentration1

    @property
    def concentration0(self) -> Any:
        return self._concentration0

    @property
    def total_concentration(self) -> Any:
        return self._total_concentration

    @classmethod
    def _param_shapes(cls, sample_shape: TensorLike) -> dict[str, Any]:
        return {"concentration1": sample_shape, "concentration0": sample_shape}

    def _sample_n(self, n: TensorLike, seed: int | None = None) -> Any:
        a = tf.ones_like(self.total_concentration) * self.concentration1
        b = tf.ones_like(self.total_concentration) * self.concentration0
        first = tf.random_gamma([n], a, dtype=self.dtype, seed=seed)
        second = tf.random_gamma([n], b, dtype=self.dtype, seed=_second_seed(seed))
        return first / (first + second)

    def _in_support(self, x: Any) -> Any:
        if not self.validate_args:
            return x
        return checked(x, (x > 0) & (x < 1), "value must lie between 0 and 1, got")

    def _log_normalizer(self) -> Any:
        own = tf.lgamma(self.concentration1) + tf.lgamma(self.concentration0)
        return own - tf.lgamma(self.total_concentration)

    def _log_prob(self, x: Any) -> Any:
        x = self._in_support(x)
        a, b = self.concentration1, self.concentration0
        return tf.math.xlogy(a - 1.0, x) + (b - 1.0) * tf.log1p(-x) - self._log_normalizer()

    def _cdf(self, x: Any) -> Any:
        ones = tf.ones_like(self.total_concentration * x)
        a, b = self.concentration1 * ones, self.concentration0 * ones
        return tf.betainc(a, b, self._in_support(x) * ones)

    def _entropy(self) -> Any:
        a, b, total = self.concentration1, self.concentration0, self.total_concentration
        entropy = self._log_normalizer() - (a - 1.0) * tf.digamma(a) - (b - 1.0) * tf.digamma(b)
        return entropy + (total - 2.0) * tf.digamma(total)

    def _mean(self) -> Any:
        return self.concentration1 / self.total_concentration

    def _variance(self) -> Any:
        return self._mean() * (1.0 - self._mean()) / (1.0 + self.total_concentration)

    def _mode(self) -> Any:
        mode = (self.concentration1 - 1.0) / (self.total_concentration - 2.0)
        defined = (self.concentration1 > 1.0) & (self.concentration0 > 1.0)
        return self._defined_where(
            defined, mode, "There is no mode unless both concentrations > 1:"
        )


def _second_seed(seed: int | None) -> int | None:
    """A seed unrelated to `seed`, and the one that TensorFlow 1.14 puts in the same node."""
    if seed is None:
        return None
    digest = hashlib.md5(f"{seed}beta".encode(), usedforsecurity=False).digest()
    return int.from_bytes(digest[:4], "big") & 0x7FFFFFFF


@RegisterKL(Gamma, Gamma)
def _gamma_divergence(a: Gamma, b: Gamma, name: str | None = None) -> Any:
    with tf.name_scope(name, "kl_gamma_gamma", [a.rate, b.rate]):
        p, q = a.concentration, b.concentration
        of_shapes = (p - q) * tf.digamma(p) + tf.lgamma(q) - tf.lgamma(p)
        return of_shapes + q * tf.log(a.rate) - q * tf.log(b.rate) + p * (b.rate / a.rate - 1.0)


@RegisterKL(Beta, Beta)
def _beta_divergence(a: Beta, b: Beta, name: str | None = None) -> Any:
    with tf.name_scope(name, "kl_beta_beta", [a.total_concentration, b.total_concentration]):

        def term(own: Any, other: Any) -> Any:
            return (other - own) * tf.digamma(own)

        return (
            b._log_normalizer()
            - a._log_normalizer()
            - term(a.concentration1, b.concentration1)
            - term(a.concentration0, b.concentration0)
            + term(a.total_concentration, b.total_concentration)
        )
