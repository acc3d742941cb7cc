"""Normalizations of each example by its own moments."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import flowstone as tf
from flowstone.contrib.framework._arg_scope import add_arg_scope
from flowstone.contrib.framework._variables import model_variable
from flowstone.contrib.layers._common import channel_count, finished
from flowstone.contrib.layers.utils import get_variable_collections
from flowstone.layers._batch_norm import ONES
from flowstone.layers._core import ZEROS

__all__ = ["group_norm", "instance_norm", "layer_norm", "unit_norm"]


def _offset_and_scale(given: Any, inputs: Any, shape: Any, spread: Any = None) -> list[Any]:
    """beta and gamma, reshaped to `spread`, or None for one that is not wanted."""

    def parameter(name: str, default: Any) -> Any:
        variable = model_variable(
            name,
            shape=shape,
            dtype=inputs.dtype.base_dtype,
            initializer=(getattr(given, "param_initializers", None) or {}).get(name, default),
            trainable=given.trainable,
            collections=get_variable_collections(given.variables_collections, name),
        )
        return variable if spread is None else tf.reshape(variable, spread)

    return [
        parameter("beta", ZEROS) if given.center else None,
        parameter("gamma", ONES) if given.scale else None,
    ]


@add_arg_scope
def layer_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    activation_fn: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    begin_norm_axis: int = 1,
    begin_params_axis: int = -1,
    scope: Any = None,
) -> Any:
    """Normalizes over the axes from `begin_norm_axis` on (Ba et al., 2016)."""
    given = SimpleNamespace(**locals())
    with tf.variable_scope(scope, "LayerNorm", [inputs], reuse=reuse) as opened:
        inputs = tf.convert_to_tensor(inputs)
        rank = inputs.shape.ndims or 0
        if max(begin_norm_axis, begin_params_axis) >= rank or begin_norm_axis < -rank:
            raise ValueError(
                f"begin_norm_axis {begin_norm_axis} and begin_params_axis {begin_params_axis} "
                f"must be axes of {inputs.shape}."
            )
        parameters = _offset_and_scale(given, inputs, inputs.shape[begin_params_axis:])
        moments = tf.nn.moments(inputs, list(range(rank))[begin_norm_axis:], keep_dims=True)
        epsilon = 1e-3 if inputs.dtype.base_dtype == tf.float16 else 1e-12
        outputs = tf.nn.batch_normalization(inputs, *moments, *parameters, epsilon)
        outputs.set_shape(inputs.shape)
        return finished(outputs, activation_fn, outputs_collections, opened.name)


@add_arg_scope
def instance_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Any = None,
    param_initializers: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> Any:
    """Normalizes each channel of each example (Ulyanov et al., 2016)."""
    given = SimpleNamespace(**locals())
    inputs = tf.convert_to_tensor(inputs)
    channels, first = channel_count(inputs, data_format), data_format.startswith("NC")
    axes = list(range(1 + first, inputs.shape.ndims - 1 + first))
    with tf.variable_scope(scope, "InstanceNorm", [inputs], reuse=reuse) as opened:
        spread = [1, channels, *[1] * len(axes)] if first else None
        parameters = _offset_and_scale(given, inputs, [channels], spread)
        moments = tf.nn.moments(inputs, axes, keep_dims=True)
        outputs = tf.nn.batch_normalization(inputs, *moments, *parameters, epsilon, "instancenorm")
        return finished(outputs, activation_fn, outputs_collections, opened.name)


@add_arg_scope
def group_norm(
    inputs: Any,
    groups: int = 32,
    channels_axis: int = -1,
    reduction_axes: Sequence[int] = (-3, -2),
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Any = None,
    param_initializers: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
    mean_close_to_zero: bool = False,
) -> Any:
    """Normalizes each group of channels (Wu and He, 2018).

    `mean_close_to_zero` permits a less accurate variance, which is never used.
    """
    given = SimpleNamespace(**locals())
    inputs = tf.convert_to_tensor(inputs)
    sizes = inputs.shape.as_list()
    rank = len(sizes)
    axis, *others = (x % rank for x in (channels_axis, *reduction_axes) if -rank <= x < rank)
    if len(others) != len(reduction_axes) or axis in others:
        raise ValueError(f"channels_axis and reduction_axes must be distinct axes of {sizes}.")
    if (channels := sizes[axis]) is None or channels % groups:
        raise ValueError(f"{channels} channels cannot form {groups} groups.")
    split, shape = [groups, channels // groups], tf.shape(inputs)
    sizes = [shape[i] if size is None else size for i, size in enumerate(sizes)]
    grouped = tf.reshape(inputs, [*sizes[:axis], *split, *sizes[axis + 1 :]])
    with tf.variable_scope(scope, "GroupNorm", [inputs], reuse=reuse) as opened:
        spread = [*[1] * axis, *split, *[1] * (rank - axis - 1)]
        beta, gamma = _offset_and_scale(given, inputs, [channels], spread)
        axes = [axis + 1, *(x + (x > axis) for x in others)]
        mean, variance = tf.nn.moments(grouped, axes, keep_dims=True)
        gain = tf.rsqrt(variance + epsilon)
        offset = -mean * gain
        if gamma is not None:
            gain, offset = gain * gamma, offset * gamma
        if beta is not None:
            offset += beta
        outputs = tf.reshape(grouped * gain + offset, sizes)
        return finished(outputs, activation_fn, outputs_collections, opened.name)


@add_arg_scope
def unit_norm(inputs: Any, dim: int, epsilon: float = 1e-7, scope: Any = None) -> Any:
    """Scales the vectors along `dim` to length 1."""
    with tf.variable_scope(scope, "UnitNorm", [inputs]):
        return inputs / tf.sqrt(epsilon + tf.reduce_sum(tf.square(inputs), dim, keepdims=True))
