"""Constants, and the conversion of other values to tensors."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from flowstone._framework import dtypes, raw
from flowstone._framework.arrays import exceeds_int32, fit_to_shape, leaf_types, to_array
from flowstone._framework.composite import Composite
from flowstone._framework.dtypes import DType, as_dtype
from flowstone._framework.graph import get_default_graph
from flowstone._framework.operand import Operand
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import Dimension, TensorShape

__all__ = [
    "constant",
    "convert_to_tensor",
    "convert_to_tensor_or_indexed_slices",
    "get_static_value",
    "is_tensor",
    "register_tensor_conversion_function",
]

TensorLike: TypeAlias = Any

_conversions: list[tuple[int, Any, Callable[..., Any]]] = []  # sorted by priority


def constant(
    value: Any,
    dtype: Any = None,
    shape: Any = None,
    name: str | None = "Const",
    verify_shape: bool = False,
) -> Tensor:
    """A tensor that holds a copy of `value`. The last element repeats to fill `shape`."""
    array = to_array(value, None if dtype is None else as_dtype(dtype).base_dtype)
    if shape is not None:
        if verify_shape and tuple(shape) != array.shape:
            raise TypeError(f"Expected a value of shape {tuple(shape)}, got {array.shape}")
        array = fit_to_shape(array, shape)
    graph = get_default_graph()
    attrs = {"value": array, "dtype": as_dtype(array.dtype).as_datatype_enum}
    node = graph._add_node("Const", graph._claim_name("Const" if name is None else name), (), attrs)
    return graph._tensor((node.id, 0))


def _first_operand(value: Any) -> Operand | None:
    if isinstance(value, (list, tuple)):
        return next((found for found in map(_first_operand, value) if found is not None), None)
    return value if isinstance(value, Operand) else None


def _pack(items: Sequence[Any], dtype: DType, name: str) -> Any:
    """Stacks nested lists. A list without tensors is returned as it is, to become one constant."""
    with name_scope(name, values=[_first_operand(items)]) as scope:
        parts = [
            _pack(item, dtype, str(i)) if isinstance(item, (list, tuple)) else item
            for i, item in enumerate(items)
        ]
        if not any(isinstance(part, Operand) for part in parts):
            return items
        for i, part in enumerate(parts):
            if not isinstance(part, Operand):
                parts[i] = constant(part, dtype, name=str(i))
            elif part.dtype.base_dtype != dtype:
                raise TypeError(f"Cannot convert a list that holds {part!r} to {dtype.name}")
        return raw.Pack(parts, name=scope)


def _from_list_with_tensors(items: Sequence[Any], dtype: DType | None, name: str | None) -> Any:
    if dtype is None:
        first: Any = _first_operand(items)
        dtype = first.dtype.base_dtype
    else:
        items = [
            raw.Cast(item, DstT=dtype)
            if isinstance(item, Operand) and item.dtype.base_dtype != dtype
            else item
            for item in items
        ]
    return _pack(items, dtype, name or "packed")


def _from_shape(value: TensorShape | Dimension, dtype: DType | None, name: str | None) -> Tensor:
    if not TensorShape(value).is_fully_defined():
        raise ValueError(f"Cannot convert the partly unknown {value!r} to a tensor; use tf.shape")
    if dtype not in (None, dtypes.int32, dtypes.int64):
        raise TypeError(f"Cannot convert {value!r} to {dtype!r}")
    if isinstance(value, Dimension):
        return constant(value.value, dtype, name=name or "shape_as_tensor")
    if dtype is None and not value.dims:
        dtype = dtypes.int32
    return constant(value.as_list(), dtype, name=name or "shape_as_tensor")


def _convert(value: Any, dtype: DType | None, name: str | None, as_ref: bool) -> Any:
    if hasattr(value, "_as_tensor"):
        return value._as_tensor(dtype, name, as_ref)
    for _, base_type, function in _conversions:
        if isinstance(value, base_type):
            result = function(value, dtype=dtype, name=name, as_ref=as_ref)
            if isinstance(result, Tensor):
                return result
            if result is not NotImplemented:
                raise RuntimeError(f"The conversion {function!r} returned {result!r}, not a Tensor")
    if isinstance(value, (TensorShape, Dimension)):
        return _from_shape(value, dtype, name)
    if isinstance(value, (list, tuple)) and any(issubclass(t, Operand) for t in leaf_types(value)):
        return _from_list_with_tensors(value, dtype and dtype.base_dtype, name)
    return constant(value, dtype, name=name)


def convert_to_tensor(
    value: TensorLike,
    dtype: Any = None,
    name: str | None = None,
    preferred_dtype: Any = None,
    dtype_hint: Any = None,
    *,
    as_ref: bool = False,
) -> Tensor:
    """`value` as a tensor of `dtype`, or else of `preferred_dtype` if it can be one."""
    if dtype is not None:
        dtype = as_dtype(dtype)
    tensor: Tensor = value
    if not isinstance(value, Tensor):
        preferred = preferred_dtype if dtype_hint is None else dtype_hint
        if dtype is None and preferred is not None and not isinstance(value, Operand):
            if as_dtype(preferred) == dtypes.int32 and exceeds_int32(value):
                preferred = dtypes.int64
            with suppress(TypeError, ValueError):
                return convert_to_tensor(value, preferred, name, as_ref=as_ref)
        tensor = _convert(value, dtype, name, as_ref)
    if dtype is not None and dtype._base_enum != tensor.dtype._base_enum:
        raise ValueError(f"Tensor conversion requested dtype {dtype.name} for {tensor!r}")
    return tensor


def convert_n_to_tensor(
    values: Iterable[TensorLike],
    dtype: Any = None,
    name: str | None = None,
    preferred_dtype: Any = None,
    *,
    as_ref: bool = False,
) -> list[Tensor]:
    """Converts each value. New nodes are named `name_0`, `name_1`, ..."""
    return [
        convert_to_tensor(value, dtype, name and f"{name}_{i}", preferred_dtype, as_ref=as_ref)
        for i, value in enumerate(values)
    ]


def convert_to_tensor_or_indexed_slices(
    value: TensorLike, dtype: Any = None, name: str | None = None
) -> Any:
    """Like `convert_to_tensor`, but leaves sparse values sparse."""
    if not isinstance(value, Composite):
        return convert_to_tensor(value, dtype, name)
    if dtype is not None and not as_dtype(dtype).is_compatible_with(value.values.dtype):
        raise ValueError(f"Tensor conversion requested dtype {as_dtype(dtype).name} for {value}")
    return value


def register_tensor_conversion_function(
    base_type: type | tuple[type, ...], conversion_func: Callable[..., Any], priority: int = 100
) -> None:
    """Converts instances by `conversion_func(value, dtype, name, as_ref)`; low priorities first."""
    types = base_type if isinstance(base_type, tuple) else (base_type,)
    if not all(isinstance(kind, type) for kind in types):
        raise TypeError(f"base_type must be a type or a tuple of types, not {base_type!r}")
    if not callable(conversion_func):
        raise TypeError(f"conversion_func must be callable, not {conversion_func!r}")
    _conversions.append((priority, base_type, conversion_func))
    _conversions.sort(key=lambda entry: entry[0])


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor, a variable or a sparse value."""
    return isinstance(x, (Operand, Composite))


def constant_value(tensor: TensorLike) -> NDArray[Any] | None:
    """The value if it is known without a run. What is not a tensor is returned as it is."""
    if isinstance(tensor, Tensor):
        return tensor._node.value(tensor.value_index)
    return None if is_tensor(tensor) else tensor


def constant_value_as_shape(tensor: Tensor) -> TensorShape:
    """What is known of an integer vector, read as a shape."""
    return TensorShape(tensor._node.value_as_shape(tensor.value_index))


def get_static_value(tensor: TensorLike, partial: bool = False) -> Any:
    """The value if it is known without a run. With `partial`, a stack may have None for parts."""
    value = constant_value(tensor)
    if not isinstance(tensor, Tensor):
        return value
    if value is not None:
        return value[()]
    if partial and tensor.op.type == "Pack" and tensor.op.get_attr("axis") == 0:
        return np.array([get_static_value(part, partial) for part in tensor.op.inputs], object)
    return None
