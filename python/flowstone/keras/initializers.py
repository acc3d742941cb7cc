"""`tf.keras.initializers`: TensorFlow's, three of them with narrower defaults."""

from typing import Any

from flowstone._framework.dtypes import float32 as _float32
from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone._variables import initializers as _core


class RandomUniform(_core.RandomUniform):
    def __init__(
        self, minval: Any = -0.05, maxval: Any = 0.05, seed: Any = None, dtype: Any = _float32
    ) -> None:
        super().__init__(minval, maxval, seed, dtype)


class _NarrowNormal(_core._Normal):
    def __init__(
        self, mean: Any = 0.0, stddev: Any = 0.05, seed: Any = None, dtype: Any = _float32
    ) -> None:
        super().__init__(mean, stddev, seed, dtype)


class RandomNormal(_NarrowNormal, _core.RandomNormal):
    pass


class TruncatedNormal(_NarrowNormal, _core.TruncatedNormal):
    pass


Initializer = _core.Initializer
VarianceScaling = _core.VarianceScaling
constant = Constant = _core.Constant
identity = Identity = _core.Identity
ones = Ones = _core.Ones
orthogonal = Orthogonal = _core.Orthogonal
zeros = Zeros = _core.Zeros
glorot_normal = GlorotNormal = _core.GlorotNormal
glorot_uniform = GlorotUniform = _core.GlorotUniform
he_normal = _core.he_normal
he_uniform = _core.he_uniform
lecun_normal = _core.lecun_normal
lecun_uniform = _core.lecun_uniform
normal = random_normal = RandomNormal
uniform = random_uniform = RandomUniform
truncated_normal = TruncatedNormal

_BY_NAME = {name: value for name, value in globals().items() if name[0] != "_" and name != "Any"}


def serialize(initializer: Any) -> dict[str, Any]:
    return {"class_name": type(initializer).__name__, "config": initializer.get_config()}


def deserialize(config: Any, custom_objects: Any = None) -> Any:
    if isinstance(config, str):
        config = {"class_name": config, "config": {}}
    known = _BY_NAME | (custom_objects or {})
    if config["class_name"] not in known:
        raise ValueError(f"Unknown initializer: {config['class_name']}")
    return known[config["class_name"]](**config["config"])


def get(identifier: Any) -> Any:
    """The initializer for a name or a configuration. A callable or None is returned as it is."""
    if identifier is None or callable(identifier):
        return identifier
    if not isinstance(identifier, (str, dict)):
        raise ValueError(f"{identifier!r} is not an initializer, nor the name of one")
    return deserialize(identifier)


__getattr__, __dir__ = _lazy_namespace(__name__)
