"""Making and finding variables. Model variables are those that inference needs."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import flowstone as tf
from flowstone._framework.collections import GraphKeys
from flowstone._ops.keywords import arguments
from flowstone._variables.variable import VariableAggregation, VariableSynchronization
from flowstone.contrib.framework._arg_scope import add_arg_scope

__all__ = [
    "add_model_variable",
    "filter_variables",
    "get_local_variables",
    "get_model_variables",
    "get_trainable_variables",
    "get_unique_variable",
    "get_variable_full_name",
    "get_variables",
    "get_variables_by_name",
    "get_variables_by_suffix",
    "get_variables_to_restore",
    "global_variable",
    "local_variable",
    "model_variable",
    "variable",
]


@add_arg_scope
def variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Iterable[str] | None = None,
    caching_device: Any = None,
    device: Any = None,
    partitioner: Any = None,
    custom_getter: Any = None,
    use_resource: bool | None = None,
    synchronization: VariableSynchronization = VariableSynchronization.AUTO,
    aggregation: VariableAggregation = VariableAggregation.NONE,
) -> Any:
    """`tf.get_variable` on a device. `custom_getter` is called in its place."""
    options = arguments(locals(), "device", "custom_getter")
    if collections is not None:
        options["collections"] = list(dict.fromkeys(collections))
    getter = tf.get_variable
    if custom_getter is not None:
        getter = functools.partial(custom_getter, reuse=tf.get_variable_scope().reuse)
    with tf.device(device) if device else contextlib.nullcontext():
        return getter(**options)


@add_arg_scope
def model_variable(
    name: str,
    shape: Any = None,
    dtype: Any = tf.float32,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Iterable[str] | None = None,
    caching_device: Any = None,
    device: Any = None,
    partitioner: Any = None,
    custom_getter: Any = None,
    use_resource: bool | None = None,
    synchronization: VariableSynchronization = VariableSynchronization.AUTO,
    aggregation: VariableAggregation = VariableAggregation.NONE,
) -> Any:
    """A global `variable` that also joins MODEL_VARIABLES."""
    collections = [*(collections or ()), GraphKeys.GLOBAL_VARIABLES, GraphKeys.MODEL_VARIABLES]
    return variable(**arguments(locals()))


def _untrained(key: str, initial_value: Any, **options: Any) -> Any:
    return tf.Variable(initial_value, trainable=False, collections=[key], **options)


def local_variable(
    initial_value: Any,
    validate_shape: bool = True,
    name: str | None = None,
    use_resource: bool | None = None,
) -> Any:
    return _untrained(GraphKeys.LOCAL_VARIABLES, **arguments(locals()))


def global_variable(
    initial_value: Any,
    validate_shape: bool = True,
    name: str | None = None,
    use_resource: bool | None = None,
) -> Any:
    return _untrained(GraphKeys.GLOBAL_VARIABLES, **arguments(locals()))


def add_model_variable(var: Any) -> None:
    if var not in tf.get_collection_ref(GraphKeys.MODEL_VARIABLES):
        tf.add_to_collection(GraphKeys.MODEL_VARIABLES, var)


def get_variables(
    scope: Any = None, suffix: str | None = None, collection: str = GraphKeys.GLOBAL_VARIABLES
) -> list[Any]:
    """Those whose names start with the pattern `scope` and end with the pattern `suffix`."""
    pattern = scope.name if isinstance(scope, tf.VariableScope) else scope
    if suffix is not None:
        pattern = f"{pattern or ''}.*{suffix}{'' if ':' in suffix else ':'}"
    return list(tf.get_collection(collection, pattern))


def get_model_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    return get_variables(scope, suffix, GraphKeys.MODEL_VARIABLES)


def get_local_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    return get_variables(scope, suffix, GraphKeys.LOCAL_VARIABLES)


def get_trainable_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    return get_variables(scope, suffix, GraphKeys.TRAINABLE_VARIABLES)


def get_variables_by_suffix(suffix: str, scope: Any = None) -> list[Any]:
    return get_variables(scope, suffix)


def get_variables_by_name(given_name: str, scope: Any = None) -> list[Any]:
    """Those whose names, after their scopes, are `given_name`."""
    return get_variables(scope, f"(?:^|/){given_name}:")


def get_variables_to_restore(
    include: Sequence[Any] | None = None, exclude: Sequence[Any] | None = None
) -> list[Any]:
    """The variables of the scopes `include`, or else all, without those of `exclude`."""
    for scopes in include, exclude:
        if not isinstance(scopes, list | tuple | None):
            raise TypeError(f"include and exclude must be lists of scopes, not {scopes!r}.")
    unwanted = {x for scope in exclude or () for x in get_variables(scope)}
    wanted = (x for scope in ([None] if include is None else include) for x in get_variables(scope))
    return [x for x in wanted if x not in unwanted]


def get_unique_variable(var_op_name: str) -> Any:
    for candidate in tf.global_variables():
        if candidate.op.name == var_op_name:
            return candidate
    raise ValueError(f"There is no variable named {var_op_name}.")


def get_variable_full_name(var: Any) -> str:
    """The name that checkpoints use, which for a part is that of the whole."""
    return str(var._save_slice_info.full_name if var._save_slice_info else var.op.name)


def filter_variables(
    var_list: Iterable[Any],
    include_patterns: Sequence[str] | None = None,
    exclude_patterns: Sequence[str] | None = None,
    reg_search: bool = True,
) -> list[Any]:
    """Filters by name. Without `reg_search`, a pattern must match from the start."""
    find = re.search if reg_search else re.match
    return [
        x
        for x in var_list
        if (include_patterns is None or any(find(p, x.name) for p in include_patterns))
        and not any(find(p, x.name) for p in exclude_patterns or ())
    ]
