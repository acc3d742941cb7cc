"""The cross-entropy of padded sequences."""

from __future__ import annotations

from typing import Any

import flowstone as tf
from flowstone._framework.tensor import Tensor

__all__ = ["sequence_loss"]


def sequence_loss(
    logits: Tensor,
    targets: Tensor,
    weights: Tensor,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Any:
    """`logits` are [batch, time, symbols], and the others [batch, time].

    An average divides by the sum of the weights, and a sum by the number that are not zero.
    """
    for what, tensor, rank in [
        ("logits", logits, 3),
        ("targets", targets, 2),
        ("weights", weights, 2),
    ]:
        if len(tensor.shape) != rank:
            raise ValueError(f"{what} must have rank {rank}, but has shape {tensor.shape}.")
    averaged = [
        axis for axis, on in enumerate([average_across_batch, average_across_timesteps]) if on
    ]
    summed = [axis for axis, on in enumerate([sum_over_batch, sum_over_timesteps]) if on]
    if averaged and summed:
        raise ValueError("A sum_over option needs both average_across options to be False.")
    loss = softmax_loss_function or tf.nn.sparse_softmax_cross_entropy_with_logits
    with tf.name_scope(name, "sequence_loss", [logits, targets, weights]):
        rows = tf.reshape(logits, [-1, tf.shape(logits)[2]])
        losses = loss(labels=tf.reshape(targets, [-1]), logits=rows) * tf.reshape(weights, [-1])
        axes = averaged or summed
        if len(axes) < 2:
            losses = tf.reshape(losses, tf.shape(logits)[0:2])
        if not axes:
            return losses
        axis = axes if len(axes) == 1 else None
        total = tf.reduce_sum(losses, axis)
        if averaged:
            return tf.div_no_nan(total, tf.reduce_sum(weights, axis))
        return tf.div_no_nan(total, tf.cast(tf.count_nonzero(weights, axis), total.dtype))
