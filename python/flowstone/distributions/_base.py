"""What all distributions share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import flowstone as tf
from flowstone._framework.convert import TensorLike, constant_value, constant_value_as_shape
from flowstone.distributions._checks import checked
from flowstone.distributions._divergence import kl_divergence

__all__ = ["FULLY_REPARAMETERIZED", "NOT_REPARAMETERIZED", "Distribution", "ReparameterizationType"]


class ReparameterizationType:
    """Whether gradients flow from samples to parameters."""

    def __init__(self, rep_type: str) -> None:
        self._rep_type = rep_type

    def __repr__(self) -> str:
        return f"<Reparameterization Type: {self._rep_type}>"


FULLY_REPARAMETERIZED = ReparameterizationType("FULLY_REPARAMETERIZED")
NOT_REPARAMETERIZED = ReparameterizationType("NOT_REPARAMETERIZED")


def arguments(local_names: dict[str, Any]) -> dict[str, Any]:
    """A constructor's arguments, from the `locals()` of its first line."""
    return {name: value for name, value in local_names.items() if name not in ("self", "__class__")}


class Distribution:
    """A batch of distributions. Samples are shaped sample_shape + batch_shape + event_shape.

    A subclass defines `_sample_n(n, seed)`, `_batch_shape`, `_event_shape` and, for each statistic
    that it has, the method of that name with a leading underscore. Of a pair like `_prob` and
    `_log_prob`, or `_stddev` and `_variance`, one is enough.
    """

    def __init__(
        self,
        dtype: Any,
        reparameterization_type: ReparameterizationType,
        validate_args: bool,
        allow_nan_stats: bool,
        parameters: dict[str, Any] | None = None,
        graph_parents: list[Any] | None = None,
        name: str | None = None,
    ) -> None:
        if not name or not name.endswith("/"):
            with tf.name_scope(name or type(self).__name__) as scope:
                name = scope
        self._name = str(name)
        self._dtype = dtype
        self._reparameterization_type = reparameterization_type
        self._validate_args = validate_args
        self._allow_nan_stats = allow_nan_stats
        self._parameters = arguments(parameters or {})
        self._graph_parents = graph_parents or []

    @property
    def name(self) -> str:
        return self._name

    @property
    def dtype(self) -> Any:
        return self._dtype

    @property
    def reparameterization_type(self) -> ReparameterizationType:
        return self._reparameterization_type

    @property
    def validate_args(self) -> bool:
        return self._validate_args

    @property
    def allow_nan_stats(self) -> bool:
        return self._allow_nan_stats

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self._parameters)

    @property
    def batch_shape(self) -> Any:
        return tf.TensorShape(self._batch_shape())

    @property
    def event_shape(self) -> Any:
        return tf.TensorShape(self._event_shape())

    @classmethod
    def param_shapes(
        cls, sample_shape: TensorLike, name: str = "DistributionParamShapes"
    ) -> dict[str, Any]:
        """The shapes of parameters for which `sample()` has the shape `sample_shape`."""
        with tf.name_scope(name, values=[sample_shape]):
            return cls._param_shapes(tf.convert_to_tensor(sample_shape, tf.int32))

    @classmethod
    def param_static_shapes(cls, sample_shape: Any) -> dict[str, Any]:
        if isinstance(sample_shape, tf.TensorShape):
            sample_shape.assert_is_fully_defined()
            sample_shape = sample_shape.as_list()
        shapes = {name: constant_value(x) for name, x in cls.param_shapes(sample_shape).items()}
        if any(shape is None for shape in shapes.values()):
            raise ValueError(f"sample_shape must be fully defined, got {sample_shape}")
        return {name: tf.TensorShape(shape) for name, shape in shapes.items()}

    def copy(self, **override_parameters_kwargs: Any) -> "Distribution":
        return type(self)(**{**self.parameters, **override_parameters_kwargs})

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Any:
        with self._name_scope(name):
            if self.batch_shape.is_fully_defined():
                return tf.constant(self.batch_shape.as_list(), tf.int32, name="batch_shape")
            return self._call("batch_shape_tensor")

    def is_scalar_batch(self, name: str = "is_scalar_batch") -> Any:
        with self._name_scope(name):
            return _is_scalar(self.batch_shape, self.batch_shape_tensor, "is_scalar_batch")

    def event_shape_tensor(self, name: str = "event_shape_tensor") -> Any:
        with self._name_scope(name):
            if self.event_shape.is_fully_defined():
                return tf.constant(self.event_shape.as_list(), tf.int32, name="event_shape")
            return self._call("event_shape_tensor")

    def is_scalar_event(self, name: str = "is_scalar_event") -> Any:
        with self._name_scope(name):
            return _is_scalar(self.event_shape, self.event_shape_tensor, "is_scalar_event")

    def sample(
        self, sample_shape: TensorLike = (), seed: int | None = None, name: str = "sample"
    ) -> Any:
        with self._name_scope(name, [sample_shape]):
            sizes = tf.convert_to_tensor(sample_shape, tf.int32, name="sample_shape")
            known = constant_value(sizes)
            count = tf.reduce_prod(sizes) if known is None else np.prod(known, dtype=np.int32)
            if sizes.shape.ndims is None:
                sizes = tf.reshape(sizes, [-1])
            elif sizes.shape.ndims == 0:
                sizes = (
                    tf.reshape(sizes, [1])
                    if known is None
                    else tf.constant([int(count)], name="sample_shape")
                )
            flat = self._call("sample_n", count, seed)
            samples = tf.reshape(flat, tf.concat([sizes, tf.shape(flat)[1:]], 0))
            static_shape = constant_value_as_shape(sizes).concatenate(self.batch_shape)
            samples.set_shape(static_shape.concatenate(self.event_shape))
            return samples

    def log_prob(self, value: TensorLike, name: str = "log_prob") -> Any:
        with self._name_scope(name, [value]):
            return self._either("log_prob", "prob", tf.log, self._as_value(value))

    def prob(self, value: TensorLike, name: str = "prob") -> Any:
        with self._name_scope(name, [value]):
            return self._either("prob", "log_prob", tf.exp, self._as_value(value))

    def log_cdf(self, value: TensorLike, name: str = "log_cdf") -> Any:
        with self._name_scope(name, [value]):
            return self._either("log_cdf", "cdf", tf.log, self._as_value(value))

    def cdf(self, value: TensorLike, name: str = "cdf") -> Any:
        with self._name_scope(name, [value]):
            return self._either("cdf", "log_cdf", tf.exp, self._as_value(value))

    def log_survival_function(self, value: TensorLike, name: str = "log_survival_function") -> Any:
        with self._name_scope(name, [value]):
            return self._call("log_survival_function", self._as_value(value))

    def survival_function(self, value: TensorLike, name: str = "survival_function") -> Any:
        with self._name_scope(name, [value]):
            return self._call("survival_function", self._as_value(value))

    def quantile(self, value: TensorLike, name: str = "quantile") -> Any:
        with self._name_scope(name, [value]):
            return self._call("quantile", self._as_value(value))

    def entropy(self, name: str = "entropy") -> Any:
        with self._name_scope(name):
            return self._call("entropy")

    def mean(self, name: str = "mean") -> Any:
        with self._name_scope(name):
            return self._call("mean")

    def variance(self, name: str = "variance") -> Any:
        with self._name_scope(name):
            return self._either("variance", "stddev", tf.square)

    def stddev(self, name: str = "stddev") -> Any:
        with self._name_scope(name):
            return self._either("stddev", "variance", tf.sqrt)

    def covariance(self, name: str = "covariance") -> Any:
        with self._name_scope(name):
            return self._call("covariance")

    def mode(self, name: str = "mode") -> Any:
        with self._name_scope(name):
            return self._call("mode")

    def cross_entropy(self, other: "Distribution", name: str = "cross_entropy") -> Any:
        with self._name_scope(name), tf.name_scope(None, "cross_entropy"):
            return self.entropy() + kl_divergence(self, other, self.allow_nan_stats)

    def kl_divergence(self, other: "Distribution", name: str = "kl_divergence") -> Any:
        with self._name_scope(name):
            return kl_divergence(self, other, self.allow_nan_stats)

    def __repr__(self) -> str:
        return (
            f"<tf.distributions.{type(self).__name__} {self.name!r} batch_shape={self.batch_shape} "
            f"event_shape={self.event_shape} dtype={tf.as_dtype(self.dtype).name}>"
        )

    @classmethod
    def _param_shapes(cls, sample_shape: TensorLike) -> dict[str, Any]:
        raise NotImplementedError(f"param_shapes is not implemented for {cls.__name__}")

    def _batch_shape(self) -> Any:
        return None

    def _event_shape(self) -> Any:
        return None

    def _log_survival_function(self, x: Any) -> Any:
        return tf.log1p(-self.cdf(x))

    def _survival_function(self, x: Any) -> Any:
        return 1.0 - self.cdf(x)

    @contextmanager
    def _name_scope(self, name: str | None = None, values: Any = ()) -> Iterator[str]:
        inputs = [*values, *self._graph_parents]
        with tf.name_scope(self.name, values=inputs), tf.name_scope(name, values=inputs) as scope:
            yield scope

    def _as_value(self, value: TensorLike) -> Any:
        return tf.convert_to_tensor(value, name="value", preferred_dtype=self.dtype)

    def _call(self, statistic: str, *values: Any) -> Any:
        if not hasattr(self, f"_{statistic}"):
            raise NotImplementedError(f"{statistic} is not implemented for {type(self).__name__}")
        return getattr(self, f"_{statistic}")(*values)

    def _either(self, wanted: str, other: str, convert: Callable[[Any], Any], *values: Any) -> Any:
        if not hasattr(self, f"_{wanted}") and hasattr(self, f"_{other}"):
            return convert(self._call(other, *values))
        return self._call(wanted, *values)

    def _defined_where(self, defined: TensorLike, statistic: Any, message: str) -> Any:
        """Elsewhere the statistic is NaN, or an error without `allow_nan_stats`."""
        if self.allow_nan_stats:
            return tf.where(defined, statistic, tf.ones_like(statistic) * np.nan)
        return checked(statistic, defined, message)


class ScalarDistribution(Distribution):
    """A distribution of scalars whose batch is the broadcast of its `graph_parents`."""

    def _event_shape(self) -> Any:
        return ()

    def _batch_shape(self) -> Any:
        first, *rest = (parameter.shape for parameter in self._graph_parents)
        return tf.broadcast_static_shape(first, *rest) if rest else first

    def _batch_shape_tensor(self) -> Any:
        first, *rest = map(tf.shape, self._graph_parents)
        return tf.broadcast_dynamic_shape(first, *rest) if rest else first

    def _samples_shape(self, count: TensorLike) -> Any:
        return tf.concat([[count], self.batch_shape_tensor()], 0)


def _is_scalar(shape: Any, make_sizes: Callable[[], Any], name: str) -> Any:
    if shape.ndims is None:
        return tf.equal(tf.size(make_sizes()), 0, name=name)
    return tf.constant(shape.ndims == 0, name=name)
