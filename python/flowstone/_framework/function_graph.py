"""The body of a function that a kernel calls, such as what `Dataset.map` applies."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from flowstone import _engine
from flowstone._framework import dtypes
from flowstone._framework.graph import Graph
from flowstone._framework.operation import Operation
from flowstone._framework.tensor import Tensor
from flowstone._variables.graph_state import state_of

_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_serial_numbers = itertools.count()


def attrs_of(node: _engine.Node) -> dict[str, Any]:
    """The attrs for a copy of `node` in another graph."""
    return {name: node.attr(name)[2] for name in node.attr_names() if name != "_class"}


def has_state(node: _engine.Node) -> bool:
    """A node that makes a dataset has none, whatever its op says: it only gives a recipe."""
    op = _engine.find_op(node.type)
    is_recipe = "Dataset" in node.type and node.dtype(0) == dtypes.variant._base_enum
    return op is not None and op.is_stateful and not is_recipe


def _variable_behind(tensor: Tensor) -> Tensor | None:
    """The output of a variable's node, if `tensor` is that or the variable's usual read."""
    op = tensor.op
    if op.type == "Identity" and op.name == f"{op.inputs[0].op.name}/read":
        tensor = op.inputs[0]
    return tensor if tensor.op.type in _VARIABLES else None


def _has_effect(node: _engine.Node) -> bool:
    """Whether a call has to run this node even if no result needs it."""
    if not has_state(node) or node.type in _VARIABLES:
        return False
    context = node.context
    while context is not None and not context.is_loop:
        context = context.outer
    return context is None and "seed" not in node.attr_names()


class FunctionGraph(Graph):
    """Shares the seed, collections and variable scopes of `outer`, and may use its tensors.

    Each tensor from outside costs one node here, as the seeds of random ops count nodes.
    """

    building_function = True
    reads_reference_variable = False

    def __init__(self, outer: Graph) -> None:
        super().__init__()
        self._outer: Graph = outer
        self.seed = outer.seed
        self._collections = outer._collections
        self._py_funcs = outer._py_funcs
        vars(self)["_variable_state"] = state_of(outer)
        self._arguments: list[Tensor] = []
        self._stand_ins: dict[Tensor, Tensor] = {}
        self._last_users: dict[_engine.Endpoint, int] = {}  # of each resource
        self.captured: list[Tensor] = []  # the values of the last arguments

    def add_argument(self, dtype: dtypes.DType, shape: Any, name: str = "args") -> Tensor:
        attrs = {"dtype": dtype._base_enum, "shape": shape._sizes}
        self._arguments.append(self._add_source("Placeholder", name, attrs))
        return self._arguments[-1]

    def _add_source(self, op_type: str, name: str, attrs: dict[str, Any]) -> Tensor:
        with self.control_dependencies(None), self.name_scope(None):
            node = self._add_node(op_type, self.unique_name(name), (), attrs)
        return self._tensor((node.id, 0))

    def _sees(self, graph: Graph) -> bool:
        return graph is self or self._outer._sees(graph)

    def _capture(self, element: Tensor | Operation) -> Tensor:
        if not isinstance(element, Tensor) or not self._sees(element.graph):
            return super()._capture(element)
        variable = _variable_behind(element)
        tensor = element if variable is None else variable
        if tensor not in self._stand_ins:
            node = tensor._node
            outside = self._outer.as_graph_element(tensor)
            if variable is None:
                self.captured.append(outside)
                stand_in = self.add_argument(tensor.dtype, tensor.shape, "captured")
            else:
                self.reads_reference_variable |= tensor.dtype._is_ref_dtype
                attrs = attrs_of(node)
                attrs["shared_name"] = attrs["shared_name"] or node.name.encode()
                stand_in = self._add_source(node.type, node.name, attrs)
            self._stand_ins[tensor] = stand_in
        return self._stand_ins[tensor]

    def _add_node(
        self, op_type: str, name: str, inputs: Sequence[_engine.Endpoint], attrs: dict[str, Any]
    ) -> _engine.Node:
        """Also keeps the uses of each resource in the order of the program."""
        node = super()._add_node(op_type, name, inputs, attrs)
        if node.context is None:
            for endpoint in set(inputs):
                if self._tensor(endpoint).dtype is dtypes.resource:
                    if endpoint in self._last_users:
                        node.add_control_input(self._last_users[endpoint])
                    self._last_users[endpoint] = node.id
        return node

    def colocate_with(  # type: ignore[override]
        self, op: Any, ignore_existing: bool = False
    ) -> AbstractContextManager[None]:
        if op is not None and op.graph is not self:
            return nullcontext()
        return super().colocate_with(op, ignore_existing)

    def finish(self, name: str, results: Sequence[Tensor]) -> _engine.Function:
        nodes = map(self._engine_graph.node, range(self.version))
        return _engine.Function(
            f"{name}_{next(_serial_numbers)}",
            self._engine_graph,
            [argument._endpoint for argument in self._arguments],
            [result._endpoint for result in results],
            [node.id for node in nodes if _has_effect(node)],
        )
