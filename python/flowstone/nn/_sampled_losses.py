"""Losses over very many classes that look at only a sample of the wrong ones."""

from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._variables.partitioned import PartitionedVariable

__all__ = ["nce_loss", "sampled_softmax_loss"]


def nce_loss(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    partition_strategy: str = "mod",
    name: str | None = "nce_loss",
) -> Tensor:
    """For each input, the logistic loss of telling its true classes from sampled ones.

    `weights` has a row for each class and may be a list of shards. Without `sampled_values`, the
    result of a candidate sampler, classes are drawn log-uniformly.
    """
    logits, targets = _sampled_logits(
        weights,
        biases,
        labels,
        inputs,
        num_sampled,
        num_classes,
        num_true,
        sampled_values,
        remove_accidental_hits,
        partition_strategy,
        name,
        None,
    )
    return _row_sums(
        tf.nn.sigmoid_cross_entropy_with_logits(
            labels=targets, logits=logits, name="sampled_losses"
        )
    )


def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    partition_strategy: str = "mod",
    name: str | None = "sampled_softmax_loss",
    seed: int | None = None,
) -> Tensor:
    """For each input, the softmax cross-entropy over its true classes and sampled ones.

    The arguments are those of `nce_loss`.
    """
    logits, targets = _sampled_logits(
        weights,
        biases,
        labels,
        inputs,
        num_sampled,
        num_classes,
        num_true,
        sampled_values,
        remove_accidental_hits,
        partition_strategy,
        name,
        seed,
    )
    targets = tf.stop_gradient(targets, name="labels_stop_gradient")
    loss: Tensor = tf.nn.softmax_cross_entropy_with_logits_v2(labels=targets, logits=logits)
    return loss


def _sampled_logits(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int,
    sampled_values: Any,
    remove_hits: bool,
    strategy: str,
    name: str | None,
    seed: int | None,
) -> tuple[Tensor, Tensor]:
    """Logits and their targets: a column for each true class, then one for each sampled class."""
    shards = list(weights) if isinstance(weights, list | PartitionedVariable) else [weights]
    with name_scope(name, "compute_sampled_logits", [*shards, biases, inputs, labels]):
        if getattr(labels, "dtype", None) != tf.int64:
            labels = tf.cast(labels, tf.int64)
        true_ids = tf.reshape(labels, [-1])
        if sampled_values is None:
            sampled_values = tf.nn.log_uniform_candidate_sampler(
                labels, num_true, num_sampled, True, num_classes, seed
            )
        sampled, true_counts, sampled_counts = map(tf.stop_gradient, sampled_values)
        sampled = tf.cast(sampled, tf.int64)
        ids = tf.concat([true_ids, sampled], 0)

        rows = tf.nn.embedding_lookup(weights, ids, strategy)
        if rows.dtype != inputs.dtype:
            rows = tf.cast(rows, inputs.dtype)
        true_rows = tf.slice(rows, [0, 0], tf.stack([tf.shape(true_ids)[0], -1]))
        sampled_rows = tf.slice(rows, tf.stack([tf.shape(true_ids)[0], 0]), [-1, -1])
        sampled_logits = tf.matmul(inputs, sampled_rows, transpose_b=True)

        offsets = tf.nn.embedding_lookup(biases, ids, strategy)
        if offsets.dtype != inputs.dtype:
            offsets = tf.cast(offsets, inputs.dtype)
        true_offsets = tf.slice(offsets, [0], tf.shape(true_ids))
        sampled_offsets = tf.slice(offsets, tf.shape(true_ids), [-1])

        true_logits = _own_products(inputs, true_rows, num_true)
        true_logits += tf.reshape(true_offsets, [-1, num_true])
        sampled_logits += sampled_offsets
        dtype = sampled_logits.dtype
        if remove_hits:
            sampled_logits += _hit_penalties(labels, sampled, num_true, num_sampled, dtype)
        true_logits -= tf.cast(tf.log(true_counts), dtype)
        sampled_logits -= tf.cast(tf.log(sampled_counts), dtype)

        logits = tf.concat([true_logits, sampled_logits], 1)
        targets = [tf.ones_like(true_logits) / num_true, tf.zeros_like(sampled_logits)]
        return logits, tf.concat(targets, 1)


def _own_products(inputs: TensorLike, true_rows: Tensor, num_true: int) -> Any:
    """The dot products of each input with its own `num_true` rows."""
    width = tf.shape(true_rows)[1:2]
    grouped = tf.concat([[-1, num_true], width], 0)
    products = tf.multiply(tf.expand_dims(inputs, 1), tf.reshape(true_rows, grouped))
    products = tf.reshape(products, tf.concat([[-1], width], 0))
    return tf.reshape(_row_sums(products), [-1, num_true])


def _hit_penalties(
    labels: TensorLike, sampled: Tensor, num_true: int, num_sampled: int, dtype: Any
) -> Any:
    """What to add to the sampled logits to rule out the classes that are true ones."""
    rows, columns, penalties = tf.nn.compute_accidental_hits(labels, sampled, num_true)
    places = [tf.reshape(rows, [-1, 1]), tf.reshape(tf.cast(columns, tf.int32), [-1, 1])]
    indices = tf.concat(places, 1, name="sparse_indices")
    shape = tf.concat([tf.shape(labels)[:1], tf.expand_dims(num_sampled, 0)], 0)
    if dtype == tf.float16:
        # Cast as it is, the penalty would be -inf, and its product with a target of 0 is NaN.
        penalties = tf.maximum(penalties, float(dtype.min) / 2)
    return raw.SparseToDense(indices, shape, tf.cast(penalties, dtype), 0.0, validate_indices=False)


def _row_sums(matrix: Tensor) -> Tensor:
    ones = tf.ones(tf.stack([tf.shape(matrix)[1], 1]), matrix.dtype)
    sums: Tensor = tf.reshape(tf.matmul(matrix, ones), [-1])
    return sums
