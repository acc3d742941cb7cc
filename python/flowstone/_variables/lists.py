"""The graph's lists of variables, and the ops that initialise and check them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.collections import GraphKeys, get_collection
from flowstone._framework.operation import Operation
from flowstone._framework.tensor import Tensor
from flowstone._variables.variable import Variable

__all__ = [
    "assert_variables_initialized",
    "global_variables",
    "global_variables_initializer",
    "is_variable_initialized",
    "local_variables",
    "local_variables_initializer",
    "model_variables",
    "moving_average_variables",
    "report_uninitialized_variables",
    "tables_initializer",
    "trainable_variables",
    "variables_initializer",
]


def global_variables(scope: str | None = None) -> list[Variable]:
    """The variables that checkpoints hold. `scope` is a pattern for the start of their names."""
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def trainable_variables_behind(
    outputs: Iterable[Tensor], follows: Callable[[Tensor], bool] = lambda _: True
) -> list[Variable]:
    """Those that `outputs` are computed from, by way of tensors for which `follows` holds."""
    seen: set[Operation] = set()
    pending = list(outputs)
    while pending:
        tensor = pending.pop()
        if tensor.op not in seen and follows(tensor):
            seen.add(tensor.op)
            pending += tensor.op.inputs
    return [variable for variable in trainable_variables() if variable.op in seen]


def model_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.MODEL_VARIABLES, scope)


def moving_average_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


def variables_initializer(var_list: Iterable[Variable] | None, name: str = "init") -> Operation:
    """One op that gives each of these variables its initial value."""
    op: Operation = tf.group(*[v.initializer for v in var_list or ()], name=name)
    return op


def global_variables_initializer() -> Operation:
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    return variables_initializer(local_variables())


def tables_initializer(name: str = "init_all_tables") -> Operation:
    op: Operation = tf.group(*get_collection(GraphKeys.TABLE_INITIALIZERS), name=name)
    return op


def is_variable_initialized(variable: Variable | Tensor) -> Any:
    if isinstance(variable, Variable):
        return variable._is_initialized()
    return raw.IsVariableInitialized(variable)


def _or_all(var_list: Iterable[Variable] | None) -> list[Variable]:
    return global_variables() + local_variables() if var_list is None else list(var_list)


def report_uninitialized_variables(
    var_list: Iterable[Variable] | None = None, name: str = "report_uninitialized_variables"
) -> Any:
    """A vector of the names of those variables that have no value."""
    variables = _or_all(var_list)
    with tf.name_scope(name), tf.device("/cpu:0"):
        if not variables:
            return tf.constant([], tf.string)
        missing = tf.logical_not(tf.stack([is_variable_initialized(v) for v in variables]))
        return tf.boolean_mask(tf.constant([v.op.name for v in variables]), missing)


def assert_variables_initialized(var_list: Iterable[Variable] | None = None) -> Any:
    """A tensor that raises FailedPreconditionError if a variable has no value; None for none."""
    ranks = []
    for variable in _or_all(var_list):
        # A plan knows a rank without reading the variable, so something else must read it.
        with tf.colocate_with(variable.op), tf.control_dependencies([raw.ExpandDims(variable, 0)]):
            ranks.append(raw.Rank(variable))
    if len(ranks) > 1:
        return tf.stack(ranks)
    return ranks[0] if ranks else None
