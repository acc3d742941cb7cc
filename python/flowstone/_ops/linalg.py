"""Decompositions, and the diagonal of a whole tensor."""

from __future__ import annotations

from typing import Any

from flowstone._framework import raw
from flowstone._framework.convert import TensorLike

__all__ = ["diag", "diag_part", "qr"]


def diag(diagonal: TensorLike, name: str | None = None) -> Any:
    """Zeros of shape s + s, with `diagonal`, of shape s, where both halves of the index agree."""
    return raw.Diag(diagonal, name=name)


def diag_part(input: TensorLike, name: str | None = None) -> Any:
    """The inverse of `diag`."""
    return raw.DiagPart(input, name=name)


def qr(input: TensorLike, full_matrices: bool = False, name: str | None = None) -> Any:
    """(q, r) for each matrix: q has orthonormal columns, and r is upper triangular."""
    return raw.Qr(input, full_matrices=full_matrices, name=name)
