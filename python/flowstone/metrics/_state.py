"""What all metrics share: totals in local variables, and lining up the inputs."""

from collections.abc import Sequence
from typing import Any

import flowstone as tf
from flowstone._framework.convert import TensorLike
from flowstone._ops.weights import broadcast_weights, match_ranks, match_weights

Keys = Sequence[str] | None
Metric = tuple[Any, Any]


def accumulator(name: str, shape: Any = (), dtype: Any = tf.float32) -> Any:
    return tf.Variable(
        lambda: tf.zeros(shape, dtype),
        trainable=False,
        collections=[tf.GraphKeys.LOCAL_VARIABLES, tf.GraphKeys.METRIC_VARIABLES],
        name=name,
        use_resource=tf.get_variable_scope().use_resource,
    )


def publish(
    value: Any, update: Any, metrics_collections: Keys, updates_collections: Keys
) -> Metric:
    tf.add_to_collections(metrics_collections or (), value)
    tf.add_to_collections(updates_collections or (), update)
    return value, update


def aligned(
    labels: TensorLike, predictions: TensorLike, weights: TensorLike
) -> tuple[Any, Any, Any]:
    """Evens out a last axis of size 1 that only some of the three have."""
    labels, predictions = match_ranks(labels, predictions)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions, match_weights(weights, predictions)


def weighted(values: Any, weights: Any) -> Any:
    """Floating-point values times their weights, if they have any."""
    if weights is None:
        return values
    return values * broadcast_weights(tf.cast(weights, values.dtype), values)
