"""Measures of images and of their likeness."""

from collections.abc import Sequence
from typing import Any

import flowstone as tf
from flowstone._framework.convert import TensorLike
from flowstone._framework.scopes import name_scope
from flowstone.image._checks import is_single
from flowstone.image._colors import convert_image_dtype

__all__ = ["image_gradients", "psnr", "sobel_edges", "ssim", "ssim_multiscale", "total_variation"]

_DECIBELS_PER_NEPER = 4.342944819032518  # 10 / ln 10


def total_variation(images: Any, name: str | None = None) -> Any:
    """For each image, the sum of the absolute differences between neighbouring pixels."""
    with name_scope(name, "total_variation"):
        if images.shape.ndims is None:
            raise ValueError("total_variation needs to know whether images has 3 or 4 axes")
        if is_single(images):
            down = images[1:, :, :] - images[:-1, :, :]
            across = images[:, 1:, :] - images[:, :-1, :]
            axes = None
        else:
            down = images[:, 1:, :, :] - images[:, :-1, :, :]
            across = images[:, :, 1:, :] - images[:, :, :-1, :]
            axes = [1, 2, 3]
        return tf.reduce_sum(tf.abs(down), axes) + tf.reduce_sum(tf.abs(across), axes)


def image_gradients(image: Any) -> tuple[Any, Any]:
    """For a batch, the differences to the pixel below and to the right; 0 where there is none."""
    image.shape.assert_has_rank(4)
    down, across = image[:, 1:] - image[:, :-1], image[:, :, 1:] - image[:, :, :-1]
    none, one = [0, 0], [0, 1]
    return tf.pad(down, [none, one, none, none]), tf.pad(across, [none, none, one, none])


def sobel_edges(image: Any) -> Any:
    """For a batch, the vertical and the horizontal Sobel response along a new last axis."""
    x = tf.pad(image, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    down, across = x[:, 2:] - x[:, :-2], x[:, :, 2:] - x[:, :, :-2]
    down = down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]
    across = across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]
    return tf.stack([down, across], -1)


def _as_floats(a: Any, b: Any, max_val: TensorLike) -> list[Any]:
    peak = tf.cast(max_val, tf.as_dtype(a.dtype))
    return [convert_image_dtype(x, tf.float32) for x in (peak, a, b)]


def _same_size_checks(a: Any, b: Any) -> list[Any]:
    a.shape.with_rank_at_least(3)[-3:].assert_is_compatible_with(b.shape.with_rank_at_least(3)[-3:])
    shapes = tf.shape_n([a, b])
    return [
        tf.Assert(tf.greater_equal(tf.size(shapes[0]), 3), shapes, summarize=10),
        tf.Assert(tf.reduce_all(tf.equal(shapes[0][-3:], shapes[1][-3:])), shapes, summarize=10),
    ]


def psnr(a: Any, b: Any, max_val: TensorLike, name: str | None = None) -> Any:
    """The peak signal-to-noise ratio of each pair of images, in decibels."""
    with name_scope(name, "PSNR", [a, b]):
        peak, a, b = _as_floats(a, b, max_val)
        error = tf.reduce_mean(tf.squared_difference(a, b), [-3, -2, -1])
        signal = 20 * tf.log(peak) / tf.log(10.0)
        ratio = tf.subtract(signal, _DECIBELS_PER_NEPER * tf.log(error), name="psnr")
        with tf.control_dependencies(_same_size_checks(a, b)):
            return tf.identity(ratio)


def ssim(
    img1: Any,
    img2: Any,
    max_val: TensorLike,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Any:
    """The structural similarity of each pair of images (Wang et al., 2004)."""
    with name_scope(None, "SSIM", [img1, img2]):
        peak, a, b = _as_floats(img1, img2, max_val)
        luminance, structure = _likeness(peak, a, b, filter_size, filter_sigma, k1, k2)
        return tf.reduce_mean(luminance * structure, [-3, -2, -1])


def ssim_multiscale(
    img1: Any,
    img2: Any,
    max_val: TensorLike,
    power_factors: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Any:
    """MS-SSIM (Wang et al., 2003), with one of `power_factors` for each halving of the size."""
    with name_scope(None, "MS-SSIM", [img1, img2]):
        peak, a, b = _as_floats(img1, img2, max_val)
        product = 1.0
        for scale, power in enumerate(power_factors, 1):
            luminance, likeness = _likeness(peak, a, b, filter_size, filter_sigma, k1, k2)
            if scale == len(power_factors):
                likeness *= luminance
            else:
                a, b = _halved(a), _halved(b)
            product *= tf.nn.relu(tf.reduce_mean(likeness, [-3, -2])) ** power
        return tf.reduce_mean(product, -1)


def _halved(images: Any) -> Any:
    shape = tf.shape(images)
    batch = tf.reshape(images, tf.concat([[-1], shape[-3:]], 0))
    batch = tf.nn.avg_pool(batch, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
    return tf.reshape(batch, tf.concat([shape[:-3], tf.shape(batch)[1:]], 0))


def _likeness(
    peak: Any, a: Any, b: Any, filter_size: int, filter_sigma: float, k1: float, k2: float
) -> tuple[Any, Any]:
    """In each window, how alike the luminance is, and how alike contrast and structure are."""
    checks = _same_size_checks(a, b)
    fits = tf.reduce_all(tf.shape(a)[-3:-1] >= filter_size)
    checks.append(tf.Assert(fits, ["The images are smaller than filter_size", tf.shape(a)]))
    with tf.control_dependencies(checks):
        a = tf.identity(a)
    offsets = tf.cast(tf.range(filter_size), tf.float32) - (filter_size - 1) / 2
    bell = tf.nn.softmax(tf.square(offsets / filter_sigma) * -0.5)
    weights = tf.tile(bell[:, None, None, None], [1, 1, tf.shape(a)[-1], 1])

    def blurred(x: Any) -> Any:
        shape = tf.shape(x)
        batch = tf.reshape(x, tf.concat([[-1], shape[-3:]], 0))
        for window in weights, tf.transpose(weights, [1, 0, 2, 3]):
            batch = tf.nn.depthwise_conv2d(batch, window, [1, 1, 1, 1], "VALID")
        return tf.reshape(batch, tf.concat([shape[:-3], tf.shape(batch)[1:]], 0))

    mean_a, mean_b = blurred(a), blurred(b)
    product, squares = 2 * mean_a * mean_b, tf.square(mean_a) + tf.square(mean_b)
    c1, c2 = tf.square(k1 * peak), tf.square(k2 * peak)
    covariance = 2 * blurred(a * b) - product
    variances = blurred(tf.square(a) + tf.square(b)) - squares
    return (product + c1) / (squares + c1), (covariance + c2) / (variances + c2)
