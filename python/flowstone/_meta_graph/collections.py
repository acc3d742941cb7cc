"""A graph's collections as CollectionDef messages, and back."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import flowstone as tf
from flowstone import _messages
from flowstone._framework.collections import GraphKeys
from flowstone._framework.graph import Graph
from flowstone._meta_graph.names import is_in_scope, with_scope, without_scope
from flowstone._variables.variable import Variable


class _Codec(NamedTuple):
    proto_type: Any
    to_proto: Callable[..., Any]
    from_proto: Callable[..., Any]


_codecs: dict[str, _Codec] = {}

VARIABLE_COLLECTIONS = (
    GraphKeys.GLOBAL_VARIABLES,
    GraphKeys.GLOBAL_STEP,
    GraphKeys.LOCAL_VARIABLES,
    GraphKeys.METRIC_VARIABLES,
    GraphKeys.MODEL_VARIABLES,
    GraphKeys.MOVING_AVERAGE_VARIABLES,
    GraphKeys.TRAINABLE_VARIABLES,
)


def register_proto_function(
    collection_name: str,
    proto_type: Any,
    to_proto: Callable[..., Any],
    from_proto: Callable[..., Any],
) -> None:
    """Stores the items of a collection as messages of `proto_type`.

    `to_proto(item, export_scope=...)` gives one, or None for an item outside that scope.
    `from_proto(message, import_scope=...)` gives the item back.
    """
    _codecs[collection_name] = _Codec(proto_type, to_proto, from_proto)


def _own_proto(item: Any, export_scope: str | None) -> Any:
    return item.to_proto(export_scope=export_scope)


def _saver_from_proto(saver_def: Any, import_scope: str | None) -> Any:
    return tf.train.Saver.from_proto(saver_def, import_scope=import_scope)


def _runner_from_proto(runner_def: Any, import_scope: str | None) -> Any:
    return tf.train.QueueRunner.from_proto(runner_def, import_scope=import_scope)


for _key in VARIABLE_COLLECTIONS:
    register_proto_function(_key, _messages.VariableDef, _own_proto, Variable.from_proto)
register_proto_function(GraphKeys.SAVERS, _messages.SaverDef, _own_proto, _saver_from_proto)
register_proto_function(
    GraphKeys.QUEUE_RUNNERS, _messages.QueueRunnerDef, _own_proto, _runner_from_proto
)


def _as_message(key: str, items: list[Any], scope: str | None) -> Any:
    message, first = _messages.CollectionDef(), items[0]
    is_stored_form = isinstance(first, bytes)
    if key in _codecs and not is_stored_form and not isinstance(first, tf.Tensor):
        protos = (_codecs[key].to_proto(item, export_scope=scope) for item in items)
        message.bytes_list.value.extend(p.SerializeToString() for p in protos if p is not None)
    elif isinstance(first, (str, bytes)):
        message.bytes_list.value.extend(map(tf.compat.as_bytes, items))
    elif isinstance(first, numbers.Integral):
        message.int64_list.value.extend(int(i) if isinstance(i, bool) else i for i in items)
    elif isinstance(first, numbers.Real):
        message.float_list.value.extend(items)
    elif hasattr(first, "type_url"):
        for item in items:
            message.any_list.value.add(type_url=item.type_url, value=item.value)
    else:
        names = [item.name for item in items]
        for item in items:
            item.graph.as_graph_element(item.name)
        kept = (without_scope(name, scope) for name in names if is_in_scope(name, scope))
        message.node_list.value.extend(kept)
    return message


def export_collection(graph: Graph, key: Any, scope: str | None, meta_graph: Any) -> None:
    """A collection of things that have no stored form is left out, with a warning."""
    items = graph.get_collection(key)
    if not isinstance(key, str) or not items:
        return
    try:
        message = _as_message(key, items, scope)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        warnings.warn(f"The MetaGraph leaves out the collection '{key}': {error}", stacklevel=3)
        return
    kind = message.WhichOneof("kind")
    if kind and getattr(message, kind).value:
        meta_graph.collection_def[key].CopyFrom(message)


def _scoped_bytes(value: bytes, scope: str) -> bytes | str:
    """TensorFlow takes any text for a name, and so puts it into the scope."""
    try:
        return with_scope(value.decode(), scope) if scope else value
    except UnicodeDecodeError:
        return value


def _guess_variable(graph: Graph, name: str, scope: str) -> Any:
    """The earliest files list variables by name alone, and rely on the usual names of the rest."""
    node = name.partition(":")[0]
    proto = _messages.VariableDef(
        variable_name=f"{node}:0", initializer_name=f"{node}/Assign", snapshot_name=f"{node}/read:0"
    )
    try:
        return Variable.from_proto(proto, import_scope=scope)
    except KeyError:
        return graph.as_graph_element(with_scope(name, scope))


def _items(graph: Graph, key: str, message: Any, scope: str) -> list[Any]:
    kind = message.WhichOneof("kind")
    values = list(getattr(message, kind).value) if kind else []
    if kind == "node_list" and key in VARIABLE_COLLECTIONS:
        return [_guess_variable(graph, name, scope) for name in values]
    if kind == "node_list":
        return [graph.as_graph_element(with_scope(name, scope)) for name in values]
    if kind == "bytes_list" and key in _codecs:
        proto_type, _, from_proto = _codecs[key]
        return [from_proto(proto_type.FromString(value), import_scope=scope) for value in values]
    if kind == "bytes_list":
        return [_scoped_bytes(value, scope) for value in values]
    return values


def import_collections(graph: Graph, messages: dict[str, Any], scope: str) -> None:
    variables: dict[str, Variable] = {}  # one object each, whatever lists them
    for key in sorted(messages):
        for item in _items(graph, key, messages[key], scope):
            if isinstance(item, Variable):
                item = variables.setdefault(item.name, item)
                # Files from before 2018 say so only by this collection.
                item._trainable |= key == GraphKeys.TRAINABLE_VARIABLES
                item._own_node()
            graph.add_to_collection(key, item)
