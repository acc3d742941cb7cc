"""`tf.contrib.distributions`: those that `tf.distributions` has too."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(__name__, parts=["flowstone.distributions"])
