"""`tf.nn.rnn_cell`: the steps of recurrent networks."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.nn.rnn_cell._base",
        "flowstone.nn.rnn_cell._cells",
        "flowstone.nn.rnn_cell._wrappers",
        "flowstone.nn.rnn_cell._dropout",
    ],
)
