"""Metrics on the k highest-scored classes, against a set of labels for each example."""

from typing import Any

import flowstone as tf
from flowstone._framework.convert import TensorLike
from flowstone.metrics._state import Keys, Metric, accumulator, publish, weighted

__all__ = [
    "average_precision_at_k",
    "precision_at_k",
    "precision_at_top_k",
    "recall_at_k",
    "recall_at_top_k",
    "sparse_average_precision_at_k",
    "sparse_precision_at_k",
]


def _label_sets(labels: Any, chosen: Any) -> Any:
    """The labels in int64 with a last axis, which they may come without."""
    if isinstance(labels, tf.SparseTensor | tf.SparseTensorValue):
        labels = tf.SparseTensor.from_value(labels)
        shape = tf.concat([tf.shape(chosen, out_type=tf.int64)[:-1], [-1]], 0)
        return tf.cast(tf.sparse_reshape(labels, shape), tf.int64)
    labels = tf.cast(labels, tf.int64)
    missing = tf.ones([tf.rank(chosen) - tf.rank(labels)], tf.int32)
    return tf.reshape(labels, tf.concat([tf.shape(labels), missing], 0))


def _size(sets: Any, class_id: int | None) -> Any:
    if class_id is not None:
        sets = tf.sparse_retain(sets, tf.equal(sets.values, class_id))
    return tf.cast(tf.sets.size(sets), tf.float64)


def _at_top_k(
    what: str,
    labels: Any,
    chosen: TensorLike,
    k: int | None,
    class_id: int | None,
    weights: TensorLike,
    name: str | None,
) -> Metric:
    suffix = f"_at_{'k' if k is None else k}" + ("" if class_id is None else f"_class{class_id}")
    with tf.name_scope(name, what + suffix, [chosen, labels, weights]) as scope:
        chosen = tf.cast(chosen, tf.int64)
        labels = _label_sets(labels, chosen)
        found = {"true_positive": tf.sets.intersection(chosen, labels)}
        mistake = "false_positive" if what == "precision" else "false_negative"
        found[mistake] = tf.sets.difference(chosen, labels, aminusb=what == "precision")
        right, wrong = counts = [accumulator(kind + suffix, dtype=tf.float64) for kind in found]
        new_right, new_wrong = (
            tf.assign_add(count, tf.reduce_sum(weighted(_size(sets, class_id), weights)))
            for count, sets in zip(counts, found.values())
        )
        value = tf.div(right, right + wrong, name=scope)
        return value, tf.div(new_right, new_right + new_wrong, name="update")


def precision_at_top_k(
    labels: Any,
    predictions_idx: TensorLike,
    k: int | None = None,
    class_id: int | None = None,
    weights: TensorLike = None,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    """NaN until something has been counted."""
    return publish(
        *_at_top_k("precision", labels, predictions_idx, k, class_id, weights, name),
        metrics_collections,
        updates_collections,
    )


def precision_at_k(
    labels: Any,
    predictions: TensorLike,
    k: int,
    class_id: int | None = None,
    weights: TensorLike = None,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    chosen = tf.nn.top_k(predictions, k).indices
    return precision_at_top_k(
        labels, chosen, k, class_id, weights, metrics_collections, updates_collections, name
    )


def recall_at_top_k(
    labels: Any,
    predictions_idx: TensorLike,
    k: int | None = None,
    class_id: int | None = None,
    weights: TensorLike = None,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    """NaN until something has been counted."""
    return publish(
        *_at_top_k("recall", labels, predictions_idx, k, class_id, weights, name),
        metrics_collections,
        updates_collections,
    )


def recall_at_k(
    labels: Any,
    predictions: TensorLike,
    k: int,
    class_id: int | None = None,
    weights: TensorLike = None,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    chosen = tf.nn.top_k(predictions, k).indices
    return recall_at_top_k(
        labels, chosen, k, class_id, weights, metrics_collections, updates_collections, name
    )


def average_precision_at_k(
    labels: Any,
    predictions: TensorLike,
    k: int,
    weights: TensorLike = None,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    """The mean over examples of the precision at each of the first k ranks that holds a label."""
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    with tf.name_scope(name, f"average_precision_at_{k}", [predictions, labels, weights]) as scope:
        chosen = tf.cast(tf.nn.top_k(predictions, k).indices, tf.int64)
        labels = _label_sets(labels, chosen)
        if isinstance(labels, tf.SparseTensor):
            possible = _size(labels, None)
            labels = tf.sparse_tensor_to_dense(labels, -1)
        else:
            possible = tf.cast(tf.shape(labels)[-1], tf.float64)
        matches = tf.equal(tf.expand_dims(chosen, -1), tf.expand_dims(labels, -2))
        hits = tf.cast(tf.reduce_any(matches, -1), tf.float64)
        precisions = tf.cumsum(hits, -1) / tf.cast(tf.range(1, k + 1), tf.float64)
        averages = tf.reduce_sum(precisions * hits, -1) / tf.minimum(possible, k)
        count, total = (accumulator(part, dtype=tf.float64) for part in ("max", "total"))
        new_count = tf.assign_add(count, tf.reduce_sum(weighted(tf.ones_like(averages), weights)))
        new_total = tf.assign_add(total, tf.reduce_sum(weighted(averages, weights)))
        value = tf.div_no_nan(total, count, name="mean")
        return publish(
            value,
            tf.div_no_nan(new_total, new_count, name=scope),
            metrics_collections,
            updates_collections,
        )


sparse_average_precision_at_k = average_precision_at_k
sparse_precision_at_k = precision_at_k
