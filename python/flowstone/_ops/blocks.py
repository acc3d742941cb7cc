"""Moving blocks of pixels into the batch or into the channels, and back."""

from typing import Any

import numpy as np

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike, constant_value, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._ops.keywords import renamed

__all__ = [
    "batch_to_space",
    "batch_to_space_nd",
    "depth_to_space",
    "extract_image_patches",
    "required_space_to_batch_paddings",
    "space_to_batch",
    "space_to_batch_nd",
    "space_to_depth",
]


def space_to_batch_nd(
    input: TensorLike, block_shape: TensorLike, paddings: TensorLike, name: str | None = None
) -> Tensor:
    """Pads the axes after the first, and makes a batch of the pixels at each place in a block."""
    return raw.SpaceToBatchND(input, block_shape, paddings, name=name)


def batch_to_space_nd(
    input: TensorLike, block_shape: TensorLike, crops: TensorLike, name: str | None = None
) -> Tensor:
    """Undoes `space_to_batch_nd`."""
    return raw.BatchToSpaceND(input, block_shape, crops, name=name)


def _square_block(block_size: int | None, block_shape: int | None) -> TensorLike:
    return np.array([renamed("block_shape", block_shape, "block_size", block_size)] * 2, np.int64)


def space_to_batch(
    input: TensorLike,
    paddings: TensorLike,
    block_size: int | None = None,
    name: str | None = None,
    block_shape: int | None = None,
) -> Tensor:
    """`space_to_batch_nd` for images and a square block."""
    result = space_to_batch_nd(input, _square_block(block_size, block_shape), paddings, name)
    result.set_shape([None] * 4)
    return result


def batch_to_space(
    input: TensorLike,
    crops: TensorLike,
    block_size: int | None,
    name: str | None = None,
    block_shape: int | None = None,
) -> Tensor:
    """`batch_to_space_nd` for images and a square block."""
    result = batch_to_space_nd(input, _square_block(block_size, block_shape), crops, name)
    result.set_shape([None] * 4)
    return result


def required_space_to_batch_paddings(
    input_shape: TensorLike,
    block_shape: TensorLike,
    base_paddings: TensorLike = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`base_paddings` extended until blocks fill the shape, and the crops that undo that."""
    with name_scope(name, "required_space_to_batch_paddings", [input_shape, block_shape]):
        sizes = convert_to_tensor(input_shape, tf.int32, "input_shape")
        block = convert_to_tensor(block_shape, tf.int32, "block_shape")
        block.shape.assert_is_fully_defined()
        block.shape.assert_has_rank(1)
        axes = block.shape.as_list()[0]
        if not axes:
            return tf.zeros([0, 2], tf.int32), tf.zeros([0, 2], tf.int32)
        sizes.shape.assert_is_compatible_with([axes])
        if base_paddings is None:
            base = tf.zeros([axes, 2], tf.int32)
        else:
            base = convert_to_tensor(base_paddings, tf.int32, "base_paddings")
            base.shape.assert_is_compatible_with([axes, 2])
        known = [constant_value(x) for x in (sizes, block, base)]
        operands: list[Any] = [sizes, block, base] if any(x is None for x in known) else known
        size, step, margins = operands
        before, after = margins[:, 0], margins[:, 1]
        extra = (step - (size + before + after) % step) % step
        after = after + extra
        paddings = tf.stack([[before[i], after[i]] for i in range(axes)], name="paddings")
        return paddings, tf.stack([[0, extra[i]] for i in range(axes)], name="crops")


def space_to_depth(
    input: TensorLike, block_size: int, name: str | None = None, data_format: str = "NHWC"
) -> Tensor:
    """Makes one pixel of each square block, with the channels of them all."""
    return raw.SpaceToDepth(input, block_size=block_size, data_format=data_format, name=name)


def depth_to_space(
    input: TensorLike, block_size: int, name: str | None = None, data_format: str = "NHWC"
) -> Tensor:
    """Undoes `space_to_depth`."""
    return raw.DepthToSpace(input, block_size=block_size, data_format=data_format, name=name)


def extract_image_patches(
    images: TensorLike,
    ksizes: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: str | None = None,
    name: str | None = None,
    sizes: Any = None,
) -> Tensor:
    """Makes one pixel of each window, with the channels of all its pixels."""
    ksizes = renamed("sizes", sizes, "ksizes", ksizes)
    return raw.ExtractImagePatches(
        images, ksizes=ksizes, strides=strides, rates=rates, padding=padding, name=name
    )
