"""Metrics read off a curve that is sampled at many thresholds."""

from collections.abc import Callable, Sequence
from typing import Any

import flowstone as tf
from flowstone._framework.convert import TensorLike
from flowstone.metrics._counts import EPSILON, OUTCOMES, counts_at
from flowstone.metrics._state import Keys, Metric, publish

__all__ = ["auc", "sensitivity_at_specificity", "specificity_at_sensitivity"]

_HEIGHTS: dict[str, Callable[[Any, Any], Any]] = {
    "trapezoidal": lambda a, b: (a + b) / 2.0,
    "careful_interpolation": lambda a, b: (a + b) / 2.0,
    "minoring": tf.minimum,
    "majoring": tf.maximum,
}


def even_thresholds(count: int, last: float = 1 + EPSILON) -> list[float]:
    """The ends lie just outside [0, 1], so that the curve reaches both corners."""
    return [-EPSILON, *(i / (count - 1) for i in range(1, count - 1)), last]


def _read_curve(
    read: Callable[..., Any],
    labels: TensorLike,
    predictions: TensorLike,
    thresholds: Sequence[float],
    weights: TensorLike,
) -> Metric:
    counts, updates = counts_at(list(OUTCOMES), labels, predictions, thresholds, weights)
    return tf.identity(read(*counts), name="value"), tf.identity(read(*updates), name="update_op")


def auc(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = None,
    num_thresholds: int = 200,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    curve: str = "ROC",
    name: str | None = None,
    summation_method: str = "trapezoidal",
    thresholds: Sequence[float] | None = None,
) -> Metric:
    """The area under the ROC or the precision-recall curve."""
    if curve not in ("ROC", "PR"):
        raise ValueError(f"curve must be 'ROC' or 'PR', not {curve!r}")
    if summation_method not in _HEIGHTS:
        raise ValueError(f"summation_method must be in {list(_HEIGHTS)}, not {summation_method!r}")

    def area(tp: Any, fn: Any, tn: Any, fp: Any) -> Any:
        if (curve, summation_method) == ("PR", "careful_interpolation"):
            return _interpolated_area(tp, fn, fp)
        tiny = 1e-6
        recall = (tp + tiny) / (tp + fn + tiny)
        if curve == "ROC":
            x, y = fp / (fp + tn + tiny), recall
        else:
            x, y = recall, (tp + tiny) / (tp + fp + tiny)
        return tf.reduce_sum((x[:-1] - x[1:]) * _HEIGHTS[summation_method](y[:-1], y[1:]))

    if thresholds is None:
        thresholds = even_thresholds(num_thresholds)
    else:
        thresholds = [-EPSILON, *sorted(thresholds), 1 + EPSILON]
    with tf.variable_scope(name, "auc", [labels, predictions, weights]):
        return publish(
            *_read_curve(area, labels, predictions, thresholds, weights),
            metrics_collections,
            updates_collections,
        )


def _interpolated_area(tp: Any, fn: Any, fp: Any) -> Any:
    """Integrates precision exactly if the counts are linear between thresholds."""
    chosen = tp + fp
    before, after = chosen[:-1], chosen[1:]
    gained = tp[:-1] - tp[1:]
    slope = tf.div_no_nan(gained, tf.maximum(before - after, 0))
    intercept = tp[1:] - slope * after
    growth = tf.where((before > 0) & (after > 0), before / after, tf.ones_like(after))
    pieces = slope * (gained + intercept * tf.log(growth))
    return tf.reduce_sum(tf.div_no_nan(pieces, tf.maximum(tp[1:] + fn[1:], 0)))


def _check_fraction(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be in [0, 1], not {value}")


def sensitivity_at_specificity(
    labels: TensorLike,
    predictions: TensorLike,
    specificity: float,
    weights: TensorLike = None,
    num_thresholds: int = 200,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    """At the lowest of the thresholds that come closest."""
    _check_fraction("specificity", specificity)

    def read(tp: Any, fn: Any, tn: Any, fp: Any) -> Any:
        closest = tf.argmin(tf.abs(tn / (tn + fp + EPSILON) - specificity), 0)
        return tf.gather(tp / (tp + fn + EPSILON), closest)

    with tf.variable_scope(name, "sensitivity_at_specificity", [predictions, labels, weights]):
        thresholds = even_thresholds(num_thresholds)
        return publish(
            *_read_curve(read, labels, predictions, thresholds, weights),
            metrics_collections,
            updates_collections,
        )


def specificity_at_sensitivity(
    labels: TensorLike,
    predictions: TensorLike,
    sensitivity: float,
    weights: TensorLike = None,
    num_thresholds: int = 200,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Metric:
    """At the highest of the thresholds that come closest."""
    _check_fraction("sensitivity", sensitivity)

    def read(tp: Any, fn: Any, tn: Any, fp: Any) -> Any:
        closest = tf.argmin(tf.abs(tp / (tp + fn + EPSILON) - sensitivity)[::-1], 0)
        return tf.gather((tn / (tn + fp + EPSILON))[::-1], closest)

    with tf.variable_scope(name, "specificity_at_sensitivity", [predictions, labels, weights]):
        thresholds = even_thresholds(num_thresholds, last=1 - EPSILON)
        return publish(
            *_read_curve(read, labels, predictions, thresholds, weights),
            metrics_collections,
            updates_collections,
        )
