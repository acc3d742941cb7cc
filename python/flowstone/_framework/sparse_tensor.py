"""Tensors of which only some elements are stored."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakSet

import flowstone as tf
from flowstone._framework import dtypes, raw
from flowstone._framework.composite import Composite
from flowstone._framework.convert import (
    TensorLike,
    constant_value_as_shape,
    convert_to_tensor,
    convert_to_tensor_or_indexed_slices,
)
from flowstone._framework.dtypes import DType
from flowstone._framework.inputs import placeholder
from flowstone._framework.operation import Operation
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape, dimension_value

__all__ = [
    "SparseTensor",
    "SparseTensorValue",
    "convert_to_tensor_or_sparse_tensor",
    "sparse_placeholder",
]


# The constant shapes of placeholders, which a feed replaces.
_fed_shapes: WeakSet[Tensor] = WeakSet()


class SparseTensorValue(NamedTuple):
    indices: Any
    values: Any
    dense_shape: Any


class SparseTensor(Composite):
    """Stands for zeros of `dense_shape`, with each `values[i]` at `indices[i]`."""

    _value_type = SparseTensorValue
    __array_priority__ = 100

    def __init__(self, indices: TensorLike, values: TensorLike, dense_shape: TensorLike) -> None:
        with name_scope(None, "SparseTensor", [indices, values, dense_shape]):
            self.indices = convert_to_tensor(indices, dtypes.int64, "indices")
            self.values = convert_to_tensor(values, name="values")
            self.dense_shape = convert_to_tensor(dense_shape, dtypes.int64, "dense_shape")
        matrix = self.indices.shape.with_rank(2)
        matrix[:1].merge_with(self.values.shape.with_rank(1))
        matrix[1:].merge_with(self.dense_shape.shape.with_rank(1))

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> SparseTensor:
        value = sparse_tensor_value
        if not isinstance(value, (SparseTensor, SparseTensorValue)):
            raise TypeError(f"Neither a SparseTensor nor a SparseTensorValue: {value!r}")
        return SparseTensor(value.indices, value.values, value.dense_shape)

    @property
    def _components(self) -> tuple[Any, ...]:
        return self.indices, self.values, self.dense_shape

    @property
    def dtype(self) -> DType:
        dtype: DType = self.values.dtype
        return dtype

    @property
    def shape(self) -> TensorShape:
        return constant_value_as_shape(self.dense_shape)

    def get_shape(self) -> TensorShape:
        return self.shape

    def consumers(self) -> list[Operation]:
        return list(dict.fromkeys(op for part in self._components for op in part.consumers()))

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        session = session or tf.get_default_session()
        if session is None:
            raise ValueError("Cannot evaluate a SparseTensor: no default session is registered")
        return session.run(self, feed_dict)

    def _with_values(self, values: Tensor) -> SparseTensor:
        return SparseTensor(self.indices, values, self.dense_shape)

    def _with_dense(self, operator: str, op: Any, other: TensorLike) -> SparseTensor:
        with name_scope(None, operator, [self, other]) as scope:
            values, dense = self.values, convert_to_tensor(other, self.dtype.base_dtype, "y")
            if operator == "truediv" and self.dtype.is_integer:
                wide = dtypes.float32 if self.dtype.size <= 2 else dtypes.float64
                values, dense = tf.cast(values, wide), tf.cast(dense, wide)
            return self._with_values(op(self.indices, values, self.dense_shape, dense, name=scope))

    def __mul__(self, other: TensorLike) -> SparseTensor:
        return self._with_dense("mul", raw.SparseDenseCwiseMul, other)

    __rmul__ = __mul__

    def __truediv__(self, other: TensorLike) -> SparseTensor:
        return self._with_dense("truediv", raw.SparseDenseCwiseDiv, other)

    def __div__(self, other: TensorLike) -> SparseTensor:
        return self._with_dense("div", raw.SparseDenseCwiseDiv, other)

    def __str__(self) -> str:
        return (
            f"SparseTensor(indices={self.indices}, values={self.values}, "
            f"dense_shape={self.dense_shape})"
        )


def as_sparse(value: Any) -> SparseTensor:
    return value if isinstance(value, SparseTensor) else SparseTensor.from_value(value)


def known_sizes(x: SparseTensor) -> list[Any] | None:
    """The dense shape, if it is written out in the graph and not meant to be fed."""
    if x.dense_shape in _fed_shapes or x.dense_shape.op.type not in ("Const", "Pack", "Cast"):
        return None
    shape = x.shape
    return shape.as_list() if shape.is_fully_defined() else None


def on_values(op: Callable[..., Any], default_name: str, x: TensorLike, name: str | None) -> Any:
    """Applies an elementwise op that takes zero to zero. A sparse tensor stays sparse."""
    if not isinstance(x, SparseTensor):
        return op(x, name=name)
    with name_scope(name, default_name, [x]):
        pass  # TensorFlow spends this name, so the node gets the next.
    return x._with_values(op(x.values, name=name))


def convert_to_tensor_or_sparse_tensor(
    value: TensorLike, dtype: Any = None, name: str | None = None
) -> Any:
    """Like `convert_to_tensor`, but leaves sparse tensors sparse."""
    if isinstance(value, (SparseTensor, SparseTensorValue)):
        return convert_to_tensor_or_indexed_slices(as_sparse(value), dtype)
    return convert_to_tensor(value, dtype, name)


def sparse_placeholder(dtype: Any, shape: TensorLike = None, name: str | None = None) -> Any:
    """A sparse tensor that is fed with `(indices, values, dense_shape)`."""

    def named(part: str) -> str | None:
        return None if name is None else f"{name}/{part}"

    if isinstance(shape, TensorShape):
        shape = None if shape.ndims is None else shape.as_list()
    if isinstance(shape, Tensor):
        rank, sizes = shape.shape.with_rank(1).as_list()[0], shape
    else:
        known = [None] if shape is None else [dimension_value(n) for n in shape]
        rank = None if shape is None else len(known)
        if None in known:
            sizes = placeholder(dtypes.int64, [rank], named("shape"))
        else:
            sizes = convert_to_tensor(known, dtypes.int64, named("shape"))
    _fed_shapes.add(sizes)
    values = placeholder(dtype, [None], named("values"))
    return SparseTensor(placeholder(dtypes.int64, [None, rank], named("indices")), values, sizes)
