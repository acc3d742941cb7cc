"""Variables that are made and shared by name."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from typing import Any

from flowstone._framework.collections import GraphKeys, add_to_collection
from flowstone._framework.convert import convert_to_tensor
from flowstone._framework.dtypes import DType, as_dtype, float32
from flowstone._framework.graph import get_default_graph
from flowstone._framework.scopes import colocate_with, init_scope, name_scope
from flowstone._framework.tensor_shape import TensorShape, as_shape
from flowstone._variables import initializers
from flowstone._variables.graph_state import state_of
from flowstone._variables.partitioned import PartitionInfo, partition, parts_of
from flowstone._variables.scope import Getter, Reuse, get_variable_scope
from flowstone._variables.variable import (
    Variable,
    VariableAggregation,
    VariableSynchronization,
    is_trainable,
    uses_resource,
)

__all__ = ["get_local_variable", "get_variable"]


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Callable[[Any], Any] | None = None,
    trainable: bool | None = None,
    collections: Collection[str] | None = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Getter | None = None,
    constraint: Callable[[Any], Any] | None = None,
    synchronization: VariableSynchronization = VariableSynchronization.AUTO,
    aggregation: VariableAggregation = VariableAggregation.NONE,
) -> Any:
    """Makes the variable of this name in the current scope or, if that reuses, finds it.

    What is left as None comes from the scope. `initializer` is an Initializer or a value.
    """
    scope = get_variable_scope()
    inheritable = {
        "dtype": dtype,
        "initializer": initializer,
        "regularizer": regularizer,
        "caching_device": caching_device,
        "partitioner": partitioner,
        "use_resource": use_resource,
        "constraint": constraint,
        "custom_getter": custom_getter,
    }
    options = {key: getattr(scope, key) if x is None else x for key, x in inheritable.items()}
    getter = options.pop("custom_getter")
    options.update(
        name=scope._full_name(name),
        shape=shape,
        dtype=as_dtype(options["dtype"]).base_dtype,
        reuse=scope.reuse,
        trainable=is_trainable(trainable, synchronization),
        collections=collections,
        validate_shape=validate_shape,
        synchronization=synchronization,
        aggregation=aggregation,
    )
    # The name depends on variable scopes alone.
    with name_scope(None):
        if dtype is not None and initializer is not None and not callable(initializer):
            _check_dtype_of_value(initializer, options["dtype"])
        if getter is None:
            return _find_or_make(**options)
        if not callable(getter):
            raise ValueError(f"The custom_getter must be callable, but is {getter!r}.")
        if not _takes_keyword(getter, "constraint"):
            del options["constraint"]
        return getter(getter=_find_or_make, **options)


def get_local_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Callable[[Any], Any] | None = None,
    trainable: bool = False,
    collections: Collection[str] | None = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """get_variable for a local variable, which is never trainable."""
    collections = [*(collections or ()), GraphKeys.LOCAL_VARIABLES]
    return get_variable(
        name, shape, dtype, initializer, regularizer, False, collections, *args, **kwargs
    )


def _check_dtype_of_value(value: Any, dtype: DType) -> None:
    found = convert_to_tensor(value).dtype.base_dtype
    if found != dtype:
        raise ValueError(f"The initializer is of type {found.name}, but dtype is {dtype.name}.")


def _takes_keyword(function: Getter, keyword: str) -> bool:
    import inspect

    parameters = inspect.signature(function).parameters
    return keyword in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def _find_or_make(
    name: str,
    shape: Any = None,
    dtype: Any = float32,
    initializer: Any = None,
    regularizer: Callable[[Any], Any] | None = None,
    reuse: Reuse = None,
    trainable: bool | None = None,
    collections: Collection[str] | None = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    constraint: Callable[[Any], Any] | None = None,
    synchronization: VariableSynchronization = VariableSynchronization.AUTO,
    aggregation: VariableAggregation = VariableAggregation.NONE,
    partition_info: PartitionInfo | None = None,
) -> Any:
    """The getter that custom getters wrap."""
    from_value = initializer is not None and not callable(initializer)
    if from_value and shape is not None and partitioner is None:
        raise ValueError(f"The initializer of {name} is a constant, so do not specify a shape.")
    shape, dtype = as_shape(shape), as_dtype(dtype).base_dtype
    state = state_of(get_default_graph())
    shared = state.shared
    if (found := shared.get(name, state.partitioned.get(name))) is not None:
        _check_sharing(found, name, shape, dtype, reuse)
        return found
    if reuse is True:
        raise ValueError(
            f"Variable {name} does not exist, or was not created with tf.get_variable(). "
            "To create it where it is missing, open the scope with reuse=tf.AUTO_REUSE."
        )
    if partitioner is not None and shape.ndims != 0:
        make_part = functools.partial(
            _find_or_make,
            regularizer=regularizer,
            reuse=False,
            trainable=trainable,
            collections=collections,
            caching_device=caching_device,
            validate_shape=validate_shape,
            use_resource=use_resource,
            constraint=constraint,
            synchronization=synchronization,
            aggregation=aggregation,
        )
        state.partitioned[name] = partition(name, shape, dtype, initializer, partitioner, make_part)
        return state.partitioned[name]
    if not from_value:
        initializer = _bind_initializer(initializer, name, shape, dtype, partition_info)
    variable = shared[name] = Variable(
        initializer,
        trainable=trainable,
        collections=collections,
        validate_shape=validate_shape,
        caching_device=caching_device,
        name=name,
        dtype=None if from_value else dtype,
        constraint=constraint,
        use_resource=uses_resource(use_resource),
        synchronization=synchronization,
        aggregation=aggregation,
    )
    if regularizer:
        with colocate_with(variable.op), name_scope(f"{name}/Regularizer/"), init_scope():
            loss = regularizer(variable)
        if loss is not None:
            add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return variable


def _check_sharing(found: Any, name: str, shape: TensorShape, dtype: DType, reuse: Reuse) -> None:
    if reuse is False:
        origin = parts_of(found)[0].op._node.origin
        raise ValueError(
            f"Variable {name} already exists, made at {origin}. To share it, open "
            "the scope with reuse=True or reuse=tf.AUTO_REUSE."
        )
    if not shape.is_compatible_with(found.shape):
        raise ValueError(f"Variable {name} has shape {found.shape}, but {shape} was asked for.")
    if not dtype.is_compatible_with(found.dtype):
        raise ValueError(
            f"Variable {name} has dtype {found.dtype.name}, but {dtype.name} was asked for."
        )


def _bind_initializer(
    initializer: Any,
    name: str,
    shape: TensorShape,
    dtype: DType,
    partition_info: PartitionInfo | None,
) -> Any:
    """A function without arguments that builds the initial value."""
    if initializer is None:
        initializer = initializers.GlorotUniform if dtype.is_floating else initializers.Zeros
    if isinstance(initializer, type) and issubclass(initializer, initializers.Initializer):
        initializer = initializer()
    if shape.is_fully_defined():
        return functools.partial(
            initializer, shape.as_list(), dtype=dtype, partition_info=partition_info
        )

    import inspect

    try:
        inspect.signature(initializer).bind()
    except TypeError:
        raise ValueError(
            f"The shape of the new variable {name} must be fully defined, but is {shape}."
        ) from None
    return initializer
