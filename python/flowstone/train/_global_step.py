"""The variable that counts training steps."""

from __future__ import annotations

import warnings
from typing import Any

import flowstone as tf
from flowstone._framework.collections import GraphKeys
from flowstone._framework.graph import Graph, get_default_graph

__all__ = [
    "assert_global_step",
    "create_global_step",
    "get_global_step",
    "get_or_create_global_step",
    "global_step",
]


def global_step(sess: Any, global_step_tensor: Any) -> int:
    return int(sess.run(global_step_tensor))


def assert_global_step(global_step_tensor: Any) -> None:
    """Raises TypeError unless this is an integer scalar."""
    step = global_step_tensor
    if not isinstance(step, tf.Variable | tf.Tensor):
        raise TypeError(f"The global step must be a Variable or a Tensor, not {step!r}.")
    if not step.dtype.base_dtype.is_integer:
        raise TypeError(f"The global step must have an integer type, not {step.dtype.name}.")
    if step.shape.is_fully_defined() and step.shape.ndims != 0:
        raise TypeError(f"The global step must be a scalar, but has shape {step.shape}.")


def get_global_step(graph: Graph | None = None) -> Any:
    """The GLOBAL_STEP collection's one member, or else the tensor "global_step:0", or None."""
    graph = graph or get_default_graph()
    found = graph.get_collection(GraphKeys.GLOBAL_STEP)
    if len(found) > 1:
        warnings.warn(f"The global_step collection holds {len(found)} tensors.", stacklevel=2)
        return None
    try:
        step = found[0] if found else graph.get_tensor_by_name("global_step:0")
    except KeyError:
        return None
    assert_global_step(step)
    return step


def create_global_step(graph: Graph | None = None) -> Any:
    graph = graph or get_default_graph()
    if get_global_step(graph) is not None:
        raise ValueError('"global_step" already exists.')
    with graph.as_default():
        return tf.get_variable(
            GraphKeys.GLOBAL_STEP,
            shape=[],
            dtype=tf.int64,
            initializer=tf.zeros_initializer(),
            trainable=False,
            collections=[GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP],
            aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA,
        )


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step
