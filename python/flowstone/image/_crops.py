"""Cropping and padding an image or a batch of images."""

from typing import Any

import flowstone as tf
from flowstone._framework.convert import TensorLike
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone.image._checks import after, checked, holds, is_single, shape_checks, sizes, static
from flowstone.image._resize import ResizeMethod, resizer

__all__ = [
    "central_crop",
    "crop_to_bounding_box",
    "pad_to_bounding_box",
    "resize_image_with_crop_or_pad",
    "resize_image_with_pad",
    "resize_with_crop_or_pad",
]


def _as_batch(image: TensorLike) -> tuple[Any, bool]:
    """The image as a batch, and whether it was a single one."""
    batch = tf.convert_to_tensor(image, name="image")
    single = is_single(batch)
    if single:
        batch = tf.expand_dims(batch, 0)
        batch.set_shape([None] * 4)
    return batch, single


def _like_input(batch: Any, single: bool) -> Any:
    return tf.squeeze(batch, [0]) if single else batch


def _target_checks(height: Any, width: Any) -> list[Any]:
    return holds(width > 0, "target_width must be > 0.") + holds(
        height > 0, "target_height must be > 0."
    )


def central_crop(image: TensorLike, central_fraction: float) -> Any:
    """The middle of the image, with this fraction of its height and of its width."""
    with name_scope(None, "central_crop", [image]):
        image = tf.convert_to_tensor(image, name="image")
        if not 0 < central_fraction <= 1:
            raise ValueError(f"central_fraction must be in (0, 1], not {central_fraction}")
        if central_fraction == 1:
            return image
        checked(image)
        if image.shape.ndims is None:
            raise ValueError("central_crop needs to know whether image has 3 or 4 axes")
        batch = [] if is_single(image) else [-1]
        known = image.shape.with_rank(3 + len(batch)).as_list()
        axes = (len(batch), len(batch) + 1)
        lengths = [tf.shape(image)[i] if known[i] is None else known[i] for i in axes]

        def margin(length: Any) -> Any:
            if not isinstance(length, Tensor):
                return int((length - length * central_fraction) / 2)
            exact = tf.cast(length, tf.float64)
            return tf.cast((exact - exact * central_fraction) / 2, tf.int32)

        margins = [margin(length) for length in lengths]
        kept = [length - cut * 2 for length, cut in zip(lengths, margins, strict=True)]
        begin = tf.stack([0] * len(batch) + [*margins, 0])
        cropped = tf.slice(image, begin, tf.stack([*batch, *kept, -1]))
        cropped.set_shape([*known[:-3], *map(static, kept), known[-1]])
        return cropped


def crop_to_bounding_box(
    image: TensorLike, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Any:
    """The part of the image that has this top left corner and size."""
    with name_scope(None, "crop_to_bounding_box", [image]):
        batch, single = _as_batch(image)
        checks = shape_checks(batch)
        count, height, width, depth = sizes(batch, 4)
        checks += holds(offset_width >= 0, "offset_width must be >= 0.")
        checks += holds(offset_height >= 0, "offset_height must be >= 0.")
        checks += _target_checks(target_height, target_width)
        checks += holds(width >= target_width + offset_width, "width must be >= target + offset.")
        checks += holds(
            height >= target_height + offset_height, "height must be >= target + offset."
        )
        cropped = tf.slice(
            after(checks, batch),
            tf.stack([0, offset_height, offset_width, 0]),
            tf.stack([-1, target_height, target_width, -1]),
        )
        cropped.set_shape([static(n) for n in (count, target_height, target_width, depth)])
        return _like_input(cropped, single)


def pad_to_bounding_box(
    image: TensorLike, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Any:
    """Puts the image at this offset among zeros of the target size."""
    with name_scope(None, "pad_to_bounding_box", [image]):
        batch, single = _as_batch(image)
        checks = shape_checks(batch)
        count, height, width, depth = sizes(batch, 4)
        right = target_width - offset_width - width
        below = target_height - offset_height - height
        checks += holds(offset_height >= 0, "offset_height must be >= 0")
        checks += holds(offset_width >= 0, "offset_width must be >= 0")
        checks += holds(right >= 0, "width must be <= target - offset")
        checks += holds(below >= 0, "height must be <= target - offset")
        batch = after(checks, batch)
        margins = tf.stack([0, 0, offset_height, below, offset_width, right, 0, 0])
        padded = tf.pad(batch, tf.reshape(margins, [4, 2]))
        padded.set_shape([static(n) for n in (count, target_height, target_width, depth)])
        return _like_input(padded, single)


def _checked_batch(image: TensorLike, height: Any, width: Any) -> tuple[Any, bool]:
    batch, single = _as_batch(image)
    return after(shape_checks(batch) + _target_checks(height, width), batch), single


def _either(on_numbers: Any, on_tensors: Any, a: Any, b: Any) -> Any:
    return (on_tensors if isinstance(a, Tensor) or isinstance(b, Tensor) else on_numbers)(a, b)


def resize_image_with_crop_or_pad(image: TensorLike, target_height: Any, target_width: Any) -> Any:
    """Crops or pads with zeros, evenly on both sides, to the target size."""

    def offsets(size: Any, target: Any) -> tuple[Any, Any]:
        gain = target - size
        return _either(max, tf.maximum, -gain // 2, 0), _either(max, tf.maximum, gain // 2, 0)

    with name_scope(None, "resize_image_with_crop_or_pad", [image]):
        batch, single = _checked_batch(image, target_height, target_width)
        _, height, width, _ = sizes(batch, 4)
        crop_left, pad_left = offsets(width, target_width)
        crop_top, pad_top = offsets(height, target_height)
        kept_height = _either(min, tf.minimum, target_height, height)
        kept_width = _either(min, tf.minimum, target_width, width)
        batch = crop_to_bounding_box(batch, crop_top, crop_left, kept_height, kept_width)
        batch = pad_to_bounding_box(batch, pad_top, pad_left, target_height, target_width)
        _, height, width, _ = sizes(batch, 4)
        checks = []
        for size, target in (height, target_height), (width, target_width):
            is_right = _either(lambda a, b: a == b, tf.equal, size, target)
            checks += holds(is_right, "The image did not get the target size")
        return _like_input(after(checks, batch), single)


resize_with_crop_or_pad = resize_image_with_crop_or_pad


def resize_image_with_pad(
    image: TensorLike,
    target_height: Any,
    target_width: Any,
    method: int = ResizeMethod.BILINEAR,
    align_corners: bool = False,
) -> Any:
    """Resizes to fit the target size without distortion, and pads the rest with zeros."""
    with name_scope(None, "resize_image_with_pad", [image]):
        batch, single = _checked_batch(image, target_height, target_width)
        height, width, full_height, full_width = (
            tf.cast(n, tf.float64) for n in (*sizes(batch, 4)[1:3], target_height, target_width)
        )
        ratio = tf.maximum(width / full_width, height / full_height)
        height, width = height / ratio, width / ratio
        size = [tf.cast(tf.floor(n), tf.int32) for n in (height, width)]
        halves = (full_height - height) / 2, (full_width - width) / 2
        margins = [tf.floor(half) for half in halves]
        top, left = (tf.maximum(0, tf.cast(margin, tf.int32)) for margin in margins)
        with name_scope("resize"):
            size_tensor = tf.convert_to_tensor(size, tf.int32, "size")
            batch = resizer(method)(batch, size_tensor, align_corners)
        batch = pad_to_bounding_box(batch, top, left, target_height, target_width)
        sizes(batch, 4)  # TensorFlow makes these nodes too, and seeds follow the count of nodes
        return _like_input(batch, single)
