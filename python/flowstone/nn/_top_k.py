"""The greatest values of each row."""

from __future__ import annotations

from typing import Any

from flowstone._framework import raw
from flowstone._framework.convert import TensorLike

__all__ = ["top_k"]


def top_k(
    input: TensorLike, k: TensorLike = 1, sorted: bool = True, name: str | None = None
) -> Any:
    """(values, indices) along the last axis, descending. Of equal values the earlier is first."""
    return raw.TopKV2(input, k, sorted=sorted, name=name)
