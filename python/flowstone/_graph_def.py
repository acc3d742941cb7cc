"""Graphs and their nodes as messages."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from flowstone import _engine, _messages

if TYPE_CHECKING:
    from flowstone._framework.graph import Graph
    from flowstone._framework.operation import Operation


def graph_to_proto(graph: Graph, add_shapes: bool = False) -> Any:
    serialized = _engine.serialize_graph_def(graph._engine_graph, bool(add_shapes))
    return _messages.GraphDef.FromString(serialized)


def node_to_proto(op: Operation) -> Any:
    return _messages.NodeDef.FromString(_engine.serialize_node_def(op._node))
