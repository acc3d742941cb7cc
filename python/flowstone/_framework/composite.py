"""Values that are made of several tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from flowstone._framework.graph import Graph
    from flowstone._framework.operation import Operation


class Composite:
    """A subclass can be fetched, fed and returned from a branch.

    Its constructor and its `_value_type`, the named tuple that a run gives and takes for it, both
    take its `_components` in order. A component may be None.
    """

    _value_type: ClassVar[Callable[..., Any]]
    values: Any

    @property
    def _components(self) -> tuple[Any, ...]:
        raise NotImplementedError

    @property
    def op(self) -> Operation:
        op: Operation = self.values.op
        return op

    @property
    def graph(self) -> Graph:
        return self.op.graph
