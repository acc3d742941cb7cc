"""Each thread's stacks of default graphs and sessions."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from flowstone._framework.graph import Graph
    from flowstone._framework.session import Session

__all__ = ["get_default_session"]

T = TypeVar("T")


class _Stacks(threading.local):
    def __init__(self) -> None:
        self.base_graph: Graph | None = None
        self.graphs: list[Graph] = []
        self.sessions: list[Session] = []


stacks = _Stacks()


def withdraw(stack: list[T], item: T) -> None:
    """Removes the topmost `item`. Interactive sessions come and go in any order."""
    for position in reversed(range(len(stack))):
        if stack[position] is item:
            del stack[position]
            return


@contextmanager
def pushed(stack: list[T], item: T) -> Iterator[T]:
    stack.append(item)
    try:
        yield item
    finally:
        withdraw(stack, item)


def get_default_session() -> Session | None:
    """The innermost session that this thread has made its default, if any."""
    return stacks.sessions[-1] if stacks.sessions else None


def run_in_session(element: Any, feed_dict: Any, session: Any) -> Any:
    """Runs a tensor or an operation in `session`, or else in the default one."""
    if session is None:
        session = get_default_session()
    if session is None:
        raise ValueError(
            f"Cannot run '{element.name}': there is no default session. "
            "Use `with sess.as_default():` or pass `session=sess`."
        )
    if session.graph is not element.graph:
        raise ValueError(f"Cannot run '{element.name}': the session belongs to another graph")
    return session.run(element, feed_dict)
