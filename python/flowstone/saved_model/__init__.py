"""`tf.saved_model`."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

_MODULES = [
    "tag_constants",
    "signature_constants",
    "constants",
    "loader",
    "utils",
    "signature_def_utils",
    "builder",
    "main_op",
]

__getattr__, __dir__ = _lazy_namespace(
    __name__, parts=[f"{__name__}.{name}" for name in _MODULES], submodules=_MODULES
)
