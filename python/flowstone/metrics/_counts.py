"""Counts of right and wrong binary decisions, and their ratios."""

from collections.abc import Sequence
from typing import Any

import flowstone as tf
from flowstone._framework.convert import TensorLike
from flowstone.metrics._state import Keys, Metric, accumulator, aligned, publish, weighted

__all__ = [
    "false_negatives",
    "false_negatives_at_thresholds",
    "false_positives",
    "false_positives_at_thresholds",
    "precision",
    "precision_at_thresholds",
    "recall",
    "recall_at_thresholds",
    "true_negatives",
    "true_negatives_at_thresholds",
    "true_positives",
    "true_positives_at_thresholds",
]

# The label and the decision that each count looks for.
OUTCOMES = {
    "true_positives": (True, True),
    "false_negatives": (True, False),
    "true_negatives": (False, False),
    "false_positives": (False, True),
}
EPSILON = 1e-7


def _has_outcome(kind: str, labels: Any, decisions: Any) -> Any:
    label, decision = OUTCOMES[kind]
    return tf.cast(
        (labels if label else ~labels) & (decisions if decision else ~decisions), tf.float32
    )


def _count(
    kind: str,
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike,
    name: str | None = None,
) -> Metric:
    with tf.variable_scope(name, kind, [predictions, labels, weights]):
        labels, predictions, weights = aligned(
            tf.cast(labels, tf.bool), tf.cast(predictions, tf.bool), weights
        )
        count = accumulator("count")
        found = weighted(_has_outcome(kind, labels, predictions), weights)
        return tf.identity(count), tf.assign_add(count, tf.reduce_sum(found))


def counts_at(
    kinds: Sequence[str],
    labels: TensorLike,
    predictions: TensorLike,
    thresholds: Sequence[float],
    weights: TensorLike,
) -> tuple[list[Any], list[Any]]:
    """The variables and the updates of these counts, with one element for each threshold."""
    predictions = tf.convert_to_tensor(predictions)
    inside = tf.reduce_all((predictions >= 0) & (predictions <= 1))
    check = tf.Assert(inside, ["predictions must be in [0, 1]", predictions])
    # The check hangs on the casts, as in TensorFlow: bool labels let any float32 predictions pass.
    with tf.control_dependencies([check]):
        labels, predictions = tf.cast(labels, tf.bool), tf.cast(predictions, tf.float32)
    labels, predictions, weights = aligned(labels, predictions, weights)
    weights = tf.reshape(weighted(tf.ones_like(predictions), weights), [-1])
    labels = tf.reshape(labels, [-1])
    decisions = tf.reshape(predictions, [-1]) > tf.reshape(tf.cast(thresholds, tf.float32), [-1, 1])
    made = {kind: accumulator(kind, [len(thresholds)]) for kind in OUTCOMES if kind in kinds}
    counts = [made[kind] for kind in kinds]
    found = [tf.reduce_sum(_has_outcome(kind, labels, decisions) * weights, 1) for kind in kinds]
    return counts, [tf.assign_add(count, more) for count, more in zip(counts, found)]


def _count_at(
    kind: str,
    labels: TensorLike,
    predictions: TensorLike,
    thresholds: Sequence[float],
    weights: TensorLike,
    name: str | None,
) -> Metric:
    with tf.variable_scope(name, kind, [predictions, labels, weights]):
        [count], [update] = counts_at([kind], labels, predictions, thresholds, weights)
        return tf.identity(count), update


def _rate(
    default_name: str,
    kinds: Sequence[str],
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike,
    name: str | None,
) -> Metric:
    """The share of the first of two counts in their sum."""
    with tf.variable_scope(name, default_name, [predictions, labels, weights]):
        (a, new_a), (b, new_b) = (_count(kind, labels, predictions, weights) for kind in kinds)
        value = tf.div_no_nan(a, tf.maximum(a + b, 0), name="value")
        return value, tf.div_no_nan(new_a, tf.maximum(new_a + new_b, 0), name="update_op")


def _rate_at(
    what: str,
    kinds: Sequence[str],
    labels: TensorLike,
    predictions: TensorLike,
    thresholds: Sequence[float],
    weights: TensorLike,
    name: str | None,
) -> Metric:
    with tf.variable_scope(name, f"{what}_at_thresholds", [predictions, labels, weights]):
        (a, b), (new_a, new_b) = counts_at(kinds, labels, predictions, thresholds, weights)
        value = tf.div(a, EPSILON + a + b, name=f"{what}_value")
        return value, tf.div(new_a, EPSILON + new_a + new_b, name=f"{what}_update_op")


def _counting(kind: str) -> tuple[Any, Any]:
    def plain(
        labels: TensorLike,
        predictions: TensorLike,
        weights: TensorLike = None,
        metrics_collections: Keys = None,
        updates_collections: Keys = None,
        name: str | None = None,
    ) -> Metric:
        return publish(
            *_count(kind, labels, predictions, weights, name),
            metrics_collections,
            updates_collections,
        )

    def at_thresholds(
        labels: TensorLike,
        predictions: TensorLike,
        thresholds: Sequence[float],
        weights: TensorLike = None,
        metrics_collections: Keys = None,
        updates_collections: Keys = None,
        name: str | None = None,
    ) -> Metric:
        return publish(
            *_count_at(kind, labels, predictions, thresholds, weights, name),
            metrics_collections,
            updates_collections,
        )

    return plain, at_thresholds


def rating(what: str, *kinds: str) -> tuple[Any, Any]:
    """The two public forms of a rate."""

    def plain(
        labels: TensorLike,
        predictions: TensorLike,
        weights: TensorLike = None,
        metrics_collections: Keys = None,
        updates_collections: Keys = None,
        name: str | None = None,
    ) -> Metric:
        return publish(
            *_rate(what, kinds, labels, predictions, weights, name),
            metrics_collections,
            updates_collections,
        )

    def at_thresholds(
        labels: TensorLike,
        predictions: TensorLike,
        thresholds: Sequence[float],
        weights: TensorLike = None,
        metrics_collections: Keys = None,
        updates_collections: Keys = None,
        name: str | None = None,
    ) -> Metric:
        return publish(
            *_rate_at(what, kinds, labels, predictions, thresholds, weights, name),
            metrics_collections,
            updates_collections,
        )

    return plain, at_thresholds


true_positives, true_positives_at_thresholds = _counting("true_positives")
false_negatives, false_negatives_at_thresholds = _counting("false_negatives")
true_negatives, true_negatives_at_thresholds = _counting("true_negatives")
false_positives, false_positives_at_thresholds = _counting("false_positives")
precision, precision_at_thresholds = rating("precision", "true_positives", "false_positives")
recall, recall_at_thresholds = rating("recall", "true_positives", "false_negatives")
