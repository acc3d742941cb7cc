"""Initial values that read other variables, which may have no value yet themselves."""

from __future__ import annotations

from flowstone import _engine
from flowstone._framework.dtypes import resource
from flowstone._framework.operation import Operation
from flowstone._framework.tensor import Tensor
from flowstone._variables.graph_state import state_of


def with_initialized_inputs(value: Tensor, scope: str) -> Tensor:
    """`value`, computed from the initialized_value() of each variable that it reads.

    The nodes between those variables and `value` are copied, with `scope` added to their names.
    """
    owners = state_of(value.graph).owners
    ops = _ancestors(value.op)
    if any(op.type == "NextIteration" for op in ops):
        return value  # A loop cannot be copied node by node.
    replacements: dict[Tensor, Tensor] = {}
    for op in ops:
        if op in owners:
            replacements[op.outputs[0]] = owners[op].initialized_value()
        elif any(tensor in replacements for tensor in _value_inputs(op)):
            inputs = [replacements.get(tensor, tensor) for tensor in op.inputs]
            op_type = "Switch" if op.type == "RefSwitch" else op.type
            copy = _copy(op, op_type, inputs, f"{op.name}_{scope}")
            replacements.update(zip(op.outputs, copy.outputs, strict=True))
    return replacements.get(value, value)


def _copy(op: Operation, op_type: str, inputs: list[Tensor], name: str) -> Operation:
    graph, node = op.graph, op._node
    attrs = {key: node.attr(key)[2] for key in node.attr_names()}
    endpoints = [tensor._endpoint for tensor in inputs]
    return graph._operation(graph._add_node(op_type, graph._claim_name(name), endpoints, attrs).id)


def _value_inputs(op: Operation) -> list[Tensor]:
    """An op that needs the variable itself, such as Assign, cannot be given a value instead."""
    if any(tensor.dtype == resource for tensor in op.inputs):
        return []
    definition = _engine.find_op(op.type)
    needs_variable = definition is not None and any(a.is_ref for a in definition.arguments)
    return [] if needs_variable and op.type != "RefSwitch" else list(op.inputs)


def _ancestors(last: Operation) -> list[Operation]:
    """`last` and all that it is computed from, each after its inputs."""
    ordered = []
    seen = {last}
    stack = [(last, iter(_value_inputs(last)))]
    while stack:
        op, inputs = stack[-1]
        source = next((tensor.op for tensor in inputs if tensor.op not in seen), None)
        if source is None:
            ordered.append(op)
            stack.pop()
        else:
            seen.add(source)
            stack.append((source, iter(_value_inputs(source))))
    return ordered
