"""Nonlinearities."""

from collections.abc import Callable
from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._ops.keywords import renamed
from flowstone._ops.math import sigmoid, tanh

__all__ = [
    "crelu",
    "elu",
    "leaky_relu",
    "log_softmax",
    "relu",
    "relu6",
    "selu",
    "sigmoid",
    "softmax",
    "softplus",
    "softsign",
    "swish",
    "tanh",
]


def relu(features: TensorLike, name: str | None = None) -> Tensor:
    """max(x, 0)."""
    return raw.Relu(features, name=name)


def relu6(features: TensorLike, name: str | None = None) -> Tensor:
    """x, held between 0 and 6."""
    with name_scope(name, "Relu6", [features]) as scope:
        return raw.Relu6(convert_to_tensor(features, name="features"), name=scope)


def leaky_relu(features: TensorLike, alpha: Any = 0.2, name: str | None = None) -> Tensor:
    """x where it is positive, and alpha * x elsewhere."""
    with name_scope(name, "LeakyRelu", [features, alpha]) as scope:
        features = convert_to_tensor(features, name="features")
        if features.dtype.is_integer:
            features = tf.cast(features, tf.float32)
        alpha = alpha.item() if hasattr(alpha, "item") else alpha
        return raw.LeakyRelu(features, alpha=alpha, name=scope)


def crelu(features: TensorLike, name: str | None = None, axis: int = -1) -> Tensor:
    """relu(x) and relu(-x), joined along `axis`."""
    with name_scope(name, "CRelu", [features]) as scope:
        features = convert_to_tensor(features, name="features")
        return relu(tf.concat([features, -features], axis, name=scope))


def elu(features: TensorLike, name: str | None = None) -> Tensor:
    """exp(x) - 1 where x is negative, and x elsewhere."""
    return raw.Elu(features, name=name)


def selu(features: TensorLike, name: str | None = None) -> Tensor:
    """An elu scaled so that a layer keeps mean 0 and variance 1."""
    return raw.Selu(features, name=name)


def softplus(features: TensorLike, name: str | None = None) -> Tensor:
    """log(1 + exp(x))."""
    return raw.Softplus(features, name=name)


def softsign(features: TensorLike, name: str | None = None) -> Tensor:
    """x / (1 + |x|)."""
    return raw.Softsign(features, name=name)


def softmax(
    logits: TensorLike, axis: Any = None, name: str | None = None, dim: Any = None
) -> Tensor:
    """exp(logits), scaled to sum to 1 along `axis`, which is the last by default."""
    return _along_axis(raw.Softmax, logits, renamed("axis", axis, "dim", dim), name)


def log_softmax(
    logits: TensorLike, axis: Any = None, name: str | None = None, dim: Any = None
) -> Tensor:
    """The logarithm of `softmax`, without its underflow."""
    return _along_axis(raw.LogSoftmax, logits, renamed("axis", axis, "dim", dim), name)


def _along_axis(
    op: Callable[..., Tensor], logits: TensorLike, axis: Any, name: str | None
) -> Tensor:
    logits = convert_to_tensor(logits)
    rank = logits.shape.ndims
    is_tensor = isinstance(axis, Tensor)
    if axis is None or (not is_tensor and axis == -1):
        return op(logits, name=name)
    if rank is None:
        raise TypeError(f"A softmax along axis {axis} needs the rank of {logits.name} to be known")
    value = tf.get_static_value(axis) if is_tensor else axis
    if not is_tensor and axis == rank - 1:
        return op(logits, name=name)
    if value is not None and not -rank <= value < rank:
        message = f"A softmax of {logits.name}, of rank {rank}, has no axis {value}"
        raise tf.errors.InvalidArgumentError(None, None, message)

    count = tf.rank(logits)
    if is_tensor:
        axis = tf.where(tf.less(axis, 0), axis + count, axis)
    elif axis < 0:
        axis = axis + count
    count = tf.rank(logits)
    axis = axis % rank

    def swapped_with_last(x: Tensor, name: str | None) -> Tensor:
        last = tf.subtract(count, 1)
        order = tf.concat([tf.range(axis), [last], tf.range(axis + 1, last), [axis]], 0)
        return tf.transpose(x, order, name=name)

    result = swapped_with_last(op(swapped_with_last(logits, None)), name)
    result.set_shape(logits.shape)
    return result


def swish(features: TensorLike, name: str | None = None) -> Tensor:
    """`features * sigmoid(features)`."""
    with name_scope(name, "swish", [features]):
        features = convert_to_tensor(features, name="features")
        return features * sigmoid(features)
