"""The kind of variable whose node gives a handle, and whose every read is a node of its own."""

from __future__ import annotations

import contextlib
from typing import Any

from flowstone._framework import raw
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.dtypes import DType, as_dtype
from flowstone._framework.graph import graph_of
from flowstone._framework.operation import Operation
from flowstone._framework.scopes import colocate_with, device, name_scope
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape
from flowstone._variables.dependent_values import with_initialized_inputs
from flowstone._variables.variable import Variable

_ASSIGNMENTS = ("Assign", "AssignAdd", "AssignSub")


class ResourceVariable(Variable):
    """A read is a snapshot: later writes do not change what its consumers see."""

    _is_resource = True

    def _add_nodes(self, scope: str, shape: TensorShape, validate_shape: bool) -> None:
        self._dtype, self._shape = self._initial_value.dtype.base_dtype, shape
        self._variable = raw.VarHandleOp(
            dtype=self._dtype, shape=shape, shared_name=scope[:-1], name=scope
        )
        with name_scope("IsInitialized"):
            self._is_initialized()
        with name_scope("Assign") as name, colocate_with(self._variable):
            value = with_initialized_inputs(self._initial_value, scope)
            self._initializer_op = raw.AssignVariableOp(self._variable, value, name=name)
        self._cached_value: Tensor | None = None
        with name_scope("Read"):
            with colocate_with(self._variable):
                self._snapshot = self._read()
            if self._caching_device is not None:
                with colocate_with(None, ignore_existing=True), device(self._caching_device):
                    self._cached_value = raw.Identity(self._snapshot)

    def _adopt_snapshot(self, snapshot: Tensor | None) -> None:
        self._dtype = as_dtype(self.op.get_attr("dtype"))
        self._shape = TensorShape(self.op.get_attr("shape"))
        is_read = snapshot is not None and snapshot.op.type == "ReadVariableOp"
        self._cached_value = None if is_read else snapshot
        self._snapshot = self._read() if snapshot is None else snapshot

    @property
    def handle(self) -> Tensor:
        return self._variable

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> TensorShape:
        return self._shape

    def set_shape(self, shape: Any) -> None:
        raise NotImplementedError("A resource variable's shape is fixed when it is made.")

    def _ordered(self) -> contextlib.AbstractContextManager[None]:
        """The scope for nodes that take the handle."""
        return contextlib.nullcontext()

    def _read(self) -> Tensor:
        with self._ordered():
            value: Tensor = raw.ReadVariableOp(self._variable, dtype=self._dtype)
        return value

    def value(self) -> Tensor:
        if self._cached_value is not None:
            return self._cached_value
        graph = self.graph
        with graph.colocate_with(None, ignore_existing=True), graph.device(self.device):
            return self._read()

    def read_value(self) -> Tensor:
        with name_scope("Read", values=[self]), self.graph.device(self.device):
            value = self._read()
        copy: Tensor = raw.Identity(value)
        return copy

    def _gather(self, op: Any, default_name: str, indices: TensorLike, name: str | None) -> Tensor:
        with name_scope(name, default_name, [self]) as scope, self._ordered():
            picked = op(self._variable, indices, dtype=self._dtype, name=scope)
        copy: Tensor = raw.Identity(picked)
        return copy

    def sparse_read(self, indices: TensorLike, name: str | None = None) -> Tensor:
        """The rows at `indices`, with a sparse gradient."""
        return self._gather(raw.ResourceGather, "Gather", indices, name)

    def gather_nd(self, indices: TensorLike, name: str | None = None) -> Tensor:
        return self._gather(raw.ResourceGatherNd, "GatherNd", indices, name)

    def is_initialized(self, name: str | None = None) -> Tensor:
        answer: Tensor = raw.VarIsInitializedOp(self._variable, name=name)
        return answer

    def _is_initialized(self) -> Tensor:
        return self.is_initialized()

    def _write_op(self, op_type: str, *inputs: TensorLike, **attrs: Any) -> Operation:
        if op_type in _ASSIGNMENTS or op_type.startswith(("Scatter", "StridedSlice")):
            # These always lock, and an assignment is always checked against the static shape.
            attrs.pop("use_locking", None)
            attrs.pop("validate_shape", None)
            with graph_of([self]).as_default():
                inputs = (*inputs[:-1], convert_to_tensor(inputs[-1], self._dtype))
        if op_type == "Assign":
            self._shape.assert_is_compatible_with(inputs[0].shape)
        name = f"{op_type}VariableOp" if op_type in _ASSIGNMENTS else f"Resource{op_type}"
        with self._ordered():
            op: Operation = getattr(raw, name)(self._variable, *inputs, **attrs)
        return op

    def _write(self, op_type: str, *inputs: TensorLike, **attrs: Any) -> Any:
        if op_type == "CountUpTo":
            with self._ordered():
                return raw.ResourceCountUpTo(self._variable, T=self._dtype, **attrs)
        return _WrittenVariable(self, self._write_op(op_type, *inputs, **attrs))

    def _as_graph_element(self) -> Tensor:
        return self._snapshot

    def _as_tensor(self, dtype: Any, name: str | None, as_ref: bool) -> Tensor:
        self._check_conversion(dtype and as_dtype(dtype))
        return self.value()


class _WrittenVariable(ResourceVariable):
    """What a write returns: the same variable, for nodes that are to wait for that write."""

    def __init__(self, variable: ResourceVariable, write: Operation) -> None:
        vars(self).update(vars(variable))
        self._last_write = write
        self._cached_value = None
        self._snapshot = self._read()

    @property
    def name(self) -> str:
        return self._last_write.name

    @property
    def op(self) -> Operation:
        return self._last_write

    def _ordered(self) -> contextlib.AbstractContextManager[None]:
        return self._last_write.graph.control_dependencies([self._last_write])
