"""`tf.test`."""

from unittest import mock as mock

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__, parts=[f"{__name__}._machine", f"{__name__}._gradients", f"{__name__}._case"]
)
