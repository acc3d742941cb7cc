"""Biases, dense layers and dropout."""

import numbers
from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike, constant_value, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._ops.keywords import renamed

__all__ = ["bias_add", "dropout", "relu_layer", "xw_plus_b", "zero_fraction"]


def bias_add(
    value: TensorLike, bias: TensorLike, data_format: str | None = None, name: str | None = None
) -> Tensor:
    """Adds a vector along the channels: the last axis, or axis 1 if the format starts with NC."""
    with name_scope(name, "BiasAdd", [value, bias]) as scope:
        if data_format is not None:
            if data_format.startswith("NC"):
                data_format = "NCHW"
            elif data_format.startswith("N") and data_format.endswith("C"):
                data_format = "NHWC"
        value = convert_to_tensor(value, name="input")
        bias = convert_to_tensor(bias, value.dtype, name="bias")
        return raw.BiasAdd(value, bias, data_format=data_format, name=scope)


def _affine(x: TensorLike, weights: TensorLike, biases: TensorLike, name: str | None) -> Tensor:
    x = convert_to_tensor(x, name="x")
    weights = convert_to_tensor(weights, name="weights")
    biases = convert_to_tensor(biases, name="biases")
    return bias_add(tf.matmul(x, weights), biases, name=name)


def xw_plus_b(
    x: TensorLike, weights: TensorLike, biases: TensorLike, name: str | None = None
) -> Tensor:
    """x @ weights + biases."""
    with name_scope(name, "xw_plus_b", [x, weights, biases]) as scope:
        return _affine(x, weights, biases, scope)


def relu_layer(
    x: TensorLike, weights: TensorLike, biases: TensorLike, name: str | None = None
) -> Tensor:
    """relu(x @ weights + biases)."""
    with name_scope(name, "relu_layer", [x, weights, biases]) as scope:
        return raw.Relu(_affine(x, weights, biases, None), name=scope)


def dropout(
    x: TensorLike,
    keep_prob: TensorLike = None,
    noise_shape: TensorLike = None,
    seed: int | None = None,
    name: str | None = None,
    rate: TensorLike = None,
) -> Tensor:
    """Zeroes each element with probability `rate`, or 1 - `keep_prob`, and scales up the rest.

    The choices have `noise_shape` and broadcast; None in it stands for the size in `x`.
    """
    if renamed("rate", rate, "keep_prob", keep_prob) is None:
        raise ValueError("dropout needs a rate or a keep_prob")
    if rate is None:
        try:
            rate = 1.0 - keep_prob
        except TypeError:
            raise ValueError(f"keep_prob must be a float or a tensor, not {keep_prob!r}") from None
    with name_scope(name, "dropout", [x]):
        x = convert_to_tensor(x, name="x")
        if not x.dtype.is_floating:
            raise ValueError(f"dropout needs floating-point input, not {x.dtype.name}")
        known = constant_value(rate) if isinstance(rate, Tensor) else rate
        if isinstance(rate, numbers.Real) and not 0 <= float(rate) < 1:
            raise ValueError(f"dropout's rate, or 1 - keep_prob, must be in [0, 1), but is {rate}")
        if not (isinstance(rate, numbers.Real) and rate == 0):
            rate = convert_to_tensor(rate, x.dtype, name="rate")
            rate.shape.assert_is_compatible_with([])
        if known is not None and known == 0:
            return x
        noise = tf.random_uniform(_noise_shape(x, noise_shape), seed=seed, dtype=x.dtype)
        scale = 1 / (1 - rate)
        kept = noise >= rate
        result = x * scale * tf.cast(kept, x.dtype)
        result.set_shape(x.shape)
        return result


def _noise_shape(x: Tensor, given: Any) -> Any:
    if given is None:
        return tf.shape(x)
    if not isinstance(given, list | tuple | tf.TensorShape) or x.shape.ndims != len(given):
        return given
    if any(isinstance(size, Tensor) for size in given):
        return given
    sizes = zip(tf.TensorShape(given).as_list(), x.shape.as_list(), strict=True)
    return tf.TensorShape([own if size is None else size for size, own in sizes])


def zero_fraction(value: TensorLike, name: str | None = None) -> Tensor:
    """The share of the elements that are zero, as float32; NaN if there are none."""
    with name_scope(name, "zero_fraction", [value]):
        value = convert_to_tensor(value, name="value")

        def count_nonzero(dtype: Any) -> Tensor:
            with name_scope("count_nonzero"):
                nonzero = tf.not_equal(value, tf.zeros([], value.dtype))
                return tf.reduce_sum(tf.cast(nonzero, dtype), name="nonzero_count")

        size = tf.size(value, out_type=tf.int64)
        nonzero = tf.cond(
            size <= tf.int32.max,
            lambda: tf.cast(count_nonzero(tf.int32), tf.int64),
            lambda: count_nonzero(tf.int64),
        )
        with name_scope("counts_to_fraction"):
            fraction = tf.cast(size - nonzero, tf.float32) / tf.cast(size, tf.float32)
        return tf.identity(fraction, "fraction")
