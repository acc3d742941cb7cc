"""Batch normalization that can also update its averages in place, or in any collection."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import flowstone as tf
from flowstone._framework.collections import GraphKeys
from flowstone.contrib.framework._arg_scope import add_arg_scope
from flowstone.contrib.framework._variables import model_variable
from flowstone.contrib.layers._common import channel_count, collect_variables, finished, model_scope
from flowstone.contrib.layers.utils import get_variable_collections
from flowstone.layers._batch_norm import ONES, BatchNormalization, fused_batch_norm, refuse
from flowstone.layers._core import ZEROS
from flowstone.layers.utils import constant_value, smart_cond
from flowstone.train._moving_average import assign_moving_average

__all__ = ["batch_norm"]

_INITIALIZERS = {"moving_mean": ZEROS, "moving_variance": ONES, "beta": ZEROS, "gamma": ONES}


@add_arg_scope
def batch_norm(
    inputs: Any,
    decay: Any = 0.999,
    center: bool = True,
    scale: bool = False,
    epsilon: float = 0.001,
    activation_fn: Any = None,
    param_initializers: Any = None,
    param_regularizers: Any = None,
    updates_collections: Any = GraphKeys.UPDATE_OPS,
    is_training: Any = True,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    batch_weights: Any = None,
    fused: bool | None = None,
    data_format: str = "NHWC",
    zero_debias_moving_mean: bool = False,
    scope: Any = None,
    renorm: bool = False,
    renorm_clipping: Any = None,
    renorm_decay: float = 0.99,
    adjustment: Any = None,
) -> Any:
    """With `updates_collections=None`, computing the result also updates the moving averages."""
    given = SimpleNamespace(**locals())
    refuse(renorm=renorm, adjustment=adjustment, batch_weights=batch_weights)
    if data_format not in ("NHWC", "NCHW"):
        raise ValueError(f"data_format must be NHWC or NCHW, not {data_format!r}.")
    given.param_initializers = _INITIALIZERS | (param_initializers or {})
    given.param_regularizers = param_regularizers or {}
    inputs = tf.convert_to_tensor(inputs)
    rank = inputs.shape.ndims
    fuses = fused is not False and rank in (2, 4) and inputs.dtype.base_dtype != tf.float64
    is_plain = updates_collections == GraphKeys.UPDATE_OPS and not zero_debias_moving_mean
    is_by_layer = is_plain and not (fuses and rank == 2)
    # The other forms name their own model variables, which a debiased mean's helpers are not.
    own_scope = (
        model_scope(scope, "BatchNorm", inputs, reuse, names={})
        if is_by_layer
        else tf.variable_scope(scope, "BatchNorm", [inputs], reuse=reuse)
    )
    with own_scope as opened:
        if is_by_layer:
            outputs = _by_layer(given, inputs, opened)
        else:
            outputs = (_fused if fuses else _unfused)(given, inputs)
        outputs.set_shape(inputs.shape)
        return finished(outputs, activation_fn, outputs_collections, opened.name)


def _by_layer(given: Any, inputs: Any, scope: Any) -> Any:
    layer = BatchNormalization(
        1 if given.data_format == "NCHW" else -1,
        given.decay,
        given.epsilon,
        given.center,
        given.scale,
        **{f"{name}_initializer": given.param_initializers[name] for name in _INITIALIZERS},
        beta_regularizer=given.param_regularizers.get("beta"),
        gamma_regularizer=given.param_regularizers.get("gamma"),
        fused=given.fused,
        trainable=given.trainable,
        name=scope.name,
        _scope=scope,
        _reuse=given.reuse,
    )
    outputs = layer(inputs, training=given.is_training)
    collect_variables(given.variables_collections, **{x: getattr(layer, x) for x in _INITIALIZERS})
    return outputs


def _variables(given: Any, inputs: Any, is_fused: bool) -> tuple[Any, Any, list[Any]]:
    """The offset, the scale and the two moving averages."""
    shape = [channel_count(inputs, given.data_format)]
    dtype = tf.float32 if is_fused else inputs.dtype.base_dtype

    def variable(name: str, trainable: bool) -> Any:
        return model_variable(
            name,
            shape=shape,
            dtype=dtype,
            initializer=given.param_initializers[name],
            # TensorFlow's unfused form has no penalties, and training must take the same course.
            regularizer=given.param_regularizers.get(name) if is_fused else None,
            trainable=trainable,
            collections=get_variable_collections(given.variables_collections, name),
        )

    def parameter(name: str, is_learned: bool, neutral: float) -> Any:
        if is_learned:
            return variable(name, given.trainable)
        return tf.constant(neutral, dtype, shape) if is_fused else None

    offset, scale = parameter("beta", given.center, 0.0), parameter("gamma", given.scale, 1.0)
    with tf.variable_scope(tf.get_variable_scope()) as whole:
        whole.set_partitioner(None)
        return offset, scale, [variable(name, False) for name in ("moving_mean", "moving_variance")]


def _updates(given: Any, averages: list[Any], moments: Any) -> list[Any]:
    debias = given.zero_debias_moving_mean, False
    return list(map(assign_moving_average, averages, moments, [given.decay] * 2, debias))


def _after_updates(given: Any, averages: list[Any], moments: Any, values: Any) -> list[Any]:
    with tf.control_dependencies(_updates(given, averages, moments)):
        return [tf.identity(value) for value in values]


def _collect_updates(given: Any, averages: list[Any], moments: Any) -> None:
    for op in smart_cond(
        given.is_training, lambda: _updates(given, averages, moments), lambda: averages
    ):
        tf.add_to_collections(given.updates_collections, op)


def _fused(given: Any, inputs: Any) -> Any:
    images, layout, training = inputs, given.data_format, given.is_training
    if inputs.shape.ndims == 2:
        channels = channel_count(inputs, layout)
        images = tf.reshape(
            inputs, [-1, channels, 1, 1] if layout == "NCHW" else [-1, 1, 1, channels]
        )
    offset, scale, averages = _variables(given, images, is_fused=True)
    normalized, *moments = fused_batch_norm(
        images, scale, offset, averages, given.epsilon, layout, training
    )
    outputs = normalized
    if given.updates_collections is None:
        if constant_value(training) is not False:
            outputs = smart_cond(
                training,
                lambda: _after_updates(given, averages, moments, [normalized])[0],
                lambda: normalized,
            )
    elif constant_value(training) is not False:
        _collect_updates(given, averages, moments)
    return outputs if images is inputs else tf.reshape(outputs, tf.shape(inputs))


def _unfused(given: Any, inputs: Any) -> Any:
    offset, scale, averages = _variables(given, inputs, is_fused=False)
    rank, first, training = inputs.shape.ndims, given.data_format == "NCHW", given.is_training
    chosen = averages
    if constant_value(training) is not False:
        axes = [0, *range(2, rank)] if first else list(range(rank - 1))
        moments = list(tf.nn.moments(inputs, axes, keep_dims=first))
        if first:
            moments = [tf.reshape(moment, [-1]) for moment in moments]
        if given.updates_collections is None:
            chosen = smart_cond(
                training,
                lambda: _after_updates(given, averages, moments, moments),
                lambda: averages,
            )
        else:
            _collect_updates(given, averages, moments)
            chosen = smart_cond(training, lambda: moments, lambda: averages)
    operands = [*chosen, offset, scale]
    if first:
        shape = [1, channel_count(inputs, "NCHW"), *[1] * (rank - 2)]
        operands = [None if x is None else tf.reshape(x, shape) for x in operands]
    return tf.nn.batch_normalization(inputs, *operands, given.epsilon)
