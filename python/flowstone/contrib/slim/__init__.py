"""`tf.contrib.slim`: `contrib.layers` and `contrib.framework` together, with a training loop."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=["flowstone.contrib.layers", "flowstone.contrib.framework"],
    submodules=["learning", "model_analyzer"],
    unlisted={
        "layers": "flowstone.contrib.layers",
        "losses": "flowstone.contrib.losses",
        "metrics": "flowstone.contrib.metrics",
        "nn": "flowstone.nn",
        "variables": "flowstone.contrib.framework",
    },
)
