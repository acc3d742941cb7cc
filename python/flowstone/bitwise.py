"""`tf.bitwise`: operations on the bits of integers."""

from __future__ import annotations

from typing import Any as _Any

from flowstone._framework import raw as _raw
from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(__name__)


def invert(x: _Any, name: str | None = None) -> _Any:
    return _raw.Invert(x, name=name)


def bitwise_and(x: _Any, y: _Any, name: str | None = None) -> _Any:
    return _raw.BitwiseAnd(x, y, name=name)


def bitwise_or(x: _Any, y: _Any, name: str | None = None) -> _Any:
    return _raw.BitwiseOr(x, y, name=name)


def bitwise_xor(x: _Any, y: _Any, name: str | None = None) -> _Any:
    return _raw.BitwiseXor(x, y, name=name)


def left_shift(x: _Any, y: _Any, name: str | None = None) -> _Any:
    return _raw.LeftShift(x, y, name=name)


def right_shift(x: _Any, y: _Any, name: str | None = None) -> _Any:
    return _raw.RightShift(x, y, name=name)
