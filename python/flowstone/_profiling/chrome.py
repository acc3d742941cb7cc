"""Traces in the format of chrome://tracing and Perfetto."""

from __future__ import annotations

import json
from typing import Any

from flowstone._profiling.records import INSTRUCTION, PLANNING, RUN, WAIT, Entry, Records


def process_name(process: int, name: str) -> dict[str, Any]:
    return {"name": "process_name", "ph": "M", "pid": process, "args": {"name": name}}


def truncation_note(dropped_events: int) -> str:
    return f"the trace is full: {dropped_events:,} later events are left out"


def _fields_of(entry: Entry) -> dict[str, Any]:
    if entry.activity in (RUN, PLANNING):
        return {"name": "Session.run" if entry.activity == RUN else "planning", "cat": "Session"}
    node = entry.node
    details: dict[str, Any] = {"name": node.name, "line": node.origin, "shapes": entry.shapes}
    if len(entry.nodes) > 1:
        details["fused"] = [each.name for each in entry.nodes]
    if entry.activity == INSTRUCTION and entry.flops:
        details["flops"] = round(entry.flops / entry.calls)
    name = f"waiting in {entry.op}" if entry.activity == WAIT else entry.op
    return {"name": name, "cat": "Op", "args": details}


def chrome_trace(records: Records, start: int) -> str:
    """Times count from `start`, a value of time.monotonic_ns()."""
    fields = {id(entry): _fields_of(entry) for entry in records.entries}
    note = f" ({truncation_note(records.dropped_events)})" if records.dropped_events else ""
    events = [process_name(0, "flowstone" + note)]
    events += (
        {
            **fields[id(event.entry)],
            "ph": "X",
            "pid": 0,
            "tid": event.thread,
            "ts": (event.start - start) / 1000,
            "dur": event.nanoseconds / 1000,
        }
        for event in records.events
    )
    return json.dumps({"traceEvents": events}, separators=(",", ":"))
