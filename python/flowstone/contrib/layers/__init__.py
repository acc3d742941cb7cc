"""`tf.contrib.layers`: functions over `tf.layers` that `arg_scope` can set defaults for."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.contrib.layers.initializers",
        "flowstone.contrib.layers.regularizers",
        "flowstone.contrib.layers._weighted",
        "flowstone.contrib.layers._plain",
        "flowstone.contrib.layers._batch_norm",
        "flowstone.contrib.layers.normalization",
        "flowstone.contrib.layers.optimizers",
        "flowstone.contrib.layers.summaries",
    ],
    submodules=[
        "initializers",
        "normalization",
        "optimizers",
        "regularizers",
        "summaries",
        "utils",
    ],
)
