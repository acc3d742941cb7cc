"""`tf.train`."""

from flowstone import _v0
from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.train._optimizers",
        "flowstone.train._optimizer",
        "flowstone.train._global_step",
        "flowstone.train._decay",
        "flowstone.train._write_graph",
        "flowstone.train._moving_average",
        "flowstone.train._checkpoint_files",
        "flowstone.train._saver",
        "flowstone._meta_graph",
        "flowstone.train._checkpoint_reader",
        "flowstone.summary._reader",
        "flowstone.train._example",
        "flowstone.train._coordinator",
        "flowstone.train._queue_runner",
        "flowstone.train._producers",
        "flowstone.train._batching",
    ],
    submodules=["queue_runner"],
    unlisted=_v0.TRAIN,
)
