"""`tf.contrib.metrics`: fronts on `tf.metrics`, most of which take the predictions first."""

from collections.abc import Callable, Mapping
from typing import Any

import flowstone as tf
from flowstone import metrics as _core
from flowstone._framework.convert import TensorLike
from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone.metrics import _counts, _curves, _state
from flowstone.metrics._state import Keys, Metric


def _swapped(metric: Callable[..., Metric]) -> Callable[..., Metric]:
    def streaming(predictions: TensorLike, labels: Any, *rest: Any, **options: Any) -> Metric:
        return metric(labels, predictions, *rest, **options)

    return streaming


confusion_matrix = tf.confusion_matrix
streaming_mean = _core.mean
streaming_mean_tensor = _core.mean_tensor
streaming_percentage_less = _core.percentage_below
streaming_accuracy = _swapped(_core.accuracy)
streaming_auc = _swapped(_core.auc)
streaming_false_negatives = _swapped(_core.false_negatives)
streaming_false_negatives_at_thresholds = _swapped(_core.false_negatives_at_thresholds)
streaming_false_positives = _swapped(_core.false_positives)
streaming_false_positives_at_thresholds = _swapped(_core.false_positives_at_thresholds)
streaming_mean_absolute_error = _swapped(_core.mean_absolute_error)
streaming_mean_cosine_distance = _swapped(_core.mean_cosine_distance)
streaming_mean_iou = _swapped(_core.mean_iou)
streaming_mean_relative_error = _swapped(_core.mean_relative_error)
streaming_mean_squared_error = _swapped(_core.mean_squared_error)
streaming_precision = _swapped(_core.precision)
streaming_precision_at_thresholds = _swapped(_core.precision_at_thresholds)
streaming_recall = _swapped(_core.recall)
streaming_recall_at_thresholds = _swapped(_core.recall_at_thresholds)
streaming_root_mean_squared_error = _swapped(_core.root_mean_squared_error)
streaming_sensitivity_at_specificity = _swapped(_core.sensitivity_at_specificity)
streaming_specificity_at_sensitivity = _swapped(_core.specificity_at_sensitivity)
streaming_true_negatives = _swapped(_core.true_negatives)
streaming_true_negatives_at_thresholds = _swapped(_core.true_negatives_at_thresholds)
streaming_true_positives = _swapped(_core.true_positives)
streaming_true_positives_at_thresholds = _swapped(_core.true_positives_at_thresholds)
streaming_sparse_average_precision_at_k = _swapped(_core.average_precision_at_k)
streaming_sparse_precision_at_k = _swapped(_core.precision_at_k)
streaming_sparse_recall_at_k = _swapped(_core.recall_at_k)
streaming_false_negative_rate, streaming_false_negative_rate_at_thresholds = map(
    _swapped, _counts.rating("false_negative_rate", "false_negatives", "true_positives")
)
streaming_false_positive_rate, streaming_false_positive_rate_at_thresholds = map(
    _swapped, _counts.rating("false_positive_rate", "false_positives", "true_negatives")
)


def streaming_recall_at_k(
    predictions: TensorLike,
    labels: TensorLike,
    k: int,
    weights: TensorLike = None,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Any:
    """How often the label is among the k highest scores."""
    hits = tf.cast(tf.nn.in_top_k(predictions, labels, k), tf.float32)
    return _core.mean(
        hits, weights, metrics_collections, updates_collections, name or f"recall_at_{k}"
    )


def f1_score(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = None,
    num_thresholds: int = 200,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    """At the best of the thresholds."""

    def best(tp: Any, fn: Any, fp: Any) -> Any:
        precision, recall = tp / (_counts.EPSILON + tp + fp), tp / (_counts.EPSILON + tp + fn)
        return tf.reduce_max(2.0 * precision * recall / (precision + recall + _counts.EPSILON))

    with tf.variable_scope(name, "f1", [labels, predictions, weights]):
        kinds = ["true_positives", "false_negatives", "false_positives"]
        thresholds = _curves.even_thresholds(num_thresholds)
        counts, updates = _counts.counts_at(kinds, labels, predictions, thresholds, weights)
        return _state.publish(
            best(*counts), best(*updates), metrics_collections, updates_collections
        )


def accuracy(
    predictions: Any, labels: Any, weights: TensorLike = None, name: str | None = None
) -> Any:
    """Of one batch."""
    if labels.dtype.is_floating or not labels.dtype.is_compatible_with(predictions.dtype):
        raise ValueError(
            "Labels and predictions must have one integer, bool or string type, "
            f"not {labels.dtype.name} and {predictions.dtype.name}"
        )
    with tf.name_scope(name, "accuracy", [predictions, labels]):
        correct = tf.cast(tf.equal(predictions, labels), tf.float32)
        if weights is None:
            return tf.reduce_mean(correct)
        return tf.reduce_sum(correct * weights) / tf.reduce_sum(tf.ones_like(correct) * weights)


def aggregate_metrics(*value_update_tuples: Metric) -> tuple[list[Any], list[Any]]:
    """The values, and the updates."""
    if not value_update_tuples:
        raise ValueError("aggregate_metrics needs at least one metric")
    values, updates = zip(*value_update_tuples)
    return list(values), list(updates)


def aggregate_metric_map(
    names_to_tuples: Mapping[str, Metric],
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values by name, and the updates by name."""
    values, updates = aggregate_metrics(*names_to_tuples.values())
    return dict(zip(names_to_tuples, values)), dict(zip(names_to_tuples, updates))


__getattr__, __dir__ = _lazy_namespace(__name__)
