"""A training op from a loss, in one call."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import flowstone as tf
from flowstone._framework.control_flow import with_dependencies
from flowstone.contrib.training._train_op import Pairs, dense_part, multiply_gradients

__all__ = ["OPTIMIZER_CLS_NAMES", "OPTIMIZER_SUMMARIES", "optimize_loss"]

OPTIMIZER_CLS_NAMES = {
    "Adagrad": tf.train.AdagradOptimizer,
    "Adam": tf.train.AdamOptimizer,
    "Ftrl": tf.train.FtrlOptimizer,
    "Momentum": functools.partial(tf.train.MomentumOptimizer, momentum=0.9),
    "RMSProp": tf.train.RMSPropOptimizer,
    "SGD": tf.train.GradientDescentOptimizer,
}
OPTIMIZER_SUMMARIES = [
    "learning_rate",
    "loss",
    "gradients",
    "gradient_norm",
    "global_gradient_norm",
]


def optimize_loss(
    loss: Any,
    global_step: Any,
    learning_rate: Any,
    optimizer: Any,
    gradient_noise_scale: Any = None,
    gradient_multipliers: Any = None,
    clip_gradients: Any = None,
    learning_rate_decay_fn: Any = None,
    update_ops: Any = None,
    variables: Any = None,
    name: str | None = None,
    summaries: Sequence[str] | None = None,
    colocate_gradients_with_ops: bool = False,
    increment_global_step: bool = True,
) -> Any:
    """The loss as a tensor that also takes a training step.

    `optimizer` is a name, an Optimizer, or what makes one from the learning rate. `clip_gradients`
    is a global norm, or a function of the (gradient, variable) pairs.
    """
    loss = tf.convert_to_tensor(loss)
    loss.shape.assert_is_compatible_with([])
    global_step = tf.train.get_global_step() if global_step is None else global_step
    wanted = (
        {"loss", "learning_rate", "global_gradient_norm"} if summaries is None else {*summaries}
    )
    if unknown := wanted.difference(OPTIMIZER_SUMMARIES):
        raise ValueError(f"summaries must be among {OPTIMIZER_SUMMARIES}, not {sorted(unknown)}.")
    with tf.variable_scope(name, "OptimizeLoss", [loss]):
        updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS) if update_ops is None else update_ops
        if updates:
            loss = with_dependencies(list(updates), loss)
        rate = _rate(learning_rate)
        if rate is not None and learning_rate_decay_fn is not None:
            if global_step is None:
                raise ValueError("learning_rate_decay_fn needs a global step.")
            rate = learning_rate_decay_fn(rate, global_step)
            if "learning_rate" in wanted:
                tf.summary.scalar("learning_rate", rate)
        optimizer = _optimizer(optimizer, rate)
        pairs = optimizer.compute_gradients(
            loss, variables, colocate_gradients_with_ops=colocate_gradients_with_ops
        )
        if gradient_noise_scale is not None:
            pairs = [(_noisy(gradient, gradient_noise_scale), x) for gradient, x in pairs]
        if gradient_multipliers is not None:
            pairs = multiply_gradients(pairs, gradient_multipliers)
        shows_norm = wanted & {"global_gradient_norm", "gradient_norm"}
        if shows_norm:
            tf.summary.scalar("global_norm/gradient_norm", tf.global_norm([g for g, _ in pairs]))
        pairs = _clipped(pairs, clip_gradients)
        if "loss" in wanted:
            tf.summary.scalar("loss", loss)
        _summarize(pairs, wanted)
        if shows_norm and clip_gradients is not None:
            norm = tf.global_norm([gradient for gradient, _ in pairs])
            tf.summary.scalar("global_norm/clipped_gradient_norm", norm)
        step = optimizer.apply_gradients(
            pairs, global_step if increment_global_step else None, "train"
        )
        return with_dependencies([step], loss)


def _rate(given: Any) -> Any:
    if given is None or (isinstance(given, tf.Tensor | tf.Variable) and given.shape.ndims == 0):
        return given
    if not isinstance(given, float) or given < 0:
        raise ValueError(f"learning_rate must be a positive float or a scalar tensor: {given!r}")
    initializer = tf.constant_initializer(given)
    return tf.get_variable("learning_rate", [], initializer=initializer, trainable=False)


def _optimizer(given: Any, rate: Any) -> Any:
    if rate is None and isinstance(given, str | type):
        raise ValueError(f"The optimizer {given} needs a learning rate.")
    made = OPTIMIZER_CLS_NAMES.get(given) if isinstance(given, str) else given
    if callable(made):
        made = made() if rate is None else made(rate)
    if not isinstance(made, tf.train.Optimizer):
        raise ValueError(f"{given!r} is no optimizer, nor one of {list(OPTIMIZER_CLS_NAMES)}.")
    return made


def _noisy(gradient: Any, scale: Any) -> Any:
    if gradient is None:
        return None
    dense = tf.convert_to_tensor(gradient)
    return dense + tf.truncated_normal(tf.shape(dense), dtype=dense.dtype) * scale


def _clipped(pairs: Pairs, clip: Any) -> Any:
    if clip is None or callable(clip):
        return pairs if clip is None else clip(pairs)
    if not isinstance(clip, float):
        raise ValueError(f"clip_gradients must be a float or a function, not {clip!r}.")
    gradients, variables = zip(*pairs, strict=True)
    return list(zip(tf.clip_by_global_norm(gradients, clip)[0], variables, strict=True))


def _summarize(pairs: Pairs, wanted: set[str]) -> None:
    for gradient, variable in pairs:
        if gradient is not None:
            values, tag = dense_part(gradient), variable.name.replace(":", "_")
            if "gradients" in wanted:
                tf.summary.histogram(f"gradients/{tag}", values)
            if "gradient_norm" in wanted:
                tf.summary.scalar(f"gradient_norm/{tag}", tf.global_norm([values]))
