"""`tf.random`."""

from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone._ops.random import (
    categorical,
    get_seed,
    multinomial,
    set_random_seed,
    truncated_normal,
)
from flowstone._ops.random import random_normal as normal
from flowstone._ops.random import random_shuffle as shuffle
from flowstone._ops.random import random_uniform as uniform

__all__ = [
    "categorical",
    "get_seed",
    "multinomial",
    "normal",
    "set_random_seed",
    "shuffle",
    "truncated_normal",
    "uniform",
]

__getattr__, __dir__ = _lazy_namespace(__name__)
