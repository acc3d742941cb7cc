"""Distributions over classes."""

from typing import Any

import numpy as np

import flowstone as tf
from flowstone._framework.convert import TensorLike
from flowstone.distributions._base import (
    NOT_REPARAMETERIZED,
    Distribution,
    ScalarDistribution,
    arguments,
)
from flowstone.distributions._checks import checked
from flowstone.distributions._divergence import RegisterKL

__all__ = ["Bernoulli", "Categorical"]


def _logits_and_probs(
    logits: TensorLike, probs: TensorLike, validate: bool, *, binary: bool
) -> tuple[Any, Any]:
    if (logits is None) == (probs is None):
        raise ValueError("Must pass probs or logits, but not both")
    name = "logits" if probs is None else "probs"
    given = tf.convert_to_tensor(logits if probs is None else probs, name=name)
    if not given.dtype.is_floating:
        raise TypeError(f"{name} must have a floating type, got {given.dtype.name}")
    if probs is None:
        return given, (tf.sigmoid if binary else tf.nn.softmax)(given, name="probs")
    if validate:
        given = checked(given, (given >= 0) & (given <= 1), "probs must lie in [0, 1], got")
    if validate and not binary:
        tolerance = 20 * float(np.finfo(given.dtype.as_numpy_dtype).eps)
        is_whole = tf.abs(tf.reduce_sum(given, -1) - 1) < tolerance
        given = checked(given, is_whole, "probs must add up to 1, got")
    with tf.name_scope("logits"):
        return (tf.log(given) - tf.log1p(-1.0 * given) if binary else tf.log(given)), given


def _checked_class(x: Any, classes: TensorLike) -> Any:
    wide = tf.cast(x, tf.float64)
    is_class = tf.equal(wide, tf.floor(wide)) & (wide >= 0) & (wide < tf.cast(classes, tf.float64))
    return checked(x, is_class, "value must be the number of a class, got")


class Bernoulli(ScalarDistribution):
    """1 with the chance `probs`, or sigmoid(`logits`), and otherwise 0."""

    def __init__(
        self,
        logits: TensorLike = None,
        probs: TensorLike = None,
        dtype: Any = tf.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Bernoulli",
    ) -> None:
        parameters = arguments(locals())
        with tf.name_scope(name, values=[logits, probs]) as scope:
            self._logits, self._probs = _logits_and_probs(logits, probs, validate_args, binary=True)
        super().__init__(
            dtype,
            NOT_REPARAMETERIZED,
            validate_args,
            allow_nan_stats,
            parameters,
            [self._logits],
            scope,
        )

    @property
    def logits(self) -> Any:
        return self._logits

    @property
    def probs(self) -> Any:
        return self._probs

    @classmethod
    def _param_shapes(cls, sample_shape: TensorLike) -> dict[str, Any]:
        return {"logits": sample_shape}

    def _sample_n(self, n: TensorLike, seed: int | None = None) -> Any:
        fractions = tf.random_uniform(self._samples_shape(n), dtype=self.probs.dtype, seed=seed)
        return tf.cast(tf.less(fractions, self.probs), self.dtype)

    def _log_prob(self, x: Any) -> Any:
        if self.validate_args:
            x = _checked_class(x, 2)
        x, logits = tf.cast(x, self.logits.dtype), self.logits
        if not (x.shape.is_fully_defined() and x.shape == logits.shape):
            logits, x = tf.ones_like(x) * logits, tf.ones_like(logits) * x
        return -tf.nn.sigmoid_cross_entropy_with_logits(labels=x, logits=logits)

    def _entropy(self) -> Any:
        return -self.logits * (tf.sigmoid(self.logits) - 1) + tf.nn.softplus(-self.logits)

    def _mean(self) -> Any:
        return tf.identity(self.probs)

    def _variance(self) -> Any:
        return self._mean() * (1.0 - self.probs)

    def _mode(self) -> Any:
        return tf.cast(self.probs > 0.5, self.dtype)


class Categorical(Distribution):
    """A place on the last axis of `probs`, or of softmax(`logits`), with the chance found there."""

    def __init__(
        self,
        logits: TensorLike = None,
        probs: TensorLike = None,
        dtype: Any = tf.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Categorical",
    ) -> None:
        parameters = arguments(locals())
        with tf.name_scope(name, values=[logits, probs]) as scope:
            self._logits, self._probs = _logits_and_probs(
                logits, probs, validate_args, binary=False
            )
            shape = self._logits.shape.with_rank_at_least(1)
            if shape.ndims is None:
                with tf.name_scope("batch_rank"):
                    self._batch_rank = tf.rank(self._logits) - 1
            else:
                self._batch_rank = tf.constant(shape.ndims - 1, name="batch_rank")
            sizes = tf.shape(self._logits, name="logits_shape")
            if shape[-1].value is None:
                with tf.name_scope("event_size"):
                    self._event_size = sizes[self._batch_rank]
            else:
                self._event_size = tf.constant(shape[-1].value, name="event_size")
            if shape[:-1].is_fully_defined():
                self._batch_sizes = tf.constant(shape[:-1].as_list(), tf.int32, name="batch_shape")
            else:
                with tf.name_scope("batch_shape"):
                    self._batch_sizes = sizes[:-1]
        super().__init__(
            dtype,
            NOT_REPARAMETERIZED,
            validate_args,
            allow_nan_stats,
            parameters,
            [self._logits],
            scope,
        )

    @property
    def logits(self) -> Any:
        return self._logits

    @property
    def probs(self) -> Any:
        return self._probs

    @property
    def event_size(self) -> Any:
        return self._event_size

    def _batch_shape(self) -> Any:
        return self.logits.shape[:-1]

    def _batch_shape_tensor(self) -> Any:
        return tf.identity(self._batch_sizes)

    def _event_shape(self) -> Any:
        return ()

    def _sample_n(self, n: TensorLike, seed: int | None = None) -> Any:
        rows = self.logits
        if rows.shape.ndims != 2:
            rows = tf.reshape(rows, [-1, self.event_size])
        drawn_type = tf.int64 if tf.as_dtype(self.dtype).size > 4 else tf.int32
        draws = tf.transpose(tf.multinomial(rows, n, seed, output_dtype=drawn_type), [1, 0])
        return tf.cast(
            tf.reshape(draws, tf.concat([[n], self.batch_shape_tensor()], 0)), self.dtype
        )

    def _log_prob(self, x: Any) -> Any:
        if self.validate_args:
            x = _checked_class(x, self.event_size)
        if x.dtype.base_dtype not in (tf.int32, tf.int64):
            x = tf.cast(x, tf.int32)
        logits = self.logits
        if not (x.shape.is_fully_defined() and x.shape == self.batch_shape):
            logits = logits * tf.ones_like(x[..., tf.newaxis], logits.dtype)
            x = x * tf.ones(tf.shape(logits)[:-1], x.dtype)
            x.set_shape(logits.shape[:-1])
        return -tf.nn.sparse_softmax_cross_entropy_with_logits(labels=x, logits=logits)

    def _cdf(self, x: Any) -> Any:
        """The chance of a class below `x`, as in TensorFlow 1.14: `x` itself does not count."""
        if self.validate_args:
            x = _checked_class(x, self.event_size)
        is_below = tf.range(self.event_size) < tf.expand_dims(tf.cast(x, tf.int32), -1)
        return tf.reduce_sum(self.probs * tf.cast(is_below, self.probs.dtype), -1)

    def _entropy(self) -> Any:
        return -tf.reduce_sum(tf.nn.log_softmax(self.logits) * self.probs, -1)

    def _mode(self) -> Any:
        mode = tf.cast(tf.argmax(self.logits, self._batch_rank), self.dtype)
        mode.set_shape(self.batch_shape)
        return mode


@RegisterKL(Bernoulli, Bernoulli)
def _bernoulli_divergence(a: Bernoulli, b: Bernoulli, name: str | None = None) -> Any:
    with tf.name_scope(name, "kl_bernoulli_bernoulli", [a.logits, b.logits]):
        at_one = tf.nn.softplus(-b.logits) - tf.nn.softplus(-a.logits)
        at_zero = tf.nn.softplus(b.logits) - tf.nn.softplus(a.logits)
        return tf.sigmoid(a.logits) * at_one + tf.sigmoid(-a.logits) * at_zero


@RegisterKL(Categorical, Categorical)
def _categorical_divergence(a: Categorical, b: Categorical, name: str | None = None) -> Any:
    with tf.name_scope(name, "kl_categorical_categorical", [a.logits, b.logits]):
        log_ratios = tf.nn.log_softmax(a.logits) - tf.nn.log_softmax(b.logits)
        return tf.reduce_sum(tf.nn.softmax(a.logits) * log_ratios, -1)
