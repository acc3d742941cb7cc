"""Writes a graph to a file."""

from __future__ import annotations

import os
from typing import Any

from flowstone._framework.graph import Graph
from flowstone._meta_graph.files import write_message

__all__ = ["write_graph"]


def write_graph(graph_or_graph_def: Any, logdir: Any, name: Any, as_text: bool = True) -> str:
    """Writes the GraphDef as `name` in `logdir`, whole or not at all, and returns its path."""
    is_graph = isinstance(graph_or_graph_def, Graph)
    message = graph_or_graph_def.as_graph_def() if is_graph else graph_or_graph_def
    path = os.path.join(os.fsdecode(logdir), os.fsdecode(name))
    write_message(path, message, as_text)
    return path
