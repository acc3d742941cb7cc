"""Boxes, which are [top, left, bottom, right] as fractions of an image."""

from collections.abc import Sequence
from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike
from flowstone._framework.scopes import name_scope
from flowstone._ops.random import seed_attrs

__all__ = [
    "crop_and_resize",
    "draw_bounding_boxes",
    "non_max_suppression",
    "sample_distorted_bounding_box",
]


def crop_and_resize(
    image: TensorLike,
    boxes: TensorLike,
    box_ind: TensorLike = None,
    crop_size: TensorLike = None,
    method: str = "bilinear",
    extrapolation_value: float = 0,
    name: str | None = None,
    box_indices: TensorLike = None,
) -> Any:
    """Samples box i from the image `box_ind[i]` of a batch, at `crop_size` points."""
    if box_ind is not None and box_indices is not None:
        raise ValueError("Pass either box_ind or box_indices, not both.")
    indices = box_indices if box_ind is None else box_ind
    options = {"method": method, "extrapolation_value": extrapolation_value}
    return raw.CropAndResize(image, boxes, indices, crop_size, name=name, **options)


def draw_bounding_boxes(
    images: TensorLike, boxes: TensorLike, name: str | None = None, colors: TensorLike = None
) -> Any:
    """Outlines `boxes` [batch, boxes, 4] on a batch of float images."""
    if colors is None:
        return raw.DrawBoundingBoxes(images, boxes, name=name)
    return raw.DrawBoundingBoxesV2(images, boxes, colors, name=name)


def non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = float("-inf"),
    name: str | None = None,
) -> Any:
    """The indices of the best boxes, without those that overlap a better one too much."""
    with name_scope(name, "non_max_suppression"):
        overlap = tf.convert_to_tensor(iou_threshold, name="iou_threshold")
        least = tf.convert_to_tensor(score_threshold, name="score_threshold")
        return raw.NonMaxSuppressionV3(boxes, scores, max_output_size, overlap, least)


def sample_distorted_bounding_box(
    image_size: TensorLike,
    bounding_boxes: TensorLike,
    seed: int | None = None,
    seed2: int | None = None,
    min_object_covered: TensorLike = 0.1,
    aspect_ratio_range: Sequence[float] | None = None,
    area_range: Sequence[float] | None = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    """A random crop that covers enough of a box: `begin` and `size` for `slice`, and as a box."""
    seeds = seed_attrs(None) if seed is None and seed2 is None else {"seed": seed, "seed2": seed2}
    with name_scope(name, "sample_distorted_bounding_box"):
        return raw.SampleDistortedBoundingBoxV2(
            image_size,
            bounding_boxes,
            min_object_covered,
            aspect_ratio_range=aspect_ratio_range,
            area_range=area_range,
            max_attempts=max_attempts,
            use_image_if_no_bounding_boxes=use_image_if_no_bounding_boxes,
            name=name,
            **seeds,
        )
