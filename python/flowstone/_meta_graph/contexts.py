"""The collections that describe branches and loops.

Flowstone reads their structure from the nodes. TensorFlow needs to be told before it can
differentiate them.
"""

from __future__ import annotations

from collections import defaultdict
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
    def __init__(self, graph: Graph, scope: str | None) -> None:
        self._graph, self._scope = graph, scope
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
            if inner.predicate
            and inner.pivot is not None
            and not inner.is_gradient
            and is_in_scope(self._graph._operation(inner.pivot).name, self._scope)
        ]

    def _name(self, tensor: Tensor) -> str:
        return without_scope(tensor.name, self._scope)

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
        external = {
            self._name(outer): self._name(inner)
            for outer, inner in captured.items()
            if is_in_scope(outer.name, self._scope) and is_in_scope(inner.name, self._scope)
        }
        names = {self._name(tensor) for tensor in inside if is_in_scope(tensor.name, self._scope)}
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
            "context_name": without_scope(context.name, self._scope),
            "pred_name": self._name(predicate),
            "pivot_name": self._name(pivot),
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
            "context_name": without_scope(context.name, self._scope),
            "parallel_iterations": enters[0].get_attr("parallel_iterations"),
            "back_prop": not any("_stops_gradient" in op._node.attr_names() for op in exits),
            "pivot_name": self._name(predicate),
            "pivot_for_pred_name": self._name(switches[0].inputs[0]),
            "pivot_for_body_name": self._name(self._pivot(context)),
            "loop_exit_names": list(map(self._name, results)),
            "loop_enter_names": list(map(self._name, variables)),
            "values_def": self._values([*self._made_in(context), *results], captured),
            "nested_contexts": self.nested_in(context),
        }


def export_contexts(graph: Graph, keys: list[Any], scope: str | None, meta_graph: Any) -> None:
    for fields in _Describer(graph, scope).nested_in(None):
        message = _messages.ControlFlowContextDef(**fields)
        kind = message.WhichOneof("ctxt")
        key = GraphKeys.WHILE_CONTEXT if kind == "while_ctxt" else GraphKeys.COND_CONTEXT
        if key in keys:
            serialized = getattr(message, kind).SerializeToString(deterministic=True)
            meta_graph.collection_def[key].bytes_list.value.append(serialized)


def import_contexts(graph: Graph, meta_graph: Any, scope: str) -> None:
    """Takes over `back_prop=False`, the one fact that the nodes do not show."""
    pending = [
        kind.FromString(value)
        for key, kind in zip(KEYS, (_messages.CondContextDef, _messages.WhileContextDef))
        if key in meta_graph.collection_def
        for value in meta_graph.collection_def[key].bytes_list.value
    ]
    while pending:
        context = pending.pop()
        pending += [field for inner in context.nested_contexts for _, field in inner.ListFields()]
        if not getattr(context, "back_prop", True):
            for name in context.loop_exit_names:
                node = graph._engine_graph.find(with_scope(name, scope).partition(":")[0])
                if node is not None:
                    node.set_attr("_stops_gradient", True)
