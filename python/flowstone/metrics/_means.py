"""Metrics that are weighted means."""

from typing import Any

import flowstone as tf
from flowstone._framework.convert import TensorLike
from flowstone._ops.weights import broadcast_weights, match_weights
from flowstone.metrics._state import Keys, Metric, accumulator, aligned, publish

__all__ = [
    "accuracy",
    "mean",
    "mean_absolute_error",
    "mean_cosine_distance",
    "mean_iou",
    "mean_per_class_accuracy",
    "mean_relative_error",
    "mean_squared_error",
    "mean_tensor",
    "percentage_below",
    "root_mean_squared_error",
]


def _quotients(total: Any, count: Any, values: Any, amount: Any, counted: Any) -> Metric:
    new_total = tf.assign_add(total, amount)
    # Values that fail to compute must not be counted.
    with tf.control_dependencies([values]):
        new_count = tf.assign_add(count, counted)
    value = tf.div_no_nan(total, tf.maximum(count, 0), name="value")
    return value, tf.div_no_nan(new_total, tf.maximum(new_count, 0), name="update_op")


def _weigh(values: Any, weights: TensorLike) -> tuple[Any, Any]:
    weights = broadcast_weights(tf.cast(match_weights(weights, values), tf.float32), values)
    return tf.multiply(values, weights), weights


def mean(
    values: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    with tf.variable_scope(name, "mean", [values, weights]):
        values = tf.cast(values, tf.float32)
        total, count = accumulator("total"), accumulator("count")
        if weights is None:
            counted = tf.cast(tf.size(values), tf.float32)
        else:
            values, weights = _weigh(values, weights)
            counted = tf.reduce_sum(weights)
        return publish(
            *_quotients(total, count, values, tf.reduce_sum(values), counted),
            metrics_collections,
            updates_collections,
        )


def mean_tensor(
    values: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    """The mean of each element over the batches."""
    with tf.variable_scope(name, "mean", [values, weights]):
        values = tf.cast(values, tf.float32)
        total = accumulator("total_tensor", values.shape)
        count = accumulator("count_tensor", values.shape)
        values, counted = _weigh(values, 1.0 if weights is None else weights)
        return publish(
            *_quotients(total, count, values, values, counted),
            metrics_collections,
            updates_collections,
        )


def accuracy(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    labels, predictions, weights = aligned(labels, predictions, weights)
    correct = tf.cast(tf.equal(tf.cast(predictions, labels.dtype), labels), tf.float32)
    return mean(correct, weights, metrics_collections, updates_collections, name or "accuracy")


def mean_absolute_error(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    labels, predictions, weights = aligned(labels, predictions, weights)
    errors = tf.abs(predictions - labels)
    return mean(
        errors, weights, metrics_collections, updates_collections, name or "mean_absolute_error"
    )


def mean_squared_error(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    labels, predictions, weights = aligned(labels, predictions, weights)
    errors = tf.squared_difference(labels, predictions)
    return mean(
        errors, weights, metrics_collections, updates_collections, name or "mean_squared_error"
    )


def root_mean_squared_error(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    value, update = mean_squared_error(
        labels, predictions, weights, name=name or "root_mean_squared_error"
    )
    return publish(tf.sqrt(value), tf.sqrt(update), metrics_collections, updates_collections)


def mean_relative_error(
    labels: TensorLike,
    predictions: TensorLike,
    normalizer: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    """An element whose normalizer is zero has no error."""
    labels, predictions, weights = aligned(labels, predictions, weights)
    predictions, normalizer, _ = aligned(predictions, normalizer, None)
    errors = tf.div(tf.abs(labels - predictions), normalizer)
    errors = tf.where(tf.equal(normalizer, 0.0), tf.zeros_like(labels), errors)
    return mean(
        errors, weights, metrics_collections, updates_collections, name or "mean_relative_error"
    )


def mean_cosine_distance(
    labels: TensorLike,
    predictions: TensorLike,
    dim: int,
    weights: TensorLike = None,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    """For vectors that already have length 1."""
    labels, predictions, weights = aligned(labels, predictions, weights)
    cosines = tf.reduce_sum(tf.multiply(predictions, labels), [dim], keepdims=True)
    value, update = mean(cosines, weights, name=name or "mean_cosine_distance")
    return publish(
        tf.subtract(1.0, value), tf.subtract(1.0, update), metrics_collections, updates_collections
    )


def percentage_below(
    values: TensorLike,
    threshold: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    """A fraction between 0 and 1."""
    below = tf.cast(tf.less(values, threshold), tf.float32)
    return mean(
        below,
        weights,
        metrics_collections,
        updates_collections,
        name or "percentage_below_threshold",
    )


def _flat_classes(labels: TensorLike, predictions: TensorLike) -> tuple[Any, Any]:
    labels, predictions = (tf.reshape(tf.cast(x, tf.int64), [-1]) for x in (labels, predictions))
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions


def mean_iou(
    labels: TensorLike,
    predictions: TensorLike,
    num_classes: int,
    weights: TensorLike = None,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    """Intersection over union, averaged over the classes seen. Updates give the matrix."""
    with tf.variable_scope(name, "mean_iou", [predictions, labels, weights]):
        tf.convert_to_tensor(predictions).shape.assert_is_compatible_with(
            tf.convert_to_tensor(labels).shape
        )
        matrix = accumulator("total_confusion_matrix", [num_classes] * 2, tf.float64)
        labels, predictions = _flat_classes(labels, predictions)
        if weights is not None:
            weights = tf.ones_like(labels, tf.float64) * tf.reshape(
                tf.cast(weights, tf.float64), [-1]
            )
        batch = tf.confusion_matrix(labels, predictions, num_classes, tf.float64, weights=weights)
        update = tf.assign_add(matrix, batch)
        shared = tf.diag_part(matrix)
        union = tf.cast(tf.reduce_sum(matrix, 0) + tf.reduce_sum(matrix, 1) - shared, tf.float32)
        ratios = tf.div_no_nan(tf.cast(shared, tf.float32), union)
        seen = tf.count_nonzero(union, dtype=tf.float32)
        return publish(
            tf.div_no_nan(tf.reduce_sum(ratios), seen, name="value"),
            update,
            metrics_collections,
            updates_collections,
        )


def mean_per_class_accuracy(
    labels: TensorLike,
    predictions: TensorLike,
    num_classes: int,
    weights: TensorLike = None,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    """A class that was not seen counts as 0. Updates give each class's accuracy."""
    with tf.variable_scope(name, "mean_accuracy", [predictions, labels, weights]):
        labels, predictions = _flat_classes(labels, predictions)
        total, count = accumulator("total", [num_classes]), accumulator("count", [num_classes])
        seen = tf.ones_like(labels, tf.float32)
        if weights is not None:
            seen *= tf.reshape(tf.cast(weights, tf.float32), [-1])
        correct = seen * tf.cast(tf.equal(predictions, labels), tf.float32)
        new_total = tf.scatter_add(total, labels, seen)
        new_count = tf.scatter_add(count, labels, correct)
        value = tf.reduce_mean(tf.div_no_nan(count, tf.maximum(total, 0)), name="mean_accuracy")
        update = tf.div_no_nan(new_count, tf.maximum(new_total, 0), name="update_op")
        return publish(value, update, metrics_collections, updates_collections)
