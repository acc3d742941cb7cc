"""`tf.metrics`: each returns its value so far, and an op that adds a batch."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.metrics._means",
        "flowstone.metrics._counts",
        "flowstone.metrics._curves",
        "flowstone.metrics._ranking",
    ],
)
