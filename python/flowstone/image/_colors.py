"""Pixel types, colour spaces and adjustments. Floats span [0, 1], and integers [0, their max]."""

from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike
from flowstone._framework.scopes import name_scope
from flowstone.image._checks import after, checked, holds

__all__ = [
    "adjust_brightness",
    "adjust_contrast",
    "adjust_gamma",
    "adjust_hue",
    "adjust_saturation",
    "convert_image_dtype",
    "grayscale_to_rgb",
    "hsv_to_rgb",
    "per_image_standardization",
    "random_brightness",
    "random_contrast",
    "random_hue",
    "random_saturation",
    "rgb_to_grayscale",
    "rgb_to_hsv",
    "rgb_to_yiq",
    "rgb_to_yuv",
    "yiq_to_rgb",
    "yuv_to_rgb",
]


def convert_image_dtype(
    image: TensorLike, dtype: Any, saturate: bool = False, name: str | None = None
) -> Any:
    """Casts, and scales to the range of the new type. `saturate` clips what falls outside it."""
    image = tf.convert_to_tensor(image, name="image")
    source, target = image.dtype, tf.as_dtype(dtype)
    if target == source:
        return tf.identity(image, name=name)
    cast = tf.saturate_cast if saturate else tf.cast
    with name_scope(name, "convert_image", [image]) as scope:
        if source.is_integer and target.is_integer:
            old, new = int(source.max) + 1, int(target.max) + 1
            if old > new:
                return cast(tf.div(image, old // new), target, name=scope)
            return tf.multiply(cast(image, target), new // old, name=scope)
        if source.is_integer:
            return tf.multiply(tf.cast(image, target), 1 / source.max, name=scope)
        if target.is_integer:
            return cast(tf.multiply(image, target.max + 0.5), target, name=scope)
        return tf.cast(image, target, name=scope)


def _as_floats(image: TensorLike) -> tuple[Any, Any]:
    """The image in a type that the adjustments take, and its own type."""
    image = tf.convert_to_tensor(image, name="image")
    if image.dtype in (tf.float16, tf.float32):
        return image, image.dtype
    return convert_image_dtype(image, tf.float32), image.dtype


def adjust_brightness(image: TensorLike, delta: TensorLike) -> Any:
    """Adds `delta`, which is on the scale of floats."""
    with name_scope(None, "adjust_brightness", [image, delta]) as scope:
        floats, dtype = _as_floats(image)
        adjusted = tf.add(floats, tf.cast(delta, floats.dtype), name=scope)
        return convert_image_dtype(adjusted, dtype, saturate=True)


def adjust_contrast(images: TensorLike, contrast_factor: TensorLike) -> Any:
    """Scales each channel's distance from its mean."""
    with name_scope(None, "adjust_contrast", [images, contrast_factor]) as scope:
        floats, dtype = _as_floats(images)
        adjusted = raw.AdjustContrastv2(floats, contrast_factor, name=scope)
        return convert_image_dtype(adjusted, dtype, saturate=True)


def adjust_gamma(image: TensorLike, gamma: Any = 1, gain: Any = 1) -> Any:
    """`gain * image ** gamma`, on the scale of floats."""
    with name_scope(None, "adjust_gamma", [image, gamma, gain]):
        floats, dtype = _as_floats(image)
        if checks := holds(gamma >= 0, "gamma must not be negative"):
            gamma = after(checks, gamma)
        return convert_image_dtype(gain * floats**gamma, dtype, saturate=True)


def adjust_hue(image: TensorLike, delta: TensorLike, name: str | None = None) -> Any:
    """Turns the hue by a fraction of the colour wheel."""
    with name_scope(name, "adjust_hue", [image]):
        floats, dtype = _as_floats(image)
        return convert_image_dtype(raw.AdjustHue(floats, delta), dtype)


def adjust_saturation(
    image: TensorLike, saturation_factor: TensorLike, name: str | None = None
) -> Any:
    with name_scope(name, "adjust_saturation", [image]):
        floats, dtype = _as_floats(image)
        return convert_image_dtype(raw.AdjustSaturation(floats, saturation_factor), dtype)


def _random_factor(lower: float, upper: float, seed: int | None) -> Any:
    if not 0 <= lower < upper:
        raise ValueError(f"Expected 0 <= lower < upper, but they are {lower} and {upper}")
    return tf.random_uniform([], lower, upper, seed=seed)


def random_brightness(image: TensorLike, max_delta: float, seed: int | None = None) -> Any:
    if max_delta < 0:
        raise ValueError(f"max_delta must not be negative, but is {max_delta}")
    return adjust_brightness(image, tf.random_uniform([], -max_delta, max_delta, seed=seed))


def random_contrast(image: TensorLike, lower: float, upper: float, seed: int | None = None) -> Any:
    return adjust_contrast(image, _random_factor(lower, upper, seed))


def random_hue(image: TensorLike, max_delta: float, seed: int | None = None) -> Any:
    if not 0 <= max_delta <= 0.5:
        raise ValueError(f"max_delta must be in [0, 0.5], not {max_delta}")
    return adjust_hue(image, tf.random_uniform([], -max_delta, max_delta, seed=seed))


def random_saturation(
    image: TensorLike, lower: float, upper: float, seed: int | None = None
) -> Any:
    return adjust_saturation(image, _random_factor(lower, upper, seed))


def rgb_to_hsv(images: TensorLike, name: str | None = None) -> Any:
    return raw.RGBToHSV(images, name=name)


def hsv_to_rgb(images: TensorLike, name: str | None = None) -> Any:
    return raw.HSVToRGB(images, name=name)


def _mixed(images: TensorLike, *rows: list[float]) -> Any:
    """Row i holds what channel i adds to each channel of the result."""
    images = tf.convert_to_tensor(images, name="images")
    return tf.tensordot(images, tf.constant(rows, images.dtype, name="kernel"), [[-1], [0]])


def rgb_to_yuv(images: TensorLike) -> Any:
    red, green = [0.299, -0.14714119, 0.61497538], [0.587, -0.28886916, -0.51496512]
    return _mixed(images, red, green, [0.114, 0.43601035, -0.10001026])


def yuv_to_rgb(images: TensorLike) -> Any:
    return _mixed(images, [1, 1, 1], [0, -0.394642334, 2.03206185], [1.13988303, -0.58062185, 0])


def rgb_to_yiq(images: TensorLike) -> Any:
    red, green = [0.299, 0.59590059, 0.2115], [0.587, -0.27455667, -0.52273617]
    return _mixed(images, red, green, [0.114, -0.32134392, 0.31119955])


def yiq_to_rgb(images: TensorLike) -> Any:
    i, q = [0.95598634, -0.27201283, -1.10674021], [0.6208248, -0.64720424, 1.70423049]
    return _mixed(images, [1, 1, 1], i, q)


def rgb_to_grayscale(images: TensorLike, name: str | None = None) -> Any:
    """The luma of ITU-R BT.601, as one channel."""
    with name_scope(name, "rgb_to_grayscale", [images]) as scope:
        images = tf.convert_to_tensor(images, name="images")
        floats = convert_image_dtype(images, tf.float32)
        luma = tf.tensordot(floats, [0.2989, 0.587, 0.114], [-1, -1])
        return convert_image_dtype(tf.expand_dims(luma, -1), images.dtype, name=scope)


def grayscale_to_rgb(images: TensorLike, name: str | None = None) -> Any:
    """Repeats the only channel three times."""
    with name_scope(name, "grayscale_to_rgb", [images]) as scope:
        images = tf.convert_to_tensor(images, name="images")
        shape = images.shape.with_rank_at_least(3)
        if not shape[-1:].is_compatible_with([1]):
            raise ValueError(f"A gray image has one channel, but the shape is {shape}")
        checks = []
        if not shape.is_fully_defined():
            checks = [
                tf.assert_equal(tf.shape(images)[-1], 1, message="A gray image has one channel"),
                tf.assert_greater_equal(tf.rank(images), 3, message="An image needs more axes"),
            ]
        images = after(checks, images)
        ones = tf.ones(tf.expand_dims(tf.rank(images) - 1, 0), tf.int32)
        rgb = tf.tile(images, tf.concat([ones, tf.expand_dims(3, 0)], 0), name=scope)
        rgb.set_shape(shape[:-1].concatenate([3]))
        return rgb


def per_image_standardization(image: TensorLike) -> Any:
    """Gives each image the mean 0 and, unless it is nearly flat, the variance 1."""
    with name_scope(None, "per_image_standardization", [image]) as scope:
        image = checked(image)
        count = tf.reduce_prod(tf.shape(image)[-3:])
        image = tf.cast(image, tf.float32)
        mean = tf.reduce_mean(image, [-1, -2, -3], keepdims=True)
        variance = tf.reduce_mean(tf.square(image), [-1, -2, -3], keepdims=True) - tf.square(mean)
        deviation = tf.maximum(tf.sqrt(tf.nn.relu(variance)), tf.rsqrt(tf.cast(count, tf.float32)))
        return tf.div(tf.subtract(image, mean), deviation, name=scope)
