"""Writes a graph to a file."""

from __future__ import annotations

import os
from typing import Any

from flowstone import gfile
from flowstone._framework.graph import Graph

__all__ = ["write_graph"]


def write_graph(graph_or_graph_def: Any, logdir: Any, name: Any, as_text: bool = True) -> str:
    """Writes the GraphDef as `name` in `logdir`, whole or not at all, and returns its path."""
    from google.protobuf import text_format

    is_graph = isinstance(graph_or_graph_def, Graph)
    message = graph_or_graph_def.as_graph_def() if is_graph else graph_or_graph_def
    if as_text:
        contents = text_format.MessageToString(message).encode()
    else:
        contents = message.SerializeToString(deterministic=True)
    path = os.path.join(os.fsdecode(logdir), os.fsdecode(name))
    gfile.MakeDirs(os.path.dirname(path) or ".")
    # Beside the file, so that the rename stays within one file system.
    temporary = f"{path}.{os.urandom(8).hex()}.tmp"
    try:
        with gfile.GFile(temporary, "wb") as file:
            file.write(contents)
        gfile.Rename(temporary, path, overwrite=True)
    finally:
        if gfile.Exists(temporary):
            gfile.Remove(temporary)
    return path
