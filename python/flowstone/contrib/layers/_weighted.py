"""Layers with weights, then a bias or a normalizer, then an activation."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

import flowstone as tf
from flowstone.contrib.framework._arg_scope import add_arg_scope
from flowstone.contrib.framework._variables import model_variable
from flowstone.contrib.layers._common import (
    channel_count,
    collect_variables,
    finished,
    layers_format,
    model_scope,
    named_layer,
)
from flowstone.contrib.layers.initializers import xavier_initializer
from flowstone.contrib.layers.utils import get_variable_collections
from flowstone.layers._core import ZEROS
from flowstone.layers.utils import normalize_tuple
from flowstone.nn._activations import relu

__all__ = [
    "bias_add",
    "conv1d",
    "conv2d",
    "conv2d_transpose",
    "conv3d",
    "conv3d_transpose",
    "convolution",
    "convolution1d",
    "convolution2d",
    "convolution2d_transpose",
    "convolution3d",
    "convolution3d_transpose",
    "embed_sequence",
    "fully_connected",
    "linear",
    "separable_conv2d",
    "separable_convolution2d",
]

_XAVIER = xavier_initializer()


def _apply(given: Any, default_name: str, layer_class: Any, *args: Any, **options: Any) -> Any:
    """Calls a layer with the arguments `given`, which all functions of this module have."""
    with model_scope(given.scope, default_name, given.inputs, given.reuse) as scope:
        inputs = tf.convert_to_tensor(given.inputs)
        if "depth_multiplier" not in options:
            options["kernel_initializer"] = given.weights_initializer
            options["kernel_regularizer"] = given.weights_regularizer
        layer = layer_class(
            given.num_outputs,
            *args,
            use_bias=not given.normalizer_fn and bool(given.biases_initializer),
            bias_initializer=given.biases_initializer,
            bias_regularizer=given.biases_regularizer,
            trainable=given.trainable,
            name=scope.name,
            _scope=scope,
            _reuse=given.reuse,
            **options,
        )
        outputs = layer(inputs)
        for name in "kernel", "depthwise_kernel", "pointwise_kernel":
            collect_variables(given.variables_collections, weights=getattr(layer, name, None))
        collect_variables(given.variables_collections, biases=layer.bias)
        return _normalized(given, outputs, scope.name)


def _normalized(given: Any, outputs: Any, alias: str) -> Any:
    if given.normalizer_fn is not None:
        outputs = given.normalizer_fn(outputs, **(given.normalizer_params or {}))
    return finished(outputs, given.activation_fn, given.outputs_collections, alias)


def _window(given: Any) -> tuple[Any, ...]:
    return given.kernel_size, given.stride, given.padding, layers_format(given.data_format)


@add_arg_scope
def fully_connected(
    inputs: Any,
    num_outputs: int,
    activation_fn: Any = relu,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Any:
    """A dense layer. A normalizer takes the place of the biases."""
    if not isinstance(num_outputs, numbers.Integral):
        raise ValueError(f"num_outputs must be an integer, not {num_outputs!r}.")
    return _apply(SimpleNamespace(**locals()), "fully_connected", tf.layers.Dense)


def linear(*args: Any, **kwargs: Any) -> Any:
    return fully_connected(*args, **{"activation_fn": None, **kwargs})


def _convolution(spatial: int | None) -> Callable[..., Any]:
    def convolution(
        inputs: Any,
        num_outputs: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: str = "SAME",
        data_format: str | None = None,
        rate: Any = 1,
        activation_fn: Any = relu,
        normalizer_fn: Any = None,
        normalizer_params: Any = None,
        weights_initializer: Any = _XAVIER,
        weights_regularizer: Any = None,
        biases_initializer: Any = ZEROS,
        biases_regularizer: Any = None,
        reuse: Any = None,
        variables_collections: Any = None,
        outputs_collections: Any = None,
        trainable: bool = True,
        scope: Any = None,
    ) -> Any:
        """A convolution layer. A normalizer takes the place of the biases."""
        given = SimpleNamespace(**locals())
        rank = (
            inputs.shape.ndims if isinstance(inputs, tf.Tensor | tf.Variable) else np.ndim(inputs)
        )
        if rank not in ((3, 4, 5) if spatial is None else (spatial + 2,)):
            raise ValueError(f"This convolution cannot take inputs of rank {rank}.")
        return _apply(given, "Conv", getattr(tf.layers, f"Conv{rank - 2}D"), *_window(given), rate)

    return named_layer(f"convolution{spatial}d" if spatial else "convolution", convolution)


convolution = _convolution(None)
conv1d = convolution1d = _convolution(1)
conv2d = convolution2d = _convolution(2)
conv3d = convolution3d = _convolution(3)


def _transposed(spatial: int, layout: str) -> Callable[..., Any]:
    def convolution_transpose(
        inputs: Any,
        num_outputs: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: str = "SAME",
        data_format: str = layout,
        activation_fn: Any = relu,
        normalizer_fn: Any = None,
        normalizer_params: Any = None,
        weights_initializer: Any = _XAVIER,
        weights_regularizer: Any = None,
        biases_initializer: Any = ZEROS,
        biases_regularizer: Any = None,
        reuse: Any = None,
        variables_collections: Any = None,
        outputs_collections: Any = None,
        trainable: bool = True,
        scope: Any = None,
    ) -> Any:
        """A transposed convolution layer. A normalizer takes the place of the biases."""
        given = SimpleNamespace(**locals())
        layer_class = getattr(tf.layers, f"Conv{spatial}DTranspose")
        return _apply(given, f"Conv{spatial}d_transpose", layer_class, *_window(given))

    return named_layer(f"convolution{spatial}d_transpose", convolution_transpose)


conv2d_transpose = convolution2d_transpose = _transposed(2, "NHWC")
conv3d_transpose = convolution3d_transpose = _transposed(3, "NDHWC")


@add_arg_scope
def separable_convolution2d(
    inputs: Any,
    num_outputs: int | None,
    kernel_size: Any,
    depth_multiplier: int = 1,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str = "NHWC",
    rate: Any = 1,
    activation_fn: Any = relu,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    pointwise_initializer: Any = None,
    weights_regularizer: Any = None,
    biases_initializer: Any = ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Any:
    """A separable convolution layer or, if `num_outputs` is None, its depthwise half."""
    given = SimpleNamespace(**locals())
    if num_outputs is None:
        return _depthwise(given)
    return _apply(
        given,
        "SeparableConv2d",
        tf.layers.SeparableConv2D,
        *_window(given),
        rate,
        depth_multiplier=depth_multiplier,
        depthwise_initializer=weights_initializer,
        pointwise_initializer=pointwise_initializer or weights_initializer,
        depthwise_regularizer=weights_regularizer,
        pointwise_regularizer=weights_regularizer,
    )


separable_conv2d = separable_convolution2d


def _depthwise(given: Any) -> Any:
    def variable(name: str, role: str, shape: list[Any]) -> Any:
        return model_variable(
            name,
            shape=shape,
            dtype=inputs.dtype.base_dtype,
            initializer=getattr(given, f"{role}_initializer"),
            regularizer=getattr(given, f"{role}_regularizer"),
            trainable=given.trainable,
            collections=get_variable_collections(given.variables_collections, role),
        )

    with model_scope(given.scope, "SeparableConv2d", given.inputs, given.reuse) as scope:
        inputs, layout = tf.convert_to_tensor(given.inputs), given.data_format
        channels, copies = channel_count(inputs, layout), given.depth_multiplier
        size, stride, rate = (
            normalize_tuple(getattr(given, name), 2, name)
            for name in ("kernel_size", "stride", "rate")
        )
        weights = variable("depthwise_weights", "weights", [*size, channels, copies])
        strides = [1, 1, *stride] if layout == "NCHW" else [1, *stride, 1]
        outputs = tf.nn.depthwise_conv2d(
            inputs, weights, strides, given.padding, rate, data_format=layout
        )
        if given.normalizer_fn is None and given.biases_initializer is not None:
            biases = variable("biases", "biases", [channels * copies])
            outputs = tf.nn.bias_add(outputs, biases, layout)
        return _normalized(given, outputs, scope.name)


@add_arg_scope
def bias_add(
    inputs: Any,
    activation_fn: Any = None,
    initializer: Any = ZEROS,
    regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> Any:
    """Adds a learned bias to each channel."""
    with tf.variable_scope(scope, "BiasAdd", [inputs], reuse=reuse) as opened:
        inputs = tf.convert_to_tensor(inputs)
        shape, dtype = [channel_count(inputs, data_format)], inputs.dtype.base_dtype
        keys = get_variable_collections(variables_collections, "biases")
        biases = model_variable(
            "biases",
            shape,
            dtype=dtype,
            initializer=initializer,
            regularizer=regularizer,
            trainable=trainable,
            collections=keys,
        )
        outputs = tf.nn.bias_add(inputs, biases, data_format)
        return finished(outputs, activation_fn, outputs_collections, opened.name)


def embed_sequence(
    ids: Any,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> Any:
    """Looks `ids` up in a learned table. `unique` only saves traffic between machines."""
    if not reuse and not (vocab_size and embed_dim):
        raise ValueError("vocab_size and embed_dim are needed unless the table is reused.")
    with tf.variable_scope(scope, "EmbedSequence", [ids], reuse=reuse):
        table = model_variable(
            "embeddings",
            [vocab_size, embed_dim],
            initializer=initializer,
            regularizer=regularizer,
            trainable=trainable,
        )
        return tf.nn.embedding_lookup(table, ids)
