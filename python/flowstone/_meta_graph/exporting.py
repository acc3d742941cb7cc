"""`export_meta_graph`."""

from __future__ import annotations

from typing import Any

import flowstone as tf
from flowstone import _engine, _messages
from flowstone._framework.collections import GraphKeys
from flowstone._framework.graph import Graph, get_default_graph
from flowstone._meta_graph import contexts, names
from flowstone._meta_graph.collections import export_collection
from flowstone._meta_graph.files import write_message
from flowstone._op_def import op_to_proto

_SAVER_NAMES = ("filename_tensor_name", "save_tensor_name", "restore_op_name")


def _keep_nodes(graph_def: Any, kept: list[bool]) -> None:
    for index in reversed(range(len(kept))):
        if not kept[index]:
            del graph_def.node[index]


def _cut_out(graph_def: Any, scope: str) -> list[str]:
    """Leaves the nodes of `scope`, named from there. Returns what they take from outside it."""
    _keep_nodes(graph_def, [names.is_in_scope(node.name, scope) for node in graph_def.node])
    unbound = []
    for node in graph_def.node:
        node.name = names.without_scope(node.name, scope)
        for index, name in enumerate(node.input):
            if names.is_in_scope(name, scope):
                node.input[index] = names.without_scope(name, scope)
            else:
                mark = "^" if name.startswith("^") else ""
                node.input[index] = mark + names.UNBOUND_PREFIX + name.removeprefix("^")
                unbound.append(node.input[index])
        if "_class" in node.attr:
            groups = [group.decode() for group in node.attr["_class"].list.s]
            node.attr["_class"].list.s[:] = [
                names.without_scope(group, scope).encode()
                for group in groups
                if names.is_in_scope(group.removeprefix("loc:@"), scope)
            ]
        if "frame_name" in node.attr:
            frame = node.attr["frame_name"]
            frame.s = names.without_scope(frame.s.decode(), scope).encode()
    return list(dict.fromkeys(unbound))


def _drop_other_savers(graph_def: Any, saver_def: Any) -> None:
    saves = (node.name for node in graph_def.node if node.op in ("SaveV2", "Save", "SaveSlices"))
    scopes = {name.rpartition("/")[0] for name in saves} - {""}
    if saver_def is not None:
        scopes = {s for s in scopes if not names.is_in_scope(saver_def.save_tensor_name, s)}
    prefixes = tuple(f"{scope}/" for scope in scopes)
    _keep_nodes(graph_def, [not node.name.startswith(prefixes) for node in graph_def.node])


def _describe_ops(meta_graph: Any, strip_default_attrs: bool) -> None:
    graph_def, info = meta_graph.graph_def, meta_graph.meta_info_def
    nodes = [*graph_def.node, *(n for f in graph_def.library.function for n in f.node_def)]
    types = sorted({node.op for node in nodes})
    ops = {name: op_to_proto(name) for name in types if _engine.find_op(name)}
    if not info.stripped_op_list.op:
        info.stripped_op_list.op.extend(ops.values())
    if not strip_default_attrs:
        return
    info.stripped_default_attrs = True
    for node in nodes:
        for attr in ops[node.op].attr if node.op in ops else ():
            if attr.HasField("default_value") and node.attr.get(attr.name) == attr.default_value:
                del node.attr[attr.name]


def export_meta_graph(
    filename: Any = None,
    meta_info_def: Any = None,
    graph_def: Any = None,
    saver_def: Any = None,
    collection_list: list[str] | None = None,
    as_text: bool = False,
    graph: Graph | None = None,
    export_scope: str | None = None,
    clear_devices: bool = False,
    clear_extraneous_savers: bool = False,
    strip_default_attrs: bool = False,
    save_debug_info: bool = False,
) -> Any:
    """The graph and its collections as a MetaGraphDef, which also goes to `filename` if given.

    With `export_scope` it holds only the nodes of that scope, named from there.
    """
    if save_debug_info:
        raise NotImplementedError("flowstone does not write debug information for a MetaGraph.")
    graph = graph or get_default_graph()
    if not isinstance(graph, Graph):
        raise TypeError(f"graph must be a Graph, not {graph!r}")
    meta_graph = _messages.MetaGraphDef()
    if graph_def is None:
        meta_graph.graph_def.MergeFromString(_engine.serialize_graph_def(graph._engine_graph, True))
    elif isinstance(graph_def, _messages.GraphDef):
        meta_graph.graph_def.CopyFrom(graph_def)
    else:
        raise TypeError(f"graph_def must be a GraphDef, not {type(graph_def).__name__}")
    info = meta_graph.meta_info_def
    if meta_info_def is not None:
        info.CopyFrom(meta_info_def)
    info.tensorflow_version, info.tensorflow_git_version = tf.__version__, "flowstone"

    keys = [*graph.get_all_collection_keys(), *contexts.KEYS]
    keys = keys if collection_list is None else list(collection_list)
    for key in keys:
        if key not in contexts.KEYS:
            export_collection(graph, key, export_scope, meta_graph)
    contexts.export_contexts(graph, keys, export_scope, meta_graph)

    if clear_extraneous_savers:
        _drop_other_savers(meta_graph.graph_def, saver_def)
    if saver_def is not None:
        meta_graph.saver_def.CopyFrom(saver_def)
        for field in _SAVER_NAMES:
            name = names.without_scope(getattr(saver_def, field), export_scope)
            setattr(meta_graph.saver_def, field, name)
    if clear_extraneous_savers and GraphKeys.SAVERS in meta_graph.collection_def:
        del meta_graph.collection_def[GraphKeys.SAVERS]
        if saver_def is not None:
            savers = meta_graph.collection_def[GraphKeys.SAVERS].bytes_list.value
            savers.append(meta_graph.saver_def.SerializeToString())
    if export_scope and (unbound := _cut_out(meta_graph.graph_def, export_scope)):
        stored = meta_graph.collection_def[names.UNBOUND_COLLECTION].bytes_list.value
        stored[:] = [name.encode() for name in unbound]
    if clear_devices:
        for node in meta_graph.graph_def.node:
            node.device = ""
    _describe_ops(meta_graph, strip_default_attrs)
    if filename:
        write_message(filename, meta_graph, as_text)
    return meta_graph
