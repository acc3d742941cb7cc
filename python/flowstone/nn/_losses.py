"""Losses, and the test of a classifier's accuracy."""

import math
from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._ops.keywords import renamed

__all__ = [
    "in_top_k",
    "l2_loss",
    "log_poisson_loss",
    "sigmoid_cross_entropy_with_logits",
    "softmax_cross_entropy_with_logits",
    "softmax_cross_entropy_with_logits_v2",
    "sparse_softmax_cross_entropy_with_logits",
    "weighted_cross_entropy_with_logits",
]


def l2_loss(t: TensorLike, name: str | None = None) -> Tensor:
    """Half the sum of the squares."""
    return raw.L2Loss(t, name=name)


def in_top_k(
    predictions: TensorLike, targets: TensorLike, k: TensorLike, name: str | None = None
) -> Tensor:
    """For each row, whether fewer than `k` classes score higher than its target."""
    with name_scope(name, "in_top_k"):
        return raw.InTopKV2(predictions, targets, k, name=name)


def _require_keywords(function: str, positional: Any, labels: Any, logits: Any) -> None:
    # The two are easily swapped, and nothing else would show it.
    if positional is not None or labels is None or logits is None:
        raise ValueError(f"Call {function} with named arguments: labels=..., logits=...")


def _widened(logits: Tensor) -> Tensor:
    return (
        tf.cast(logits, tf.float32)
        if logits.dtype.base_dtype.size == 2 and logits.dtype.is_floating
        else logits
    )


def softmax_cross_entropy_with_logits(
    _sentinel: Any = None,
    labels: TensorLike = None,
    logits: TensorLike = None,
    dim: Any = -1,
    name: str | None = None,
    axis: Any = None,
) -> Tensor:
    """As `softmax_cross_entropy_with_logits_v2`, but no gradient reaches the labels."""
    _require_keywords("softmax_cross_entropy_with_logits", _sentinel, labels, logits)
    axis = renamed("axis", axis, "dim", None if dim == -1 else dim)
    with name_scope(name, "softmax_cross_entropy_with_logits_sg", [logits, labels]) as scope:
        labels = tf.stop_gradient(labels, name="labels_stop_gradient")
    return softmax_cross_entropy_with_logits_v2(labels, logits, axis, scope)


def softmax_cross_entropy_with_logits_v2(
    labels: TensorLike,
    logits: TensorLike,
    axis: Any = None,
    name: str | None = None,
    dim: Any = None,
) -> Tensor:
    """-sum(labels * log_softmax(logits)) along `axis`, where the labels sum to 1."""
    axis = renamed("axis", axis, "dim", dim)
    axis = -1 if axis is None else axis
    with name_scope(name, "softmax_cross_entropy_with_logits", [logits, labels]) as scope:
        logits = convert_to_tensor(logits, name="logits")
        labels = convert_to_tensor(labels, name="labels")
        scores = _widened(logits)
        labels = tf.cast(labels, scores.dtype)
        rank = tf.rank(scores)
        if axis != -1:
            if axis < 0:
                axis = axis + rank
            scores, labels = (_moved_to_end(x, axis, rank) for x in (scores, labels))
        static_shape, shape = scores.shape, tf.shape(scores)
        loss = raw.SoftmaxCrossEntropyWithLogits(
            _as_matrix(scores), _as_matrix(labels), name=scope
        )[0]
        loss = tf.reshape(loss, tf.slice(shape, [0], [tf.subtract(rank, 1)]))
        if static_shape.ndims is not None:
            loss.set_shape(static_shape[:-1])
        return tf.cast(loss, logits.dtype)


def _moved_to_end(x: Tensor, axis: Any, rank: Tensor) -> Tensor:
    return tf.transpose(x, tf.concat([tf.range(axis), tf.range(axis + 1, rank), [axis]], 0))


def _as_matrix(x: Tensor) -> Tensor:
    rank = tf.rank(x)
    columns = tf.slice(tf.shape(x), [tf.subtract(rank, 1)], [1])
    matrix = tf.reshape(x, tf.concat([[-1], columns], 0))
    if x.shape.ndims and (rows := x.shape[:-1].num_elements()) is not None:
        matrix.set_shape([rows, x.shape[-1]])
    return matrix


def sparse_softmax_cross_entropy_with_logits(
    _sentinel: Any = None,
    labels: TensorLike = None,
    logits: TensorLike = None,
    name: str | None = None,
) -> Tensor:
    """-log_softmax(logits) at each label, which is an index into the last axis."""
    _require_keywords("sparse_softmax_cross_entropy_with_logits", _sentinel, labels, logits)
    with name_scope(name, "SparseSoftmaxCrossEntropyWithLogits", [labels, logits]):
        labels = convert_to_tensor(labels)
        logits = convert_to_tensor(logits)
        scores = _widened(logits)
        shape = tf.shape(labels)
        rank = logits.shape.ndims
        rows = logits.shape[:-1] if rank else tf.TensorShape(None)
        both_known = labels.shape.is_fully_defined() and rows.is_fully_defined()
        ranks_differ = None not in (rank, labels.shape.ndims) and rank != labels.shape.ndims + 1
        if rank == 0 or ranks_differ or (both_known and labels.shape != rows):
            raise ValueError(
                "Labels must have the shape of the logits without their last axis, but labels are "
                f"{labels.shape} and logits are {logits.shape}"
            )
        if rank == 2:
            loss = raw.SparseSoftmaxCrossEntropyWithLogits(scores, labels, name=name)[0]
            return tf.cast(loss, logits.dtype)
        checks = [] if both_known else [_assert_same_rows(tf.shape(labels), tf.shape(logits)[:-1])]
        with tf.control_dependencies(checks):
            classes = tf.shape(logits)[tf.rank(logits) - 1]
            matrix = tf.reshape(scores, [-1, classes])
            loss = raw.SparseSoftmaxCrossEntropyWithLogits(
                matrix, tf.reshape(labels, [-1]), name=name
            )[0]
            loss = tf.reshape(loss, shape)
            loss.set_shape(labels.shape)
            return tf.cast(loss, logits.dtype)


def _assert_same_rows(of_labels: Tensor, of_logits: Tensor) -> Any:
    with name_scope("assert_equal"):
        data = [
            "",
            "Labels do not fit the logits.",
            "labels:",
            of_labels,
            "rows of logits:",
            of_logits,
        ]
        return tf.Assert(tf.reduce_all(tf.equal(of_labels, of_logits)), data)


def _same_shaped(labels: TensorLike, logits: TensorLike) -> tuple[Tensor, Tensor]:
    logits = convert_to_tensor(logits, name="logits")
    labels = convert_to_tensor(labels, name="labels")
    if not labels.shape.is_compatible_with(logits.shape):
        raise ValueError(
            f"logits and labels must have the same shape, but are {logits.shape} and {labels.shape}"
        )
    return labels, logits


def sigmoid_cross_entropy_with_logits(
    _sentinel: Any = None,
    labels: TensorLike = None,
    logits: TensorLike = None,
    name: str | None = None,
) -> Tensor:
    """The cross-entropy of each label, a probability, with the sigmoid of its logit."""
    _require_keywords("sigmoid_cross_entropy_with_logits", _sentinel, labels, logits)
    with name_scope(name, "logistic_loss", [logits, labels]) as scope:
        labels, x = _same_shaped(labels, logits)
        # Written with relu and abs, the gradient at zero would be wrong.
        zeros = tf.zeros_like(x, dtype=x.dtype)
        is_positive = x >= zeros
        rectified = tf.where(is_positive, x, zeros)
        below_zero = tf.where(is_positive, -x, x)
        return tf.add(rectified - x * labels, tf.log1p(tf.exp(below_zero)), name=scope)


def weighted_cross_entropy_with_logits(
    labels: TensorLike = None,
    logits: TensorLike = None,
    pos_weight: TensorLike = None,
    name: str | None = None,
    targets: TensorLike = None,
) -> Tensor:
    """The sigmoid cross-entropy, with the positive labels' term multiplied by `pos_weight`."""
    labels = renamed("labels", labels, "targets", targets)
    with name_scope(name, "logistic_loss", [logits, labels]) as scope:
        labels, x = _same_shaped(labels, logits)
        weight = 1 + (pos_weight - 1) * labels
        linear = (1 - labels) * x
        curved = tf.log1p(tf.exp(-tf.abs(x))) + raw.Relu(-x)
        return tf.add(linear, weight * curved, name=scope)


def log_poisson_loss(
    targets: TensorLike,
    log_input: TensorLike,
    compute_full_loss: bool = False,
    name: str | None = None,
) -> Tensor:
    """The negative log-likelihood of the counts `targets` under the rates exp(`log_input`).

    Its constant term, log(targets!), is left out, or with `compute_full_loss` is Stirling's.
    """
    with name_scope(name, "log_poisson_loss", [log_input, targets]):
        log_input = convert_to_tensor(log_input, name="log_input")
        targets = convert_to_tensor(targets, name="targets")
        if not targets.shape.is_compatible_with(log_input.shape):
            raise ValueError(
                "log_input and targets must have the same shape "
                f"({log_input.shape} vs {targets.shape})"
            )
        loss: Tensor = tf.exp(log_input) - log_input * targets
        if compute_full_loss:
            half = tf.constant(0.5, targets.dtype)
            two_pi = tf.constant(2 * math.pi, targets.dtype)
            stirling = targets * tf.log(targets) - targets + half * tf.log(two_pi * targets)
            zeros, ones = tf.zeros_like(targets), tf.ones_like(targets)
            loss += tf.where(tf.logical_and(targets >= zeros, targets <= ones), zeros, stirling)
        return loss
