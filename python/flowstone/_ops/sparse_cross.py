"""Every combination of the values that several features have in a row."""

from collections.abc import Sequence
from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.sparse_tensor import SparseTensor

_DEFAULT_HASH_KEY = 956888297470


def cross(inputs: Sequence[Any], name: str | None = None) -> SparseTensor:
    """The values joined by "_X_", those of sparse inputs first."""
    return _cross(inputs, False, 0, None, name)


def cross_hashed(
    inputs: Sequence[Any],
    num_buckets: int = 0,
    hash_key: int | None = None,
    name: str | None = None,
) -> SparseTensor:
    return _cross(inputs, True, num_buckets, hash_key, name)


def _cross(
    inputs: Sequence[Any], hashed: bool, buckets: int, key: int | None, name: str | None
) -> SparseTensor:
    if not isinstance(inputs, list | tuple) or not all(
        isinstance(x, SparseTensor | tf.Tensor) for x in inputs
    ):
        raise TypeError("inputs must be a list of Tensors and SparseTensors")
    sparse = [x for x in inputs if isinstance(x, SparseTensor)]
    dense = [x for x in inputs if not isinstance(x, SparseTensor)]

    def widened(x: Any) -> Any:
        return x if x.dtype == tf.string else tf.cast(x, tf.int64)

    out_type = tf.int64 if hashed else tf.string
    has_integers = any(x.dtype != tf.string for x in inputs)
    parts = raw.SparseCross(
        [x.indices for x in sparse],
        [widened(x.values) for x in sparse],
        [x.dense_shape for x in sparse],
        list(map(widened, dense)),
        hashed_output=hashed,
        num_buckets=buckets,
        hash_key=key or _DEFAULT_HASH_KEY,
        out_type=out_type,
        internal_type=tf.int64 if has_integers else tf.string,
        name=name,
    )
    return SparseTensor(*parts)
