"""Training ops whose value is the loss."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import flowstone as tf
from flowstone._framework.control_flow import with_dependencies

__all__ = [
    "add_gradients_summaries",
    "clip_gradient_norms",
    "clip_gradient_norms_fn",
    "create_train_op",
    "multiply_gradients",
]

Pairs = list[tuple[Any, Any]]  # of a gradient, or None, and its variable

DEFAULT = 0  # For arguments where None means "without".


def is_default(argument: Any) -> bool:
    return isinstance(argument, int) and argument == DEFAULT


def dense_part(gradient: Any) -> Any:
    return gradient.values if isinstance(gradient, tf.IndexedSlices) else gradient


def _with_values(gradient: Any, values: Any) -> Any:
    if isinstance(gradient, tf.IndexedSlices):
        return tf.IndexedSlices(values, gradient.indices, gradient.dense_shape)
    return values


def clip_gradient_norms(gradients_to_variables: Pairs, max_norm: Any) -> Pairs:
    """Clips each gradient by its own norm."""
    return [
        (None if g is None else _with_values(g, tf.clip_by_norm(dense_part(g), max_norm)), variable)
        for g, variable in gradients_to_variables
    ]


def clip_gradient_norms_fn(max_norm: Any) -> Callable[[Pairs], Pairs]:
    return lambda pairs: clip_gradient_norms(pairs, max_norm)


def multiply_gradients(grads_and_vars: Pairs, gradient_multipliers: Mapping[Any, Any]) -> Pairs:
    """`gradient_multipliers` has factors for variables, or for their names."""
    pairs = []
    for gradient, variable in grads_and_vars:
        keys = (variable, variable.op.name, variable.name)
        factor = next((gradient_multipliers[k] for k in keys if k in gradient_multipliers), None)
        if factor is not None and gradient is not None:
            values = dense_part(gradient)
            gradient = _with_values(gradient, values * tf.cast(factor, values.dtype))
        pairs.append((gradient, variable))
    return pairs


def add_gradients_summaries(grads_and_vars: Pairs) -> list[Any]:
    summaries = []
    for gradient, variable in grads_and_vars:
        if gradient is not None:
            values, tag = dense_part(gradient), f"{variable.op.name}_gradient"
            summaries.append(tf.summary.histogram(tag, values))
            summaries.append(tf.summary.scalar(f"{tag}_norm", tf.global_norm([values])))
    return summaries


def create_train_op(
    total_loss: Any,
    optimizer: Any,
    global_step: Any = DEFAULT,
    update_ops: Any = None,
    variables_to_train: Any = None,
    transform_grads_fn: Callable[[Pairs], Pairs] | None = None,
    summarize_gradients: bool = False,
    gate_gradients: int = 1,
    aggregation_method: Any = None,
    colocate_gradients_with_ops: bool = False,
    check_numerics: bool = True,
) -> Any:
    """The loss as a tensor that also runs `update_ops`, by default UPDATE_OPS, and takes a step."""
    if is_default(global_step):
        global_step = tf.train.get_or_create_global_step()
    updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS) if update_ops is None else update_ops
    if updates:
        with tf.control_dependencies(list(updates)):
            barrier = tf.no_op("update_barrier")
        total_loss = with_dependencies([barrier], total_loss)
    pairs = optimizer.compute_gradients(
        total_loss,
        variables_to_train,
        gate_gradients=gate_gradients,
        aggregation_method=aggregation_method,
        colocate_gradients_with_ops=colocate_gradients_with_ops,
    )
    if transform_grads_fn:
        pairs = transform_grads_fn(pairs)
    if summarize_gradients:
        with tf.name_scope("summarize_grads"):
            add_gradients_summaries(pairs)
    step = optimizer.apply_gradients(pairs, global_step=global_step)
    with tf.name_scope("train_op"):
        if check_numerics:
            total_loss = tf.check_numerics(total_loss, "The loss is not finite")
        train_op = with_dependencies([step], total_loss)
    tf.add_to_collection(tf.GraphKeys.TRAIN_OP, train_op)
    return train_op
