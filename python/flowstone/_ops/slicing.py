"""Slices: `x[1:, ..., None]`, `tf.slice` and `tf.strided_slice`."""

import builtins
import functools
import numbers
import sys
from typing import Any

import numpy as np

from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike, constant
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import Dimension
from flowstone._ops import creation, gather, joining

__all__ = ["newaxis", "slice", "strided_slice"]

newaxis = None

_INDEX_TYPES = (dtypes.int32, dtypes.int64)


def slice(
    input_: TensorLike, begin: TensorLike, size: TensorLike, name: str | None = None
) -> Tensor:
    """The block of shape `size` that starts at `begin`. A size of -1 takes the rest."""
    return raw.Slice(input_, begin, size, name=name)


def strided_slice(
    input_: TensorLike,
    begin: TensorLike,
    end: TensorLike,
    strides: TensorLike = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    """The slice whose i-th item is `begin[i]:end[i]:strides[i]`, unless bit i of a mask is set.

    If `var` is given, the result has an `assign` method that writes to that part of the variable.
    """
    masks = {
        "begin_mask": begin_mask,
        "end_mask": end_mask,
        "ellipsis_mask": ellipsis_mask,
        "new_axis_mask": new_axis_mask,
        "shrink_axis_mask": shrink_axis_mask,
    }
    if strides is None:
        strides = creation.ones_like(begin)
    result = raw.StridedSlice(input_, begin, end, strides, **masks, name=name)
    if var is not None:
        result.assign = functools.partial(_assign, var, result, masks)
    return result


def _assign(
    var: Any, part: Tensor, masks: dict[str, int], val: TensorLike, name: str | None = None
) -> Any:
    name = name or f"{part.op.name}/_assign/"
    if hasattr(var, "handle"):
        return var._write("StridedSliceAssign", *part.op.inputs[1:], val, **masks, name=name)
    return raw.StridedSliceAssign(var, *part.op.inputs[1:], val, **masks, name=name)


def _is_mask(key: Any) -> bool:
    if isinstance(key, Tensor):
        return key.dtype == dtypes.bool
    return isinstance(key, bool) or (isinstance(key, np.ndarray) and key.dtype == bool)


def _checked(index: Any) -> Any:
    if isinstance(index, numbers.Integral):
        return int(index)
    if isinstance(index, Dimension):
        return index
    if isinstance(index, np.ndarray) and index.ndim == 0 and index.dtype.kind == "i":
        return int(index)
    dtype = getattr(index, "dtype", None)
    is_integer = isinstance(dtype, dtypes.DType) and dtype.base_dtype in _INDEX_TYPES
    if is_integer and index.shape.ndims in (0, None):
        return index
    raise TypeError(
        f"cannot index a tensor with {index!r}: use integers, slices, ..., None or scalar integer "
        "tensors, or tf.gather for a list of positions"
    )


def _parse(items: Any) -> tuple[list[list[Any]], dict[str, Any]]:
    """Begin, end and strides for the items between the brackets, and the masks."""
    columns: list[list[Any]] = [[], [], []]
    masks: dict[str, Any] = {}

    def flag(mask: str) -> int:
        masks[mask] = masks.get(mask, 0) | 1 << len(columns[0])
        return 0

    def bound(index: Any, mask: str) -> Any:
        is_open = index is None or (isinstance(index, int) and index == sys.maxsize)
        return flag(mask) if is_open else _checked(index)

    for item in items:
        if isinstance(item, builtins.slice):
            step = 1 if item.step is None else _checked(item.step)
            row = (bound(item.start, "begin_mask"), bound(item.stop, "end_mask"), step)
        elif item is None or item is Ellipsis:
            flag("new_axis_mask" if item is None else "ellipsis_mask")
            row = (0, 0, 1)
        else:
            flag("shrink_axis_mask")
            index = _checked(item)
            row = (index, index + 1, 1)
        for column, value in zip(columns, row, strict=True):
            column.append(value)
    return columns, masks


def getitem(tensor: Any, key: Any) -> Tensor:
    """`tensor[key]`, for a Tensor or a Variable."""
    var = None
    if not isinstance(tensor, Tensor):
        var, tensor = tensor, tensor.value()
    if _is_mask(key):
        return gather.boolean_mask(tensor, key)
    (begin, end, strides), masks = _parse(key if isinstance(key, list | tuple) else [key])
    with name_scope(None, "strided_slice", [tensor, *begin, *end, *strides]) as scope:
        if begin:
            bounds = [joining.stack(column) for column in (begin, end, strides)]
        else:
            bounds = [constant([], dtypes.int32)] * 3
        if any(each.dtype == dtypes.int64 for each in bounds):
            bounds = [
                each if each.dtype == dtypes.int64 else raw.Cast(each, DstT=dtypes.int64)
                for each in bounds
            ]
        return strided_slice(tensor, bounds[0], bounds[1], bounds[2], **masks, var=var, name=scope)
