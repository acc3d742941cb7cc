"""Ops that make and merge summaries."""

import re
from collections.abc import Iterable, Sequence

from flowstone._framework import raw
from flowstone._framework.collections import GraphKeys, get_collection
from flowstone._framework.convert import TensorLike
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor

__all__ = ["histogram", "merge", "merge_all", "scalar"]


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
) -> Tensor:
    prefix = "" if family is None else f"{_as_scope_name(family)}/"
    with name_scope(prefix + _as_scope_name(name), None, [values]) as scope:
        tag = prefix + scope.rstrip("/")
        return collect(getattr(raw, op_type)(tag, values, name=scope), collections)


def _as_scope_name(name: str) -> str:
    return re.sub(r"[^-./\w]", "_", name, flags=re.ASCII).lstrip("/")
