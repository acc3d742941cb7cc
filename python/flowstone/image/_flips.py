"""Mirroring and turning an image or a batch of images."""

from typing import Any

import flowstone as tf
from flowstone._framework.convert import TensorLike
from flowstone._framework.scopes import name_scope
from flowstone.image._checks import checked, is_single

__all__ = [
    "flip_left_right",
    "flip_up_down",
    "random_flip_left_right",
    "random_flip_up_down",
    "rot90",
    "transpose",
    "transpose_image",
]


def _mirrored(image: Any, axis: int) -> Any:
    if image.shape.ndims is not None:
        return tf.reverse(image, [axis if is_single(image) else axis + 1])
    # Counted from the end, the axis is right even if this turns out to be a batch.
    return tf.reverse(image, [axis - 3])


def _with_rank(image: Any) -> Any:
    image.set_shape([None] * (3 if is_single(image) else 4))
    return image


def _flip(image: TensorLike, axis: int, name: str) -> Any:
    with name_scope(None, name, [image]):
        return _with_rank(_mirrored(checked(image), axis))


def _random_flip(image: TensorLike, axis: int, seed: int | None, name: str) -> Any:
    with name_scope(None, name, [image]) as scope:
        image = checked(image)
        if is_single(image):
            heads = tf.less(tf.random_uniform([], 0, 1.0, seed=seed), 0.5)
            either = tf.cond(heads, lambda: _mirrored(image, axis), lambda: image, name=scope)
            return _with_rank(either)
        count = tf.shape(image)[0]
        draws = tf.random_uniform([count], 0, 1.0, seed=seed)
        flips = tf.cast(tf.round(tf.reshape(draws, [count, 1, 1, 1])), image.dtype)
        return flips * tf.reverse(image, [axis + 1]) + (1 - flips) * image


def flip_left_right(image: TensorLike) -> Any:
    return _flip(image, 1, "flip_left_right")


def flip_up_down(image: TensorLike) -> Any:
    return _flip(image, 0, "flip_up_down")


def random_flip_left_right(image: TensorLike, seed: int | None = None) -> Any:
    """Mirrors each image with a chance of one half."""
    return _random_flip(image, 1, seed, "random_flip_left_right")


def random_flip_up_down(image: TensorLike, seed: int | None = None) -> Any:
    """Mirrors each image top to bottom with a chance of one half."""
    return _random_flip(image, 0, seed, "random_flip_up_down")


def _swapped_axes(image: Any) -> list[int]:
    return [1, 0, 2] if is_single(image) else [0, 2, 1, 3]


def transpose(image: TensorLike, name: str | None = None) -> Any:
    """Swaps height and width."""
    with name_scope(name, "transpose", [image]):
        image = checked(image)
        return tf.transpose(image, _swapped_axes(image), name=name or "transpose")


transpose_image = transpose


def rot90(image: TensorLike, k: TensorLike = 1, name: str | None = None) -> Any:
    """Makes `k` quarter turns against the clock."""
    with name_scope(name, "rot90", [image, k]) as scope:
        image = checked(image)
        k = tf.convert_to_tensor(k, tf.int32, "k")
        k.shape.assert_has_rank(0)
        k = tf.mod(k, 4)
        order = _swapped_axes(image)
        rows, columns = len(order) - 3, len(order) - 2
        turns = [
            lambda: tf.transpose(tf.reverse(image, [columns]), order),
            lambda: tf.reverse(image, [rows, columns]),
            lambda: tf.reverse(tf.transpose(image, order), [columns]),
        ]
        cases = [(tf.equal(k, count), turn) for count, turn in enumerate(turns, 1)]
        turned = tf.case(cases, lambda: image, exclusive=True, name=scope)
        known = image.shape.with_rank(len(order)).as_list()
        turned.set_shape([*known[:rows], None, None, known[-1]])
        return turned
