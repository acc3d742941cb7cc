"""Conversions between bytes and text."""

import numbers
import os
from typing import Any

import numpy as np

from flowstone._namespace import lazy_namespace as _lazy_namespace

bytes_or_text_types = (bytes, str)
integral_types = (numbers.Integral, np.integer)
real_types = (numbers.Real, np.integer, np.floating)
complex_types = (numbers.Complex, np.number)


def as_bytes(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
    if isinstance(bytes_or_text, str):
        return bytes_or_text.encode(encoding)
    if isinstance(bytes_or_text, (bytes, bytearray)):
        return bytes(bytes_or_text)
    raise TypeError(f"Expected bytes or text, got {bytes_or_text!r}")


def as_text(bytes_or_text: Any, encoding: str = "utf-8") -> str:
    if isinstance(bytes_or_text, str):
        return bytes_or_text
    return as_bytes(bytes_or_text).decode(encoding)


as_str = as_text


def as_str_any(value: Any) -> str:
    """Decodes bytes, and applies `str` to anything else."""
    return as_text(value) if isinstance(value, bytes) else str(value)


def path_to_str(path: Any) -> Any:
    """The string for a path object. Anything else is returned as it is."""
    return as_str_any(os.fspath(path)) if isinstance(path, os.PathLike) else path


__getattr__, __dir__ = _lazy_namespace(
    __name__,
    submodules=["v1"],
    unlisted={name: f"flowstone.{name}" for name in ("dimension_at_index", "dimension_value")},
)
