"""The Kullback-Leibler divergence, by a table of formulas for pairs of classes."""

from collections.abc import Callable
from typing import Any, TypeVar

import flowstone as tf
from flowstone.distributions._checks import checked

__all__ = ["RegisterKL", "kl_divergence"]

_Formula = TypeVar("_Formula", bound=Callable[..., Any])
_FORMULAS: dict[tuple[type, type], Callable[..., Any]] = {}


class RegisterKL:
    """Decorates `formula(a, b, name=None)`, which then serves these classes and their heirs."""

    def __init__(self, dist_cls_a: type, dist_cls_b: type) -> None:
        self._classes = dist_cls_a, dist_cls_b

    def __call__(self, kl_fn: _Formula) -> _Formula:
        if not callable(kl_fn):
            raise TypeError(f"kl_fn must be callable, got {kl_fn!r}")
        if self._classes in _FORMULAS:
            a, b = (kind.__name__ for kind in self._classes)
            raise ValueError(f"KL({a} || {b}) has already been registered")
        _FORMULAS[self._classes] = kl_fn
        return kl_fn


def kl_divergence(
    distribution_a: Any, distribution_b: Any, allow_nan_stats: bool = True, name: str | None = None
) -> Any:
    """KL(a || b), by the formula registered for the nearest ancestors of their classes."""
    first, second = type(distribution_a), type(distribution_b)
    formulas = {
        (i + j, i): _FORMULAS[a, b]
        for i, a in enumerate(first.__mro__)
        for j, b in enumerate(second.__mro__)
        if (a, b) in _FORMULAS
    }
    if not formulas:
        raise NotImplementedError(f"No KL({first.__name__} || {second.__name__}) is registered")
    with tf.name_scope("KullbackLeibler"):
        divergence = formulas[min(formulas)](distribution_a, distribution_b, name=name)
        if allow_nan_stats:
            return divergence
        message = f"KL({distribution_a.name} || {distribution_b.name}) is NaN:"
        return checked(divergence, ~tf.is_nan(divergence), message)
