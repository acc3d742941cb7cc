"""`tf.layers`: parts of networks that own their variables."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.layers._base",
        "flowstone.layers._input_spec",
        "flowstone.layers._functions",
        "flowstone.layers._core",
        "flowstone.layers._convolutions",
        "flowstone.layers._pools",
        "flowstone.layers._batch_norm",
    ],
)
