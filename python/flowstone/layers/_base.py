"""The base of layers and recurrent cells."""

from __future__ import annotations

import copy
import functools
import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

import flowstone as tf
from flowstone import nest
from flowstone._framework.collections import GraphKeys, add_to_collection, get_collection_ref
from flowstone._framework.convert import convert_to_tensor
from flowstone._framework.dtypes import as_dtype
from flowstone._framework.graph import get_default_graph, graph_of
from flowstone._framework.operand import Operand
from flowstone._framework.operation import Operation
from flowstone._framework.scopes import colocate_with, init_scope, name_scope
from flowstone._variables.get_variable import get_variable
from flowstone._variables.graph_state import state_of
from flowstone._variables.partitioned import parts_of
from flowstone._variables.scope import VariableScope, variable_scope
from flowstone._variables.variable import (
    VariableAggregation,
    VariableSynchronization,
    is_trainable,
)
from flowstone.layers._input_spec import check_inputs

__all__ = ["Layer"]

_KEYWORDS = {"_scope", "_reuse", "activity_regularizer"}
# Only a Keras model reads these.
_MODEL_KEYWORDS = {"input_shape", "batch_input_shape", "batch_size"}


class Layer:
    """Subclasses make their variables in `build(input_shape)` and compute in `call(inputs)`.

    The first call fixes the layer's variable scope and builds it. Later calls share its variables.
    `_scope` names that scope exactly, where `name` is numbered to be new; `_reuse` is its `reuse`.
    """

    def __init__(
        self, trainable: bool = True, name: Any = None, dtype: Any = None, **kwargs: Any
    ) -> None:
        if unknown := sorted(kwargs.keys() - _KEYWORDS - _MODEL_KEYWORDS):
            raise TypeError(f"{type(self).__name__} has no argument named {unknown[0]!r}.")
        self.trainable = trainable
        self.built = False
        self.stateful = False
        self.input_spec: Any = None
        self.activity_regularizer = kwargs.get("activity_regularizer")
        # Subclasses in the wild use these fields, so they have TensorFlow's names.
        self._dtype = None if dtype is None else as_dtype(dtype).name
        self._reuse = kwargs.get("_reuse")
        self._trainable_weights: list[Any] = []
        self._non_trainable_weights: list[Any] = []
        self._updates: list[Any] = []
        self._losses: list[Any] = []
        self._weight_losses: list[Any] = []
        self._given_inputs: set[Any] = set()  # the updates and losses that belong to one call
        if isinstance(name, str) and name:
            self._name = self._base_name = name
        else:
            default = _snake_case(type(self).__name__)
            self._name = _numbered(default)
            self._base_name = name.name if isinstance(name, VariableScope) else default
        self._scope: VariableScope | None = None
        if scope := kwargs.get("_scope"):
            with variable_scope(scope) as self._scope:
                pass

    @property
    def name(self) -> str:
        return self._name

    @property
    def dtype(self) -> str | None:
        """The default for the layer's variables: as given, or else that of its first input."""
        return self._dtype

    @property
    def scope_name(self) -> str:
        if self._scope is None:
            raise ValueError(f"Layer {self.name} has no scope until it is first called.")
        return str(self._scope.name)

    @property
    def trainable_weights(self) -> list[Any]:
        return list(self._trainable_weights) if self.trainable else []

    @property
    def non_trainable_weights(self) -> list[Any]:
        return ([] if self.trainable else self._trainable_weights) + self._non_trainable_weights

    @property
    def weights(self) -> list[Any]:
        return self.trainable_weights + self.non_trainable_weights

    variables = property(lambda self: self.weights)
    trainable_variables = property(lambda self: self.trainable_weights)
    non_trainable_variables = property(lambda self: self.non_trainable_weights)

    @property
    def updates(self) -> list[Any]:
        return list(self._updates) if self.trainable or self.stateful else []

    @property
    def losses(self) -> list[Any]:
        return self._losses + self._weight_losses

    def build(self, input_shape: Any) -> None:
        self.built = True

    def call(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return inputs

    def compute_output_shape(self, input_shape: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define compute_output_shape.")

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        tensors = [x for x in nest.flatten(inputs) if isinstance(x, Operand)]
        with graph_of(tensors).as_default():
            self._set_scope(kwargs.pop("scope", None))
            with self._variable_scope() as scope:
                if _takes_scope(type(self).call):
                    kwargs["scope"] = scope
                inputs = nest.map_structure(_number_as_tensor, inputs)
                with name_scope(scope.original_name_scope):
                    self._build_once(inputs)
                    check_inputs(self.input_spec, inputs, self.name)
                    outputs = self.call(inputs, *args, **kwargs)
                    self._regularize_activity(inputs, outputs)
            _collect(GraphKeys.UPDATE_OPS, self.updates)
        return outputs

    def apply(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return self(inputs, *args, **kwargs)

    def add_weight(
        self,
        name: str,
        shape: Any,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Callable[[Any], Any] | None = None,
        trainable: bool | None = None,
        constraint: Callable[[Any], Any] | None = None,
        use_resource: bool | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        partitioner: Any = None,
        collections: Any = None,
    ) -> Any:
        """get_variable in the layer's scope. The variable becomes one of its `weights`."""
        trainable = is_trainable(trainable, synchronization) and self.trainable
        shared = state_of(get_default_graph()).shared
        count_before = len(shared)
        self._set_scope(None)
        with self._variable_scope() as scope, name_scope(scope.original_name_scope):
            variable = get_variable(
                name,
                () if shape is None else shape,
                dtype or self.dtype or tf.float32,
                find_initializer(initializer),
                trainable=trainable,
                collections=collections,
                partitioner=partitioner,
                use_resource=use_resource,
                constraint=constraint,
                synchronization=synchronization,
                aggregation=aggregation,
            )
            is_new = len(shared) > count_before
            for part in parts_of(variable):
                # A shared variable is penalised once, by the layer that made it.
                if regularizer and is_new:
                    with init_scope(), name_scope(f"{name}/Regularizer"), colocate_with(part):
                        loss = regularizer(part)
                    if loss is not None:
                        self._weight_losses.append(loss)
                        add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
                self._own(part, trainable)
        return variable

    def add_variable(self, *args: Any, **kwargs: Any) -> Any:
        return self.add_weight(*args, **kwargs)

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        """Adds ops for UPDATE_OPS. `inputs` says that they belong to one call of the layer."""
        built = (x() if callable(x) else x for x in nest.flatten(updates))
        ops = [x if isinstance(x, Operation) else x.op for x in built if x is not None]
        self._updates += ops
        if inputs is not None:
            self._given_inputs.update(ops)

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        """Adds to REGULARIZATION_LOSSES. `inputs` is as for `add_update`."""
        built = (x() if callable(x) else x for x in nest.flatten(losses))
        tensors = [convert_to_tensor(x) for x in built if x is not None]
        self._losses += tensors
        if inputs is not None:
            self._given_inputs.update(tensors)
        _collect(GraphKeys.REGULARIZATION_LOSSES, tensors)

    def get_updates_for(self, inputs: Any) -> list[Any]:
        """The updates computed from `inputs` or, for None, those that belong to no call."""
        return self._belonging_to(inputs, self.updates)

    def get_losses_for(self, inputs: Any) -> list[Any]:
        return self._belonging_to(inputs, self.losses)

    def count_params(self) -> int:
        if not self.built:
            raise ValueError(f"Layer {self.name} has no parameters until it is built.")
        return sum(weight.shape.num_elements() for weight in self.weights)

    def __deepcopy__(self, memo: dict[int, Any]) -> Layer:
        """A copy refers to the same nodes and scope."""
        for field in nest.flatten(list(vars(self).values())):
            if isinstance(field, Operand | Operation | VariableScope):
                memo[id(field)] = field
        twin = memo[id(self)] = copy.copy(self)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def _set_scope(self, scope: Any) -> None:
        if self._scope is None:
            if scope is None and self._reuse:
                scope = self._base_name
            with variable_scope(scope, self._base_name) as self._scope:
                pass

    def _variable_scope(self) -> AbstractContextManager[VariableScope]:
        reuse = self.built or self._reuse
        return variable_scope(self._scope, reuse=reuse, auxiliary_name_scope=False)

    def _build_once(self, inputs: Any) -> None:
        if self.built:
            return
        check_inputs(self.input_spec, inputs, self.name)
        leaves = nest.flatten(inputs)
        if self._dtype is None and leaves and isinstance(leaves[0], Operand):
            self._dtype = leaves[0].dtype.base_dtype.name
        self.build(nest.map_structure(lambda x: getattr(x, "shape", None), inputs))
        self.built = True

    def _regularize_activity(self, inputs: Any, outputs: Any) -> None:
        if not self.activity_regularizer:
            return
        with name_scope("ActivityRegularizer"):
            for output in nest.flatten(outputs):
                loss = self.activity_regularizer(output)
                self.add_loss(loss / tf.cast(tf.shape(output)[0], loss.dtype), inputs)

    def _own(self, variable: Any, trainable: bool) -> None:
        owned = self._trainable_weights + self._non_trainable_weights
        if not any(variable is other for other in owned):
            (self._trainable_weights if trainable else self._non_trainable_weights).append(variable)

    def _belonging_to(self, inputs: Any, items: list[Any]) -> list[Any]:
        if inputs is None:
            return [x for x in items if x not in self._given_inputs]
        sources = set(nest.flatten(inputs))
        return [x for x in items if x in self._given_inputs and _depends_on(x, sources)]


def find_initializer(initializer: Any) -> Any:
    """Layers also take an initializer's name, such as "zeros"."""
    if not isinstance(initializer, str):
        return initializer
    if not hasattr(tf.initializers, initializer):
        raise ValueError(f"There is no initializer named {initializer!r}.")
    return getattr(tf.initializers, initializer)()


def find_activation(activation: Any) -> Any:
    """Layers also take an activation's name, such as "relu"."""
    if not isinstance(activation, str):
        return activation
    if activation == "linear":
        return lambda x: x
    if not hasattr(tf.nn, activation):
        raise ValueError(f"There is no activation named {activation!r}.")
    return getattr(tf.nn, activation)


def _snake_case(name: str) -> str:
    words = re.sub("(.)([A-Z][a-z0-9]+)", r"\1_\2", name)
    words = re.sub("([a-z])([A-Z])", r"\1_\2", words).lower()
    return "private" + words if words.startswith("_") else words  # no scope starts with "_"


def _numbered(name: str) -> str:
    counts = state_of(get_default_graph()).layer_counts
    counts[name] += 1
    return f"{name}_{counts[name]}"


@functools.lru_cache(maxsize=256)
def _takes_scope(call: Callable[..., Any]) -> bool:
    import inspect

    return "scope" in inspect.signature(call).parameters


def _number_as_tensor(value: Any) -> Any:
    return convert_to_tensor(value) if isinstance(value, np.ndarray | float | int) else value


def _collect(key: str, items: Iterable[Any]) -> None:
    for item in items:
        if item not in get_collection_ref(key):
            add_to_collection(key, item)


def _depends_on(item: Any, sources: set[Any]) -> bool:
    pending = [item if isinstance(item, Operation) else item.op]
    seen = set(pending)
    while pending:
        inputs = pending.pop().inputs
        if sources.intersection(inputs):
            return True
        pending += {tensor.op for tensor in inputs} - seen
        seen.update(tensor.op for tensor in inputs)
    return item in sources
