"""`tf.manip`: an older home of some array functions."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

_NAMES = [
    "batch_to_space_nd",
    "gather_nd",
    "reshape",
    "reverse",
    "roll",
    "scatter_nd",
    "space_to_batch_nd",
    "tile",
]

__getattr__, __dir__ = _lazy_namespace(
    __name__, unlisted={name: f"flowstone.{name}" for name in _NAMES}
)
