"""The classic kind of variable, whose node gives a tensor of a reference type."""

from __future__ import annotations

from typing import Any

from flowstone._framework import raw
from flowstone._framework.convert import TensorLike
from flowstone._framework.dtypes import as_dtype
from flowstone._framework.scopes import colocate_with, device
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape
from flowstone._variables.dependent_values import with_initialized_inputs
from flowstone._variables.variable import Variable


class RefVariable(Variable):
    def _add_nodes(self, scope: str, shape: TensorShape, validate_shape: bool) -> None:
        dtype = self._initial_value.dtype.base_dtype
        self._variable = raw.VariableV2(shape=shape, dtype=dtype, name=scope)
        value = with_initialized_inputs(self._initial_value, scope)
        self._initializer_op = raw.Assign(self._variable, value, validate_shape=validate_shape).op
        cache = self._caching_device
        with colocate_with(self.op) if cache is None else device(cache):
            self._snapshot = self.read_value()

    def read_value(self) -> Tensor:
        value: Tensor = raw.Identity(self._variable, name="read")
        return value

    def _is_initialized(self) -> Tensor:
        answer: Tensor = raw.IsVariableInitialized(self._variable)
        return answer

    def _write(self, op_type: str, *inputs: TensorLike, **attrs: Any) -> Tensor:
        result: Tensor = getattr(raw, op_type)(self._variable, *inputs, **attrs)
        return result

    def _ref(self) -> Tensor:
        return self._variable

    def _as_tensor(self, dtype: Any, name: str | None, as_ref: bool) -> Tensor:
        self._check_conversion(dtype and as_dtype(dtype))
        return self._variable if as_ref else self._snapshot
