"""Summaries of tensors and of whole collections."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import Any

import flowstone as tf
from flowstone._framework.collections import GraphKeys

__all__ = [
    "summarize_activation",
    "summarize_activations",
    "summarize_biases",
    "summarize_collection",
    "summarize_tensor",
    "summarize_tensors",
    "summarize_variables",
    "summarize_weights",
]


def summarize_tensor(tensor: Any, tag: str | None = None) -> Any:
    """A scalar summary for a scalar, and otherwise a histogram."""
    summary = tf.summary.scalar if tensor.shape.ndims == 0 else tf.summary.histogram
    return summary(tag or f"{tensor.op.name}_summary", tensor)


def summarize_activation(op: Any) -> Any:
    """A histogram and, for a rectifier, the fractions of the values that it clips."""

    def fraction(tag: str, clipped: Any) -> None:
        tf.summary.scalar(f"{op.op.name}/{tag}", tf.reduce_mean(tf.to_float(clipped)))

    if op.op.type in ("Relu", "Softplus", "Relu6"):
        fraction("zeros", op.op.inputs[0] < tf.cast(0.0, op.dtype))
    if op.op.type == "Relu6":
        fraction("sixes", op.op.inputs[0] > tf.cast(6.0, op.dtype))
    return tf.summary.histogram(f"{op.op.name}/activation", op)


def summarize_tensors(tensors: Iterable[Any], summarizer: Any = summarize_tensor) -> list[Any]:
    return [summarizer(tensor) for tensor in tensors]


def summarize_collection(
    collection: str, name_filter: str | None = None, summarizer: Any = summarize_tensor
) -> list[Any]:
    tensors = (x for x in tf.get_collection(collection) if re.match(name_filter or "", x.op.name))
    return summarize_tensors(tensors, summarizer)


summarize_variables = functools.partial(summarize_collection, GraphKeys.GLOBAL_VARIABLES)
summarize_weights = functools.partial(summarize_collection, GraphKeys.WEIGHTS)
summarize_biases = functools.partial(summarize_collection, GraphKeys.BIASES)


def summarize_activations(
    name_filter: str | None = None, summarizer: Any = summarize_activation
) -> list[Any]:
    return summarize_collection(GraphKeys.ACTIVATIONS, name_filter, summarizer)
