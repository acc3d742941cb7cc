"""`tf.contrib.training`."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__, parts=["flowstone.contrib.training._hparams", "flowstone.contrib.training._train_op"]
)
