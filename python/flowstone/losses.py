"""`tf.losses`: weighted, reduced losses that join a collection."""

from typing import Any

import flowstone as tf
from flowstone._framework.convert import TensorLike
from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone._ops import weights as _weights
from flowstone._ops.keywords import renamed as _renamed

_LOSSES = "losses"


class Reduction:
    """What the weighted losses are divided by after they are summed; NONE does not sum."""

    NONE = "none"
    SUM = "weighted_sum"
    MEAN = "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"

    @classmethod
    def all(cls) -> tuple[str, ...]:
        return (
            cls.NONE,
            cls.SUM,
            cls.MEAN,
            cls.SUM_OVER_BATCH_SIZE,
            cls.SUM_OVER_NONZERO_WEIGHTS,
            cls.SUM_BY_NONZERO_WEIGHTS,
        )

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in cls.all():
            raise ValueError(f"reduction must be one of {sorted(set(cls.all()))}, not {key!r}")


def add_loss(loss: Any, loss_collection: str | None = _LOSSES) -> None:
    if loss_collection:
        tf.add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: str = _LOSSES) -> Any:
    return tf.get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> Any:
    return tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(
    scope: str | None = None, name: str = "total_regularization_loss"
) -> Any:
    losses = get_regularization_losses(scope)
    return tf.add_n(losses, name=name) if losses else tf.constant(0.0)


def get_total_loss(add_regularization_losses: bool = True, name: str = "total_loss") -> Any:
    losses = get_losses() + (get_regularization_losses() if add_regularization_losses else [])
    return tf.add_n(losses, name=name)


def compute_weighted_loss(
    losses: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Any:
    """Weighs and reduces in float32, and returns the type of `losses`."""
    Reduction.validate(reduction)
    with (
        tf.name_scope(scope, "weighted_loss", [losses, weights]),
        tf.control_dependencies([_weights.assert_broadcastable(weights, losses)]),
    ):
        losses = tf.convert_to_tensor(losses)
        dtype = losses.dtype
        losses, weights = tf.cast(losses, tf.float32), tf.cast(weights, tf.float32)
        loss = tf.multiply(losses, weights)
        if reduction != Reduction.NONE:
            loss = tf.reduce_sum(loss)
        if reduction not in (Reduction.NONE, Reduction.SUM):
            divisor = _divisor(losses, weights, reduction)
            loss = tf.div_no_nan(tf.reduce_sum(loss), divisor, name="value")
        loss = tf.cast(loss, dtype)
        add_loss(loss, loss_collection)
        return loss


def _divisor(losses: Any, weights: Any, reduction: str) -> Any:
    if reduction == Reduction.MEAN:
        return tf.reduce_sum(tf.ones_like(losses) * weights)
    if reduction == Reduction.SUM_BY_NONZERO_WEIGHTS:
        return _count_weighted(losses, weights)
    with tf.name_scope("num_elements") as scope:
        return tf.cast(tf.size(losses, name=scope), losses.dtype)


def _count_weighted(losses: Any, weights: Any, per_example: bool = False) -> Any:
    """The number of losses whose weight is not zero."""
    with tf.name_scope("num_present") as scope:
        present = tf.where(tf.equal(weights, 0.0), tf.zeros_like(weights), tf.ones_like(weights))
        present = _weights.broadcast_weights(present, losses)
        axes = tf.range(1, tf.rank(present)) if per_example else None
        return tf.reduce_sum(present, axes, keepdims=per_example, name=scope)


def _require(labels: TensorLike, predictions: TensorLike) -> None:
    if labels is None or predictions is None:
        raise ValueError(f"A loss needs {'labels' if labels is None else 'predictions'}, not None")


def _pair(labels: TensorLike, predictions: TensorLike, dtype: Any = tf.float32) -> tuple[Any, Any]:
    """Both in one shape and type; a `dtype` of None keeps that of the predictions."""
    _require(labels, predictions)
    predictions = tf.cast(predictions, dtype) if dtype else tf.convert_to_tensor(predictions)
    labels = tf.cast(labels, predictions.dtype)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions


def absolute_difference(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Any:
    with tf.name_scope(scope, "absolute_difference", [predictions, labels, weights]) as scope:
        labels, predictions = _pair(labels, predictions)
        losses = tf.abs(tf.subtract(predictions, labels))
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def mean_squared_error(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Any:
    with tf.name_scope(scope, "mean_squared_error", [predictions, labels, weights]) as scope:
        labels, predictions = _pair(labels, predictions)
        losses = tf.squared_difference(predictions, labels)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def cosine_distance(
    labels: TensorLike,
    predictions: TensorLike,
    axis: int | None = None,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
    dim: int | None = None,
) -> Any:
    """For vectors that already have length 1."""
    axis = _renamed("axis", axis, "dim", dim)
    if axis is None:
        raise ValueError("cosine_distance needs an axis")
    with tf.name_scope(scope, "cosine_distance_loss", [predictions, labels, weights]) as scope:
        labels, predictions = _pair(labels, predictions)
        losses = 1 - tf.reduce_sum(tf.multiply(predictions, labels), (axis,), keepdims=True)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def hinge_loss(
    labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Any:
    """For labels of 0 and 1."""
    with tf.name_scope(scope, "hinge_loss", [logits, labels, weights]) as scope:
        losses = _hinge(*_pair(labels, logits))
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def _hinge(labels: Any, logits: Any) -> Any:
    ones = tf.ones_like(labels)
    signs = tf.subtract(2 * labels, ones)
    return tf.nn.relu(tf.subtract(ones, tf.multiply(signs, logits)))


def huber_loss(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    delta: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Any:
    """Quadratic for errors up to `delta`, and linear beyond."""
    with tf.name_scope(scope, "huber_loss", [predictions, labels, weights]) as scope:
        labels, predictions = _pair(labels, predictions)
        distance = tf.abs(tf.subtract(predictions, labels))
        near = tf.minimum(distance, delta)
        far = tf.subtract(distance, near)
        losses = tf.add(
            tf.multiply(tf.constant(0.5), tf.multiply(near, near)), tf.multiply(delta, far)
        )
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def log_loss(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    epsilon: float = 1e-7,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Any:
    with tf.name_scope(scope, "log_loss", [predictions, labels, weights]) as scope:
        losses = _log(*_pair(labels, predictions), epsilon)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def _log(labels: Any, predictions: Any, epsilon: float) -> Any:
    positive = -tf.multiply(labels, tf.log(predictions + epsilon))
    return positive - tf.multiply(1 - labels, tf.log(1 - predictions + epsilon))


def mean_pairwise_squared_error(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
) -> Any:
    """Compares the differences between the elements of each example, and sums over examples."""
    _require(labels, predictions)
    with tf.name_scope(scope, "mean_pairwise_squared_error", [predictions, labels, weights]):
        weights, labels = tf.cast(weights, tf.float32), tf.cast(labels, tf.float32)
        with tf.control_dependencies([_weights.assert_broadcastable(weights, labels)]):
            labels, predictions = _pair(labels, predictions)
            errors = tf.subtract(predictions, labels)
            axes = tf.range(1, tf.rank(errors))
            squares = tf.reduce_sum(tf.square(errors), axes, keepdims=True)
            count = _count_weighted(errors, weights, per_example=True)
            spread = 2.0 * tf.div_no_nan(squares, tf.maximum(count - 1, 0), name="value")
            offset = tf.square(tf.reduce_sum(errors, axes, keepdims=True))
            pairs = tf.maximum(tf.multiply(count, count - 1), 0)
            losses = spread - 2.0 * tf.div_no_nan(offset, pairs, name="value")
            total = tf.reduce_sum(tf.multiply(losses, weights))
            loss = tf.where(tf.reduce_sum(count) > 0, total, tf.zeros_like(total), name="value")
            add_loss(loss, loss_collection)
            return loss


def sigmoid_cross_entropy(
    multi_class_labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Any:
    values = [logits, multi_class_labels, weights]
    with tf.name_scope(scope, "sigmoid_cross_entropy_loss", values) as scope:
        losses = _sigmoid(multi_class_labels, logits, label_smoothing)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def _sigmoid(labels: TensorLike, logits: TensorLike, smoothing: float) -> Any:
    labels, logits = _pair(labels, logits, None)
    if smoothing > 0:
        labels = labels * (1 - smoothing) + 0.5 * smoothing
    return tf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits, name="xentropy")


def softmax_cross_entropy(
    onehot_labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Any:
    values = [logits, onehot_labels, weights]
    with tf.name_scope(scope, "softmax_cross_entropy_loss", values) as scope:
        labels, logits = _smoothed(onehot_labels, logits, label_smoothing)
        labels = tf.stop_gradient(labels, name="labels_stop_gradient")
        losses = tf.nn.softmax_cross_entropy_with_logits_v2(labels, logits, name="xentropy")
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def _smoothed(
    labels: TensorLike, logits: TensorLike, smoothing: float, axis: int = -1
) -> tuple[Any, Any]:
    labels, logits = _pair(labels, logits, None)
    if smoothing > 0:
        share = smoothing / tf.cast(tf.shape(labels)[axis], logits.dtype)
        labels = labels * (1.0 - smoothing) + share
    return labels, logits


def sparse_softmax_cross_entropy(
    labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Any:
    """The labels and the weights may have a last axis of size 1."""
    _require(labels, logits)
    values = [logits, labels, weights]
    with tf.name_scope(scope, "sparse_softmax_cross_entropy_loss", values) as scope:
        labels, logits = _weights.match_ranks(labels, logits, excess=1)
        weights = tf.convert_to_tensor(weights)
        rank = weights.shape.ndims
        if rank is not None and labels.shape.ndims is not None:
            if rank == labels.shape.ndims + 1:
                weights = tf.squeeze(weights, [-1])
        else:
            excess = tf.rank(weights) - tf.rank(labels)
            if _weights.may_squeeze(weights):
                weights = _weights.squeeze_if(tf.equal(1, excess), weights)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
            labels=labels, logits=logits, name="xentropy"
        )
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


__getattr__, __dir__ = _lazy_namespace(__name__)
