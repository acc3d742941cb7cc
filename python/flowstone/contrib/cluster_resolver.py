"""`tf.contrib.cluster_resolver`."""

from typing import Any

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(__name__)


class TPUClusterResolver:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("flowstone does not run on TPUs, and looks for none.")
