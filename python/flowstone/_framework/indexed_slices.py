"""Some rows of a larger tensor, which is how the gradient of a gather is kept."""

from __future__ import annotations

from typing import Any, NamedTuple

from flowstone._framework import raw
from flowstone._framework.composite import Composite
from flowstone._framework.dtypes import DType
from flowstone._framework.graph import graph_of
from flowstone._framework.operation import Operation
from flowstone._framework.tensor import Tensor

__all__ = ["IndexedSlices"]


class IndexedSlicesValue(NamedTuple):
    values: Any
    indices: Any
    dense_shape: Any


class IndexedSlices(Composite):
    """Stands for zeros of `dense_shape`, with each `values[i]` added to row `indices[i]`."""

    _value_type = IndexedSlicesValue

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        graph_of([values, indices, dense_shape])
        self.values = values
        self.indices = indices
        self.dense_shape = dense_shape

    @property
    def _components(self) -> tuple[Any, ...]:
        return self.values, self.indices, self.dense_shape

    @property
    def name(self) -> str:
        return str(self.values.name)

    @property
    def device(self) -> str:
        return self.op.device

    @property
    def dtype(self) -> DType:
        dtype: DType = self.values.dtype
        return dtype

    def consumers(self) -> list[Operation]:
        parts = (part for part in self._components if part is not None)
        return list(dict.fromkeys(op for part in parts for op in part.consumers()))

    def _as_tensor(self, dtype: DType | None, name: str | None, as_ref: bool) -> Tensor:
        if self.dense_shape is None:
            raise ValueError(f"{self} cannot be made dense without a dense_shape")
        dense: Tensor = raw.UnsortedSegmentSum(
            self.values, self.indices, self.dense_shape[0], name=name
        )
        return dense

    def __neg__(self) -> IndexedSlices:
        return IndexedSlices(-self.values, self.indices, self.dense_shape)

    def __str__(self) -> str:
        shape = "" if self.dense_shape is None else f", dense_shape={self.dense_shape}"
        return f"IndexedSlices(indices={self.indices}, values={self.values}{shape})"
