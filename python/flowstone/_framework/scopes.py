"""Scopes on the default graph."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from flowstone._framework.defaults import stacks, withdraw
from flowstone._framework.graph import get_default_graph, graph_of

__all__ = [
    "colocate_with",
    "container",
    "control_dependencies",
    "device",
    "init_scope",
    "name_scope",
    "op_scope",
]


class name_scope:
    """Prefixes the names of new nodes, and makes the graph of `values` the default."""

    def __init__(
        self, name: str | None, default_name: str | None = None, values: Iterable[Any] | None = None
    ) -> None:
        if not (default_name is None or isinstance(default_name, str)):
            raise TypeError(f"default_name must be a string, not {default_name!r}")
        self.name = default_name if name is None else name
        self._values = values

    def __enter__(self) -> str:
        if self._values is None:
            graph = get_default_graph()
        elif self.name is None:
            raise ValueError("name_scope needs a name or a default_name when it is given values")
        else:
            graph = graph_of(self._values)
        scope = graph._claim_name(self.name) + "/" if self.name else ""
        self._graph, self._outer_scope = graph, graph._state.scope
        self._switches_graph = graph is not get_default_graph()
        if self._switches_graph:
            stacks.graphs.append(graph)
        graph._state.scope = scope
        return scope

    def __exit__(self, *exception: object) -> None:
        self._graph._state.scope = self._outer_scope
        if self._switches_graph:
            withdraw(stacks.graphs, self._graph)


def op_scope(
    values: Iterable[Any], name: str | None, default_name: str | None = None
) -> name_scope:
    return name_scope(name, default_name, values)


def control_dependencies(control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
    """Makes new nodes wait for these. None leaves all such blocks, branches and loops."""
    return get_default_graph().control_dependencies(control_inputs)


def device(device_name_or_function: Any) -> AbstractContextManager[None]:
    """Places new nodes. Inner scopes win part by part; None ignores the outer ones."""
    return get_default_graph().device(device_name_or_function)


def colocate_with(op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
    """Puts new nodes on the device of `op`."""
    return get_default_graph().colocate_with(op, ignore_existing)


def container(container_name: str) -> AbstractContextManager[str]:
    return get_default_graph().container(container_name)


@contextmanager
def outside_functions() -> Iterator[None]:
    """Leaves the bodies of the functions that are being built, for the graph around them."""
    graph = get_default_graph()
    if graph._outer is None:
        yield
    else:
        with graph._outer.as_default(), outside_functions():
            yield


@contextmanager
def init_scope() -> Iterator[None]:
    """Leaves all functions, branches, loops and control dependencies, but keeps the name scope."""
    with outside_functions(), control_dependencies(None):
        yield
