"""Variable scopes: a prefix for names, and the defaults that get_variable uses."""

from __future__ import annotations

import contextlib
import copy
import enum
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import flowstone as tf
from flowstone._framework.collections import GraphKeys, get_collection
from flowstone._framework.dtypes import float32
from flowstone._framework.graph import get_default_graph, graph_of
from flowstone._framework.scopes import name_scope
from flowstone._variables.graph_state import state_of

__all__ = [
    "AUTO_REUSE",
    "VariableScope",
    "get_variable_scope",
    "no_regularizer",
    "variable_op_scope",
    "variable_scope",
]

Getter = Callable[..., Any]


class _ReuseMode(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _ReuseMode.AUTO_REUSE
Reuse = bool | _ReuseMode | None


def no_regularizer(_: Any) -> None:
    """Exempts a variable from its scope's regularizer."""


class VariableScope:
    """The defaults for get_variable under one prefix."""

    def __init__(
        self,
        reuse: Reuse,
        name: str = "",
        initializer: Any = None,
        regularizer: Callable[[Any], Any] | None = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Getter | None = None,
        name_scope: str = "",
        dtype: Any = float32,
        use_resource: bool | None = None,
        constraint: Callable[[Any], Any] | None = None,
    ) -> None:
        # Libraries set these fields directly, so they have TensorFlow's names.
        self._reuse = reuse
        self._name = name
        self._initializer = initializer
        self._regularizer = regularizer
        self._caching_device = caching_device
        self._partitioner = partitioner
        self._custom_getter = custom_getter
        self._name_scope = name_scope
        self._dtype = dtype
        self._use_resource = use_resource
        self._constraint = constraint

    reuse = property(lambda self: self._reuse)
    name = property(lambda self: self._name)
    initializer = property(lambda self: self._initializer)
    regularizer = property(lambda self: self._regularizer)
    caching_device = property(lambda self: self._caching_device)
    partitioner = property(lambda self: self._partitioner)
    custom_getter = property(lambda self: self._custom_getter)
    original_name_scope = property(lambda self: self._name_scope)
    dtype = property(lambda self: self._dtype)
    use_resource = property(lambda self: self._use_resource)
    constraint = property(lambda self: self._constraint)

    def reuse_variables(self) -> None:
        self._reuse = True

    def set_initializer(self, initializer: Any) -> None:
        self._initializer = initializer

    def set_regularizer(self, regularizer: Callable[[Any], Any] | None) -> None:
        self._regularizer = regularizer

    def set_caching_device(self, caching_device: Any) -> None:
        self._caching_device = caching_device

    def set_partitioner(self, partitioner: Any) -> None:
        self._partitioner = partitioner

    def set_custom_getter(self, custom_getter: Getter | None) -> None:
        self._custom_getter = custom_getter

    def set_dtype(self, dtype: Any) -> None:
        self._dtype = dtype

    def set_use_resource(self, use_resource: bool | None) -> None:
        self._use_resource = use_resource

    def get_collection(self, name: str) -> list[Any]:
        return get_collection(name, self._name + "/")

    def trainable_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)

    def global_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)

    def local_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.LOCAL_VARIABLES)

    def get_variable(
        self,
        var_store: Any,
        name: str,
        shape: Any = None,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Callable[[Any], Any] | None = None,
        reuse: Reuse = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """tf.get_variable as if this scope were open. A graph has one store, so none is needed."""
        scopes = state_of(get_default_graph()).scopes
        outer, scopes.current = scopes.current, copy.copy(self)
        if reuse is not None:
            scopes.current._reuse = reuse
        try:
            return tf.get_variable(name, shape, dtype, initializer, regularizer, *args, **kwargs)
        finally:
            scopes.current = outer

    def _full_name(self, name: str) -> str:
        return f"{self._name}/{name}" if self._name else name


def get_variable_scope() -> VariableScope:
    """The innermost open scope of this thread and the default graph."""
    scopes = state_of(get_default_graph()).scopes
    if scopes.current is None:
        scopes.current = VariableScope(reuse=False)
    return scopes.current


class variable_scope:
    """Opens a scope for get_variable, and a name scope of the same name.

    A string nests under the current scope and inherits its settings. A VariableScope brings its own
    name and settings. None takes `default_name`, numbered so that it is new.
    """

    def __init__(
        self,
        name_or_scope: str | VariableScope | None,
        default_name: str | None = None,
        values: Sequence[Any] | None = None,
        initializer: Any = None,
        regularizer: Callable[[Any], Any] | None = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Getter | None = None,
        reuse: Reuse = None,
        dtype: Any = None,
        use_resource: bool | None = None,
        constraint: Callable[[Any], Any] | None = None,
        auxiliary_name_scope: bool = True,
    ) -> None:
        if name_or_scope is None and default_name is None:
            raise TypeError("variable_scope needs a name_or_scope or a default_name.")
        if not isinstance(name_or_scope, str | VariableScope | None):
            raise TypeError(
                f"name_or_scope must be a string or a VariableScope, not {name_or_scope!r}."
            )
        if not isinstance(reuse, bool | _ReuseMode | None):
            raise ValueError(f"reuse must be True, False, None or AUTO_REUSE, not {reuse!r}.")
        if name_or_scope is None and reuse:
            raise ValueError("reuse=True cannot be used without a name_or_scope.")
        self._name_or_scope = name_or_scope
        self._default_name = default_name or ""
        self._values = values
        self._custom_getter = custom_getter
        self._opens_name_scope = auxiliary_name_scope
        self._settings = {
            "_reuse": reuse or None,  # False inherits too
            "_initializer": initializer,
            "_regularizer": regularizer,
            "_caching_device": caching_device,
            "_partitioner": partitioner,
            "_dtype": dtype,
            "_use_resource": use_resource,
            "_constraint": constraint,
        }
        self._entered: list[contextlib.AbstractContextManager[VariableScope]] = []

    def __enter__(self) -> VariableScope:
        context = self._open()
        scope = context.__enter__()
        self._entered.append(context)
        return scope

    def __exit__(self, *exception: Any) -> None:
        self._entered.pop().__exit__(*exception)

    @contextlib.contextmanager
    def _open(self) -> Iterator[VariableScope]:
        target = self._name_or_scope
        if isinstance(target, VariableScope):
            label = target.name.rpartition("/")[2]
        else:
            label = self._default_name if target is None else target
        graph = graph_of(self._values or ())
        with graph.as_default(), self._name_scope(label) as prefix:
            outer = get_variable_scope()
            scopes = state_of(graph).scopes
            if isinstance(target, VariableScope):
                scope = self._derive(target)
                scopes.names.open(scope.name)
                scopes.names.checkpoint()
            else:
                scope = self._derive(outer)
                scope._name = outer._full_name(label)
                scope._name_scope = prefix
                if target is None:
                    scope._name += scopes.names.unused_suffix(scope.name)
                scopes.names.open(scope.name)
            scopes.current = scope
            try:
                yield scope
            finally:
                scopes.current = outer
                if isinstance(target, VariableScope):
                    scopes.names.roll_back()
                else:
                    scopes.names.forget_below(scope.name)

    def _name_scope(self, label: str) -> contextlib.AbstractContextManager[str]:
        if not self._opens_name_scope:
            current = get_default_graph().get_name_scope()
            return contextlib.nullcontext(current and current + "/")
        return name_scope(label) if label else contextlib.nullcontext("")

    def _derive(self, base: VariableScope) -> VariableScope:
        scope = copy.copy(base)
        vars(scope).update({key: x for key, x in self._settings.items() if x is not None})
        if self._custom_getter is not None:
            scope.set_custom_getter(_chain(self._custom_getter, base.custom_getter))
        return scope


def _chain(inner: Getter, outer: Getter | None) -> Getter:
    """The inner scope's getter is called first, and reaches the real one through the outer's."""
    if outer is None:
        return inner

    def chained(getter: Getter, *args: Any, **kwargs: Any) -> Any:
        return inner(functools.partial(outer, getter), *args, **kwargs)

    return chained


def variable_op_scope(
    values: Sequence[Any],
    name_or_scope: str | VariableScope | None,
    default_name: str | None = None,
    *args: Any,
    **kwargs: Any,
) -> variable_scope:
    """variable_scope with its first arguments in an older order."""
    return variable_scope(name_or_scope, default_name, values, *args, **kwargs)
