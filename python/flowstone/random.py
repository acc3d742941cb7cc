"""`tf.random`."""

from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone._ops.random import (
    categorical,
    get_seed,
    multinomial,
    set_random_seed,
    stateless_categorical,
    stateless_multinomial,
    stateless_normal,
    stateless_truncated_normal,
    stateless_uniform,
    truncated_normal,
)
from flowstone._ops.random import random_gamma as gamma
from flowstone._ops.random import random_normal as normal
from flowstone._ops.random import random_poisson as poisson
from flowstone._ops.random import random_shuffle as shuffle
from flowstone._ops.random import random_uniform as uniform
from flowstone.nn._candidates import (
    all_candidate_sampler,
    fixed_unigram_candidate_sampler,
    learned_unigram_candidate_sampler,
    log_uniform_candidate_sampler,
    uniform_candidate_sampler,
)

__all__ = [
    "all_candidate_sampler",
    "categorical",
    "fixed_unigram_candidate_sampler",
    "gamma",
    "get_seed",
    "learned_unigram_candidate_sampler",
    "log_uniform_candidate_sampler",
    "multinomial",
    "normal",
    "poisson",
    "set_random_seed",
    "shuffle",
    "stateless_categorical",
    "stateless_multinomial",
    "stateless_normal",
    "stateless_truncated_normal",
    "stateless_uniform",
    "truncated_normal",
    "uniform",
    "uniform_candidate_sampler",
]

__getattr__, __dir__ = _lazy_namespace(__name__)
