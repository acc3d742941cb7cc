"""The scopes that one thread has open on one graph, and what they mean for a new node."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from flowstone._framework.device_spec import device_name, merge_devices

if TYPE_CHECKING:
    from flowstone._engine import Endpoint, FlowContext
    from flowstone._framework.operation import Operation


class ControlBlock:
    """One `control_dependencies` block: the nodes it waits for, and those made inside it."""

    def __init__(self, awaited: list[int]) -> None:
        self.awaited = awaited
        self.members: set[int] = set()


class BuildState(threading.local):
    """Fields are replaced and never edited, so leaving a scope only puts the old value back."""

    def __init__(self) -> None:
        self.scope = ""  # or "a/b/"
        self.context: FlowContext | None = None
        self.control_blocks: tuple[ControlBlock, ...] = ()
        self.device = ""  # merged from the names inside the innermost device function
        # That function and the scopes around it, innermost first.
        self.outer_devices: tuple[str | Callable[[Operation], Any], ...] = ()
        self.colocated: tuple[Operation, ...] = ()
        self.gradient_overrides: dict[str, str] = {}
        self.container = ""

    @contextmanager
    def changed(self, **fields: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in fields}
        vars(self).update(fields)
        try:
            yield
        finally:
            vars(self).update(before)

    def control_inputs(self, inputs: Sequence[Endpoint]) -> list[int]:
        """The nodes that a new node must wait for, less those its inputs wait for already."""
        producers = {node for node, _ in inputs}
        awaited = (
            node
            for block in self.control_blocks
            if block.members.isdisjoint(producers)
            for node in block.awaited
            if node not in producers
        )
        return list(dict.fromkeys(awaited))

    def place(self, op: Operation) -> None:
        """Applies device functions and colocation, which need to see the finished node."""
        for device in self.outer_devices:
            if isinstance(device, str):
                op._set_device(merge_devices(device, op.device))
            else:
                op._set_device(device_name(device(op)))
        if self.colocated:
            groups = {group for other in self.colocated for group in other.colocation_groups()}
            op._node.set_attr("_class", sorted(groups))
            if placed := [other.device for other in self.colocated if other.device]:
                op._set_device(placed[-1])
