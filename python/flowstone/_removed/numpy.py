"""What NumPy has removed."""

import builtins
import ctypes
import functools
from typing import Any

import numpy as np

from flowstone._removed.table import TABLE

NINF = -np.inf


def asscalar(a: Any) -> Any:
    return a.item()


def asfarray(a: Any, dtype: Any = np.float64) -> Any:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    return np.isin(ar1, ar2, assume_unique, invert).ravel()


def find_common_type(array_types: Any, scalar_types: Any) -> Any:
    """Scalars' types count only if they are of a higher kind than the arrays'."""
    arrays, scalars = (np.result_type(*t) if len(t) else None for t in (array_types, scalar_types))
    if arrays is None or scalars is None:
        return scalars if arrays is None else arrays
    kinds = "buifcSUVOMm"
    higher = kinds.index(scalars.kind) > kinds.index(arrays.kind)
    return np.promote_types(arrays, scalars) if higher else arrays


def export_old_names(numpy: Any) -> None:
    names = (name for name in TABLE["numpy"] if name.isidentifier() and name not in vars(builtins))
    numpy.__all__ = sorted({*numpy.__all__, *names} - {"unicode"})


def accept_bytes(numpy: Any) -> None:
    from_text = numpy.fromstring

    @functools.wraps(from_text)
    def fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
        if sep:
            return from_text(string, dtype, count, sep=sep)
        data = string.encode() if isinstance(string, str) else string
        return np.frombuffer(data, dtype, count).copy()

    numpy.fromstring = fromstring


def accept_newshape(numpy: Any) -> None:
    original = numpy.reshape

    @functools.wraps(original)
    def reshape(a: Any, *args: Any, **kwargs: Any) -> Any:
        if "newshape" in kwargs:
            args = (kwargs.pop("newshape"), *args)
        return original(a, *args, **kwargs)

    numpy.reshape = reshape


def _set_method(owner: type, name: str, method: Any) -> None:
    """A type written in C refuses setattr, which alone updates its slots, because of one flag."""
    immutable = 1 << 8
    fields_before_flags = 19
    offset = object.__basicsize__ + fields_before_flags * ctypes.sizeof(ctypes.c_void_p)
    flags = ctypes.c_ulong.from_address(id(owner) + offset)
    if flags.value != owner.__flags__:
        raise RuntimeError(f"{owner.__name__}.{name} cannot be restored on this Python.")
    was_immutable = flags.value & immutable
    flags.value &= ~immutable
    try:
        setattr(owner, name, method)
    finally:
        flags.value |= was_immutable


def accept_ragged(numpy: Any) -> None:
    """Rows of unequal lengths give an array of objects, unless a dtype is asked for."""
    original = numpy.array

    @functools.wraps(original)
    def array(*args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except ValueError as error:
            if (
                len(args) > 1
                or kwargs.get("dtype") is not None
                or "inhomogeneous" not in str(error)
            ):
                raise
        return original(*args, **{**kwargs, "dtype": object})

    numpy.array = array


def add_tostring(numpy: Any) -> None:
    _set_method(numpy.ndarray, "tostring", numpy.ndarray.tobytes)


def accept_one_element(numpy: Any) -> None:
    """Lets `float`, `int`, "%f" and `a[i] = x` take an array of any rank that holds one number."""

    def lenient(convert: Any) -> Any:
        return lambda x: convert(np.asarray(x).reshape(()) if x.size == 1 else x)

    for name in ("__float__", "__int__"):
        _set_method(numpy.ndarray, name, lenient(getattr(numpy.ndarray, name)))
