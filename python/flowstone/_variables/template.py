"""Functions that make their variables in the first call and share them in later ones."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from flowstone._framework.collections import GraphKeys, get_collection, get_collection_ref
from flowstone._variables.scope import Getter, VariableScope, variable_scope

__all__ = ["make_template"]


def make_template(
    name_: str,
    func_: Callable[..., Any],
    create_scope_now_: bool = False,
    unique_name_: str | None = None,
    custom_getter_: Getter | None = None,
    **kwargs: Any,
) -> Template:
    """`func_`, with `kwargs` bound, in a scope that is named now or else at the first call."""
    function = functools.partial(func_, **kwargs) if kwargs else func_
    return Template(name_, function, create_scope_now_, unique_name_, custom_getter_)


class Template:
    def __init__(
        self,
        name: str,
        func: Callable[..., Any],
        create_scope_now: bool = False,
        unique_name: str | None = None,
        custom_getter: Getter | None = None,
    ) -> None:
        if name is None:
            raise ValueError("A template needs a name.")
        self.name = name
        self.func = func
        self.variable_scope: VariableScope | None = None
        self._new_scope = functools.partial(
            variable_scope, unique_name, name, custom_getter=custom_getter
        )
        self._has_variables = False
        if create_scope_now:
            with self._new_scope(auxiliary_name_scope=False) as self.variable_scope:
                pass

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.variable_scope is None:
            with self._new_scope() as self.variable_scope:
                return self._call(*args, **kwargs)
        with variable_scope(self.variable_scope, reuse=self._has_variables):
            return self._call(*args, **kwargs)

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        count = len(get_collection_ref(GraphKeys.TRAINABLE_VARIABLES))
        result = self.func(*args, **kwargs)
        made = get_collection_ref(GraphKeys.TRAINABLE_VARIABLES)[count:]
        if self._has_variables and made:
            raise ValueError(
                f"Template {self.name} made {made[0].name} after its first call. "
                "Only variables from tf.get_variable are shared."
            )
        self._has_variables = True
        return result

    @property
    def variable_scope_name(self) -> str | None:
        return None if self.variable_scope is None else f"{self.variable_scope.name}/"

    def _collected(self, key: str) -> list[Any]:
        return get_collection(key, self.variable_scope_name) if self._has_variables else []

    var_scope = property(lambda self: self.variable_scope)
    global_variables = property(lambda self: self._collected(GraphKeys.GLOBAL_VARIABLES))
    local_variables = property(lambda self: self._collected(GraphKeys.LOCAL_VARIABLES))
    variables = weights = property(lambda self: self.global_variables + self.local_variables)
    trainable_variables = trainable_weights = property(
        lambda self: self._collected(GraphKeys.TRAINABLE_VARIABLES)
    )
    non_trainable_variables = non_trainable_weights = property(
        lambda self: [x for x in self.global_variables if x not in self.trainable_variables]
    )
