"""Checks on images, made while building if the shape is known, and otherwise while running."""

from collections.abc import Sequence
from typing import Any

import flowstone as tf
from flowstone._framework.control_flow import with_dependencies
from flowstone._framework.tensor import Tensor


def shape_checks(image: Tensor) -> list[Any]:
    """Assertions that `image` has at least three axes and is not empty."""
    shape = image.shape
    if shape.ndims is not None and (shape.ndims < 3 or 0 in shape.as_list()):
        raise ValueError(f"An image needs 3 or more axes, none empty, but the shape is {shape}")
    if shape.is_fully_defined():
        return []
    return [
        tf.assert_positive(tf.shape(image), ["The image is empty"]),
        tf.assert_greater_equal(tf.rank(image), 3, message="An image needs 3 or more axes"),
    ]


def after(checks: Sequence[Any], image: Tensor) -> Any:
    return with_dependencies(checks, image)


def checked(image: Any) -> Any:
    tensor = tf.convert_to_tensor(image, name="image")
    return after(shape_checks(tensor), tensor)


def is_single(image: Tensor) -> bool:
    """Whether this is one image and not a batch. An unknown rank counts as one image."""
    if image.shape.ndims not in (None, 3, 4):
        raise ValueError(f"Expected an image or a batch of images, but the shape is {image.shape}")
    return image.shape.ndims != 4


def holds(condition: Any, message: str) -> list[Any]:
    """An assertion if `condition` is a tensor. Otherwise it is checked now."""
    if isinstance(condition, Tensor):
        return [tf.Assert(condition, [message])]
    if not condition:
        raise ValueError(message)
    return []


def sizes(image: Tensor, rank: int) -> list[Any]:
    """Numbers where they are known, and tensors elsewhere."""
    known = image.shape.with_rank(rank).as_list()
    if None not in known:
        return list(known)
    computed = tf.unstack(tf.shape(image), rank)
    return [computed[i] if size is None else size for i, size in enumerate(known)]


def static(size: Any) -> Any:
    return None if isinstance(size, Tensor) else size
