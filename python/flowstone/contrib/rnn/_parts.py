"""What cells and decoders that use `get_variable` are made of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flowstone as tf
from flowstone._framework.tensor import Tensor


def known_size(tensor: Tensor, axis: int, what: str) -> int:
    size: int | None = tensor.shape[axis].value
    if size is None:
        raise ValueError(f"{what} must have a known size on axis {axis}, but has {tensor.shape}.")
    return size


def affine(parts: Sequence[Tensor], size: int) -> Any:
    """The matrices side by side, times the scope's `kernel`, plus its `bias`."""
    depth = sum(known_size(part, 1, "A projection's input") for part in parts)
    dtype = parts[0].dtype.base_dtype
    kernel = tf.get_variable("kernel", [depth, size], dtype)
    with tf.variable_scope(tf.get_variable_scope()) as unpartitioned:
        unpartitioned.set_partitioner(None)
        bias = tf.get_variable("bias", [size], dtype, tf.constant_initializer(0.0))
    joined = parts[0] if len(parts) == 1 else tf.concat(parts, tf.constant(1))
    return tf.nn.bias_add(tf.matmul(joined, kernel), bias)


def attend(query: Tensor, keys: Tensor, values: Tensor, weights: Any, length: Any) -> Any:
    """Additive attention (Bahdanau et al., 2014) over [batch, length, 1, depth] tensors."""
    key_size, value_size = int(keys.shape[3]), int(values.shape[3])
    query = tf.reshape(affine([query], key_size), [-1, 1, 1, key_size])
    shares = tf.nn.softmax(tf.reduce_sum(weights * tf.tanh(keys + query), [2, 3]))
    read = tf.reduce_sum(tf.reshape(shares, [-1, length, 1, 1]) * values, [1, 2])
    return tf.reshape(read, [-1, value_size])
