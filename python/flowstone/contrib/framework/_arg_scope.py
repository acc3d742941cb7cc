"""Defaults for the keyword arguments of chosen functions, within a block."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

__all__ = [
    "add_arg_scope",
    "arg_scope",
    "arg_scope_func_key",
    "current_arg_scope",
    "has_arg_scope",
]

Scope = dict[str, dict[str, Any]]

_scopes: list[Scope] = [{}]


def current_arg_scope() -> Scope:
    return _scopes[-1]


def arg_scope_func_key(op: Any) -> str:
    return getattr(op, "_key_op", str(op))


def has_arg_scope(func: Any) -> bool:
    return hasattr(func, "_key_op")


def add_arg_scope(func: Callable[..., Any]) -> Callable[..., Any]:
    """Lets `arg_scope` set defaults for `func`."""
    key = arg_scope_func_key(func)

    @functools.wraps(func)
    def with_defaults(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **{**current_arg_scope().get(key, {}), **kwargs})

    vars(with_defaults)["_key_op"] = key
    return with_defaults


@contextlib.contextmanager
def arg_scope(list_ops_or_scope: Any, **kwargs: Any) -> Iterator[Scope]:
    """Adds `kwargs` to the defaults of the listed functions, or opens a scope yielded earlier."""
    if isinstance(list_ops_or_scope, dict):
        if kwargs:
            raise ValueError("An arg_scope that is opened again takes no keyword arguments.")
        scope = dict(list_ops_or_scope)
    elif isinstance(list_ops_or_scope, list | tuple):
        scope = dict(current_arg_scope())
        for function in list_ops_or_scope:
            if not has_arg_scope(function):
                raise ValueError(f"{function!r} is not decorated with @add_arg_scope.")
            key = arg_scope_func_key(function)
            scope[key] = {**scope.get(key, {}), **kwargs}
    else:
        raise TypeError(f"arg_scope takes a list of functions or a scope: {list_ops_or_scope!r}")
    _scopes.append(scope)
    try:
        yield scope
    finally:
        _scopes.pop()
