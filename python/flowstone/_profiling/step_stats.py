"""One run's records, as the `step_stats` of a RunMetadata."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterator
from typing import Any

from flowstone import _engine
from flowstone._framework.dtypes import as_dtype
from flowstone._messages import message_class
from flowstone._profiling.chrome import truncation_note
from flowstone._profiling.records import (
    MOST_EVENTS,
    PLANNING,
    RUN,
    WAIT,
    Entry,
    Records,
    read_records,
)


def _described(entry: Entry) -> Any:
    """What all calls of an instruction have in common."""
    stats = message_class("NodeExecStats")()
    if entry.activity in (RUN, PLANNING):
        stats.node_name, stats.timeline_label = "_PLANNING", "_PLANNING = planning()"
        return stats
    fused = {node.name for node in entry.nodes}
    inputs = [name for node in entry.nodes for name in node.inputs if name not in fused]
    op = f"waiting in {entry.op}" if entry.activity == WAIT else entry.op
    stats.node_name = entry.node.name
    stats.timeline_label = f"{entry.node.name} = {op}({', '.join(inputs)})"
    for slot, (dtype, shape) in enumerate(() if entry.activity == WAIT else entry.outputs):
        description = stats.output.add(slot=slot).tensor_description
        description.dtype = dtype
        sizes = [-1 if size is None else size for size in shape or ()]
        description.shape.unknown_rank = shape is None
        for size in sizes:
            description.shape.dim.add(size=size)
        if shape is not None and -1 not in sizes:
            size_in_bytes = math.prod(sizes) * as_dtype(dtype).size
            description.allocation_description.requested_bytes = size_in_bytes
    return stats


def _fill(step_stats: Any, host: str, records: Records) -> None:
    gpus = sorted({entry.gpu for entry in records.entries} | {-1})
    names = {gpu: f"{host}/device:GPU:{gpu}" for gpu in gpus} | {-1: f"{host}/device:CPU:0"}
    devices = {gpu: step_stats.dev_stats.add(device=name) for gpu, name in names.items()}
    epoch = time.time_ns() - time.monotonic_ns()
    described = {id(entry): _described(entry) for entry in records.entries}
    for entry, thread, start, nanoseconds in records.events:
        if entry.activity == RUN:
            continue
        stats = devices[entry.gpu].node_stats.add(
            thread_id=thread,
            all_start_nanos=epoch + start,
            all_start_micros=(epoch + start) // 1000,
            op_end_rel_nanos=nanoseconds,
            all_end_rel_nanos=nanoseconds,
            op_end_rel_micros=nanoseconds // 1000,
            all_end_rel_micros=nanoseconds // 1000,
        )
        stats.MergeFrom(described[id(entry)])
    if records.dropped_events:
        devices[-1].node_stats.add(
            node_name="_TRUNCATED",
            timeline_label=f"_TRUNCATED = {truncation_note(records.dropped_events)}()",
            thread_id=stats.thread_id,
            all_start_micros=stats.all_start_micros + stats.all_end_rel_micros,
        )


@contextlib.contextmanager
def tracing(run_metadata: Any, host: str) -> Iterator[None]:
    """Adds this thread's runs to `run_metadata`, unless one fails."""
    profile = _engine.Profile(MOST_EVENTS)
    try:
        _engine.profile_thread(profile)
        yield
    finally:
        _engine.profile_thread(None)
    _fill(run_metadata.step_stats, host, read_records(profile))
