"""Functions from weights to a penalty, or to None where there is none."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any

import flowstone as tf

__all__ = [
    "apply_regularization",
    "l1_l2_regularizer",
    "l1_regularizer",
    "l2_regularizer",
    "sum_regularizer",
]

Regularizer = Callable[[Any], Any]


def _scaled(norm: Regularizer, scale: Any, scope: str | None, default_name: str) -> Regularizer:
    if isinstance(scale, numbers.Integral) or (isinstance(scale, numbers.Real) and scale < 0):
        raise ValueError(f"scale must be a float of at least 0.0, or a tensor, not {scale!r}.")
    if _is_zero(scale):
        return lambda _: None

    def penalty(weights: Any) -> Any:
        with tf.name_scope(scope, default_name, [weights]) as name:
            factor = tf.convert_to_tensor(scale, weights.dtype.base_dtype, "scale")
            return tf.multiply(factor, norm(weights), name)

    return penalty


def _is_zero(scale: Any) -> bool:
    return isinstance(scale, numbers.Real) and scale == 0


def l1_regularizer(scale: Any, scope: str | None = None) -> Regularizer:
    return _scaled(lambda x: tf.reduce_sum(tf.abs(x)), scale, scope, "l1_regularizer")


def l2_regularizer(scale: Any, scope: str | None = None) -> Regularizer:
    """`scale` times half the sum of squares."""
    return _scaled(tf.nn.l2_loss, scale, scope, "l2_regularizer")


def l1_l2_regularizer(
    scale_l1: Any = 1.0, scale_l2: Any = 1.0, scope: str | None = None
) -> Regularizer:
    scope = scope or "l1_l2_regularizer"
    both = [l1_regularizer(scale_l1), l2_regularizer(scale_l2)]
    if _is_zero(scale_l1):
        return l2_regularizer(scale_l2, scope)
    return l1_regularizer(scale_l1, scope) if _is_zero(scale_l2) else sum_regularizer(both, scope)


def sum_regularizer(regularizer_list: Sequence[Any], scope: str | None = None) -> Any:
    regularizers = [x for x in regularizer_list if x is not None]

    def penalty(weights: Any) -> Any:
        with tf.name_scope(scope, "sum_regularizer", [weights]) as name:
            terms = [term for x in regularizers if (term := x(weights)) is not None]
            return tf.add_n(terms, name) if terms else None

    return penalty if regularizers else None


def apply_regularization(regularizer: Regularizer, weights_list: Any = None) -> Any:
    """The sum of the penalties of the weights, or of WEIGHTS. It joins REGULARIZATION_LOSSES."""
    weights_list = weights_list or tf.get_collection(tf.GraphKeys.WEIGHTS)
    if not weights_list:
        raise ValueError("There are no weights to regularize: the WEIGHTS collection is empty.")
    with tf.name_scope("get_regularization_penalty", values=weights_list) as name:
        terms = [regularizer(weights) for weights in weights_list]
        terms = [tf.constant(0.0) if term is None else term for term in terms]
        if any(term.shape.ndims != 0 for term in terms):
            raise ValueError("The regularizer must return a scalar.")
        total = tf.add_n(terms, name)
    tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, total)
    return total
