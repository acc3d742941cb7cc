"""Resizing images."""

from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike, constant_value_as_shape, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone.image import _checks

__all__ = [
    "ResizeMethod",
    "resize",
    "resize_area",
    "resize_bicubic",
    "resize_bilinear",
    "resize_images",
    "resize_nearest_neighbor",
]


class ResizeMethod:
    """The methods of `resize_images`."""

    BILINEAR = 0
    NEAREST_NEIGHBOR = 1
    BICUBIC = 2
    AREA = 3


def resize_bilinear(
    images: TensorLike,
    size: TensorLike,
    align_corners: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
) -> Tensor:
    """Interpolates between the four nearest pixels, as float32."""
    return raw.ResizeBilinear(
        images, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers, name=name
    )


def resize_nearest_neighbor(
    images: TensorLike,
    size: TensorLike,
    align_corners: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
) -> Tensor:
    """Repeats or drops pixels, and keeps their dtype."""
    return raw.ResizeNearestNeighbor(
        images, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers, name=name
    )


def resize_bicubic(
    images: TensorLike,
    size: TensorLike,
    align_corners: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
) -> Tensor:
    """Interpolates between the sixteen nearest pixels, as float32."""
    return raw.ResizeBicubic(
        images, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers, name=name
    )


def resize_area(
    images: TensorLike, size: TensorLike, align_corners: bool = False, name: str | None = None
) -> Tensor:
    """Averages the pixels that each new one covers, as float32."""
    return raw.ResizeArea(images, size, align_corners=align_corners, name=name)


_METHODS = {
    ResizeMethod.BILINEAR: resize_bilinear,
    ResizeMethod.NEAREST_NEIGHBOR: resize_nearest_neighbor,
    ResizeMethod.BICUBIC: resize_bicubic,
    ResizeMethod.AREA: resize_area,
}


def resizer(method: int) -> Any:
    if method not in _METHODS:
        raise ValueError(f"method must be one of tf.image.ResizeMethod, not {method!r}")
    return _METHODS[method]


def _size_that_fits(batch: Tensor, bounds: list[Any]) -> Tensor:
    """The greatest size within `bounds` that has the images' aspect ratio."""
    sizes = _checks.sizes(batch, 4)
    scale = tf.minimum(
        *(tf.cast(bounds[i], tf.float32) / tf.cast(sizes[i + 1], tf.float32) for i in (0, 1))
    )
    scaled = [tf.cast(tf.round(scale * tf.cast(size, tf.float32)), tf.int32) for size in sizes[1:3]]
    return convert_to_tensor(scaled, tf.int32, "size")


def resize_images(
    images: TensorLike,
    size: TensorLike,
    method: int = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resizes an image or a batch to [height, width]. What is known to have that size is kept."""
    with name_scope(name, "resize", [images, size]):
        batch = convert_to_tensor(images, name="images")
        rank = batch.shape.ndims
        if rank not in (3, 4):
            raise ValueError(f"images must have 3 or 4 axes, but has the shape {batch.shape}")
        if rank == 3:
            batch = tf.expand_dims(batch, 0)
        try:
            size = convert_to_tensor(size, tf.int32, "size")
        except (TypeError, ValueError) as error:
            raise ValueError(f"size must be two int32 numbers, but is {size}") from error
        if not size.shape.is_compatible_with([2]):
            raise ValueError(f"size must be a height and a width, but has the shape {size.shape}")
        known = constant_value_as_shape(size).with_rank(2).as_list()
        if preserve_aspect_ratio:
            size = _size_that_fits(
                batch, [size[i] if n is None else n for i, n in enumerate(known)]
            )
            known = constant_value_as_shape(size).as_list()
        if None in known or known != batch.shape.as_list()[1:3]:
            batch = resizer(method)(batch, size, align_corners)
            batch.set_shape([None, *known, None])
        return tf.squeeze(batch, [0]) if rank == 3 else batch


resize = resize_images
