"""The collections that describe branches and loops.

Flowstone reads their structure from the nodes. TensorFlow needs to be told before it can
differentiate them. What an imported file told is kept in the collections and passed on.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from flowstone import _messages
from flowstone._engine import FlowContext
from flowstone._framework.collections import GraphKeys
from flowstone._framework.graph import Graph
from flowstone._framework.operation import Operation
from flowstone._framework.tensor import Tensor
from flowstone._meta_graph.names import is_in_scope, with_scope, without_scope

KEYS = (GraphKeys.COND_CONTEXT, GraphKeys.WHILE_CONTEXT)


def _role(op: Operation) -> str:
    return op.type.removeprefix("Ref")


class _Describer:
    def __init__(self, graph: Graph, imported: set[str]) -> None:
        self._graph, self._imported = graph, imported
        self._members: dict[FlowContext, list[Operation]] = defaultdict(list)
        self._inner: dict[FlowContext | None, dict[FlowContext, None]] = defaultdict(dict)
        for node_id in range(graph.version):
            context = graph._engine_graph.node(node_id).context
            if context is not None:
                self._members[context].append(graph._operation(node_id))
            while context is not None:
                self._inner[context.outer][context] = None
                context = context.outer

    def nested_in(self, outer: FlowContext | None) -> list[dict[str, Any]]:
        """The fields of a ControlFlowContextDef for each context directly inside `outer`."""
        return [
            {"while_ctxt": self._loop(inner)}
            if inner.is_loop
            else {"cond_ctxt": self._branch(inner)}
            for inner in self._inner[outer]
            if self._is_built_here(inner)
        ]

    def _is_built_here(self, context: FlowContext) -> bool:
        if context.predicate is None or context.pivot is None or context.is_gradient:
            return False
        # An imported branch is named after its Switch node.
        return context.name not in self._imported and not self._graph._engine_graph.find(
            context.name
        )

    def _predicate(self, context: FlowContext) -> Tensor:
        assert context.predicate is not None
        return self._graph._tensor(context.predicate)

    def _pivot(self, context: FlowContext) -> Tensor:
        assert context.pivot is not None
        return self._graph._tensor((context.pivot, 0))

    def _made_in(self, context: FlowContext) -> list[Tensor]:
        own = [tensor for op in self._members[context] for tensor in op.outputs]
        branches = (inner for inner in self._inner[context] if not inner.is_loop)
        return own + [tensor for branch in branches for tensor in self._made_in(branch)]

    def _values(self, inside: list[Tensor], captured: dict[Tensor, Tensor]) -> dict[str, Any]:
        external = {outer.name: inner.name for outer, inner in captured.items()}
        names = {tensor.name for tensor in inside}
        return {"values": sorted(names | set(external)), "external_values": external}

    def _branch(self, context: FlowContext) -> dict[str, Any]:
        predicate, pivot = self._predicate(context), self._pivot(context)
        captured = {
            op.inputs[0]: op.outputs[context.taken_if]
            for op in self._members[context]
            if _role(op) == "Switch" and op.inputs[1] is predicate
        }
        captured[predicate] = predicate
        return {
            "context_name": context.name,
            "pred_name": predicate.name,
            "pivot_name": pivot.name,
            "branch": int(context.taken_if),
            "values_def": self._values([*self._made_in(context), pivot], captured),
            "nested_contexts": self.nested_in(context),
        }

    def _loop(self, context: FlowContext) -> dict[str, Any]:
        predicate = self._predicate(context)
        switches = [op for op in predicate.consumers() if _role(op) == "Switch"]
        switches.sort(key=lambda op: op._id)
        exits = [
            op for switch in switches for op in switch.outputs[0].consumers() if _role(op) == "Exit"
        ]
        enters = [op for op in self._members[context] if _role(op) == "Enter"]
        captured = {op.inputs[0]: op.outputs[0] for op in enters if op.get_attr("is_constant")}
        variables = [op.outputs[0] for op in enters if not op.get_attr("is_constant")]
        results = [op.outputs[0] for op in exits]
        return {
            "context_name": context.name,
            "parallel_iterations": enters[0].get_attr("parallel_iterations"),
            "back_prop": not any("_stops_gradient" in op._node.attr_names() for op in exits),
            "pivot_name": predicate.name,
            "pivot_for_pred_name": switches[0].inputs[0].name,
            "pivot_for_body_name": self._pivot(context).name,
            "loop_exit_names": [tensor.name for tensor in results],
            "loop_enter_names": [tensor.name for tensor in variables],
            "values_def": self._values([*self._made_in(context), *results], captured),
            "nested_contexts": self.nested_in(context),
        }


def _with_nested(context: Any) -> Iterator[Any]:
    yield context
    for inner in context.nested_contexts:
        for _, field in inner.ListFields():
            yield from _with_nested(field)


def _rename(outermost: Any, rename: Callable[[str], str], within: str | None = None) -> None:
    """Also forgets the values that lie outside the scope `within`."""
    for context in _with_nested(outermost):
        for field, value in context.ListFields():
            if field.name.endswith("_names"):
                value[:] = map(rename, list(value))
            elif field.name.endswith("_name"):
                setattr(context, field.name, rename(value))
        values = context.values_def
        external = {
            rename(outer): rename(inner)
            for outer, inner in values.external_values.items()
            if is_in_scope(outer, within) and is_in_scope(inner, within)
        }
        names = [rename(name) for name in values.values if is_in_scope(name, within)]
        values.CopyFrom(_messages.ValuesDef(values=names, external_values=external))


def export_contexts(graph: Graph, keys: list[Any], scope: str | None, meta_graph: Any) -> None:
    contexts = [copy.deepcopy(context) for key in KEYS for context in graph.get_collection(key)]
    imported = {inner.context_name for context in contexts for inner in _with_nested(context)}
    for fields in _Describer(graph, imported).nested_in(None):
        [(_, context)] = _messages.ControlFlowContextDef(**fields).ListFields()
        contexts.append(context)
    for context in contexts:
        key = KEYS[isinstance(context, _messages.WhileContextDef)]
        if key in keys and is_in_scope(context.pivot_name, scope):
            if scope:
                _rename(context, lambda name: without_scope(name, scope), scope)
            serialized = context.SerializeToString(deterministic=True)
            meta_graph.collection_def[key].bytes_list.value.append(serialized)


def import_contexts(graph: Graph, meta_graph: Any, scope: str) -> None:
    for key, kind in zip(KEYS, (_messages.CondContextDef, _messages.WhileContextDef)):
        stored = meta_graph.collection_def.get(key)
        for context in map(kind.FromString, stored.bytes_list.value if stored else ()):
            if scope:
                _rename(context, lambda name: with_scope(name, scope))
            graph.add_to_collection(key, context)
            # The one fact that the nodes do not show.
            stopped = (c for c in _with_nested(context) if not getattr(c, "back_prop", True))
            for name in (name for loop in stopped for name in loop.loop_exit_names):
                if node := graph._engine_graph.find(name.partition(":")[0]):
                    node.set_attr("_stops_gradient", True)
