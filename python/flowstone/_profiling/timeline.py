"""`tensorflow.python.client.timeline`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from flowstone._profiling.chrome import process_name

_LABEL = re.compile(r".*? = (.*)\((.*)\)")


def _op_event(stats: Any) -> dict[str, Any]:
    label = _LABEL.fullmatch(stats.timeline_label)
    op, inputs = label.groups() if label else ("unknown", "")
    details = {"name": stats.node_name, "op": op}
    details.update({f"input{i}": name for i, name in enumerate(inputs.split(", ")) if name})
    return {
        "ph": "X",
        "cat": "Op",
        "name": op,
        "tid": stats.thread_id,
        "ts": stats.all_start_micros,
        "dur": stats.all_end_rel_micros,
        "args": details,
    }


def _memory_event(stats: Any) -> dict[str, Any]:
    descriptions = (output.tensor_description for output in stats.output)
    size = sum(each.allocation_description.requested_bytes for each in descriptions)
    return {
        "ph": "C",
        "cat": "Memory",
        "name": "results",
        "tid": 0,
        "ts": stats.all_start_micros,
        "args": {"bytes": size},
    }


class Timeline:
    """Shows the `step_stats` of a RunMetadata in chrome://tracing or Perfetto."""

    def __init__(self, step_stats: Any, graph: Any = None) -> None:
        self._step_stats = step_stats

    def _events(self, show_memory: bool) -> Iterator[dict[str, Any]]:
        for process, device in enumerate(self._step_stats.dev_stats, 1):
            yield process_name(process, f"{device.device} Compute")
            for stats in device.node_stats:
                yield {**_op_event(stats), "pid": process}
                if show_memory:
                    yield {**_memory_event(stats), "pid": process}

    def generate_chrome_trace_format(
        self, show_dataflow: bool = True, show_memory: bool = False
    ) -> str:
        """The trace as JSON. `show_memory` adds a track with the size of each op's results.

        Dataflow arrows join the threads of a run, and a run's ops follow each other on one.
        """
        return json.dumps({"traceEvents": list(self._events(show_memory))}, indent=4)
