"""`tf.version`: those of the API and of the graphs that flowstone writes."""

from flowstone import VERSION

__all__ = [
    "GIT_VERSION",
    "GRAPH_DEF_VERSION",
    "GRAPH_DEF_VERSION_MIN_CONSUMER",
    "GRAPH_DEF_VERSION_MIN_PRODUCER",
    "VERSION",
]

GIT_VERSION = f"v{VERSION}-flowstone"
GRAPH_DEF_VERSION = 38
GRAPH_DEF_VERSION_MIN_CONSUMER = 0
GRAPH_DEF_VERSION_MIN_PRODUCER = 0
