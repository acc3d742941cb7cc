"""`tf.contrib.rnn`: the cells of `tf.nn.rnn_cell`, and more."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.contrib.rnn._core",
        "flowstone.contrib.rnn._stacks",
        "flowstone.contrib.rnn._wrappers",
        "flowstone.contrib.rnn._cells",
        "flowstone.contrib.rnn._block_cells",
        "flowstone.contrib.rnn._attention",
    ],
)
