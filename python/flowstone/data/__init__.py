"""Input pipelines: `tf.data`."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.data._dataset",
        "flowstone.data._iterator",
        "flowstone.data._readers",
        "flowstone.data._options",
    ],
    submodules=["experimental"],
)
