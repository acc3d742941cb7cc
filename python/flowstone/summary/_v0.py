"""The summary functions of TensorFlow 0.x."""

from collections.abc import Iterable, Sequence

from flowstone._framework import raw
from flowstone._framework.collections import get_collection
from flowstone._framework.convert import TensorLike
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone.summary._ops import collect


def scalar_summary(
    tags: TensorLike,
    values: TensorLike,
    collections: Iterable[str] | None = None,
    name: str | None = None,
) -> Tensor:
    """Unlike `summary.scalar`, takes tags as they are, and one for each of the values."""
    with name_scope(name, "ScalarSummary", [tags, values]) as scope:
        return collect(raw.ScalarSummary(tags, values, name=scope), collections)


def histogram_summary(
    tag: TensorLike,
    values: TensorLike,
    collections: Iterable[str] | None = None,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "HistogramSummary", [tag, values]) as scope:
        return collect(raw.HistogramSummary(tag, values, name=scope), collections)


def image_summary(
    tag: TensorLike,
    tensor: TensorLike,
    max_images: int = 3,
    collections: Iterable[str] | None = None,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "ImageSummary", [tag, tensor]) as scope:
        return collect(
            raw.ImageSummary(tag, tensor, max_images=max_images, name=scope), collections
        )


def audio_summary(
    tag: TensorLike,
    tensor: TensorLike,
    sample_rate: TensorLike,
    max_outputs: int = 3,
    collections: Iterable[str] | None = None,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "AudioSummary", [tag, tensor]) as scope:
        summary = raw.AudioSummaryV2(tag, tensor, sample_rate, max_outputs=max_outputs, name=scope)
        return collect(summary, collections)


def merge_summary(
    inputs: Sequence[TensorLike], collections: Iterable[str] | None = None, name: str | None = None
) -> Tensor:
    with name_scope(name, "MergeSummary", inputs):
        return collect(raw.MergeSummary(inputs=inputs, name=name), collections or ())


def merge_all_summaries(key: str = "summaries") -> Tensor | None:
    summaries = get_collection(key)
    return merge_summary(summaries) if summaries else None
