"""Adds up the gradients of several passes on each rank, before they are exchanged."""

from collections.abc import Callable, Sequence
from typing import Any

import flowstone as tf


def _local_zeros(shape: Any, dtype: Any, name: str) -> Any:
    with tf.init_scope():
        zeros = tf.zeros(shape, dtype)
        return tf.Variable(zeros, False, [tf.GraphKeys.LOCAL_VARIABLES], name=name)


def accumulate(
    pairs: Sequence[tuple[Any, Any]], passes: int, exchange: Callable[[list[Any]], list[Any]]
) -> tuple[Any, list[Any]]:
    """Whether this pass ends a step, and then `exchange` of the sums, but otherwise zeros."""
    if any(isinstance(gradient, tf.IndexedSlices) for gradient, _ in pairs):
        raise ValueError("With sparse gradients, backward_passes_per_step needs sparse_as_dense.")
    is_last = tf.equal(tf.assign_add(_local_zeros([], tf.int64, "passes"), 1) % passes, 0)
    stores = [_local_zeros(v.shape, v.dtype.base_dtype, "sum") for _, v in pairs]
    sums = [store + gradient for store, (gradient, _) in zip(stores, pairs, strict=True)]

    def keep(values: list[Any], results: list[Any]) -> list[Any]:
        with tf.control_dependencies(list(map(tf.assign, stores, values))):
            return [tf.identity(result) for result in results]

    def zeros() -> list[Any]:
        return [tf.zeros_like(total) for total in sums]

    return is_last, tf.cond(
        is_last, lambda: keep(zeros(), exchange(sums)), lambda: keep(sums, zeros()), strict=True
    )
