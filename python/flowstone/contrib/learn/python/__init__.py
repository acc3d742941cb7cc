"""A step on the path by which programs import `tf.contrib.learn`."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(__name__, submodules=["learn"])
