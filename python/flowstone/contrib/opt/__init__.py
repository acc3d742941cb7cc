"""`tf.contrib.opt`: further optimizers."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__, parts=["flowstone.contrib.opt._scipy", "flowstone.contrib.opt._variants"]
)
