"""Keeps a stranger's model from writing files or running code."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import flowstone as tf
from flowstone import nest
from flowstone.cli._terminal import CommandError, listed

UNSAFE_OPS = re.compile(
    r"Save\w*|MergeV2Checkpoints|Write\w+|\w*PyFunc\w*|CreateSummary\w+Writer|Debug(Identity|N)\w*"
    r"|\w*DatasetToTFRecord|(Cache|Snapshot)Dataset\w*|Mpi\w+"
)


def _needed_ops(fetched: list[Any], fed: set[Any]) -> set[Any]:
    needed, pending = set(), list(fetched)
    while pending:
        item = pending.pop()
        if item in fed:
            continue
        op = item if isinstance(item, tf.Operation) else item.op
        if op not in needed:
            needed.add(op)
            pending += [*op.inputs, *op.control_inputs]
    return needed


def _function_names(node: Any) -> list[str]:
    attrs = node.attr.values()
    single = [attr.func.name for attr in attrs if attr.HasField("func")]
    return single + [function.name for attr in attrs for function in attr.list.func]


def _with_called_nodes(graph: Any, ops: set[Any]) -> Iterator[Any]:
    """As the engine has them. In a file, a caller's attrs can change what a function does."""
    nodes = [op.node_def for op in ops if op.type != "Const"]
    uncalled = {}
    if any(map(_function_names, nodes)):
        graph_def, names = graph.as_graph_def(), {op.name for op in ops}
        nodes = [node for node in graph_def.node if node.name in names]
        uncalled = {function.signature.name: function for function in graph_def.library.function}
    while nodes:
        yield (node := nodes.pop())
        for name in _function_names(node):
            if name in uncalled:
                nodes += uncalled.pop(name).node_def


def _is_unsafe(node: Any) -> bool:
    if node.op == "PrintV2" and "output_stream" in node.attr:
        return bool(node.attr["output_stream"].s.startswith(b"file:"))
    return bool(UNSAFE_OPS.fullmatch(node.op))


class GuardedSession:
    """A session that refuses a run which would write a file or call Python.

    Restoring and initialising go through it too, since the file says what those run.
    """

    def __init__(self) -> None:
        self.graph = tf.Graph()
        self._session = tf.Session(graph=self.graph, config=tf.ConfigProto(allow_soft_placement=1))

    def check(self, fetches: Any, fed: Iterable[Any] = ()) -> None:
        element = self.graph.as_graph_element
        needed = _needed_ops([*map(element, nest.flatten(fetches))], {*map(element, fed)})
        unsafe = filter(_is_unsafe, _with_called_nodes(self.graph, needed))
        if names := {f"{node.name} ({node.op})" for node in unsafe}:
            raise CommandError(f"refused: the model would write files or run code: {listed(names)}")

    def run(self, fetches: Any, feed_dict: Any = None) -> Any:
        self.check(fetches, feed_dict or ())
        return self._session.run(fetches, feed_dict)

    def close(self) -> None:
        self._session.close()
