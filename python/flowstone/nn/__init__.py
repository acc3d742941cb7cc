"""`tf.nn`: the parts of neural networks."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.nn._activations",
        "flowstone.nn._dense",
        "flowstone.nn._losses",
        "flowstone.nn._top_k",
        "flowstone.nn._windows",
        "flowstone.nn._normalization",
        "flowstone.nn._embedding",
        "flowstone.nn._convolutions",
        "flowstone.nn._dilated",
        "flowstone.nn._pools",
        "flowstone.nn._sparse_embedding",
        "flowstone.nn._rnn_static",
        "flowstone.nn._rnn_dynamic",
        "flowstone.nn._candidates",
        "flowstone.nn._sampled_losses",
        "flowstone.nn._ctc",
    ],
    submodules=["rnn_cell"],
)
