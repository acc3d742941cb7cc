"""Losses over lists of steps, and one model for each length of sequence."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import flowstone as tf

__all__ = ["model_with_buckets", "sequence_loss", "sequence_loss_by_example"]

_WEIGHT_FLOOR = 1e-12  # Keeps an example that is all padding from dividing by zero.


def sequence_loss_by_example(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Any:
    """Each example's weighted cross-entropy, or `softmax_loss_function(labels=, logits=)`."""
    if not len(logits) == len(targets) == len(weights):
        counts = f"{len(logits)}, {len(targets)} and {len(weights)}"
        raise ValueError(f"logits, targets and weights need as many steps, but have {counts}.")

    def step_loss(logits: Any, targets: Any) -> Any:
        if softmax_loss_function is not None:
            return softmax_loss_function(labels=targets, logits=logits)
        labels = tf.reshape(targets, [-1])
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)

    with tf.name_scope(name, "sequence_loss_by_example", [*logits, *targets, *weights]):
        steps = zip(logits, targets, weights, strict=True)
        total = tf.add_n([step_loss(scores, wanted) * weight for scores, wanted, weight in steps])
        return total / (tf.add_n(weights) + _WEIGHT_FLOOR) if average_across_timesteps else total


def sequence_loss(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Any:
    """The mean, or else the sum, of `sequence_loss_by_example`."""
    with tf.name_scope(name, "sequence_loss", [*logits, *targets, *weights]):
        total = tf.reduce_sum(
            sequence_loss_by_example(
                logits, targets, weights, average_across_timesteps, softmax_loss_function
            )
        )
        if not average_across_batch:
            return total
        return total / tf.cast(tf.shape(targets[0])[0], total.dtype)


def model_with_buckets(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    buckets: Sequence[Sequence[int]],
    seq2seq: Callable[[Any, Any], Any],
    softmax_loss_function: Any = None,
    per_example_loss: bool = False,
    name: str | None = None,
) -> tuple[list[Any], list[Any]]:
    """The outputs and the loss for each pair of lengths in `buckets`. All share variables."""
    longest_in, longest_out = buckets[-1]
    for what, steps, needed in [
        ("encoder_inputs", encoder_inputs, longest_in),
        ("targets", targets, longest_out),
        ("weights", weights, longest_out),
    ]:
        if len(steps) < needed:
            raise ValueError(f"{what} has {len(steps)} steps, but the last bucket needs {needed}.")
    loss = sequence_loss_by_example if per_example_loss else sequence_loss
    outputs: list[Any] = []
    losses = []
    with tf.name_scope(name, "model_with_buckets", [*encoder_inputs, *decoder_inputs]):
        for read, written in buckets:
            with tf.variable_scope(tf.get_variable_scope(), reuse=bool(outputs) or None):
                logits, _ = seq2seq(encoder_inputs[:read], decoder_inputs[:written])
                outputs.append(logits)
                losses.append(
                    loss(
                        logits,
                        targets[:written],
                        weights[:written],
                        softmax_loss_function=softmax_loss_function,
                    )
                )
    return outputs, losses
