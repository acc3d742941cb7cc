"""`tf.dtypes`: element types."""

from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone._ops.casting import cast as cast
from flowstone._ops.casting import saturate_cast as saturate_cast

__getattr__, __dir__ = _lazy_namespace(
    __name__, parts=["flowstone._framework.dtypes"], unlisted={"as_string": "flowstone.as_string"}
)
