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
        "flowstone.train._session_run_hook",
        "flowstone.train._hooks",
        "flowstone.train._saving_hooks",
        "flowstone.train._scaffold",
        "flowstone.train._session_manager",
        "flowstone.train._monitored_session",
        "flowstone.train._warm_start",
        "flowstone.train._cluster",
        "flowstone.train._one_replica",
        "flowstone.train._supervisor",
        "flowstone.train._proximal",
    ],
    submodules=["queue_runner"],
    unlisted=_v0.TRAIN,
)
