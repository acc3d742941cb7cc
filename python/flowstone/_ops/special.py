"""Special functions."""

from __future__ import annotations

from typing import Any

from flowstone._framework import raw
from flowstone._framework.convert import (
    TensorLike,
    convert_to_tensor,
)
from flowstone._framework.scopes import name_scope
from flowstone._framework.sparse_tensor import on_values
from flowstone._framework.tensor import Tensor
from flowstone._ops import reductions

__all__ = [
    "betainc",
    "digamma",
    "erf",
    "erfc",
    "igamma",
    "igammac",
    "lbeta",
    "lgamma",
    "polygamma",
    "zeta",
]


def erf(x: TensorLike, name: str | None = None) -> Any:
    return on_values(raw.Erf, "Erf", x, name)


def erfc(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Erfc(x, name=name)


def lgamma(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Lgamma(x, name=name)


def digamma(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.Digamma(x, name=name)


def bessel_i0e(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.BesselI0e(x, name=name)


def bessel_i1e(x: TensorLike, name: str | None = None) -> Tensor:
    return raw.BesselI1e(x, name=name)


def igamma(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """The lower regularised incomplete gamma function."""
    return raw.Igamma(a, x, name=name)


def igammac(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """The upper regularised incomplete gamma function."""
    return raw.Igammac(a, x, name=name)


def polygamma(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """The `a`-th derivative of `digamma` at `x`."""
    return raw.Polygamma(a, x, name=name)


def zeta(x: TensorLike, q: TensorLike, name: str | None = None) -> Tensor:
    """The Hurwitz zeta function."""
    return raw.Zeta(x, q, name=name)


def betainc(a: TensorLike, b: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """The regularised incomplete beta function."""
    return raw.Betainc(a, b, x, name=name)


def nextafter(x1: TensorLike, x2: TensorLike, name: str | None = None) -> Tensor:
    """The neighbour of `x1` in the direction of `x2`."""
    return raw.NextAfter(x1, x2, name=name)


def bessel_i0(x: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "bessel_i0", [x]):
        return raw.Exp(raw.Abs(x)) * bessel_i0e(x)


def bessel_i1(x: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "bessel_i1", [x]):
        return raw.Exp(raw.Abs(x)) * bessel_i1e(x)


def lbeta(x: TensorLike, name: str | None = None) -> Tensor:
    """The logarithm of the multivariate beta function over the last axis."""
    with name_scope(name, "lbeta", [x]):
        x = convert_to_tensor(x, name="x")
        return reductions.reduce_sum(lgamma(x), [-1]) - lgamma(reductions.reduce_sum(x, [-1]))
