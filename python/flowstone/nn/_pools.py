"""Pools, and local response normalisation."""

from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._ops.keywords import renamed
from flowstone.nn._dilated import layout_for, spatial_axes, strides_and_rates, with_space_to_batch
from flowstone.nn._windows import for_each_axis

__all__ = [
    "avg_pool",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "avg_pool_v2",
    "local_response_normalization",
    "lrn",
    "max_pool",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_pool_v2",
    "max_pool_with_argmax",
    "pool",
]


def _pool(
    op: Any,
    value: TensorLike,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str,
    name: str | None,
    spatial: int = 2,
) -> Tensor:
    return op(
        value,
        ksize=for_each_axis("ksize", ksize, data_format, spatial),
        strides=for_each_axis("strides", strides, data_format, spatial),
        padding=padding,
        data_format=data_format,
        name=name,
    )


def max_pool(
    value: TensorLike,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    name: str | None = None,
    input: TensorLike = None,
) -> Tensor:
    """The greatest value in each window."""
    value = renamed("input", input, "value", value)
    return _pool(raw.MaxPool, value, ksize, strides, padding, data_format, name)


def max_pool2d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    name: str | None = None,
) -> Tensor:
    """The same as `max_pool`."""
    return max_pool(input, ksize, strides, padding, data_format, name or "MaxPool2d")


def avg_pool(
    value: TensorLike,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    name: str | None = None,
    input: TensorLike = None,
) -> Tensor:
    """The mean of each window, in which padding does not count."""
    value = renamed("input", input, "value", value)
    return _pool(raw.AvgPool, value, ksize, strides, padding, data_format, name)


avg_pool2d = avg_pool


def _pool_sequences(
    op: Any,
    value: TensorLike,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str | None,
    scope: str,
    added: int,
) -> Tensor:
    """Pools them as images that have a new axis at `added`."""
    layout = layout_for(data_format, 1)
    sizes, steps = (
        for_each_axis(what, numbers, layout, 1)
        for what, numbers in (("ksize", ksize), ("strides", strides))
    )
    sizes.insert(added, 1)
    steps.insert(added, 1)
    images = _pool(
        op, tf.expand_dims(value, added), sizes, steps, padding, layout.replace("W", "HW"), scope
    )
    return tf.squeeze(images, [added])


def max_pool1d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str | None = "NWC",
    name: str | None = None,
) -> Tensor:
    """`max_pool` for sequences."""
    with name_scope(name, "MaxPool1d", [input]) as scope:
        return _pool_sequences(raw.MaxPool, input, ksize, strides, padding, data_format, scope, 2)


def max_pool3d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str | None = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """`max_pool` for volumes."""
    return _pool(raw.MaxPool3D, input, ksize, strides, padding, layout_for(data_format, 3), name, 3)


def max_pool_v2(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """`max_pool` for sequences, images or volumes."""
    spatial = _spatial_rank(input, data_format)
    function: Any = (max_pool1d, max_pool, max_pool3d)[spatial - 1]
    return function(input, ksize, strides, padding, layout_for(data_format, spatial), name)


def avg_pool1d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str | None = "NWC",
    name: str | None = None,
) -> Tensor:
    """`avg_pool` for sequences."""
    with name_scope(name, "AvgPool1D", [input]) as scope:
        return _pool_sequences(raw.AvgPool, input, ksize, strides, padding, data_format, scope, 2)


def avg_pool3d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str | None = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """`avg_pool` for volumes."""
    return _pool(raw.AvgPool3D, input, ksize, strides, padding, layout_for(data_format, 3), name, 3)


def avg_pool_v2(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """`avg_pool` for sequences, images or volumes."""
    spatial = _spatial_rank(input, data_format)
    function: Any = (avg_pool1d, avg_pool, avg_pool3d)[spatial - 1]
    return function(input, ksize, strides, padding, layout_for(data_format, spatial), name)


def _spatial_rank(value: TensorLike, data_format: str | None) -> int:
    rank = tf.TensorShape(getattr(value, "shape", None)).ndims or len(data_format or "")
    if not 3 <= rank <= 5:
        raise ValueError("The input must have 3, 4 or 5 axes, known from its shape or data_format")
    return int(rank) - 2


def pool(
    input: TensorLike,
    window_shape: Any,
    pooling_type: str,
    padding: str,
    dilation_rate: Any = None,
    strides: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """The "MAX" or the "AVG" of windows that may be dilated, over one to three axes."""
    dilation_rate = renamed("dilations", dilations, "dilation_rate", dilation_rate)
    if pooling_type not in ("MAX", "AVG"):
        raise ValueError(f"pooling_type must be MAX or AVG, not {pooling_type!r}")
    window = list(window_shape)
    spatial = len(window)
    layout = layout_for(data_format, spatial)
    steps, rates = strides_and_rates(spatial, strides, dilation_rate)
    if padding == "SAME" and max(rates) > 1:
        raise ValueError(f"Pooling with SAME padding takes no dilation, but the rate is {rates}")
    ops = (raw.MaxPool, raw.MaxPool3D) if pooling_type == "MAX" else (raw.AvgPool, raw.AvgPool3D)
    with name_scope(name, f"{pooling_type.lower()}_pool", [input]) as scope:
        input = convert_to_tensor(input, name="input")
        input.shape.with_rank(spatial + 2)
        axes = spatial_axes(layout)

        def undilated(x: Tensor, _: int, padding: str) -> Tensor:
            if spatial == 1:
                return _pool_sequences(ops[0], x, window, steps, padding, layout, scope, axes[0])
            return _pool(ops[spatial - 2], x, window, steps, padding, layout, scope, spatial)

        return with_space_to_batch(input, rates, padding, undilated, window, axes)


def max_pool_with_argmax(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    Targmax: Any = None,
    name: str | None = None,
    output_dtype: Any = None,
    include_batch_in_index: bool = False,
) -> Any:
    """The greatest value in each window, and its position in the flattened image or batch."""
    if data_format != "NHWC":
        raise ValueError(f"max_pool_with_argmax takes only NHWC, not {data_format!r}")
    return raw.MaxPoolWithArgmax(
        input,
        ksize=ksize,
        strides=strides,
        padding=padding,
        Targmax=renamed("output_dtype", output_dtype, "Targmax", Targmax),
        include_batch_in_index=include_batch_in_index,
        name=name,
    )


def local_response_normalization(
    input: TensorLike,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: str | None = None,
) -> Tensor:
    """Divides by (bias + alpha * the sum of squares over neighbouring channels) ** beta."""
    return raw.LRN(input, depth_radius=depth_radius, bias=bias, alpha=alpha, beta=beta, name=name)


lrn = local_response_normalization
