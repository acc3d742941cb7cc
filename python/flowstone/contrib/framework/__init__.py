"""`tf.contrib.framework`: argument scopes, model variables and ways to restore them."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.contrib.framework._arg_scope",
        "flowstone.contrib.framework._variables",
        "flowstone.contrib.framework._restoring",
        "flowstone.contrib.framework._borrowed",
    ],
)
