"""`tf.keras`: its data sets and initializers. Its models are refused."""

from flowstone import _module_paths, _refusals
from flowstone._namespace import lazy_namespace as _lazy_namespace

Input = _refusals.refused("tf.keras.Input", _refusals.KERAS)
Model = _refusals.refused("tf.keras.Model", _refusals.KERAS)
Sequential = _refusals.refused("tf.keras.Sequential", _refusals.KERAS)

_refused = [p.rpartition(".")[2] for p in _module_paths.SOURCES if p.startswith(f"{__name__}.")]
__getattr__, __dir__ = _lazy_namespace(
    __name__, submodules=["datasets", "initializers", "utils", *_refused]
)
