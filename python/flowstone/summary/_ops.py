"""Ops that make and merge summaries."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from flowstone import _messages
from flowstone._framework import dtypes, raw
from flowstone._framework.collections import GraphKeys, get_collection
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor

__all__ = ["audio", "histogram", "image", "merge", "merge_all", "scalar", "tensor_summary", "text"]


def scalar(
    name: str,
    tensor: TensorLike,
    collections: Iterable[str] | None = None,
    family: str | None = None,
) -> Tensor:
    """A summary of one number. `family` is the tag's first part, by which TensorBoard groups."""
    return _summarize("ScalarSummary", name, tensor, collections, family)


def histogram(
    name: str,
    values: TensorLike,
    collections: Iterable[str] | None = None,
    family: str | None = None,
) -> Tensor:
    """A summary of how `values` are distributed. Running it on NaN or infinity is an error."""
    return _summarize("HistogramSummary", name, values, collections, family)


def image(
    name: str,
    tensor: TensorLike,
    max_outputs: int = 3,
    collections: Iterable[str] | None = None,
    family: str | None = None,
) -> Tensor:
    """A summary of a batch's first images. Floats are stretched to the range of uint8."""
    return _summarize("ImageSummary", name, tensor, collections, family, max_images=max_outputs)


def audio(
    name: str,
    tensor: TensorLike,
    sample_rate: TensorLike,
    max_outputs: int = 3,
    collections: Iterable[str] | None = None,
    family: str | None = None,
) -> Tensor:
    """A summary of the first sounds of [batch, frames] or [batch, frames, channels]."""
    with _tagged_scope(name, family, tensor) as (tag, scope):
        rate = convert_to_tensor(sample_rate, dtypes.float32, "sample_rate")
        summary = raw.AudioSummaryV2(tag, tensor, rate, max_outputs=max_outputs, name=scope)
        return collect(summary, collections)


def tensor_summary(
    name: str,
    tensor: TensorLike,
    summary_description: str | None = None,
    collections: Iterable[str] | None = None,
    summary_metadata: Any = None,
    family: str | None = None,
    display_name: str | None = None,
) -> Tensor:
    """A summary of a whole tensor, for the TensorBoard plugin that `summary_metadata` names."""
    metadata = _messages.SummaryMetadata(
        summary_description=summary_description, display_name=display_name
    )
    given = b"" if summary_metadata is None else summary_metadata.SerializeToString()
    # In joined messages the later fields win.
    serialized = metadata.FromString(given + metadata.SerializeToString()).SerializeToString()
    with _tagged_scope(name, family, tensor) as (tag, scope):
        return collect(raw.TensorSummaryV2(tag, tensor, serialized, name=scope), collections)


def text(name: str, tensor: Tensor, collections: Iterable[str] | None = None) -> Tensor:
    """A summary of strings, which TensorBoard shows as Markdown."""
    if tensor.dtype != dtypes.string:
        raise ValueError(f"A text summary needs strings, but {tensor.name} is {tensor.dtype.name}")
    metadata = _messages.SummaryMetadata(plugin_data={"plugin_name": "text"})
    return tensor_summary(name, tensor, collections=collections, summary_metadata=metadata)


def merge(
    inputs: Sequence[TensorLike], collections: Iterable[str] | None = None, name: str | None = None
) -> Tensor:
    """One summary with the values of all `inputs`."""
    name = name and _as_scope_name(name)
    with name_scope(name, "Merge", inputs):
        return collect(raw.MergeSummary(inputs=inputs, name=name), collections or ())


def merge_all(
    key: str = GraphKeys.SUMMARIES, scope: str | None = None, name: str | None = None
) -> Tensor | None:
    """Merges the summaries of a collection, or returns None if it has none."""
    summaries = get_collection(key, scope)
    return merge(summaries, name=name) if summaries else None


def collect(summary: Tensor, collections: Iterable[str] | None) -> Tensor:
    for key in [GraphKeys.SUMMARIES] if collections is None else collections:
        summary.graph.add_to_collection(key, summary)
    return summary


def _summarize(
    op_type: str,
    name: str,
    values: TensorLike,
    collections: Iterable[str] | None,
    family: str | None,
    **attrs: Any,
) -> Tensor:
    with _tagged_scope(name, family, values) as (tag, scope):
        return collect(getattr(raw, op_type)(tag, values, name=scope, **attrs), collections)


@contextmanager
def _tagged_scope(name: str, family: str | None, values: TensorLike) -> Iterator[tuple[str, str]]:
    prefix = "" if family is None else f"{_as_scope_name(family)}/"
    with name_scope(prefix + _as_scope_name(name), None, [values]) as scope:
        yield prefix + scope.rstrip("/"), scope


def _as_scope_name(name: str) -> str:
    return re.sub(r"[^-./\w]", "_", name, flags=re.ASCII).lstrip("/")
