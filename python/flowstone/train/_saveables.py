"""What a Saver saves: variables, and objects that describe themselves in the same way."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.dtypes import DType
from flowstone._framework.operation import Operation
from flowstone._framework.tensor import Tensor
from flowstone._variables.partitioned import PartitionedVariable, parts_of
from flowstone._variables.variable import Variable

_VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp", "ReadVariableOp")


class SaveSpec(NamedTuple):
    """One entry of a checkpoint."""

    tensor: Tensor
    slice_spec: str
    name: str

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype.base_dtype


class SaveableObject:
    """Some state, which `op` identifies. The collection SAVEABLE_OBJECTS holds these."""

    def __init__(self, op: Any, specs: Sequence[SaveSpec], name: str) -> None:
        self.op = op
        self.specs = specs
        self.name = name

    @property
    def device(self) -> str:
        return self.specs[0].tensor.device

    def restore(self, restored_tensors: Sequence[Tensor], restored_shapes: Any) -> Operation:
        """Adds an op that sets the state from one tensor for each spec."""
        raise NotImplementedError


class SavedVariable(SaveableObject):
    """A variable, given as such or as the tensor of its node."""

    def __init__(self, variable: Variable | Tensor, name: str) -> None:
        if isinstance(variable, Variable):
            info, node = variable._save_slice_info, variable._variable
            value = variable._snapshot if info or variable._is_resource else node
        elif isinstance(variable, Tensor) and variable.op.type in _VARIABLE_OPS:
            info, node, value = None, variable, variable
            if variable.op.type == "ReadVariableOp":
                node = variable.op.inputs[0]
            elif variable.op.type == "VarHandleOp":
                value = raw.ReadVariableOp(node, dtype=node.op.get_attr("dtype"))
        else:
            raise TypeError(f"Variable to save is not a Variable: {variable}")
        super().__init__(node, [SaveSpec(value, info.spec if info else "", name)], name)

    def restore(self, restored_tensors: Sequence[Tensor], restored_shapes: Any) -> Operation:
        (value,) = restored_tensors
        if restored_shapes is not None:
            value = tf.reshape(value, restored_shapes[0])
        with tf.device(self.op.device):
            if self.op.dtype == tf.resource:
                op: Operation = raw.AssignVariableOp(self.op, raw.Identity(value))
            else:
                validate = restored_shapes is None and self.op.shape.is_fully_defined()
                op = raw.Assign(self.op, value, validate_shape=validate).op
        return op


def _by_own_name(items: Iterable[Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for item in (part for whole in items for part in parts_of(whole)):
        if isinstance(item, Variable) and item._save_slice_info:
            name = item._save_slice_info.full_name
            if isinstance(named.setdefault(name, []), list):
                named[name].append(item)
                continue
        elif isinstance(item, SaveableObject):
            name = item.name
        elif isinstance(item, Variable | Tensor):
            name = (item.op.inputs[0].op if item.op.type == "ReadVariableOp" else item.op).name
        else:
            raise TypeError(f"Variable to save is not a Variable: {item!r}")
        if name in named:
            raise ValueError(f"At least two variables have the same name: {name}")
        named[name] = item
    return named


def _saveables_named(name: str, item: Any) -> list[SaveableObject]:
    if isinstance(item, SaveableObject):
        return [item]
    if not isinstance(item, list | tuple | PartitionedVariable):
        return [SavedVariable(item, name)]
    infos = [getattr(part, "_save_slice_info", None) for part in item]
    if not all(infos) or len({info.full_name for info in infos if info}) > 1:
        raise ValueError(f"The list saved as {name} must hold slices of one variable: {item}")
    return [SavedVariable(part, name) for part in item]


def saveables_of(var_list: Any) -> list[SaveableObject]:
    """A Saver's list or dict, in the order of the names."""
    if not isinstance(var_list, Mapping):
        if isinstance(var_list, str | Variable | Tensor) or not isinstance(var_list, Iterable):
            raise TypeError(f"Variables to save should be passed in a dict or a list: {var_list}")
        var_list = _by_own_name(var_list)
    for name in var_list:
        if not isinstance(name, str):
            raise TypeError(f"The name to save a variable under is not a string: {name!r}")
    saveables = [
        each for name in sorted(var_list) for each in _saveables_named(name, var_list[name])
    ]
    seen = set()
    for saveable in saveables:
        if id(saveable.op) in seen:
            raise ValueError(f"The same saveable will be restored with two names: {saveable.name}")
        seen.add(id(saveable.op))
    return saveables
