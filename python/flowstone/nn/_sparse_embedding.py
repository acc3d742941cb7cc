"""One combined embedding for each row of a sparse tensor of ids."""

from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike
from flowstone._framework.scopes import name_scope
from flowstone._framework.sparse_tensor import SparseTensor
from flowstone._framework.tensor import Tensor
from flowstone.nn._embedding import embedding_lookup

__all__ = ["embedding_lookup_sparse", "safe_embedding_lookup_sparse"]

_UNWEIGHTED = {
    "sum": "SparseSegmentSum",
    "mean": "SparseSegmentMean",
    "sqrtn": "SparseSegmentSqrtN",
}


def embedding_lookup_sparse(
    params: Any,
    sp_ids: SparseTensor,
    sp_weights: SparseTensor | None,
    partition_strategy: str = "mod",
    name: str | None = None,
    combiner: str | None = None,
    max_norm: TensorLike = None,
) -> Any:
    """The weighted sum of each row's embeddings, up to the last row that has an id.

    "mean", the default, divides it by the sum of the weights, and "sqrtn" by their norm.
    """
    combiner = "mean" if combiner is None else combiner
    if combiner not in _UNWEIGHTED:
        raise ValueError(f"combiner must be 'mean', 'sqrtn' or 'sum', not {combiner!r}")
    if not isinstance(sp_ids, SparseTensor) or not isinstance(sp_weights, SparseTensor | None):
        raise TypeError("sp_ids must be a SparseTensor, and sp_weights one or None")
    if sp_weights is not None:
        sp_ids.indices.shape.merge_with(sp_weights.indices.shape)
    with name_scope(name, "embedding_lookup_sparse", [sp_ids]) as scope:
        segments = tf.cast(sp_ids.indices[:, 0], tf.int32)
        ids, positions = tf.unique(sp_ids.values)
        rows = embedding_lookup(params, ids, partition_strategy, max_norm=max_norm)
        if rows.dtype in (tf.float16, tf.bfloat16):
            rows = tf.cast(rows, tf.float32)
        if sp_weights is None:
            return getattr(raw, _UNWEIGHTED[combiner])(rows, positions, segments, name=scope)
        weights = tf.cast(sp_weights.values, rows.dtype)
        return _combine(tf.gather(rows, positions), weights, segments, combiner, scope)


def _combine(rows: Tensor, weights: Tensor, segments: Tensor, combiner: str, name: str) -> Any:
    ones = tf.fill(tf.expand_dims(tf.rank(rows) - 1, 0), 1)
    column = tf.reshape(weights, tf.concat([tf.shape(weights), ones], 0))
    if rows.shape.ndims is not None:
        column.set_shape(weights.shape.concatenate([1] * (rows.shape.ndims - 1)))
    if combiner == "sum":
        return tf.segment_sum(rows * column, segments, name=name)
    sums = tf.segment_sum(rows * column, segments)
    if combiner == "mean":
        return raw.RealDiv(sums, tf.segment_sum(column, segments), name=name)
    return raw.RealDiv(sums, tf.sqrt(tf.segment_sum(tf.pow(column, 2), segments)), name=name)


def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: SparseTensor,
    sparse_weights: SparseTensor | None = None,
    combiner: str | None = "mean",
    default_id: int | None = None,
    name: str | None = None,
    partition_strategy: str = "div",
    max_norm: TensorLike = None,
) -> Any:
    """Like `embedding_lookup_sparse` along the last axis, but negative ids are dropped.

    So are weights that are not positive, unless the combiner is "sum". A row without ids gets the
    embedding of `default_id`, or zeros.
    """
    with name_scope(name, "embedding_lookup", [sparse_ids, sparse_weights]) as scope:
        shape, rank = sparse_ids.dense_shape, sparse_ids.shape.ndims
        axes = tf.size(shape) if rank is None else rank
        matrix = [tf.reduce_prod(tf.slice(shape, [0], [axes - 1])), tf.gather(shape, axes - 1)]
        ids, weights = _prune(tf.sparse_reshape(sparse_ids, matrix), sparse_weights, combiner)
        ids, was_empty = tf.sparse_fill_empty_rows(ids, default_id or 0)
        if weights is not None:
            weights, _ = tf.sparse_fill_empty_rows(weights, 1.0)
        inner_name = None if default_id is None else scope
        rows = embedding_lookup_sparse(
            embedding_weights, ids, weights, partition_strategy, inner_name, combiner, max_norm
        )
        if default_id is None:
            mask = tf.tile(tf.reshape(was_empty, [-1, 1]), tf.stack([1, tf.shape(rows)[1]]))
            rows = tf.where(mask, tf.zeros_like(rows), rows, name=scope)
        outer = tf.slice(tf.cast(shape, tf.int32), [0], [axes - 1])
        result = tf.reshape(rows, tf.concat([outer, tf.slice(tf.shape(rows), [1], [-1])], 0))
        if rank is not None:
            result.set_shape(tf.TensorShape([None] * (rank - 1)).concatenate(rows.shape[1:]))
        return result


def _prune(ids: SparseTensor, weights: Any, combiner: str | None) -> tuple[Any, Any]:
    is_valid = tf.greater_equal(ids.values, 0)
    if weights is None:
        return tf.sparse_retain(ids, is_valid), None
    is_valid = tf.logical_and(is_valid, tf.ones_like(weights.values, tf.bool))
    ids, weights = (tf.sparse_retain(x, is_valid) for x in (ids, ids._with_values(weights.values)))
    if combiner == "sum":
        return ids, weights
    is_positive = tf.greater(weights.values, 0)
    return tf.sparse_retain(ids, is_positive), tf.sparse_retain(weights, is_positive)
