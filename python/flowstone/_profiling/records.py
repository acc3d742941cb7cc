"""What the engine has recorded of some runs."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from flowstone import _engine

# An entry's activity. That of a run is what is left of it after the others.
RUN, PLANNING, INSTRUCTION, WAIT = range(4)

MOST_EVENTS = 200_000

_GRADIENT_SCOPE = re.compile(r"(^|/)gradients(_\d+)?/")

# A dtype's number and a shape.
Value = tuple[int, Sequence[int | None] | None]


class Source(NamedTuple):
    name: str
    type: str
    origin: str
    inputs: list[str]

    @property
    def is_gradient(self) -> bool:
        return _GRADIENT_SCOPE.search(self.name) is not None


class Entry(NamedTuple):
    """All calls of one instruction on inputs of the same shapes."""

    activity: int
    is_map: bool
    is_own_thread: bool
    nodes: list[Source]
    inputs: list[Value]
    outputs: list[Value]
    calls: int
    nanoseconds: int
    flops: float
    gpu: int = -1  # on the host

    @property
    def node(self) -> Source:
        """The node that the instruction goes by: a map's last, or the kernel's."""
        return self.nodes[-1 if self.is_map else 0]

    @property
    def op(self) -> str:
        """Such as `MatMul`, or `Mul*2+Add` for fused ops."""
        runs = itertools.groupby(node.type for node in self.nodes)
        counts = [(op, len(list(run))) for op, run in runs]
        return "+".join(op if count == 1 else f"{op}*{count}" for op, count in counts)

    @property
    def shapes(self) -> str:
        inputs, outputs = (
            " ".join(_shape_text(shape) for _, shape in values)
            for values in (self.inputs, self.outputs)
        )
        return f"{inputs} -> {outputs}".strip() if outputs else inputs


class Event(NamedTuple):
    entry: Entry
    thread: int
    start: int  # as time.monotonic_ns() counts
    nanoseconds: int


class Records(NamedTuple):
    entries: list[Entry]
    events: list[Event]
    dropped_events: int


def _shape_text(shape: Sequence[int | None] | None) -> str:
    if shape is None:
        return "?"
    return f"[{','.join('?' if size is None else str(size) for size in shape)}]"


def read_records(profile: _engine.Profile) -> Records:
    rows, events, dropped = profile.contents()
    entries = [Entry._make((*row[:3], list(map(Source._make, row[3])), *row[4:])) for row in rows]
    return Records(entries, [Event(entries[entry], *rest) for entry, *rest in events], dropped)
