"""`tf.estimator`."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.estimator._spec",
        "flowstone.estimator._run_config",
        "flowstone.estimator._estimator",
        "flowstone.estimator._training",
        "flowstone.estimator._exporters",
        "flowstone.train._session_run_hook",
        "flowstone.train._hooks",
        "flowstone.train._saving_hooks",
        "flowstone.estimator._canned",
    ],
    submodules=["export", "inputs"],
)
