"""What `tf.contrib.learn` holds."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.contrib.learn.python.learn._modes",
        "flowstone.contrib.learn.python.learn._run_config",
    ],
    submodules=["datasets", "preprocessing"],
)
