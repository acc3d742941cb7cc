"""Lines up the labels, predictions and weights of losses and metrics."""

from typing import Any

import flowstone as tf
from flowstone._framework.convert import TensorLike

_MISMATCH = "The weights must be a scalar, or have the values' rank and sizes of 1 or the values'."


def assert_broadcastable(weights: TensorLike, values: TensorLike) -> Any:
    """Raises if the static shapes do not fit; returns an op that checks what they leave open."""
    with tf.name_scope(None, "assert_broadcastable", [weights, values]) as scope:
        weights, weights_shape, weights_rank = _measure(weights, "weights")
        values, values_shape, values_rank = _measure(values, "values")
        ours, theirs = weights.shape, values.shape
        if ours.ndims == 0 and theirs.ndims is not None:
            return tf.no_op("static_scalar_check_success")
        if ours.ndims is not None and theirs.ndims is not None:
            known = ours.is_fully_defined() and theirs.is_fully_defined()
            sizes = zip(ours.as_list(), theirs.as_list())
            if ours.ndims != theirs.ndims or (known and any(a not in (1, b) for a, b in sizes)):
                raise ValueError(f"{_MISMATCH} Got weights {ours} and values {theirs}.")
            if known:
                return tf.no_op("static_dims_check_success")

        def same_rank_and_fits() -> Any:
            parts = [weights_rank, weights_shape, values_rank, values_shape]
            with tf.name_scope(None, "has_valid_nonscalar_shape", parts) as name:
                same = tf.equal(values_rank, weights_rank, name="is_same_rank")
                return tf.cond(
                    same, lambda: _sizes_fit(weights_shape, values_shape), lambda: same, name=name
                )

        is_scalar = tf.equal(0, weights_rank, name="is_scalar")
        fits = tf.cond(is_scalar, lambda: is_scalar, same_rank_and_fits, name="is_valid_shape")
        data = [_MISMATCH, "weights", weights.name, weights_shape]
        data += ["values", values.name, values_shape, "scalar weights", is_scalar]
        return tf.Assert(fits, data, name=scope)


def _measure(x: TensorLike, name: str) -> tuple[Any, Any, Any]:
    with tf.name_scope(None, name, [x]) as scope:
        x = tf.convert_to_tensor(x, name=scope)
        return x, tf.shape(x, name="shape"), tf.rank(x, name="rank")


def _sizes_fit(weights_shape: Any, values_shape: Any) -> Any:
    with tf.name_scope("has_invalid_dims") as scope:
        column = tf.expand_dims(values_shape, -1)
        allowed = tf.concat([column, tf.ones_like(column)], 1)
        others = tf.sets.difference(tf.expand_dims(weights_shape, -1), allowed)
        return tf.equal(0, tf.size(others.values, name="num_invalid_dims"), name=scope)


def broadcast_weights(weights: TensorLike, values: TensorLike) -> Any:
    """The weights in the shape of the values."""
    with tf.name_scope(None, "broadcast_weights", [weights, values]) as scope:
        values = tf.convert_to_tensor(values, name="values")
        weights = tf.convert_to_tensor(weights, values.dtype.base_dtype, "weights")
        if weights.shape.is_fully_defined() and weights.shape == values.shape:
            return weights
        with tf.control_dependencies([assert_broadcastable(weights, values)]):
            return tf.multiply(weights, tf.ones_like(values), name=scope)


def may_squeeze(x: Any) -> bool:
    """Whether the last axis can have size 1."""
    return x.shape.ndims is None or (x.shape.ndims > 0 and x.shape.as_list()[-1] in (None, 1))


def squeeze_if(condition: Any, x: Any) -> Any:
    return tf.cond(condition, lambda: tf.squeeze(x, [-1]), lambda: x)


def match_ranks(labels: TensorLike, predictions: TensorLike, excess: int = 0) -> tuple[Any, Any]:
    """Drops a last axis of size 1 from either, so that predictions have `excess` more axes."""
    with tf.name_scope(None, "remove_squeezable_dimensions", [labels, predictions]):
        predictions, labels = tf.convert_to_tensor(predictions), tf.convert_to_tensor(labels)
        if predictions.shape.ndims is not None and labels.shape.ndims is not None:
            difference = predictions.shape.ndims - labels.shape.ndims
            if difference == excess + 1:
                predictions = tf.squeeze(predictions, [-1])
            elif difference == excess - 1:
                labels = tf.squeeze(labels, [-1])
            return labels, predictions
        difference = tf.rank(predictions) - tf.rank(labels)
        if may_squeeze(predictions):
            predictions = squeeze_if(tf.equal(excess + 1, difference), predictions)
        if may_squeeze(labels):
            labels = squeeze_if(tf.equal(excess - 1, difference), labels)
        return labels, predictions


def match_weights(weights: TensorLike, values: Any) -> Any:
    """Adds or drops a last axis where that gives weights the rank of the values."""
    if weights is None:
        return None
    weights = tf.convert_to_tensor(weights)
    rank = weights.shape.ndims
    if rank == 0:
        return weights
    if rank is not None and values.shape.ndims is not None:
        if rank == values.shape.ndims + 1:
            return tf.squeeze(weights, [-1])
        return tf.expand_dims(weights, [-1]) if rank == values.shape.ndims - 1 else weights
    rank = tf.rank(weights)
    excess = rank - tf.rank(values)

    def expand() -> Any:
        return tf.cond(tf.equal(excess, -1), lambda: tf.expand_dims(weights, [-1]), lambda: weights)

    def squeeze() -> Any:
        return tf.squeeze(weights, [-1]) if may_squeeze(weights) else weights

    return tf.cond(
        tf.equal(rank, 0), lambda: weights, lambda: tf.cond(tf.equal(excess, 1), squeeze, expand)
    )
