"""Builds a node from Python arguments, going by its op's signature."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable
from typing import Any

import numpy as np

from flowstone import _engine
from flowstone._framework.arrays import exceeds_int32
from flowstone._framework.convert import convert_to_tensor
from flowstone._framework.defaults import stacks
from flowstone._framework.dtypes import as_dtype, int32
from flowstone._framework.graph import Graph, graph_of
from flowstone._framework.operand import Operand
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape, as_shape
from flowstone._namespace import missing_name
from flowstone.compat import as_bytes


def _number(kind: type) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        if isinstance(value, (str, bytes)):
            raise TypeError("a string is not a number")
        return kind(value)

    return convert


def _bool(value: Any) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError("only True and False will do")
    return bool(value)


def _function(value: Any) -> _engine.Function:
    if not isinstance(value, _engine.Function):
        raise TypeError("it is not a graph function")
    return value


_ATTR_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "int": _number(int),
    "float": _number(float),
    "bool": _bool,
    "string": as_bytes,
    "type": lambda value: as_dtype(value)._base_enum,
    "shape": lambda value: as_shape(value)._sizes,
    "tensor": np.asarray,
    "func": _function,
}


class _Slot:
    """An argument or a result of an op, read once from the engine."""

    def __init__(self, argument: _engine.Argument) -> None:
        self.name = argument.name
        self.dtype = argument.dtype or None
        self.type_attr = argument.type_attr
        self.number_attr = argument.number_attr
        self.type_list_attr = argument.type_list_attr
        self.length_attr = argument.number_attr or argument.type_list_attr
        self.is_ref = argument.is_ref


class OpBuilder:
    def __init__(self, op_type: str) -> None:
        op = _engine.find_op(op_type)
        if op is None:
            raise missing_name("flowstone.raw_ops", op_type)
        self._type = op_type
        self._arguments = [_Slot(argument) for argument in op.arguments]
        self._results = [_Slot(result) for result in op.results]
        self._attrs = {spec.name: spec for spec in op.attrs}
        self._default_types = {
            spec.name: spec.default for spec in op.attrs if spec.kind == "type" and spec.has_default
        }
        self._takes_lists = any(argument.length_attr for argument in self._arguments)
        self._is_stateful = op.is_stateful
        self._has_container = op.is_stateful and "container" in self._attrs
        self._result_tuple: Any = None
        if len(self._results) > 1:
            make_tuple: Any = namedtuple
            self._result_tuple = make_tuple(op_type, [r.name for r in self._results], rename=True)

    def build(self, /, *positional: Any, name: str | None = None, **keywords: Any) -> Any:
        """Returns a Tensor, a list, a named tuple of those, or else the Operation."""
        values = self._bind(positional, keywords)
        attrs = {key: self._attr(key, v) for key, v in keywords.items() if v is not None}
        graph = graph_of(self._flatten(values) if self._takes_lists else values)
        state = graph._state
        if self._has_container and not attrs.get("container"):
            attrs["container"] = state.container.encode()
        node_name = graph._claim_name(self._type if name is None else name)
        # Constants made for the inputs go into the node's graph, under the node's name.
        outer_scope, state.scope = state.scope, node_name + "/"
        stacks.graphs.append(graph)
        try:
            inputs = self._inputs(values, attrs)
        finally:
            stacks.graphs.pop()
            state.scope = outer_scope
        for position, tensor in enumerate(inputs):
            if tensor.graph is not graph:
                if not graph._sees(tensor.graph):
                    raise ValueError(f"{tensor!r} must be from the same graph as '{node_name}'")
                inputs[position] = graph._capture(tensor)
        node = graph._add_node(self._type, node_name, [t._endpoint for t in inputs], attrs)
        return self._outputs(graph, node)

    def _bind(self, positional: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
        """The value of each argument. Those given by name are taken out of `keywords`."""
        if len(positional) > len(self._arguments):
            raise TypeError(f"{self._type} takes {len(self._arguments)} inputs; name its attrs")
        values = list(positional)
        for argument in self._arguments[len(positional) :]:
            if argument.name not in keywords:
                raise TypeError(f"{self._type} is missing its input '{argument.name}'")
            values.append(keywords.pop(argument.name))
        return values

    def _flatten(self, values: list[Any]) -> list[Any]:
        flat: list[Any] = []
        for argument, value in zip(self._arguments, values, strict=True):
            if argument.length_attr and not isinstance(value, (list, tuple)):
                raise TypeError(f"Expected a list for '{argument.name}' of {self._type}: {value!r}")
            flat += value if argument.length_attr else [value]
        return flat

    def _attr(self, key: str, value: Any) -> Any:
        spec = self._attrs.get(key)
        if spec is None:
            raise TypeError(f"{self._type} got an unexpected keyword argument '{key}'")
        convert = _ATTR_CONVERSIONS[spec.kind]
        try:
            if not spec.is_list:
                return convert(value)
            if not isinstance(value, (list, tuple, range, np.ndarray, TensorShape)):
                raise TypeError("it is not a list")
            return [convert(item) for item in value]
        except (TypeError, ValueError) as error:
            wanted = f"a list of {spec.kind}" if spec.is_list else spec.kind
            failure = TypeError if isinstance(error, TypeError) else ValueError
            raise failure(
                f"Expected {wanted} for '{key}' of {self._type}, not {value!r}: {error}"
            ) from None

    def _inputs(self, values: list[Any], attrs: dict[str, Any]) -> list[Tensor]:
        """Converts the arguments, and adds the lengths and types of lists to `attrs`."""
        inputs: list[Tensor] = []
        types: dict[str, Any] = dict(attrs)  # the first input of a type attr decides it
        for argument, value in zip(self._arguments, values, strict=True):
            dtype = argument.dtype or types.get(argument.type_attr)
            if not argument.length_attr:
                if not isinstance(value, Tensor):
                    value = self._input(argument, value, dtype, argument.name)
                tensors = [value]
            else:
                tensors = self._input_list(argument, value, dtype, attrs)
            if argument.type_attr and dtype is None and tensors:
                types[argument.type_attr] = tensors[0].dtype._base_enum
            inputs += tensors
        return inputs

    def _input_list(
        self, argument: _Slot, values: list[Any], dtype: Any, attrs: dict[str, Any]
    ) -> list[Tensor]:
        if argument.type_attr and dtype is None:
            dtype = next((v.dtype._base_enum for v in values if isinstance(v, Operand)), None)
        tensors = [
            self._input(argument, value, dtype, f"{argument.name}_{i}")
            for i, value in enumerate(values)
        ]
        if not tensors and argument.type_attr and dtype is None:
            raise ValueError(f"The list '{argument.name}' of {self._type} must not be empty")
        found = len(tensors) if argument.number_attr else [t.dtype._base_enum for t in tensors]
        if attrs.setdefault(argument.length_attr, found) != found:
            raise ValueError(
                f"The list '{argument.name}' of {self._type} has {argument.length_attr} = {found}, "
                f"where {attrs[argument.length_attr]} is needed"
            )
        return tensors

    def _input(self, argument: _Slot, value: Any, dtype: Any, name: str) -> Tensor:
        if isinstance(value, Operand) or hasattr(value, "_as_tensor"):
            dtype = None  # it has one of its own, which the engine checks
        preferred = self._default_types.get(argument.type_attr)
        try:
            if argument.dtype == int32._base_enum and exceeds_int32(value):
                raise ValueError(f"{value!r} does not fit int32")
            return convert_to_tensor(value, dtype, name, preferred, as_ref=argument.is_ref)
        except (TypeError, ValueError) as error:
            failure = TypeError if isinstance(error, TypeError) else ValueError
            raise failure(f"Input '{argument.name}' of {self._type}: {error}") from None

    def _outputs(self, graph: Graph, node: _engine.Node) -> Any:
        results = self._results
        if not results or (self._is_stateful and node.num_outputs == 0):
            return graph._operation(node.id)
        if len(results) == 1 and not results[0].length_attr:
            return graph._tensor((node.id, 0))
        tensors = (graph._tensor((node.id, index)) for index in range(node.num_outputs))
        grouped: list[Any] = []
        for result in results:
            if result.length_attr:
                length = node.attr(result.length_attr)[2]
                count = length if result.number_attr else len(length)
                grouped.append([next(tensors) for _ in range(count)])
            else:
                grouped.append(next(tensors))
        return grouped[0] if len(grouped) == 1 else self._result_tuple(*grouped)
