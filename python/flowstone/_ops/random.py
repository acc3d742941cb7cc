"""Random tensors, and the seeds that make them repeat."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

import flowstone as tf
from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.graph import get_default_graph
from flowstone._framework.scopes import control_dependencies, name_scope

if TYPE_CHECKING:
    from flowstone._framework.tensor import Tensor

__all__ = [
    "get_seed",
    "multinomial",
    "random_crop",
    "random_gamma",
    "random_normal",
    "random_poisson",
    "random_shuffle",
    "random_uniform",
    "set_random_seed",
    "truncated_normal",
]

_SEED_MODULUS = 2**31 - 1
_DEFAULT_GRAPH_SEED = 87654321


def set_random_seed(seed: int | None) -> None:
    """Makes the random ops that the default graph gains from now on repeat in every session."""
    get_default_graph().seed = seed


def get_seed(op_seed: int | None) -> tuple[int, int] | tuple[None, None]:
    """The two seeds for a random op that is about to be made. None stands for fresh entropy."""
    graph = get_default_graph()
    if graph.seed is None and op_seed is None:
        return None, None
    first = _DEFAULT_GRAPH_SEED if graph.seed is None else graph.seed
    second = graph._last_id if op_seed is None else op_seed
    seeds = first % _SEED_MODULUS, second % _SEED_MODULUS
    # To a kernel, two zeros mean that there is no seed.
    return (0, _SEED_MODULUS) if seeds == (0, 0) else seeds


def seed_attrs(op_seed: int | None) -> dict[str, int | None]:
    first, second = get_seed(op_seed)
    return {"seed": first, "seed2": second}


def _shape_tensor(shape: TensorLike) -> Tensor:
    is_empty = isinstance(shape, (list, tuple)) and not shape
    return convert_to_tensor(shape, dtypes.int32 if is_empty else None, name="shape")


def _uniform_dtype(requested: Any, maxval: TensorLike) -> dtypes.DType:
    dtype = dtypes.as_dtype(requested)
    if not dtype.is_floating and dtype not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"Invalid dtype {dtype!r}: it must be floating, int32 or int64")
    if maxval is None and dtype.is_integer:
        raise ValueError(f"Must specify maxval for integer dtype {dtype!r}")
    return dtype


def random_uniform(
    shape: TensorLike,
    minval: TensorLike = 0,
    maxval: TensorLike = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Numbers from `minval` up to, but without, `maxval`, which for floats defaults to 1."""
    dtype = _uniform_dtype(dtype, maxval)
    with name_scope(name, "random_uniform", [shape, minval, maxval]) as scope:
        shape = _shape_tensor(shape)
        low = convert_to_tensor(minval, dtype, name="min")
        high = convert_to_tensor(1 if maxval is None else maxval, dtype, name="max")
        if dtype.is_integer:
            result: Tensor = raw.RandomUniformInt(shape, low, high, **seed_attrs(seed), name=scope)
        else:
            fractions = raw.RandomUniform(shape, dtype=dtype, **seed_attrs(seed))
            result = raw.Add(fractions * (high - low), low, name=scope)
        return result


def _scaled_sample(
    sample: Callable[[Tensor], Tensor],
    scope: str,
    shape: TensorLike,
    mean: TensorLike,
    stddev: TensorLike,
    dtype: Any,
) -> Tensor:
    shape = _shape_tensor(shape)
    mean = convert_to_tensor(mean, dtype, name="mean")
    stddev = convert_to_tensor(stddev, dtype, name="stddev")
    result: Tensor = raw.Add(sample(shape) * stddev, mean, name=scope)
    return result


def random_normal(
    shape: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normally distributed numbers."""
    with name_scope(name, "random_normal", [shape, mean, stddev]) as scope:
        return _scaled_sample(
            lambda sizes: raw.RandomStandardNormal(sizes, dtype=dtype, **seed_attrs(seed)),
            scope,
            shape,
            mean,
            stddev,
            dtype,
        )


def truncated_normal(
    shape: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normally distributed numbers, drawn again until they are within two `stddev` of `mean`."""
    with name_scope(name, "truncated_normal", [shape, mean, stddev]) as scope:
        return _scaled_sample(
            lambda sizes: raw.TruncatedNormal(sizes, dtype=dtype, **seed_attrs(seed)),
            scope,
            shape,
            mean,
            stddev,
            dtype,
        )


def random_shuffle(value: TensorLike, seed: int | None = None, name: str | None = None) -> Tensor:
    """`value` with its first axis in a random order."""
    result: Tensor = raw.RandomShuffle(value, **seed_attrs(seed), name=name)
    return result


def random_crop(
    value: TensorLike, size: TensorLike, seed: int | None = None, name: str | None = None
) -> Tensor:
    """A block of shape `size` from a random place in `value`."""
    with name_scope(name, "random_crop", [value, size]) as scope:
        value = convert_to_tensor(value, name="value")
        size = convert_to_tensor(size, dtypes.int32, name="size")
        shape = tf.shape(value)
        report = ["Need value.shape >= size, got ", shape, size]
        fits = tf.Assert(tf.reduce_all(shape >= size), report, summarize=1000)
        with control_dependencies([fits]):
            shape = raw.Identity(shape, name="control_dependency")
        choices = shape - size + 1
        draws = random_uniform(tf.shape(shape), 0, dtypes.int32.max, dtypes.int32, seed)
        result: Tensor = raw.Slice(value, draws % choices, size, name=scope)
        return result


def categorical(
    logits: TensorLike,
    num_samples: TensorLike,
    dtype: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """For each row of unnormalised log-probabilities, `num_samples` independent class numbers."""
    with name_scope(name, "categorical", [logits]):
        return _draw_classes(logits, num_samples, dtype, seed)


def multinomial(
    logits: TensorLike,
    num_samples: TensorLike,
    seed: int | None = None,
    name: str | None = None,
    output_dtype: Any = None,
) -> Tensor:
    """The older spelling of `random.categorical`."""
    with name_scope(name, "multinomial", [logits]):
        return _draw_classes(logits, num_samples, output_dtype, seed)


def _draw_classes(logits: TensorLike, count: TensorLike, dtype: Any, seed: int | None) -> Tensor:
    logits = convert_to_tensor(logits, name="logits")
    result: Tensor = raw.Multinomial(logits, count, **seed_attrs(seed), output_dtype=dtype)
    return result


def random_gamma(
    shape: TensorLike,
    alpha: TensorLike,
    beta: TensorLike = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """A block of `shape` positive samples for each concentration `alpha` and rate `beta`."""
    with name_scope(name, "random_gamma", [shape, alpha, beta]):
        shape = convert_to_tensor(shape, dtypes.int32, name="shape")
        alpha = convert_to_tensor(alpha, dtype, name="alpha")
        beta = convert_to_tensor(1 if beta is None else beta, dtype, name="beta")
        samples = raw.RandomGamma(shape, alpha + tf.zeros_like(beta), **seed_attrs(seed))
        smallest = np.finfo(alpha.dtype.as_numpy_dtype).tiny
        result: Tensor = tf.maximum(smallest, samples / beta)
        return result


def random_poisson(
    lam: TensorLike,
    shape: TensorLike,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """A block of `shape` counts for each rate in `lam`."""
    with name_scope(name, "random_poisson", [lam, shape]):
        shape = convert_to_tensor(shape, dtypes.int32, name="shape")
        result: Tensor = raw.RandomPoissonV2(shape, lam, dtype=dtype, **seed_attrs(seed))
        return result


def stateless_uniform(
    shape: TensorLike,
    seed: TensorLike,
    minval: TensorLike = 0,
    maxval: TensorLike = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Like `random.uniform`, but decided by the two integers in `seed` alone."""
    dtype = _uniform_dtype(dtype, maxval)
    with name_scope(name, "stateless_random_uniform", [shape, seed, minval, maxval]) as scope:
        shape = _shape_tensor(shape)
        low = convert_to_tensor(minval, dtype, name="min")
        high = convert_to_tensor(1 if maxval is None else maxval, dtype, name="max")
        if dtype.is_integer:
            result: Tensor = raw.StatelessRandomUniformInt(shape, seed, low, high, name=scope)
        else:
            fractions = raw.StatelessRandomUniform(shape, seed, dtype=dtype)
            result = raw.Add(fractions * (high - low), low, name=scope)
        return result


def stateless_normal(
    shape: TensorLike,
    seed: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Like `random.normal`, but decided by the two integers in `seed` alone."""
    with name_scope(name, "stateless_random_normal", [shape, seed, mean, stddev]) as scope:
        return _scaled_sample(
            lambda sizes: raw.StatelessRandomNormal(sizes, seed, dtype=dtype),
            scope,
            shape,
            mean,
            stddev,
            dtype,
        )


def stateless_truncated_normal(
    shape: TensorLike,
    seed: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Like `random.truncated_normal`, but decided by the two integers in `seed` alone."""
    with name_scope(name, "stateless_truncated_normal", [shape, seed, mean, stddev]) as scope:
        return _scaled_sample(
            lambda sizes: raw.StatelessTruncatedNormal(sizes, seed, dtype=dtype),
            scope,
            shape,
            mean,
            stddev,
            dtype,
        )


def stateless_categorical(
    logits: TensorLike,
    num_samples: TensorLike,
    seed: TensorLike,
    dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """Like `random.categorical`, but decided by the two integers in `seed` alone."""
    with name_scope(name, "stateless_categorical", [logits, seed]):
        return _classes_from_seed(logits, num_samples, seed, dtype)


def stateless_multinomial(
    logits: TensorLike,
    num_samples: TensorLike,
    seed: TensorLike,
    output_dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """The older spelling of `random.stateless_categorical`."""
    with name_scope(name, "stateless_multinomial", [logits, seed]):
        return _classes_from_seed(logits, num_samples, seed, output_dtype)


def _classes_from_seed(
    logits: TensorLike, count: TensorLike, seed: TensorLike, dtype: Any
) -> Tensor:
    logits = convert_to_tensor(logits, name="logits")
    result: Tensor = raw.StatelessMultinomial(logits, count, seed, output_dtype=dtype)
    return result
