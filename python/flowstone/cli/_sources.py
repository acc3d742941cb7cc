"""Tells what a path holds, by content."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from flowstone import _engine, _messages, errors
from flowstone._meta_graph.files import read_message
from flowstone.cli._terminal import CommandError, listed
from flowstone.train._checkpoint_files import (
    STATE_FILE,
    checkpoint_exists,
    get_checkpoint_state,
    latest_checkpoint,
    meta_graph_path,
)

_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")
_FIRST_TEXT_FIELD = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*\n)*([a-z_]+)\s*[:{<]")
_TEXT_KINDS = {
    **dict.fromkeys([b"saved_model_schema_version", b"meta_graphs"], "SavedModel"),
    **dict.fromkeys([b"meta_info_def", b"graph_def"], "MetaGraphDef"),
    **dict.fromkeys([b"node", b"versions", b"library"], "GraphDef"),
}


@dataclass
class Source:
    format: str
    path: str
    meta_graphs: list[Any] = field(default_factory=list)  # a GraphDef is wrapped in one
    checkpoint: str | None = None  # a prefix
    state: Any = None  # a CheckpointState
    compression: str = ""  # of records

    def meta_graph(self, tags: str | None) -> Any:
        """The one with these comma-separated tags; by default the only one, or that for serving."""
        if not self.meta_graphs:
            raise CommandError(f"{self.path} holds no graph: its format is {self.format}")
        if tags is None and len(self.meta_graphs) == 1:
            return self.meta_graphs[0]
        wanted = set((tags or "serve").split(","))
        for meta_graph in self.meta_graphs:
            if set(meta_graph.meta_info_def.tags) == wanted:
                return meta_graph
        found = listed(repr(",".join(m.meta_info_def.tags)) for m in self.meta_graphs)
        raise CommandError(f"no graph is tagged '{tags or 'serve'}'; --tags can be {found}")


def recognise(path: str, *, with_graph: bool = True) -> Source:
    """`with_graph` also reads the MetaGraph that lies beside a checkpoint."""
    source = _folder(path) if os.path.isdir(path) else _file(path)
    if with_graph and source.checkpoint and not source.meta_graphs:
        beside = meta_graph_path(source.checkpoint, "meta")
        if os.path.isfile(beside):
            source.meta_graphs = _graph_file(beside).meta_graphs
    return source


def checkpoint_at(path: str) -> str:
    source = recognise(path, with_graph=False)
    if source.checkpoint is None and source.state is not None:
        raise CommandError(f"{path} names {source.state.model_checkpoint_path}, which is gone")
    if source.checkpoint is None:
        raise CommandError(f"{path} holds no checkpoint: its format is {source.format}")
    return source.checkpoint


def records(path: str, compression: str) -> Iterator[bytes]:
    return iter(_engine.RecordReader(os.fsencode(path), compression.encode()).next, None)


def _checkpoint(prefix: str, state: Any = None) -> Source:
    version = 2 if os.path.isfile(f"{prefix}.index") else 1
    return Source(f"checkpoint V{version}", prefix, checkpoint=prefix, state=state)


def _prefix_of(file: str) -> str | None:
    """The checkpoint that a file is part of."""
    if part := re.fullmatch(r"(.*)\.(index|data-\d{5}-of-\d{5})", file, re.DOTALL):
        return part[1]
    with open(file, "rb") as opened:
        opened.seek(max(0, os.path.getsize(file) - len(_TABLE_MAGIC)))
        if opened.read() != _TABLE_MAGIC:
            return None
    return re.sub(r"-\d{5}(-of-\d{5})$", r"-?????\1", file)


def _folder(path: str) -> Source:
    files = {entry.name: entry.path for entry in os.scandir(path) if entry.is_file()}
    for name in ("saved_model.pb", "saved_model.pbtxt"):
        if name in files:
            return _graph_file(files[name])
    if latest := latest_checkpoint(path):
        return _checkpoint(latest, get_checkpoint_state(path))
    prefixes = set(filter(None, map(_prefix_of, files.values())))
    if len(prefixes) == 1:
        return _checkpoint(prefixes.pop())
    if prefixes:
        raise CommandError(f"{path} holds several checkpoints; name one: {listed(prefixes)}")
    if STATE_FILE in files or len(files) == 1:
        return _file(files.get(STATE_FILE) or files.popitem()[1])
    raise CommandError(f"{path} holds no SavedModel or checkpoint; its files: {listed(files)}")


def _file(path: str) -> Source:
    if os.path.isfile(f"{path}.index"):
        return _checkpoint(path)
    if not os.path.exists(path):
        for prefix in (path, f"{path}-?????-of-?????"):
            if tables := _engine.checkpoint_tables(os.fsencode(prefix)):
                return _checkpoint(_prefix_of(os.fsdecode(tables[0])) or prefix)
        raise CommandError(f"there is no file, folder or checkpoint {path}")
    if not os.path.isfile(path):
        raise CommandError(f"{path} is not a regular file")
    if found := _prefix_of(path):
        return _checkpoint(found)
    return _record_file(path) or _graph_file(path)


def _record_file(path: str) -> Source | None:
    from google.protobuf.message import DecodeError

    for compression in ("", "GZIP", "ZLIB"):
        try:
            first = next(records(path, compression))
        except (errors.DataLossError, StopIteration):
            continue
        try:
            event = _messages.Event.FromString(first)
            is_event = bool(event.wall_time and event.WhichOneof("what"))
        except DecodeError:
            is_event = False
        return Source("events" if is_event else "records", path, compression=compression)
    return None


def _meta_graphs_in(message: Any) -> list[Any]:
    """Empty if the bytes were of another kind, which protobuf may parse all the same."""
    kind = message.DESCRIPTOR.name
    if kind == "GraphDef":
        message = _messages.MetaGraphDef(graph_def=message)
    found = list(message.meta_graphs) if kind == "SavedModel" else [message]
    nodes = [node for meta_graph in found for node in meta_graph.graph_def.node]
    return found if nodes and all(node.name and node.op for node in nodes) else []


def _graph_file(path: str) -> Source:
    from google.protobuf.message import DecodeError

    with open(path, "rb") as file:
        content = file.read()
    first_field = match[1] if (match := _FIRST_TEXT_FIELD.match(content)) else b""
    folder, name = os.path.split(path)
    if first_field in (b"model_checkpoint_path", b"all_model_checkpoint_paths"):
        state = get_checkpoint_state(folder or os.curdir, name)
        latest = latest_checkpoint(folder or os.curdir, name)
        return Source("checkpoint state", path, checkpoint=latest, state=state)
    for kind in ("SavedModel", "MetaGraphDef", "GraphDef"):
        try:
            if found := _meta_graphs_in(_messages.message_class(kind).FromString(content)):
                return _graph_source(kind, path, found)
        except DecodeError:
            pass
    if text_kind := _TEXT_KINDS.get(first_field):
        message_class = _messages.message_class(text_kind)
        message = read_message(path, message_class, lambda read: bool(_meta_graphs_in(read)))
        return _graph_source(text_kind, path, _meta_graphs_in(message))
    if content.startswith(b"version https://git-lfs"):
        raise CommandError(f"{path} is a Git LFS pointer; `git lfs pull` fetches the real file")
    problem = "is damaged, or is no graph, checkpoint or record file" if content else "is empty"
    raise CommandError(f"{path} {problem}")


def _graph_source(kind: str, path: str, meta_graphs: list[Any]) -> Source:
    source = Source(kind.replace("MetaGraphDef", "MetaGraph"), path, meta_graphs)
    if kind == "SavedModel":
        prefix = os.path.join(os.path.dirname(path), "variables", "variables")
        source.checkpoint = prefix if checkpoint_exists(prefix) else None
    elif kind == "MetaGraphDef" and path.endswith(".meta"):
        for prefix in (path.removesuffix(".meta"), path.removesuffix(".meta") + "-?????-of-?????"):
            if tables := _engine.checkpoint_tables(os.fsencode(prefix)):
                source.checkpoint = _prefix_of(os.fsdecode(tables[0]))
    return source
