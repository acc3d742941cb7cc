"""Patches of images."""

from typing import Any

from flowstone._framework.convert import TensorLike
from flowstone._framework.tensor import Tensor
from flowstone._ops.blocks import extract_image_patches

__all__ = ["extract_image_patches", "extract_patches"]


def extract_patches(
    images: TensorLike, sizes: Any, strides: Any, rates: Any, padding: str, name: str | None = None
) -> Tensor:
    """The same as `extract_image_patches`."""
    return extract_image_patches(images, sizes, strides, rates, padding, name)
