"""Joining tensors and cutting them apart."""

import contextlib
import numbers
from collections.abc import Sequence
from typing import Any

from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike, convert_to_tensor, is_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import Dimension

__all__ = ["concat", "dynamic_partition", "dynamic_stitch", "split", "stack", "unstack"]


def _is_constant_with_dimensions(values: TensorLike) -> bool:
    """TensorFlow packs such a list item by item, where it makes one constant of any other."""
    if not isinstance(values, list | tuple) or any(map(is_tensor, values)):
        return False
    return any(isinstance(value, Dimension) for value in values)


def stack(values: TensorLike, axis: int = 0, name: str | None = "stack") -> Tensor:
    """Joins tensors of one shape along a new axis."""
    if axis == 0 and not _is_constant_with_dimensions(values):
        # What does not convert as a whole is left to Pack, whose error names the mismatch.
        with contextlib.suppress(TypeError, ValueError):
            return convert_to_tensor(values, name=name)
    ndims = convert_to_tensor(values[0], name=name).shape.ndims
    if ndims is not None and not -ndims - 1 <= axis <= ndims:
        raise ValueError(f"axis {axis} is not in [{-ndims - 1}, {ndims + 1})")
    return raw.Pack(values, axis=axis, name=name)


def unstack(
    value: TensorLike, num: int | None = None, axis: int = 0, name: str | None = "unstack"
) -> list[Tensor]:
    """The `num` tensors that lie along `axis`."""
    if num is None:
        value = convert_to_tensor(value)
        ndims = value.shape.ndims
        if ndims is not None and not -ndims <= axis < ndims:
            raise ValueError(f"axis {axis} is not in [{-ndims}, {ndims})")
        num = None if ndims is None else value.shape.as_list()[axis]
    if num is None:
        raise ValueError(f"axis {axis} of shape {value.shape} has no known size: pass num")
    return raw.Unpack(value, num=num, axis=axis, name=name)


def concat(values: TensorLike, axis: TensorLike, name: str | None = "concat") -> Tensor:
    """Joins tensors along one of their axes."""
    if not isinstance(values, list | tuple):
        values = [values]
    if len(values) != 1:
        return raw.ConcatV2(values, axis, name=name)
    with name_scope(name, "concat", values) as scope:
        axis = convert_to_tensor(axis, dtypes.int32, "concat_dim")
        if axis.shape.ndims not in (0, None):
            raise ValueError(
                f"the axis must be a scalar, but has shape {axis.shape}: "
                "tf.concat takes the values first and the axis second"
            )
        return raw.Identity(values[0], name=scope)


def split(
    value: TensorLike,
    num_or_size_splits: Any,
    axis: TensorLike = 0,
    num: int | None = None,
    name: str | None = "split",
) -> list[Tensor]:
    """Cuts `value` along `axis` into so many equal parts, or into parts of the given sizes."""
    sizes = convert_to_tensor(num_or_size_splits)
    if isinstance(num_or_size_splits, numbers.Integral | Dimension):
        return raw.Split(axis, value, num_split=int(num_or_size_splits), name=name)
    if sizes.shape.ndims == 0:
        raise ValueError(f"the number of parts must be an integer, not {num_or_size_splits!r}")
    if num is None and sizes.shape.ndims is not None:
        num = sizes.shape.as_list()[0]
    if num is None:
        raise ValueError(f"sizes of shape {sizes.shape} do not tell the number of parts: pass num")
    return raw.SplitV(value, sizes, axis, num_split=num, name=name)


def dynamic_partition(
    data: TensorLike, partitions: TensorLike, num_partitions: int, name: str | None = None
) -> list[Tensor]:
    """Sends each `data[i]` to the result numbered `partitions[i]`."""
    return raw.DynamicPartition(data, partitions, num_partitions=num_partitions, name=name)


def dynamic_stitch(
    indices: Sequence[TensorLike], data: Sequence[TensorLike], name: str | None = None
) -> Tensor:
    """Puts each `data[m][i]` in row `indices[m][i]`. The last one wins, and gaps are zero."""
    return raw.DynamicStitch(indices, data, name=name)
