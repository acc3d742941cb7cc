"""MetaGraphs: a graph together with its collections and its saver."""

from flowstone._meta_graph.exporting import export_meta_graph
from flowstone._meta_graph.importing import import_meta_graph

__all__ = ["export_meta_graph", "import_meta_graph"]
