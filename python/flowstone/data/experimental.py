"""`tf.data.experimental`."""

from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone.data._options import OptimizationOptions as OptimizationOptions
from flowstone.data._options import ThreadingOptions as ThreadingOptions

AUTOTUNE = -1

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=["flowstone.data._transformations", "flowstone.data._csv", "flowstone.data._csv_table"],
)
