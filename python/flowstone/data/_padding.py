"""The arguments of `padded_batch`, as tensors."""

from typing import Any

import numpy as np

from flowstone._framework import dtypes
from flowstone._framework.convert import constant, constant_value_as_shape, convert_to_tensor
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape
from flowstone.data._structure import Spec


def _shape_tensor(shape: Any) -> Tensor:
    parts = shape if isinstance(shape, (list, tuple, np.ndarray)) else [shape]
    if any(isinstance(part, Tensor) for part in parts):
        if not isinstance(shape, Tensor):
            shape = [-1 if size is None else size for size in shape]
        elif shape.dtype != dtypes.int64:
            raise TypeError(f"A padded shape must be int64, not {shape.dtype.name}")
        return convert_to_tensor(shape, dtypes.int64)
    if not isinstance(shape, TensorShape):
        shape = TensorShape(
            None if shape is None else [None if size == -1 else size for size in parts]
        )
    if shape.ndims is None:
        raise ValueError("A padded shape needs a known rank, such as [None] for a vector")
    return constant([-1 if size is None else size for size in shape.as_list()], dtypes.int64)


def padded_shape(shape: Any, spec: Spec) -> Tensor:
    """A vector of sizes, in which -1 stands for the longest of the batch."""
    tensor = _shape_tensor(shape)
    if tensor.shape.ndims not in (None, 1):
        raise ValueError(f"A padded shape must be a vector, not {shape!r}")
    padded = constant_value_as_shape(tensor)
    if padded.ndims is not None and spec.shape.ndims is not None:
        pairs = zip(padded.as_list(), spec.shape.as_list(), strict=False)
        too_short = any(a is not None and b is not None and a < b for a, b in pairs)
        if too_short or padded.ndims != spec.shape.ndims:
            raise ValueError(f"A component of shape {spec.shape} cannot be padded to {padded}")
    return tensor


def padding_value(value: Any, spec: Spec) -> Tensor:
    if value is None:
        value = "" if spec.dtype is dtypes.string else np.zeros((), spec.dtype.as_numpy_dtype)
    tensor = convert_to_tensor(value, name="padding_value", preferred_dtype=spec.dtype)
    if tensor.shape.ndims:
        raise ValueError(f"A padding value must be a scalar, not {value!r}")
    if tensor.dtype != spec.dtype:
        raise TypeError(f"The padding value {value!r} is not of its component's {spec.dtype!r}")
    return tensor
