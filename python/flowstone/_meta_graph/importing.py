"""`import_meta_graph`."""

from __future__ import annotations

import copy
import os
from typing import Any

import flowstone as tf
from flowstone import _messages
from flowstone._framework.collections import GraphKeys
from flowstone._framework.graph import Graph, get_default_graph
from flowstone._meta_graph import contexts, names
from flowstone._meta_graph.collections import import_collections
from flowstone._meta_graph.files import read_message


def _read(path: Any) -> Any:
    if not tf.io.gfile.exists(path):
        raise OSError(f"File {os.fsdecode(path)} does not exist.")
    return read_message(path, _messages.MetaGraphDef, lambda read: read.HasField("graph_def"))


def _clear_devices(graph_def: Any) -> None:
    functions = graph_def.library.function
    for node in (*graph_def.node, *(n for function in functions for n in function.node_def)):
        node.device = ""


def _check_bound(unbound: Any, input_map: dict[str, Any]) -> None:
    wanted = (name.decode() for name in unbound.bytes_list.value)
    if missing := [name for name in wanted if not {name, f"{name}:0"} & input_map.keys()]:
        raise ValueError(f"The graph has unbound inputs, which input_map must give: {missing}")


def _add_stand_ins(graph_def: Any, input_map: dict[str, Any]) -> dict[str, Any]:
    """Gives each unbound input a node for `input_map` to replace. Returns the map for those."""
    bound: dict[str, Any] = {}
    new_names: dict[str, str] = {}
    for name, value in input_map.items():
        if not name.removeprefix("^").startswith(names.UNBOUND_PREFIX):
            bound[name] = value
            continue
        node = graph_def.node.add(name=f"{names.UNBOUND_COLLECTION}/input_{len(new_names)}")
        if name.startswith("^"):
            node.op, new_name = "NoOp", f"^{node.name}"
        else:
            value = tf.convert_to_tensor(value)
            node.op, new_name = "Placeholder", node.name
            node.attr["dtype"].type = value.dtype.base_dtype.as_datatype_enum
        new_names[name.removesuffix(":0")], bound[new_name] = new_name, value
    for node in graph_def.node if new_names else ():
        node.input[:] = [new_names.get(name.removesuffix(":0"), name) for name in node.input]
    return bound


def scope_for(graph: Graph, import_scope: str | None) -> str:
    """The full name of the scope that the next import would go to."""
    if not import_scope:
        return graph.get_name_scope()
    if import_scope.endswith("/"):
        return import_scope[:-1]
    return graph.unique_name(import_scope, mark_as_used=False)


def import_meta_graph(
    meta_graph_or_file: Any,
    clear_devices: bool = False,
    import_scope: str | None = None,
    *,
    graph: Graph | None = None,
    input_map: dict[str, Any] | None = None,
    unbound_inputs_col_name: str | None = names.UNBOUND_COLLECTION,
    restore_collections_predicate: Any = None,
) -> Any:
    """Adds the nodes and collections of a MetaGraphDef, or of a file of one, to the default graph.

    Returns a Saver for its variables, or None if it has neither a saver nor variables.
    """
    meta_graph = meta_graph_or_file
    if not isinstance(meta_graph, _messages.MetaGraphDef):
        meta_graph = _read(meta_graph)
    input_map = {tf.compat.as_str(name): value for name, value in (input_map or {}).items()}
    collections = dict(meta_graph.collection_def)
    if unbound_inputs_col_name in collections:
        _check_bound(collections.pop(unbound_inputs_col_name), input_map)
    wanted = filter(restore_collections_predicate, collections.keys() - set(contexts.KEYS))
    graph_def = meta_graph.graph_def
    if clear_devices or input_map:
        graph_def = copy.deepcopy(graph_def)
    if clear_devices:
        _clear_devices(graph_def)

    graph = graph or get_default_graph()
    with graph.as_default():
        scope = scope_for(graph, import_scope)
        name = import_scope or (scope and f"{scope}/")
        input_map = _add_stand_ins(graph_def, input_map)
        known_ops = meta_graph.meta_info_def.stripped_op_list
        tf.import_graph_def(graph_def, input_map, name=name, producer_op_list=known_ops)
        contexts.import_contexts(graph, meta_graph, scope)
        import_collections(graph, {key: collections[key] for key in wanted}, scope)
        if meta_graph.HasField("saver_def"):
            return tf.train.Saver.from_proto(meta_graph.saver_def, import_scope=scope)
        variables = graph.get_collection(GraphKeys.GLOBAL_VARIABLES)
        has_variables = any(names.is_in_scope(variable.name, scope) for variable in variables)
        return tf.train.Saver() if has_variables else None
