"""Dilation by moving the pixels between a window's taps into the batch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import flowstone as tf
from flowstone._framework.convert import TensorLike, constant_value, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._ops import blocks
from flowstone.nn._windows import conv2d_backprop_input, conv2d_transpose

__all__ = ["atrous_conv2d_transpose", "with_space_to_batch"]

Window = Callable[[Tensor, int, str], Tensor]


def layout_for(data_format: str | None, spatial: int) -> str:
    """The data_format, checked against the number of spatial axes. The default is channels last."""
    if not 1 <= spatial <= 3:
        raise ValueError("The input must have a known rank of 3, 4 or 5")
    letters = "DHW"[-spatial:]
    layouts = (f"N{letters}C", f"NC{letters}")
    if data_format is not None and data_format not in layouts:
        raise ValueError(f"data_format must be one of {layouts}, not {data_format!r}")
    return data_format or layouts[0]


def spatial_axes(layout: str) -> list[int]:
    return [axis for axis, letter in enumerate(layout) if letter not in "NC"]


def strides_and_rates(spatial: int, strides: Any, rates: Any) -> tuple[list[int], list[int]]:
    """Both with a number for each spatial axis, checked."""
    strides, rates = ([1] * spatial if x is None else [int(n) for n in x] for x in (strides, rates))
    for name, numbers in ("strides", strides), ("dilation_rate", rates):
        if len(numbers) != spatial or min(numbers) < 1:
            raise ValueError(f"{name} must be {spatial} positive numbers, but is {numbers}")
    if max(strides) > 1 and max(rates) > 1:
        raise ValueError(f"The strides {strides} cannot be combined with the dilation {rates}")
    return strides, rates


def _over_all_axes(rows: Tensor, axes: list[int], filler: int) -> TensorLike:
    """From a row for each of `axes` to one for every axis from 1 to the last of them."""
    row_shape = rows.shape.as_list()[1:]
    known = constant_value(rows)
    if known is not None:
        result = np.full([axes[-1], *row_shape], filler, np.int32)
        result[np.array(axes) - 1] = known
        return result
    parts: list[TensorLike] = []
    starts = [i for i, axis in enumerate(axes) if i == 0 or axis != axes[i - 1] + 1]
    for start, end in zip(starts, [*starts[1:], len(axes)], strict=True):
        gap = axes[start] - (axes[start - 1] if start else 0) - 1
        if gap:
            parts.append(np.full([gap, *row_shape], filler, np.int32))
        parts.append(rows[start:end])
    return tf.concat(parts, 0)


def _same_paddings(filter_shape: TensorLike, rate: TensorLike, spatial: int) -> Tensor:
    if filter_shape is None:
        raise ValueError("SAME padding needs filter_shape")
    filter_shape = convert_to_tensor(filter_shape, name="filter_shape")
    known = constant_value(filter_shape)
    sizes = (filter_shape if known is None else known)[:spatial]
    total = sizes + (sizes - 1) * (rate - 1) - 1
    before = total // 2
    after = total - before
    return tf.stack([[before[i], after[i]] for i in range(spatial)])


def with_space_to_batch(
    input: TensorLike,
    dilation_rate: TensorLike,
    padding: str,
    op: Window,
    filter_shape: TensorLike = None,
    spatial_dims: Sequence[int] | None = None,
    data_format: str | None = None,
) -> Tensor:
    """Dilates `op(input, number of spatial axes, padding)`, which slides a window with stride 1."""
    input = convert_to_tensor(input, name="input")
    return dilation(dilation_rate, padding, filter_shape, spatial_dims, data_format)(input, op)


def dilation(
    dilation_rate: TensorLike,
    padding: str,
    filter_shape: TensorLike,
    spatial_dims: Sequence[int] | None,
    data_format: str | None,
) -> Callable[[Tensor, Window], Tensor]:
    """`with_space_to_batch` as a function of `input` and `op`, with its constants made once."""
    rate = convert_to_tensor(dilation_rate, tf.int32, "dilation_rate")
    if rate.shape.ndims != 1 or not rate.shape.is_fully_defined():
        raise ValueError(f"dilation_rate must be a vector of known length, not of {rate.shape}")
    spatial = rate.shape.num_elements() or 0
    first = 2 if (data_format or "").startswith("NC") else 1
    axes = list(range(first, first + spatial) if spatial_dims is None else spatial_dims)
    if len(axes) != spatial or not axes or axes != sorted(set(axes)) or axes[0] < 1:
        raise ValueError(f"spatial_dims must be {spatial} ascending positive axes, but is {axes}")
    known_rate = constant_value(rate)
    if known_rate is not None and known_rate.min() < 1:
        raise ValueError(f"dilation_rate must be positive, but is {known_rate}")
    if known_rate is not None and known_rate.max() == 1:
        return lambda input, op: op(input, spatial, padding)

    base: TensorLike = np.zeros([spatial, 2], np.int32)
    if padding == "SAME":
        base = _same_paddings(filter_shape, rate if known_rate is None else known_rate, spatial)
    elif padding != "VALID":
        raise ValueError(f"With dilation, padding must be SAME or VALID, not {padding!r}")

    def dilated(input: Tensor, op: Window) -> Tensor:
        input.shape.with_rank_at_least(axes[-1] + 1)
        sizes: TensorLike = [tf.dimension_value(input.shape[axis]) for axis in axes]
        if None in sizes:
            shape = tf.shape(input)
            sizes = tf.stack([shape[axis] for axis in axes])
        paddings, crops = blocks.required_space_to_batch_paddings(sizes, rate, base)
        block = _over_all_axes(rate, axes, 1)
        paddings, crops = _over_all_axes(paddings, axes, 0), _over_all_axes(crops, axes, 0)
        batches = op(blocks.space_to_batch_nd(input, block, paddings), spatial, "VALID")
        result = blocks.batch_to_space_nd(batches, block, crops)
        if first == 2 and result.shape.ndims:
            result.set_shape([None, batches.shape[1], *[None] * (result.shape.ndims - 2)])
        return result

    return dilated


def atrous_conv2d_transpose(
    value: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    rate: int,
    padding: str,
    name: str | None = None,
) -> Tensor:
    """The transpose of the `atrous_conv2d` that takes `output_shape` to the shape of `value`."""
    if rate < 1:
        raise ValueError(f"rate must be positive, but is {rate}")
    if padding not in ("SAME", "VALID"):
        raise ValueError(f"padding must be SAME or VALID, not {padding!r}")
    with name_scope(name, "atrous_conv2d_transpose", [value, filters, output_shape]):
        value = convert_to_tensor(value, name="value")
        filters = convert_to_tensor(filters, name="filters")
        value.shape[3:].assert_is_compatible_with(filters.shape[3:])
        if rate == 1:
            return conv2d_transpose(value, filters, output_shape, 1, padding)
        requested = convert_to_tensor(output_shape, name="output_shape")
        requested.shape.assert_is_compatible_with([4])
        if isinstance(output_shape, list | tuple | np.ndarray):
            output_shape = [tf.dimension_value(size) for size in output_shape]
        margins: list[Any] = [(0, 0), (0, 0)]
        if padding == "SAME":
            shape = (
                filters.shape.as_list() if filters.shape.is_fully_defined() else tf.shape(filters)
            )
            reaches = [size + (size - 1) * (rate - 1) for size in (shape[0], shape[1])]
            totals = [reach - 1 for reach in reaches]
            margins = [(before := total // 2, total - before) for total in totals]
        padded = [output_shape[i + 1] + margins[i][0] + margins[i][1] for i in (0, 1)]
        extras = [(rate - size % rate) % rate for size in padded]
        batches = blocks.space_to_batch(value, [[0, extra] for extra in extras], rate)
        sizes = [
            rate * rate * output_shape[0],
            *((padded[i] + extras[i]) // rate for i in (0, 1)),
            output_shape[3],
        ]
        spread = conv2d_backprop_input(sizes, filters, batches, 1, "VALID")
        crops = [[margins[i][0], margins[i][1] + extras[i]] for i in (0, 1)]
        return blocks.batch_to_space(spread, crops, rate)
