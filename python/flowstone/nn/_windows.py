"""Convolutions over one and two axes."""

from collections.abc import Collection
from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._ops.keywords import renamed

__all__ = [
    "conv1d",
    "conv2d",
    "conv2d_backprop_filter",
    "conv2d_backprop_input",
    "conv2d_transpose",
]

_ONES = (1, 1, 1, 1)


def for_each_axis(name: str, value: Any, data_format: str | None, spatial: int = 2) -> list[Any]:
    """From one number, or from one for each spatial axis, to one for each axis of an image."""
    numbers = list(value) if isinstance(value, Collection) else [1 if value is None else value]
    if len(numbers) == spatial + 2:
        return numbers
    if len(numbers) == 1:
        numbers *= spatial
    if len(numbers) != spatial:
        raise ValueError(f"{name} must have 1, {spatial} or {spatial + 2} numbers, but is {value}")
    return [1, 1, *numbers] if (data_format or "").startswith("NC") else [1, *numbers, 1]


def _convolution_attrs(
    strides: Any,
    padding: Any,
    use_cudnn_on_gpu: bool | None,
    data_format: str | None,
    dilations: Any,
) -> dict[str, Any]:
    explicit = []
    if isinstance(padding, list | tuple):
        if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in padding):
            raise ValueError(f"A list as padding must have a pair for each axis, but is {padding}")
        explicit = [amount for pair in padding for amount in pair]
        padding = "EXPLICIT"
    return {
        "strides": for_each_axis("strides", strides, data_format),
        "use_cudnn_on_gpu": use_cudnn_on_gpu,
        "padding": padding,
        "explicit_paddings": explicit,
        "data_format": data_format,
        "dilations": for_each_axis("dilations", dilations, data_format),
    }


def conv2d(
    input: TensorLike,
    filter: TensorLike = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = _ONES,
    name: str | None = None,
    filters: TensorLike = None,
) -> Tensor:
    """Correlates images with a filter of [height, width, channels in, channels out].

    `padding` is "SAME", "VALID", or a pair of amounts for each of the four axes.
    """
    attrs = _convolution_attrs(strides, padding, use_cudnn_on_gpu, data_format, dilations)
    return raw.Conv2D(input, renamed("filters", filters, "filter", filter), name=name, **attrs)


def conv2d_backprop_input(
    input_sizes: TensorLike,
    filter: TensorLike = None,
    out_backprop: TensorLike = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = _ONES,
    name: str | None = None,
    filters: TensorLike = None,
) -> Tensor:
    """The gradient of `conv2d` with respect to its input."""
    attrs = _convolution_attrs(strides, padding, use_cudnn_on_gpu, data_format, dilations)
    filter = renamed("filters", filters, "filter", filter)
    return raw.Conv2DBackpropInput(input_sizes, filter, out_backprop, name=name, **attrs)


def conv2d_backprop_filter(
    input: TensorLike,
    filter_sizes: TensorLike,
    out_backprop: TensorLike,
    strides: Any,
    padding: Any,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = _ONES,
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv2d` with respect to its filter."""
    attrs = _convolution_attrs(strides, padding, use_cudnn_on_gpu, data_format, dilations)
    return raw.Conv2DBackpropFilter(input, filter_sizes, out_backprop, name=name, **attrs)


def conv2d_transpose(
    value: TensorLike = None,
    filter: TensorLike = None,
    output_shape: TensorLike = None,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: str = "NHWC",
    name: str | None = None,
    input: TensorLike = None,
    filters: TensorLike = None,
    dilations: Any = None,
) -> Tensor:
    """The transpose of the `conv2d` that takes images of `output_shape` to the shape of `value`."""
    value = renamed("input", input, "value", value)
    filter = renamed("filters", filters, "filter", filter)
    with name_scope(name, "conv2d_transpose", [value, filter, output_shape]) as scope:
        return conv2d_backprop_input(
            output_shape, filter, value, strides, padding, True, data_format, dilations, scope
        )


def conv1d(
    value: TensorLike = None,
    filters: TensorLike = None,
    stride: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool | None = None,
    data_format: str | None = None,
    name: str | None = None,
    input: TensorLike = None,
    dilations: Any = None,
) -> Tensor:
    """Correlates sequences with a filter of [width, channels in, channels out]."""
    value = renamed("input", input, "value", value)
    if data_format not in (None, "NWC", "NHWC", "NCW", "NCHW"):
        raise ValueError(f"data_format must be NWC or NCW, not {data_format!r}")
    layout, height = ("NCHW", 2) if data_format in ("NCW", "NCHW") else ("NHWC", 1)
    strides = for_each_axis("stride", stride, layout, spatial=1)
    dilations = for_each_axis("dilations", dilations, layout, spatial=1)
    strides.insert(height, 1)
    dilations.insert(height, 1)
    attrs = _convolution_attrs(strides, padding, use_cudnn_on_gpu, layout, dilations)
    with name_scope(name, "conv1d", [value, filters]) as scope:
        images = raw.Conv2D(
            tf.expand_dims(value, height), tf.expand_dims(filters, 0), name=scope, **attrs
        )
        return tf.squeeze(images, [height])
