"""`tf.graph_util`: rewrites of GraphDefs."""

from __future__ import annotations

import collections as _collections
from collections.abc import Iterable as _Iterable
from typing import Any as _Any

from flowstone import _messages
from flowstone._framework.dtypes import resource as _resource
from flowstone._importer import import_graph_def
from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone._tensor_proto import make_tensor_proto as _make_tensor_proto

__all__ = [
    "convert_variables_to_constants",
    "extract_sub_graph",
    "import_graph_def",
    "remove_training_nodes",
]
__getattr__, _ = _lazy_namespace(__name__)

_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_FORWARDERS = ("Identity", "Switch", "Enter", "Merge", "NextIteration", "Exit")


def _node_name(endpoint: str) -> str:
    return endpoint.lstrip("^").partition(":")[0]


def _with_nodes(original: _Any, nodes: _Iterable[_Any]) -> _Any:
    result = _messages.GraphDef(node=nodes)
    for field in ("library", "versions"):
        if original.HasField(field):
            getattr(result, field).CopyFrom(getattr(original, field))
    return result


def _needed_nodes(graph_def: _Any, names: _Iterable[str]) -> list[_Any]:
    if not isinstance(graph_def, _messages.GraphDef):
        raise TypeError("graph_def must be a GraphDef proto.")
    if isinstance(names, str):
        raise TypeError("The names of the nodes must be a list.")
    nodes = {node.name: node for node in graph_def.node}
    pending = list(names)
    for name in pending:
        if name not in nodes:
            raise AssertionError(f"{name} is not in graph")
    needed = set()
    while pending:
        name = pending.pop()
        if name in needed or name not in nodes:
            continue
        needed.add(name)
        node = nodes[name]
        pending += map(_node_name, node.input)
        if "_class" in node.attr:
            pending += (
                group.decode().removeprefix("loc:@") for group in node.attr["_class"].list.s
            )
    return [node for node in graph_def.node if node.name in needed]


def extract_sub_graph(graph_def: _Any, dest_nodes: _Iterable[str]) -> _Any:
    """The nodes named, and all that they take input from, wait for or are colocated with."""
    return _with_nodes(graph_def, _needed_nodes(graph_def, dest_nodes))


def _constant(name: str, value: _Any, dtype: int) -> _Any:
    tensor = _make_tensor_proto(value, dtype=dtype)
    attrs = {"dtype": {"type": dtype}, "value": {"tensor": tensor}}
    return _messages.NodeDef(
        name=name, op="Const", attr={key: _messages.AttrValue(**v) for key, v in attrs.items()}
    )


def _become(node: _Any, op: str, **types: int) -> None:
    node.op = op
    for key in [key for key in node.attr if key != "_class"]:
        del node.attr[key]
    for key, dtype in types.items():
        node.attr[key].type = dtype


def _use_value(graph_def: _Any, node: _Any, dtype: int, is_handle: bool) -> bool:
    """Makes a node take a frozen variable's value. True if it passed the variable itself on."""
    plain = node.op.removeprefix("Ref")
    if plain in _FORWARDERS and (is_handle or plain != node.op):
        node.op = plain
        node.attr["T"].type = dtype
        if is_handle and "_output_shapes" in node.attr:
            del node.attr["_output_shapes"]
        return True
    if not is_handle:
        return False
    if node.op == "ReadVariableOp":
        _become(node, "Identity", T=dtype)
    elif node.op == "VariableShape":
        _become(node, "Shape", T=dtype, out_type=node.attr["out_type"].type or 3)
    elif node.op == "ResourceGatherNd":
        _become(node, "GatherNd", Tparams=dtype, Tindices=node.attr["Tindices"].type)
    elif node.op == "ResourceGather" and node.attr["batch_dims"].i == 0:
        index_type = node.attr["Tindices"].type
        axis = _constant(f"{node.name}/axis", 0, index_type)
        # Inside a loop or a branch, a constant must be tied to it.
        axis.input.append("^" + _node_name(node.input[1]))
        graph_def.node.append(axis)
        node.input.insert(2, axis.name)
        _become(node, "GatherV2", Tparams=dtype, Tindices=index_type, Taxis=index_type)
    else:
        raise ValueError(f"Cannot freeze a variable that '{node.name}' ({node.op}) uses.")
    return False


def convert_variables_to_constants(
    sess: _Any,
    input_graph_def: _Any,
    output_node_names: _Iterable[str],
    variable_names_whitelist: _Iterable[str] | None = None,
    variable_names_blacklist: _Iterable[str] | None = None,
) -> _Any:
    """The graph that the outputs need, with the values in `sess` in place of its variables."""
    frozen = extract_sub_graph(input_graph_def, output_node_names)
    allowed = None if variable_names_whitelist is None else set(variable_names_whitelist)
    excluded = set(variable_names_blacklist or ())
    variables = [
        node
        for node in frozen.node
        if node.op in _VARIABLES
        and node.name not in excluded
        and (allowed is None or node.name in allowed)
    ]
    consumers = _collections.defaultdict(list)
    for node in frozen.node:
        for endpoint in node.input:
            if not endpoint.startswith("^"):
                consumers[_node_name(endpoint)].append(node)

    values = sess.run([_value_of(sess.graph, node.name) for node in variables]) if variables else []
    for variable, value in zip(variables, values, strict=True):
        dtype, is_handle = variable.attr["dtype"].type, variable.op == "VarHandleOp"
        variable.CopyFrom(_constant(variable.name, value, dtype))
        holders, seen = [variable], set()
        while holders:
            for node in consumers[holders.pop().name]:
                if node.name not in seen and _use_value(frozen, node, dtype, is_handle):
                    holders.append(node)
                seen.add(node.name)
    return frozen


def _value_of(graph: _Any, name: str) -> _Any:
    """A tensor with the variable's value."""
    from flowstone._framework import raw

    variable = graph.get_tensor_by_name(f"{name}:0")
    if variable.dtype != _resource:
        return variable
    for op in variable.consumers():
        if op.type == "ReadVariableOp" and not op.control_inputs:
            return op.outputs[0]
    with graph.control_dependencies(None):
        return raw.ReadVariableOp(variable, dtype=variable.op.get_attr("dtype"))


def remove_training_nodes(input_graph: _Any, protected_nodes: _Iterable[str] | None = None) -> _Any:
    """Splices out CheckNumerics nodes, and the Identity nodes that no control edge touches."""
    protected = set(protected_nodes or ())
    checks = {n.name for n in input_graph.node if n.op == "CheckNumerics"} - protected
    result = _with_nodes(input_graph, input_graph.node)
    for node in result.node:
        node.input[:] = [i for i in node.input if not (i.startswith("^") and i[1:] in checks)]
        controls = [name[1:] for name in node.input if name.startswith("^")]
        protected.update(controls)
        if controls:
            protected.add(node.name)
    sources = {
        node.name: node.input[0]
        for node in result.node
        if node.name in checks or (node.op == "Identity" and node.name not in protected)
    }
    for node in result.node:
        for i, endpoint in enumerate(node.input):
            for _ in sources:
                if _node_name(endpoint) not in sources:
                    break
                endpoint = sources[_node_name(endpoint)]
            node.input[i] = endpoint
        if "_class" in node.attr:
            groups = node.attr["_class"].list.s
            groups[:] = [g for g in groups if g.decode().removeprefix("loc:@") not in sources]
    return _with_nodes(input_graph, (node for node in result.node if node.name not in sources))
