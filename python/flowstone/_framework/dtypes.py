"""The types of tensor elements."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np

__all__ = [
    "QUANTIZED_DTYPES", "DType", "as_dtype", "bfloat16", "bool", "complex64", "complex128",
    "double", "float16", "float32", "float64", "half", "int8", "int16", "int32", "int64", "qint8",
    "qint16", "qint32", "quint8", "quint16", "resource", "string", "uint8", "uint16", "uint32",
    "uint64", "variant",
]  # fmt: skip

_REF_OFFSET = 100
_BFLOAT16_MAX = float.fromhex("0x1.fep127")

# By DataType number: the name, and the NumPy type that stores an element.
_TYPES: dict[int, tuple[str, Any]] = {
    1: ("float32", np.float32),
    2: ("float64", np.float64),
    3: ("int32", np.int32),
    4: ("uint8", np.uint8),
    5: ("int16", np.int16),
    6: ("int8", np.int8),
    7: ("string", object),
    8: ("complex64", np.complex64),
    9: ("int64", np.int64),
    10: ("bool", np.bool_),
    11: ("qint8", np.int8),
    12: ("quint8", np.uint8),
    13: ("qint32", np.int32),
    14: ("bfloat16", None),
    15: ("qint16", np.int16),
    16: ("quint16", np.uint16),
    17: ("uint16", np.uint16),
    18: ("complex128", np.complex128),
    19: ("float16", np.float16),
    20: ("resource", None),
    21: ("variant", None),
    22: ("uint32", np.uint32),
    23: ("uint64", np.uint64),
}


class DType:
    """An element type, or the reference type that a variable of such elements has."""

    def __init__(self, type_enum: int) -> None:
        self.as_datatype_enum = int(type_enum)
        self._is_ref_dtype = type_enum > _REF_OFFSET
        self._base_enum = int(type_enum) - _REF_OFFSET * self._is_ref_dtype
        if self._base_enum not in _TYPES:
            raise TypeError(f"{type_enum} is not the number of a DataType")
        base_name, self._numpy_type = _TYPES[self._base_enum]
        self.name = f"{base_name}_ref" if self._is_ref_dtype else base_name
        self.is_bool = base_name == "bool"
        self.is_integer = base_name.startswith(("int", "uint"))
        self.is_unsigned = base_name.startswith("uint")
        self.is_floating = "float" in base_name
        self.is_complex = base_name.startswith("complex")
        self.is_quantized = base_name.startswith("q")
        self.is_numpy_compatible = self._numpy_type is not None

    @property
    def base_dtype(self) -> DType:
        return _BY_NUMBER[self._base_enum]

    @property
    def _as_ref(self) -> DType:
        return _BY_NUMBER[self._base_enum + _REF_OFFSET]

    @property
    def real_dtype(self) -> DType:
        if not self.is_complex:
            return self
        return float32 if self.base_dtype is complex64 else float64

    @property
    def as_numpy_dtype(self) -> Any:
        if self._numpy_type is None:
            raise TypeError(f"NumPy has no type for {self.name}")
        return self._numpy_type

    @property
    def size(self) -> int:
        if self._numpy_type is None:
            return 2 if self.is_floating else 1
        return int(np.dtype(self._numpy_type).itemsize)

    def _range(self) -> tuple[Any, Any]:
        if self.base_dtype is bfloat16:
            return -_BFLOAT16_MAX, _BFLOAT16_MAX
        if not (self.is_floating or self.is_integer):
            raise TypeError(f"{self.name} has no smallest or largest value")
        info = np.finfo(self._numpy_type) if self.is_floating else np.iinfo(self._numpy_type)
        return info.min, info.max

    @property
    def min(self) -> Any:
        return self._range()[0]

    @property
    def max(self) -> Any:
        return self._range()[1]

    @property
    def limits(self) -> tuple[Any, Any]:
        """The range of an image's intensities in this type."""
        return 0, self.max if self.is_integer else 1

    def is_compatible_with(self, other: Any) -> builtins.bool:
        """Whether a tensor of type `other` can stand where this type is asked for."""
        other = as_dtype(other)
        return self.as_datatype_enum in (other.as_datatype_enum, other._base_enum)

    def __eq__(self, other: object) -> builtins.bool:
        try:
            return self is other or self.as_datatype_enum == as_dtype(other).as_datatype_enum
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)


_BY_NUMBER = {n: DType(n) for base in _TYPES for n in (base, base + _REF_OFFSET)}

float32 = _BY_NUMBER[1]
float64 = double = _BY_NUMBER[2]
int32 = _BY_NUMBER[3]
uint8 = _BY_NUMBER[4]
int16 = _BY_NUMBER[5]
int8 = _BY_NUMBER[6]
string = _BY_NUMBER[7]
complex64 = _BY_NUMBER[8]
int64 = _BY_NUMBER[9]
bool = _BY_NUMBER[10]
qint8 = _BY_NUMBER[11]
quint8 = _BY_NUMBER[12]
qint32 = _BY_NUMBER[13]
bfloat16 = _BY_NUMBER[14]
qint16 = _BY_NUMBER[15]
quint16 = _BY_NUMBER[16]
uint16 = _BY_NUMBER[17]
complex128 = _BY_NUMBER[18]
float16 = half = _BY_NUMBER[19]
resource = _BY_NUMBER[20]
variant = _BY_NUMBER[21]
uint32 = _BY_NUMBER[22]
uint64 = _BY_NUMBER[23]

QUANTIZED_DTYPES = frozenset(dtype for dtype in _BY_NUMBER.values() if dtype.is_quantized)

_BY_SPELLING: dict[Any, DType] = {
    **_BY_NUMBER,
    **{dtype.name: dtype for dtype in _BY_NUMBER.values()},
    **{
        dtype._numpy_type: dtype
        for dtype in map(_BY_NUMBER.__getitem__, _TYPES)
        if dtype.is_numpy_compatible and not dtype.is_quantized
    },
    "half": float16,
    "half_ref": float16._as_ref,
    "float": float32,
    "float_ref": float32._as_ref,
    "double": float64,
    "double_ref": float64._as_ref,
    float: float32,
    builtins.bool: bool,
    np.longlong: int64,
    np.ulonglong: uint64,
    np.object_: string,
    np.bytes_: string,
    np.str_: string,
}


def as_dtype(type_value: Any) -> DType:
    """The DType for a DType, a name, a DataType number or a NumPy type."""
    if isinstance(type_value, DType):
        return _BY_NUMBER[type_value.as_datatype_enum]
    try:
        return _BY_SPELLING[type_value.type if isinstance(type_value, np.dtype) else type_value]
    except (KeyError, TypeError):
        raise TypeError(f"{type_value!r} does not name a dtype") from None
