"""A node of a graph."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from flowstone._framework.defaults import run_in_session
from flowstone._framework.device_spec import DeviceSpec, device_name
from flowstone._framework.dtypes import as_dtype
from flowstone._framework.tensor_shape import TensorShape

if TYPE_CHECKING:
    from flowstone._engine import Node
    from flowstone._framework.graph import Graph
    from flowstone._framework.tensor import Tensor

__all__ = ["Operation"]


class Operation:
    """A node, with its inputs, outputs and attrs. The functions that build ops make these."""

    def __init__(self, graph: Graph, node: Node) -> None:
        self.graph = graph
        self._node = node
        self._endpoint = (node.id, -1)

    @property
    def name(self) -> str:
        return self._node.name

    @property
    def type(self) -> str:
        return self._node.type

    @property
    def device(self) -> str:
        return self._node.device

    @property
    def _id(self) -> int:
        """Counts from 1, so the newest node's equals its graph's `_last_id`."""
        return self._node.id + 1

    @property
    def inputs(self) -> list[Tensor]:
        return [self.graph._tensor(endpoint) for endpoint in self._node.inputs]

    @property
    def control_inputs(self) -> list[Operation]:
        return [self.graph._operation(node) for node in self._node.control_inputs]

    @property
    def outputs(self) -> list[Tensor]:
        node = self._node
        return [self.graph._tensor((node.id, index)) for index in range(node.num_outputs)]

    def values(self) -> tuple[Tensor, ...]:
        return tuple(self.outputs)

    @property
    def node_def(self) -> Any:
        from flowstone._graph_def import node_to_proto

        return node_to_proto(self)

    @property
    def op_def(self) -> Any:
        from flowstone._op_def import op_to_proto

        return op_to_proto(self.type)

    @property
    def traceback(self) -> list[tuple[str, int, str, str]]:
        """The one frame that is kept, the user's line that made this op: (file, line, "", text)."""
        import linecache

        file, _, line = self._node.origin.rpartition(":")
        if not line.isdecimal():
            return []
        return [(file, int(line), "", linecache.getline(file, int(line)).strip())]

    def get_attr(self, name: str) -> Any:
        """An attr's value. Strings come as bytes, and shapes and tensors as protocol messages."""
        if name not in self._node.attr_names():
            raise ValueError(f"Operation '{self.name}' has no attr named '{name}'")
        kind, is_list, value = self._node.attr(name)
        items = list(value) if is_list else [value]
        if kind == "type":
            items = [as_dtype(item) for item in items]
        elif kind == "shape":
            items = [TensorShape(item).as_proto() for item in items]
        elif kind in ("tensor", "func"):
            attr = self.node_def.attr[name]
            items = list(getattr(attr.list, kind)) if is_list else [getattr(attr, kind)]
        return items if is_list else items[0]

    def colocation_groups(self) -> list[bytes]:
        if "_class" in self._node.attr_names():
            return list(self.get_attr("_class"))
        return [f"loc:@{self.name}".encode()]

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        run_in_session(self, feed_dict, session)

    def _set_device(self, device: str | DeviceSpec | None) -> None:
        self._node.device = device_name(device)

    def _add_control_inputs(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            self._node.add_control_input(self.graph.as_graph_element(op)._endpoint[0])

    def _add_control_input(self, op: Operation) -> None:
        self._add_control_inputs([op])

    def _update_input(self, index: int, tensor: Tensor) -> None:
        tensor = self.graph.as_graph_element(tensor, allow_operation=False)
        self._node.replace_input(index, tensor._endpoint)

    def __str__(self) -> str:
        return str(self.node_def)

    def __repr__(self) -> str:
        return f"<tf.Operation '{self.name}' type={self.type}>"
