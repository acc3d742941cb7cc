"""Depthwise and separable convolutions, and those over any number of axes."""

from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike, constant_value, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._ops.blocks import depth_to_space, space_to_batch, space_to_depth
from flowstone._ops.keywords import renamed
from flowstone.nn._dilated import layout_for, spatial_axes, strides_and_rates, with_space_to_batch
from flowstone.nn._windows import (
    conv1d,
    conv2d,
    conv2d_backprop_input,
    conv2d_transpose,
    for_each_axis,
)

__all__ = [
    "atrous_conv2d",
    "conv1d_transpose",
    "conv3d",
    "conv3d_backprop_filter",
    "conv3d_backprop_filter_v2",
    "conv3d_transpose",
    "conv_transpose",
    "convolution",
    "depth_to_space",
    "depthwise_conv2d",
    "depthwise_conv2d_backprop_filter",
    "depthwise_conv2d_backprop_input",
    "depthwise_conv2d_native",
    "depthwise_conv2d_native_backprop_filter",
    "depthwise_conv2d_native_backprop_input",
    "separable_conv2d",
    "space_to_batch",
    "space_to_depth",
]


def _attrs(
    spatial: int, strides: Any, padding: Any, data_format: str | None, dilations: Any
) -> dict[str, Any]:
    return {
        "strides": for_each_axis("strides", strides, data_format, spatial),
        "padding": padding,
        "data_format": data_format,
        "dilations": for_each_axis("dilations", dilations, data_format, spatial),
    }


def depthwise_conv2d_native(
    input: TensorLike,
    filter: TensorLike,
    strides: Any,
    padding: str,
    data_format: str | None = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """Correlates each channel with its own filters, of [height, width, channels, multiplier]."""
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return raw.DepthwiseConv2dNative(input, filter, name=name, **attrs)


def depthwise_conv2d_native_backprop_input(
    input_sizes: TensorLike,
    filter: TensorLike,
    out_backprop: TensorLike,
    strides: Any,
    padding: str,
    data_format: str | None = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d_native` with respect to its input."""
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return raw.DepthwiseConv2dNativeBackpropInput(
        input_sizes, filter, out_backprop, name=name, **attrs
    )


def depthwise_conv2d_native_backprop_filter(
    input: TensorLike,
    filter_sizes: TensorLike,
    out_backprop: TensorLike,
    strides: Any,
    padding: str,
    data_format: str | None = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d_native` with respect to its filter."""
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return raw.DepthwiseConv2dNativeBackpropFilter(
        input, filter_sizes, out_backprop, name=name, **attrs
    )


def conv3d_backprop_filter(
    input: TensorLike,
    filter_sizes: TensorLike,
    out_backprop: TensorLike,
    strides: Any,
    padding: str,
    data_format: str | None = "NDHWC",
    dilations: Any = (1, 1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv3d` with respect to its filter."""
    attrs = _attrs(3, strides, padding, data_format, dilations)
    return raw.Conv3DBackpropFilterV2(input, filter_sizes, out_backprop, name=name, **attrs)


depthwise_conv2d_backprop_input = depthwise_conv2d_native_backprop_input
depthwise_conv2d_backprop_filter = depthwise_conv2d_native_backprop_filter
conv3d_backprop_filter_v2 = conv3d_backprop_filter


def _depthwise(
    x: TensorLike,
    filter: Tensor,
    strides: Any,
    padding: str,
    rate: Any,
    data_format: str | None,
    name: str,
) -> Tensor:
    rate = [1, 1] if rate is None else rate
    steps = for_each_axis("strides", strides, data_format)
    known = constant_value(rate) if isinstance(rate, Tensor) else rate
    axes = spatial_axes(layout_for(data_format, 2))
    # A rate that is not known yet may be above 1.
    strides_and_rates(2, [steps[axis] for axis in axes], [2, 2] if known is None else known)

    def undilated(x: Tensor, _: int, padding: str) -> Tensor:
        return depthwise_conv2d_native(x, filter, steps, padding, data_format, name=name)

    return with_space_to_batch(x, rate, padding, undilated, tf.shape(filter), None, data_format)


def depthwise_conv2d(
    input: TensorLike,
    filter: TensorLike,
    strides: Any,
    padding: str,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """`depthwise_conv2d_native` with a dilation `rate` for the height and the width."""
    rate = renamed("dilations", dilations, "rate", rate)
    with name_scope(name, "depthwise", [input, filter]) as scope:
        input = convert_to_tensor(input, name="tensor_in")
        filter = convert_to_tensor(filter, name="filter_in")
        return _depthwise(input, filter, strides, padding, rate, data_format, scope)


def separable_conv2d(
    input: TensorLike,
    depthwise_filter: TensorLike,
    pointwise_filter: TensorLike,
    strides: Any,
    padding: str,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """`depthwise_conv2d`, and then a 1x1 convolution that mixes the channels."""
    rate = renamed("dilations", dilations, "rate", rate)
    with name_scope(name, "separable_conv2d", [input, depthwise_filter, pointwise_filter]) as scope:
        input = convert_to_tensor(input, name="tensor_in")
        spatial = convert_to_tensor(depthwise_filter, name="depthwise_filter")
        mixing = convert_to_tensor(pointwise_filter, name="pointwise_filter")
        mixing.shape.assert_is_compatible_with([1, 1, None, None])
        apart = _depthwise(input, spatial, strides, padding, rate, data_format, "depthwise")
        return conv2d(apart, mixing, 1, "VALID", data_format=data_format or "NHWC", name=scope)


def conv3d(
    input: TensorLike,
    filter: TensorLike = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str = "NDHWC",
    dilations: Any = (1, 1, 1, 1, 1),
    name: str | None = None,
    filters: TensorLike = None,
) -> Tensor:
    """Correlates volumes with a filter of [depth, height, width, channels in, channels out]."""
    attrs = _attrs(3, strides, padding, data_format, dilations)
    return raw.Conv3D(input, renamed("filters", filters, "filter", filter), name=name, **attrs)


def conv3d_transpose(
    value: TensorLike,
    filter: TensorLike = None,
    output_shape: TensorLike = None,
    strides: Any = None,
    padding: str = "SAME",
    data_format: str = "NDHWC",
    name: str | None = None,
    input: TensorLike = None,
    filters: TensorLike = None,
    dilations: Any = None,
) -> Tensor:
    """The transpose of the `conv3d` that takes `output_shape` to the shape of `value`."""
    value = renamed("input", input, "value", value)
    filter = renamed("filters", filters, "filter", filter)
    attrs = _attrs(3, strides, padding, data_format, dilations)
    with name_scope(name, "conv3d_transpose", [value, filter, output_shape]) as scope:
        return raw.Conv3DBackpropInputV2(output_shape, filter, value, name=scope, **attrs)


def conv1d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: Any,
    padding: str = "SAME",
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of the `conv1d` that takes `output_shape` to the shape of `input`."""
    layout = layout_for(data_format, 1)
    height = layout.index("W")
    attrs = _attrs(1, strides, padding, layout.replace("W", "HW"), dilations)
    attrs["strides"].insert(height, 1)
    attrs["dilations"].insert(height, 1)
    with name_scope(name, "conv1d_transpose", [input, filters, output_shape]) as scope:
        images, filters = tf.expand_dims(input, height), tf.expand_dims(filters, 0)
        sizes = output_shape if isinstance(output_shape, Tensor) else list(output_shape)
        sizes = tf.concat([sizes[:height], [1], sizes[height:]], 0)
        return tf.squeeze(
            conv2d_backprop_input(sizes, filters, images, name=scope, **attrs), [height]
        )


def conv_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: Any,
    padding: str = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transposed convolution over as many axes as `output_shape` has spatial ones."""
    rank = (
        output_shape.shape.as_list()[0] if isinstance(output_shape, Tensor) else len(output_shape)
    )
    spatial = (rank or 0) - 2
    layout = layout_for(data_format, spatial)
    function: Any = (conv1d_transpose, conv2d_transpose, conv3d_transpose)[spatial - 1]
    with name_scope(name, "conv_transpose", [input, filters, output_shape]) as scope:
        return function(
            input, filters, output_shape, strides, padding, layout, dilations=dilations, name=scope
        )


def convolution(
    input: TensorLike,
    filter: TensorLike,
    padding: Any,
    strides: Any = None,
    dilation_rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    filters: TensorLike = None,
    dilations: Any = None,
) -> Tensor:
    """`conv1d`, `conv2d` or `conv3d`, by the rank of the input or the filter."""
    filter = renamed("filters", filters, "filter", filter)
    dilation_rate = renamed("dilations", dilations, "dilation_rate", dilation_rate)
    with name_scope(name, "convolution", [input, filter]) as scope:
        input = convert_to_tensor(input, name="input")
        filter = convert_to_tensor(filter, name="filter")
        spatial = (input.shape.ndims or filter.shape.ndims or 0) - 2
        layout = layout_for(data_format, spatial)
        axes = spatial_axes(layout)
        every_step = for_each_axis("strides", strides, layout, spatial)
        every_rate = for_each_axis("dilation_rate", dilation_rate, layout, spatial)
        function: Any = (conv1d, conv2d, conv3d)[spatial - 1]
        options = {"data_format": layout, "name": scope}
        if every_rate[0] != 1 or every_rate[layout.index("C")] != 1:
            raise ValueError(f"The batch and the channels take no dilation, but it is {every_rate}")
        _, rates = strides_and_rates(
            spatial, [every_step[i] for i in axes], [every_rate[i] for i in axes]
        )

        def undilated(x: Tensor, _: int, padding: str) -> Tensor:
            return function(x, filter, every_step, padding, **options)

        if max(rates) == 1:
            return undilated(input, spatial, padding)
        return with_space_to_batch(input, rates, padding, undilated, filter.shape, axes, layout)


def atrous_conv2d(
    value: TensorLike, filters: TensorLike, rate: Any, padding: str, name: str | None = None
) -> Tensor:
    """`conv2d` with the filter's taps `rate` pixels apart."""
    return convolution(value, filters, padding, dilation_rate=rate, name=name)
