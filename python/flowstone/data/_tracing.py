"""Turns Python functions, and the nodes behind a dataset, into functions that kernels call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from flowstone import _engine
from flowstone._framework import raw
from flowstone._framework.function_graph import FunctionGraph, attrs_of, has_state
from flowstone._framework.graph import get_default_graph
from flowstone._framework.tensor import Tensor
from flowstone.data import _structure
from flowstone.data._structure import DatasetSpec, Structure

# Stateful, but a copy does what the original does.
_COPYABLE = ("Assert", "MatchingFiles", "PlaceholderWithDefault", "Print", "ReadFile")


class Traced:
    """What `func` builds when it is called, once and now, on an element of `structure`."""

    def __init__(self, func: Callable[..., Any], structure: Structure, caller: str) -> None:
        if not callable(func):
            raise TypeError(f"{caller} needs a function, not {func!r}")
        self._caller = caller
        graph = FunctionGraph(get_default_graph())
        with graph.as_default():
            arguments = [graph.add_argument(*s.carrier) for s in _structure.flatten(structure)]
            element = _structure.decode(structure, arguments)
            returned = func(*element) if type(element) is tuple else func(element)
            returned = tuple(returned) if isinstance(returned, list) else returned
            result = _structure.map_leaves(self._as_result, returned)
            results = [raw.Identity(tensor) for tensor in _structure.encode(result)]
        self.structure: Structure = _structure.map_leaves(_structure.spec_of, result)
        self.function = graph.finish(f"Dataset_{caller}", results)
        self.captured = graph.captured
        self.reads_reference_variable = graph.reads_reference_variable

    def _as_result(self, value: Any) -> Any:
        try:
            return _structure.as_component(value)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"The function given to {self._caller} returned {value!r}, "
                f"which cannot be part of an element: {error}"
            ) from None

    def dataset_structure(self) -> Structure:
        """The structure of the elements of the dataset that the function has to return."""
        if not isinstance(self.structure, DatasetSpec):
            raise TypeError(
                f"The function given to {self._caller} must return a Dataset, "
                f"not {self.structure!r}"
            )
        return self.structure.element

    def expect_scalar(self, dtype: Any) -> None:
        spec = self.structure
        if type(spec) is not _structure.Spec or spec.dtype != dtype or spec.shape.ndims:
            raise ValueError(
                f"The function given to {self._caller} must return a scalar {dtype.name}, "
                f"not {spec!r}"
            )


def _ancestors(tensor: Tensor) -> list[_engine.Node]:
    found, waiting = {}, [tensor._node.id]
    while waiting:
        if (node_id := waiting.pop()) not in found:
            node = found[node_id] = tensor.graph._engine_graph.node(node_id)
            waiting += [source for source, _ in node.inputs] + node.control_inputs
    return [found[node_id] for node_id in sorted(found)]


def _check_copyable(node: _engine.Node) -> None:
    if (has_state(node) and node.type not in _COPYABLE) or node.type == "Placeholder":
        raise ValueError(
            f"A one-shot iterator cannot use a dataset that depends on '{node.name}', "
            f"a {node.type}. Use make_initializable_iterator(), and run its initializer."
        )


def copy_into(graph: FunctionGraph, tensor: Tensor) -> Tensor:
    """Copies `tensor` with all that it depends on."""
    nodes = _ancestors(tensor)
    copies: dict[int, _engine.Node] = {}
    back_edges = []
    for node in nodes:
        _check_copyable(node)
        inputs = []
        for position, (source, index) in enumerate(node.inputs):
            if source in copies:
                inputs.append((copies[source].id, index))
            else:
                back_edges.append((node.id, position, source, index))
                inputs.append(inputs[0])
        copy = graph._add_node(node.type, graph.unique_name(node.name), inputs, attrs_of(node))
        copies[node.id] = copy
    for node_id, position, source, index in back_edges:
        copies[node_id].replace_input(position, (copies[source].id, index))
    for node in nodes:
        for awaited in node.control_inputs:
            copies[node.id].add_control_input(copies[awaited].id)
    return graph._tensor((copies[tensor._node.id].id, tensor.value_index))
