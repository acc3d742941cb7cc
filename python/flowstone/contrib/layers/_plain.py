"""Layers without variables, and ways to chain layers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import flowstone as tf
from flowstone.contrib.framework._arg_scope import add_arg_scope
from flowstone.contrib.layers._common import layers_format, named_layer
from flowstone.contrib.layers.utils import collect_named_outputs, last_dimension

__all__ = [
    "avg_pool2d",
    "avg_pool3d",
    "dropout",
    "flatten",
    "max_pool2d",
    "max_pool3d",
    "maxout",
    "one_hot_encoding",
    "repeat",
    "softmax",
    "stack",
]


def _pool(name: str, layer_class: Any, default_name: str, layout: str) -> Callable[..., Any]:
    def pool(
        inputs: Any,
        kernel_size: Any,
        stride: Any = 2,
        padding: str = "VALID",
        data_format: str = layout,
        outputs_collections: Any = None,
        scope: str | None = None,
    ) -> Any:
        with tf.name_scope(scope, default_name, [inputs]) as opened:
            inputs = tf.convert_to_tensor(inputs)
            layer = layer_class(
                kernel_size, stride, padding, layers_format(data_format), _scope=opened
            )
            return collect_named_outputs(outputs_collections, opened, layer(inputs))

    return named_layer(name, pool)


avg_pool2d = _pool("avg_pool2d", tf.layers.AveragePooling2D, "AvgPool2D", "NHWC")
avg_pool3d = _pool("avg_pool3d", tf.layers.AveragePooling3D, "AvgPool3D", "NDHWC")
max_pool2d = _pool("max_pool2d", tf.layers.MaxPooling2D, "MaxPool2D", "NHWC")
max_pool3d = _pool("max_pool3d", tf.layers.MaxPooling3D, "MaxPool3D", "NDHWC")


@add_arg_scope
def dropout(
    inputs: Any,
    keep_prob: Any = 0.5,
    noise_shape: Any = None,
    is_training: Any = True,
    outputs_collections: Any = None,
    scope: Any = None,
    seed: int | None = None,
) -> Any:
    with tf.variable_scope(scope, "Dropout", [inputs]) as opened:
        inputs = tf.convert_to_tensor(inputs)
        layer = tf.layers.Dropout(1 - keep_prob, noise_shape, seed, opened.name, _scope=opened)
        outputs = layer(inputs, training=is_training)
        return collect_named_outputs(outputs_collections, opened.name, outputs)


@add_arg_scope
def flatten(inputs: Any, outputs_collections: Any = None, scope: str | None = None) -> Any:
    with tf.name_scope(scope, "Flatten", [inputs]) as name:
        outputs = tf.layers.flatten(tf.convert_to_tensor(inputs))
        return collect_named_outputs(outputs_collections, name, outputs)


@add_arg_scope
def one_hot_encoding(
    labels: Any,
    num_classes: Any,
    on_value: Any = 1.0,
    off_value: Any = 0.0,
    outputs_collections: Any = None,
    scope: str | None = None,
) -> Any:
    with tf.name_scope(scope, "OneHotEncoding", [labels, num_classes]) as name:
        labels = tf.convert_to_tensor(labels)
        if labels.dtype == tf.int32:
            labels = tf.cast(labels, tf.int64, "ToInt64")
        outputs = tf.one_hot(labels, num_classes, on_value, off_value)
        return collect_named_outputs(outputs_collections, name, outputs)


@add_arg_scope
def softmax(logits: Any, scope: Any = None) -> Any:
    with tf.variable_scope(scope, "softmax", [logits]):
        rows = tf.reshape(logits, [-1, last_dimension(logits.shape, min_rank=2)])
        outputs = tf.reshape(tf.nn.softmax(rows), tf.shape(logits))
        outputs.set_shape(logits.shape)
        return outputs


@add_arg_scope
def maxout(inputs: Any, num_units: int, axis: int = -1, scope: Any = None) -> Any:
    """The maximum within each of `num_units` runs along `axis`."""
    with tf.variable_scope(scope, "MaxOut", [inputs]):
        inputs = tf.convert_to_tensor(inputs)
        sizes = inputs.shape.as_list()
        if sizes[axis] is None or sizes[axis] % num_units:
            raise ValueError(f"Axis {axis} of {inputs.shape} is no multiple of {num_units}.")
        run, sizes[axis] = sizes[axis] // num_units, num_units
        sizes = [tf.shape(inputs)[i] if size is None else size for i, size in enumerate(sizes)]
        return tf.reduce_max(tf.reshape(inputs, [*sizes, run]), -1)


def _chain(
    default_name: str, inputs: Any, layer: Any, steps: Iterable[Any], kwargs: dict[str, Any]
) -> Any:
    scope = kwargs.pop("scope", None)
    with tf.variable_scope(scope, default_name, [inputs]):
        outputs = tf.convert_to_tensor(inputs)
        stem = scope or getattr(getattr(layer, "func", layer), "__name__", default_name.lower())
        for number, args in enumerate(steps, 1):
            outputs = layer(outputs, *args, **kwargs, scope=f"{stem}_{number}")
        return outputs


def repeat(inputs: Any, repetitions: int, layer: Any, *args: Any, **kwargs: Any) -> Any:
    """Applies `layer` again and again, in the scopes "scope/scope_1", "scope/scope_2", ..."""
    return _chain("Repeat", inputs, layer, [args] * repetitions, kwargs)


def stack(inputs: Any, layer: Any, stack_args: Any, **kwargs: Any) -> Any:
    """Like `repeat`, with other positional arguments each time."""
    if not isinstance(stack_args, list | tuple):
        raise ValueError(f"stack_args must be a list or a tuple, not {stack_args!r}.")
    steps = [args if isinstance(args, list | tuple) else [args] for args in stack_args]
    return _chain("Stack", inputs, layer, steps, kwargs)
