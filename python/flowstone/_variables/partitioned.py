"""Variables that are kept as several parts along one axis."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import flowstone as tf
from flowstone._framework.convert import convert_to_tensor
from flowstone._framework.dtypes import DType
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor_shape import TensorShape, as_shape
from flowstone._variables.slices import SaveSliceInfo


class PartitionInfo(NamedTuple):
    """Tells an initializer where its part lies."""

    full_shape: list[int]
    var_offset: list[int]


class PartitionedVariable:
    """Iterates over its parts. As a tensor it is all of them, joined."""

    def __init__(
        self,
        name: str,
        shape: Any,
        dtype: DType,
        variable_list: Sequence[Any],
        partitions: Sequence[int],
    ) -> None:
        self.name = name
        self.shape = as_shape(shape)
        self.dtype = dtype
        self._variable_list = list(variable_list)
        self._partitions = list(partitions)
        self._axis = _split_axis(partitions)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._variable_list)

    def __len__(self) -> int:
        return len(self._variable_list)

    def get_shape(self) -> TensorShape:
        return self.shape

    def as_tensor(self) -> Any:
        with tf.control_dependencies(None):
            whole = self._variable_list[0]
            if len(self) > 1:
                with name_scope(f"{self.name}/ConcatPartitions/"):
                    whole = tf.concat(self._variable_list, self._axis)
            with name_scope(None):
                return tf.identity(whole, name=self.name)

    def _as_tensor(self, dtype: Any, name: str | None, as_ref: bool) -> Any:
        if as_ref:
            raise NotImplementedError(f"{self.name} is partitioned, so it has no single reference.")
        return convert_to_tensor(self.as_tensor(), dtype)

    def assign(
        self, value: Any, use_locking: bool = False, name: Any = None, read_value: bool = True
    ) -> list[Any]:
        return self._update("assign", value, use_locking, read_value)

    def assign_add(
        self, value: Any, use_locking: bool = False, name: Any = None, read_value: bool = True
    ) -> list[Any]:
        return self._update("assign_add", value, use_locking, read_value)

    def assign_sub(
        self, value: Any, use_locking: bool = False, name: Any = None, read_value: bool = True
    ) -> list[Any]:
        return self._update("assign_sub", value, use_locking, read_value)

    def _update(self, method: str, value: Any, use_locking: bool, read_value: bool) -> list[Any]:
        if not isinstance(value, list | PartitionedVariable):
            sizes = [int(part.shape[self._axis]) for part in self]
            value = tf.split(value, sizes, self._axis)
        return [
            getattr(part, method)(piece, use_locking, read_value=read_value)
            for part, piece in zip(self, value, strict=True)
        ]


def parts_of(variable: Any) -> list[Any]:
    return list(variable) if isinstance(variable, PartitionedVariable) else [variable]


def _split_axis(counts: Sequence[int]) -> int:
    axes = [axis for axis, count in enumerate(counts) if count > 1]
    if len(axes) > 1:
        raise ValueError(f"A variable can be partitioned along one axis only, not as {counts}.")
    return axes[0] if axes else 0


def partition(
    name: str,
    shape: TensorShape,
    dtype: DType,
    initializer: Any,
    partitioner: Any,
    make_part: Callable[..., Any],
) -> PartitionedVariable:
    """Makes the parts that `partitioner` asks for. The first ones take the remainder."""
    if not callable(partitioner):
        raise ValueError(f"The partitioner must be callable, but is {partitioner!r}.")
    from_value = initializer is not None and not callable(initializer)
    if not shape.is_fully_defined():
        raise ValueError(f"The shape of {name} must be fully defined, but is {shape}.")
    whole: list[Any] = shape.as_list()
    counts = list(partitioner(shape=shape, dtype=dtype))
    if len(counts) != len(whole) or not all(
        1 <= count <= max(size, 1) for count, size in zip(counts, whole, strict=True)
    ):
        raise ValueError(f"Variable {name} of shape {shape} cannot be partitioned as {counts}.")
    axis = _split_axis(counts)
    length, longer = divmod(whole[axis], counts[axis])
    parts = []
    for index in range(counts[axis]):
        sizes, offset = list(whole), [0] * len(whole)
        sizes[axis], offset[axis] = length + (index < longer), index * length + min(index, longer)
        part_name = f"{name}/part_{index}"
        with name_scope(f"{part_name}/PartitionedInitializer"):
            initial = initializer
            if from_value:
                value = convert_to_tensor(initializer, dtype)
                value.shape.assert_is_compatible_with(shape)
                initial = tf.slice(value, offset, sizes)
        info = PartitionInfo(whole, offset)
        part = make_part(
            part_name, None if from_value else sizes, dtype, initial, partition_info=info
        )
        part._set_save_slice_info(SaveSliceInfo(name, whole, offset, sizes))
        parts.append(part)
    return PartitionedVariable(name, shape, dtype, parts, counts)
