"""Writing event files."""

import os
import time
from typing import Any, ClassVar, SupportsInt, TypeAlias

from flowstone import _engine, _messages
from flowstone._framework.graph import Graph, get_default_graph

__all__ = ["FileWriter", "FileWriterCache"]

Folder: TypeAlias = str | bytes | os.PathLike[str]


class FileWriter:
    """Writes summaries and graphs to a new event file in `logdir`.

    Each event is in the file when its call returns, so `flush`, `max_queue` and `flush_secs` have
    nothing left to do. An event added after `close` starts another file.
    """

    def __init__(
        self,
        logdir: Folder,
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
        session: Any = None,
    ) -> None:
        self._logdir = os.fsdecode(logdir)
        self._events = _engine.EventWriter(os.fsencode(logdir), os.fsencode(filename_suffix or ""))
        if graph is not None or graph_def is not None:
            self.add_graph(graph, graph_def=graph_def)

    def __enter__(self) -> "FileWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def get_logdir(self) -> str:
        return self._logdir

    def add_summary(self, summary: Any, global_step: SupportsInt | None = None) -> None:
        """Adds a `Summary`, or the bytes that running a summary op gave."""
        if not isinstance(summary, bytes):
            summary = _serialize(summary, "Summary", "a Summary or the result of running one")
        self._events.add_summary(bytes(summary), _as_step(global_step))

    def add_graph(
        self, graph: Any, global_step: SupportsInt | None = None, graph_def: Any = None
    ) -> None:
        """Adds a `Graph` or a `GraphDef`."""
        if graph is not None and graph_def is not None:
            raise ValueError("Pass either graph or graph_def, not both.")
        graph = graph_def if graph is None else graph
        if isinstance(graph, Graph):
            serialized = _engine.serialize_graph_def(graph._engine_graph, add_shapes=True)
        else:
            serialized = _serialize(graph, "GraphDef", "a Graph or a GraphDef")
        self._events.add_graph(serialized, _as_step(global_step))

    def add_meta_graph(self, meta_graph_def: Any, global_step: SupportsInt | None = None) -> None:
        serialized = _serialize(meta_graph_def, "MetaGraphDef", "a MetaGraphDef")
        self._add(global_step, meta_graph_def=serialized)

    def add_run_metadata(
        self, run_metadata: Any, tag: str, global_step: SupportsInt | None = None
    ) -> None:
        serialized = _serialize(run_metadata, "RunMetadata", "a RunMetadata")
        self._add(global_step, tagged_run_metadata={"tag": tag, "run_metadata": serialized})

    def add_session_log(self, session_log: Any, global_step: SupportsInt | None = None) -> None:
        self._add(global_step, session_log=session_log)

    def add_event(self, event: Any) -> None:
        self._events.add_event(_serialize(event, "Event", "an Event"))

    def flush(self) -> None:
        """Does nothing, because nothing is held back."""

    def close(self) -> None:
        self._events.close()

    def reopen(self) -> None:
        """Does nothing, because the next event reopens a closed writer."""

    def _add(self, global_step: SupportsInt | None, **fields: Any) -> None:
        self.add_event(_messages.Event(wall_time=time.time(), step=_as_step(global_step), **fields))


class FileWriterCache:
    """One shared writer for each folder."""

    _writers: ClassVar[dict[str, FileWriter]] = {}

    @classmethod
    def get(cls, logdir: Folder) -> FileWriter:
        key = os.fsdecode(logdir)
        if key not in cls._writers:
            cls._writers.setdefault(key, FileWriter(logdir, get_default_graph()))
        return cls._writers[key]

    @classmethod
    def clear(cls) -> None:
        while cls._writers:
            cls._writers.popitem()[1].close()


def _as_step(global_step: SupportsInt | None) -> int:
    return 0 if global_step is None else int(global_step)


def _serialize(message: Any, type_name: str, expected: str) -> bytes:
    # By name, so that TensorBoard's own classes pass too.
    if getattr(getattr(message, "DESCRIPTOR", None), "name", None) != type_name:
        raise TypeError(f"Expected {expected}, got {type(message).__name__}.")
    return bytes(message.SerializeToString())
