"""Rows of a table that may be split into shards."""

from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.scopes import colocate_with, name_scope
from flowstone._framework.tensor import Tensor
from flowstone._variables.partitioned import PartitionedVariable

__all__ = ["embedding_lookup"]


def embedding_lookup(
    params: Any,
    ids: TensorLike,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: TensorLike = None,
) -> Tensor:
    """The rows `ids` of a table, each scaled down to `max_norm` if it is longer.

    A list as `params` holds the table's shards. "mod" deals the rows out to them in turn, and "div"
    gives each a run of rows. Ids are always checked.
    """
    shards = list(params) if isinstance(params, list | PartitionedVariable) else [params]
    if params is None or not shards:
        raise ValueError("embedding_lookup needs at least one tensor of params")
    with name_scope(name, "embedding_lookup", [*shards, ids]) as scope:
        # A variable stays one, so that only the wanted rows of it are read.
        shards = [
            shard if hasattr(shard, "sparse_read") else convert_to_tensor(shard, name=f"params_{i}")
            for i, shard in enumerate(shards)
        ]
        ids = convert_to_tensor(ids, name="ids")
        if len(shards) > 1:
            return _clipped(
                _gather_from_shards(shards, ids, partition_strategy, scope), ids, max_norm
            )
        with colocate_with(shards[0]):
            rows = _clipped(tf.gather(shards[0], ids, name=scope), ids, max_norm)
        return tf.identity(rows)


def _clipped(rows: Tensor, ids: Tensor, max_norm: TensorLike) -> Tensor:
    if max_norm is None:
        return rows
    ranks = [tf.rank(x) if x.shape.ndims is None else x.shape.ndims for x in (ids, rows)]
    known = all(isinstance(rank, int) for rank in ranks)
    return tf.clip_by_norm(rows, max_norm, axes=list(range(*ranks)) if known else tf.range(*ranks))


def _gather_from_shards(shards: list[Any], ids: Tensor, strategy: str, name: str) -> Tensor:
    count = len(shards)
    flat = tf.reshape(ids, [-1])
    positions = tf.range(tf.size(flat))
    if strategy == "mod":
        owners, local = flat % count, flat // count
    elif strategy == "div":
        owners, local = _locate_in_runs(flat, _total_rows(shards, flat.dtype), count)
    else:
        raise ValueError(f"partition_strategy must be 'mod' or 'div', not {strategy!r}")
    owners = tf.cast(owners, tf.int32)
    wanted = raw.DynamicPartition(local, owners, num_partitions=count)
    places = raw.DynamicPartition(positions, owners, num_partitions=count)
    found = []
    row_shape = tf.TensorShape(None)
    for shard, indices in zip(shards, wanted, strict=True):
        with colocate_with(shard):
            found.append(tf.gather(shard, indices))
        row_shape = row_shape.merge_with(shard.shape[1:])
    rows = raw.ParallelDynamicStitch(places, found, name=name)
    sizes = row_shape if row_shape.is_fully_defined() else tf.shape(shards[0])[1:]
    rows = tf.reshape(rows, tf.concat([tf.shape(ids), sizes], 0))
    rows.set_shape(ids.shape.concatenate(row_shape))
    return rows


def _total_rows(shards: list[Any], dtype: Any) -> Tensor:
    known: list[Any] = [shard.shape.as_list()[0] if shard.shape.ndims else None for shard in shards]
    if None not in known:
        return tf.constant(sum(known), dtype)
    sizes = [
        tf.shape(shard)[0] if size is None else size
        for shard, size in zip(shards, known, strict=True)
    ]
    return tf.reduce_sum(tf.cast(tf.stack(sizes), dtype))


def _locate_in_runs(ids: Tensor, total: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each id's shard and its row there, where the first `longer` shards have one row more."""
    length, longer = total // count, total % count
    owners = tf.maximum(ids // (length + 1), (ids - longer) // length)
    return owners, tf.where(owners < longer, ids % (length + 1), (ids - longer) % length)
