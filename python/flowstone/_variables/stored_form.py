"""Variables as VariableDef messages."""

from __future__ import annotations

from typing import Any

from flowstone import _messages
from flowstone._framework.graph import get_default_graph
from flowstone._meta_graph.names import is_in_scope, with_scope, without_scope
from flowstone._variables.variable import Variable, VariableAggregation, VariableSynchronization


def to_proto(variable: Variable, scope: str | None) -> Any:
    if not is_in_scope(variable._variable.name, scope):
        return None
    cached = getattr(variable, "_cached_value", None)
    proto = _messages.VariableDef(
        variable_name=without_scope(variable._variable.name, scope),
        initializer_name=without_scope(variable.initializer.name, scope),
        snapshot_name=without_scope((variable._snapshot if cached is None else cached).name, scope),
        is_resource=variable._is_resource,
        trainable=bool(variable.trainable),
        synchronization=variable.synchronization.value,
        aggregation=variable.aggregation.value,
    )
    initial = variable.initial_value
    if initial is not None and is_in_scope(initial.name, scope):
        proto.initial_value_name = without_scope(initial.name, scope)
    if variable._save_slice_info and (part := variable._save_slice_info.to_proto(scope)):
        proto.save_slice_info_def.CopyFrom(part)
    return proto


def adopt(variable: Variable, proto: Any, scope: str | None) -> None:
    """Makes `variable` stand for the nodes of the default graph that `proto` names."""

    def find(name: str) -> Any:
        return get_default_graph().as_graph_element(with_scope(name, scope))

    variable._variable = find(proto.variable_name)
    variable._initializer_op = find(proto.initializer_name.partition(":")[0])
    # The field is younger than the format.
    initial: Any = find(proto.initial_value_name) if proto.initial_value_name else None
    variable._initial_value = initial
    variable._trainable = proto.trainable
    variable._synchronization = VariableSynchronization(proto.synchronization)
    variable._aggregation = VariableAggregation(proto.aggregation)
    variable._constraint = variable._caching_device = variable._save_slice_info = None
    if proto.HasField("save_slice_info_def"):
        variable._save_slice_info = Variable.SaveSliceInfo(
            save_slice_info_def=proto.save_slice_info_def, import_scope=scope
        )
    variable._adopt_snapshot(find(proto.snapshot_name) if proto.snapshot_name else None)
