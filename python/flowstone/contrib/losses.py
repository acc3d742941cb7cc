"""`tf.contrib.losses`: predictions come first, and weights line up with the first axes."""

from typing import Any

import flowstone as tf
from flowstone import losses as _core
from flowstone._framework.convert import TensorLike
from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone._ops.keywords import renamed as _renamed
from flowstone._ops.weights import may_squeeze as _may_squeeze

add_loss = _core.add_loss
get_losses = _core.get_losses
get_regularization_losses = _core.get_regularization_losses
get_total_loss = _core.get_total_loss


def compute_weighted_loss(
    losses: TensorLike, weights: TensorLike = 1.0, scope: str | None = None
) -> Any:
    """The weighted sum over the number of losses whose weight is not zero."""
    with tf.name_scope(scope, "weighted_loss", [losses, weights]):
        losses = tf.convert_to_tensor(losses)
        dtype = losses.dtype
        losses = tf.cast(losses, tf.float32)
        weights = _as_weights(weights, losses)
        if weights.shape.ndims > 1 and _may_squeeze(weights):
            weights = tf.squeeze(weights, [-1])
        total = _weighted_sum(losses, weights)
        count = tf.reduce_sum(_count_per_example(losses, weights))
        loss = tf.cast(tf.div_no_nan(tf.reduce_sum(total), count, name="value"), dtype)
        add_loss(loss)
        return loss


def _as_weights(weights: TensorLike, losses: Any) -> Any:
    weights = tf.cast(tf.convert_to_tensor(weights), tf.float32)
    if losses.shape.ndims is None or weights.shape.ndims is None:
        raise ValueError("contrib.losses needs losses and weights of known rank")
    return weights


def _weighted_sum(losses: Any, weights: Any) -> Any:
    sums = tf.reduce_sum(losses, list(range(weights.shape.ndims, losses.shape.ndims)))
    return tf.reduce_sum(tf.multiply(sums, weights))


def _count_per_example(losses: Any, weights: Any) -> Any:
    """How many of each example's losses have a weight that is not zero."""
    rank = weights.shape.ndims
    if rank == 0:
        examples = tf.reshape(tf.slice(tf.shape(losses), [0], [1]), [])
        size = tf.div(tf.cast(tf.size(losses), tf.float32), tf.cast(examples, tf.float32))
        size = tf.where(tf.equal(weights, 0), 0.0, size)
        return tf.multiply(tf.ones(tf.reshape(examples, [1])), size)
    present = tf.reduce_sum(tf.cast(tf.not_equal(weights, 0), tf.float32), list(range(1, rank)))
    shared = tf.reduce_prod(tf.slice(tf.shape(losses), [rank], [-1]))
    return tf.multiply(present, tf.cast(shared, tf.float32))


def absolute_difference(
    predictions: TensorLike,
    labels: TensorLike = None,
    weights: TensorLike = 1.0,
    scope: str | None = None,
) -> Any:
    with tf.name_scope(scope, "absolute_difference", [predictions, labels, weights]) as scope:
        labels, predictions = _core._pair(labels, predictions)
        return compute_weighted_loss(tf.abs(tf.subtract(predictions, labels)), weights, scope)


def mean_squared_error(
    predictions: TensorLike,
    labels: TensorLike = None,
    weights: TensorLike = 1.0,
    scope: str | None = None,
) -> Any:
    with tf.name_scope(scope, "mean_squared_error", [predictions, labels, weights]) as scope:
        labels, predictions = _core._pair(labels, predictions)
        return compute_weighted_loss(tf.squared_difference(predictions, labels), weights, scope)


def cosine_distance(
    predictions: TensorLike,
    labels: TensorLike = None,
    axis: int | None = None,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    dim: int | None = None,
) -> Any:
    axis = _renamed("axis", axis, "dim", dim)
    if axis is None:
        raise ValueError("cosine_distance needs an axis")
    with tf.name_scope(scope, "cosine_distance_loss", [predictions, labels, weights]) as scope:
        labels, predictions = _core._pair(labels, predictions)
        losses = 1 - tf.reduce_sum(tf.multiply(predictions, labels), [axis])
        return compute_weighted_loss(losses, weights, scope)


def hinge_loss(logits: TensorLike, labels: TensorLike = None, scope: str | None = None) -> Any:
    """One loss for each element, which joins no collection."""
    with tf.name_scope(scope, "hinge_loss", [logits, labels]):
        return _core._hinge(*_core._pair(labels, logits))


def log_loss(
    predictions: TensorLike,
    labels: TensorLike = None,
    weights: TensorLike = 1.0,
    epsilon: float = 1e-7,
    scope: str | None = None,
) -> Any:
    with tf.name_scope(scope, "log_loss", [predictions, labels, weights]) as scope:
        losses = _core._log(*_core._pair(labels, predictions), epsilon)
        return compute_weighted_loss(losses, weights, scope)


def mean_pairwise_squared_error(
    predictions: TensorLike,
    labels: TensorLike = None,
    weights: TensorLike = 1.0,
    scope: str | None = None,
) -> Any:
    """Unlike in `tf.losses`, each element is also paired with itself."""
    with tf.name_scope(scope, "mean_pairwise_squared_error", [predictions, labels, weights]):
        labels, predictions = _core._pair(labels, predictions)
        weights = _as_weights(weights, predictions)
        errors = tf.subtract(predictions, labels)
        axes = list(range(1, errors.shape.ndims))
        squares = tf.reduce_sum(tf.square(errors), axes)
        count = _count_per_example(errors, weights)
        spread = 2.0 * tf.div_no_nan(squares, count, name="value")
        offset = tf.square(tf.reduce_sum(errors, axes))
        losses = spread - 2.0 * tf.div_no_nan(offset, tf.square(count), name="value")
        total = _weighted_sum(losses, weights)
        loss = tf.where(tf.reduce_sum(count) > 0, total, tf.zeros_like(total), name="value")
        add_loss(loss)
        return loss


def sigmoid_cross_entropy(
    logits: TensorLike,
    multi_class_labels: TensorLike,
    weights: TensorLike = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
) -> Any:
    values = [logits, multi_class_labels, weights]
    with tf.name_scope(scope, "sigmoid_cross_entropy_loss", values) as scope:
        losses = _core._sigmoid(multi_class_labels, logits, label_smoothing)
        return compute_weighted_loss(losses, weights, scope)


def softmax_cross_entropy(
    logits: TensorLike,
    onehot_labels: TensorLike,
    weights: TensorLike = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
) -> Any:
    values = [logits, onehot_labels, weights]
    with tf.name_scope(scope, "softmax_cross_entropy_loss", values) as scope:
        labels, logits = _core._smoothed(onehot_labels, logits, label_smoothing, axis=1)
        losses = tf.nn.softmax_cross_entropy_with_logits(
            labels=labels, logits=logits, name="xentropy"
        )
        return compute_weighted_loss(losses, weights, scope)


def sparse_softmax_cross_entropy(
    logits: TensorLike, labels: TensorLike, weights: TensorLike = 1.0, scope: str | None = None
) -> Any:
    values = [logits, labels, weights]
    with tf.name_scope(scope, "sparse_softmax_cross_entropy_loss", values) as scope:
        labels = tf.reshape(labels, [tf.shape(labels)[0]])
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
            labels=labels, logits=logits, name="xentropy"
        )
        return compute_weighted_loss(losses, weights, scope)


__getattr__, __dir__ = _lazy_namespace(__name__)
