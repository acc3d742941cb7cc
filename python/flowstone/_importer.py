"""Adds the nodes of a GraphDef to the default graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from flowstone._framework.convert import convert_to_tensor
from flowstone._framework.device_spec import merge_devices
from flowstone._framework.graph import Graph, graph_of
from flowstone._framework.operation import Operation
from flowstone._framework.tensor import Tensor
from flowstone.compat import as_str

__all__ = ["import_graph_def"]


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[Any, Any] | None = None,
    return_elements: Iterable[Any] | None = None,
    name: str | None = None,
    op_dict: Any = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """Imports under the scope `name`, and returns the tensors and operations asked for.

    `input_map` gives tensors to use in place of those that it names. An attr that has its default
    in `producer_op_list` is left out if flowstone's op does not know it.
    """
    if getattr(getattr(graph_def, "DESCRIPTOR", None), "name", None) != "GraphDef":
        raise TypeError("graph_def must be a GraphDef proto.")
    input_map = {} if input_map is None else input_map
    if not isinstance(input_map, dict) or not _are_names(input_map):
        raise TypeError("input_map must be a dictionary mapping strings to Tensor objects.")
    wanted = [] if return_elements is None else list(return_elements)
    if not _are_names(wanted):
        raise TypeError("return_elements must be a list of strings.")
    wanted = [as_str(element) for element in wanted]
    if producer_op_list is not None:
        graph_def = _without_foreign_defaults(graph_def, producer_op_list)

    graph = graph_of(input_map.values())
    graph._check_not_finalized()
    with graph.as_default(), graph.name_scope("import" if name is None else name) as scope:
        mapped = _convert_inputs(graph, input_map, scope)
        first_id = graph.version
        ids = graph._engine_graph.import_graph_def(
            graph_def.SerializeToString(),
            graph._site(),
            {key: value._endpoint for key, value in mapped.items()},
            wanted,
        )
    _place(graph, range(first_id, graph.version))
    if return_elements is None:
        return None

    def element(endpoint: str) -> Any:
        node, colon, index = endpoint.partition(":")
        if not colon:
            return graph._operation(ids[node.lstrip("^")])
        replacement = mapped.get(endpoint, mapped.get(node) if index == "0" else None)
        return graph._tensor((ids[node], int(index))) if replacement is None else replacement

    return [element(endpoint) for endpoint in wanted]


def _are_names(names: Iterable[Any]) -> bool:
    return all(isinstance(name, (str, bytes)) for name in names)


def _convert_inputs(graph: Graph, input_map: Mapping[Any, Any], scope: str) -> dict[str, Any]:
    mapped = {as_str(key): value for key, value in input_map.items()}
    for key, value in mapped.items():
        if isinstance(value, Operation) and not key.startswith("^"):
            raise TypeError(f"input_map must give a tensor for '{key}', not {value!r}")
    if all(isinstance(value, (Tensor, Operation)) for value in mapped.values()):
        return mapped
    with graph.name_scope("_inputs" if scope else "inputs"):
        return {
            key: value if isinstance(value, Operation) else convert_to_tensor(value)
            for key, value in mapped.items()
        }


def _without_foreign_defaults(graph_def: Any, op_list: Any) -> Any:
    from flowstone._engine import find_op

    defaults = {}
    for op_def in op_list.op:
        if op := find_op(op_def.name):
            known = {spec.name for spec in op.attrs}
            defaults[op_def.name] = [
                attr
                for attr in op_def.attr
                if attr.name not in known and attr.HasField("default_value")
            ]
    if not any(defaults.values()):
        return graph_def
    copy = type(graph_def).FromString(graph_def.SerializeToString())
    for node in copy.node:
        for attr in defaults.get(node.op, ()):
            if attr.name in node.attr and node.attr[attr.name] == attr.default_value:
                del node.attr[attr.name]
    return copy


def _place(graph: Graph, ids: range) -> None:
    """Applies the open device scopes. A node's own device wins, and colocation wins over both."""
    state = graph._state
    if not (state.device or state.outer_devices or state.colocated):
        return
    followers = []
    for op in map(graph._operation, ids):
        if "_class" in op._node.attr_names():
            followers.append(op)
            continue
        op._set_device(merge_devices(state.device, op.device))
        state.place(op)
    for op in followers:
        leaders = (group.decode().removeprefix("loc:@") for group in op.colocation_groups())
        devices = (graph.get_operation_by_name(leader).device for leader in leaders)
        op._set_device(next(filter(None, devices), op.device))
