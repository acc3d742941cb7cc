"""Batches that runners gather in a queue."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike
from flowstone._framework.sparse_tensor import SparseTensor
from flowstone._ops.queues import FIFOQueue, PaddingFIFOQueue, QueueBase, RandomShuffleQueue
from flowstone.train._queue_runner import QueueRunner, add_queue_runner

__all__ = [
    "batch",
    "batch_join",
    "maybe_batch",
    "maybe_batch_join",
    "maybe_shuffle_batch",
    "maybe_shuffle_batch_join",
    "shuffle_batch",
    "shuffle_batch_join",
]


class _Buffer(NamedTuple):
    """The queue that a batch comes from. It shuffles if it has a `min_after_dequeue`."""

    capacity: int
    shapes: Any
    shared_name: str | None
    pads: bool = False
    min_after_dequeue: int | None = None
    seed: int | None = None

    def make(self, dtypes: list[Any], shapes: Any) -> QueueBase:
        if self.min_after_dequeue is None:
            kind = PaddingFIFOQueue if self.pads else FIFOQueue
            return kind(self.capacity, dtypes, shapes, shared_name=self.shared_name)
        if self.capacity <= self.min_after_dequeue:
            raise ValueError(
                f"The capacity, {self.capacity}, must exceed min_after_dequeue, "
                f"{self.min_after_dequeue}"
            )
        return RandomShuffleQueue(
            self.capacity, self.min_after_dequeue, dtypes, shapes, None, self.seed, self.shared_name
        )

    def summarize(self, queue: QueueBase) -> None:
        size, room, kept = queue.size(), self.capacity, self.min_after_dequeue
        tag = f"fraction_of_{int(room)}_full"
        if kept is not None:
            size, room = tf.maximum(0, size - kept), room - kept
            tag = f"fraction_over_{int(kept)}_of_{int(room)}_full"
        tf.summary.scalar(tag, tf.cast(size, tf.float32) * (1 / room))


class _SparseColumn:
    """A sparse component, which waits in a map while its handle goes through the queue."""

    def __init__(self, example: SparseTensor, is_batch: bool) -> None:
        self.dtype, self.is_batch = example.dtype, is_batch
        known = example.dense_shape.shape.num_elements()
        self.rank = None if known is None else known + (not is_batch)
        self.map_name = tf.get_default_graph().unique_name("sparse_map")

    def store(self, value: SparseTensor) -> Any:
        op = raw.AddManySparseToTensorsMap if self.is_batch else raw.AddSparseToTensorsMap
        return op(*value._components, shared_name=self.map_name)

    def take(self, handles: Any) -> SparseTensor:
        parts = raw.TakeManySparseFromTensorsMap(
            handles, dtype=self.dtype, shared_name=self.map_name
        )
        parts[0].set_shape([None, self.rank])
        parts[2].set_shape([self.rank])
        return SparseTensor(*parts)

    def discard(self, handles: Any) -> Any:
        return tf.cond(tf.size(handles) > 0, lambda: self.take(handles).values.op, tf.no_op)


def _converted(source: list[Any]) -> list[Any]:
    return [x if isinstance(x, SparseTensor) else tf.convert_to_tensor(x) for x in source]


def _element_shapes(sources: list[list[Any]], enqueue_many: bool) -> list[Any]:
    shapes = [tf.TensorShape(None)] * len(sources[0])
    for source in sources:
        for i, value in enumerate(source):
            if isinstance(value, SparseTensor):
                shape = tf.TensorShape([])
            else:
                shape = value.shape.with_rank_at_least(1)[1:] if enqueue_many else value.shape
            shapes[i] = shapes[i].merge_with(shape)
    return shapes


def _enqueue_op(
    queue: QueueBase,
    source: list[Any],
    sparse: dict[int, _SparseColumn],
    keep: Any,
    enqueue_many: bool,
) -> Any:
    def stored() -> list[Any]:
        return [sparse[i].store(x) if i in sparse else x for i, x in enumerate(source)]

    if keep.shape.ndims == 1:
        mask = tf.cast(keep, tf.int32)
        parts = [tf.dynamic_partition(value, mask, 2) for value in stored()]
        with tf.control_dependencies([column.discard(parts[i][0]) for i, column in sparse.items()]):
            return queue.enqueue_many([kept for _, kept in parts])
    enqueue: Callable[[Any], Any] = queue.enqueue_many if enqueue_many else queue.enqueue
    known = tf.get_static_value(keep)
    if known is None:
        return tf.cond(keep, lambda: enqueue(stored()), tf.no_op)
    return enqueue(stored()) if known else tf.no_op()


def _batch(
    given: Any,
    buffer: _Buffer,
    size: TensorLike,
    keep_input: TensorLike,
    threads: int,
    enqueue_many: bool,
    allow_fewer: bool,
    name: str | None,
    default_name: str,
) -> Any:
    """Batches from several sources, each a list or a dict of tensors with `threads` threads."""
    given = list(given)
    keys = sorted(given[0], key=str) if given and isinstance(given[0], dict) else None
    if keys is not None and any(set(source) != set(keys) for source in given):
        raise ValueError(f"All dicts must have the keys {keys}")
    sources = [list(x) if keys is None else [x[key] for key in keys] for x in given]
    if not sources or not sources[0]:
        raise ValueError(f"{default_name} needs at least one tensor")
    values = [value for source in sources for value in source]
    with tf.name_scope(name, default_name, [*values, keep_input]) as scope:
        sources = [_converted(source) for source in sources]
        keep = tf.convert_to_tensor(keep_input)
        if keep.shape.ndims not in ((0, 1) if enqueue_many else (0,)):
            raise ValueError(
                f"keep_input must be a scalar, or a vector with enqueue_many, not {keep.shape}"
            )
        kinds = [[(x.dtype.base_dtype, isinstance(x, SparseTensor)) for x in s] for s in sources]
        if any(kind != kinds[0] for kind in kinds):
            raise TypeError(f"All sources must give the same types of tensor: {kinds}")
        sparse = {
            i: _SparseColumn(x, enqueue_many)
            for i, x in enumerate(sources[0])
            if isinstance(x, SparseTensor)
        }
        shapes = _element_shapes(sources, enqueue_many) if buffer.shapes is None else buffer.shapes
        queue = buffer.make(
            [tf.int64 if is_sparse else dtype for dtype, is_sparse in kinds[0]], shapes
        )
        ops = [_enqueue_op(queue, source, sparse, keep, enqueue_many) for source in sources]
        add_queue_runner(QueueRunner(queue, ops * threads))
        buffer.summarize(queue)
        dequeued = (queue.dequeue_up_to if allow_fewer else queue.dequeue_many)(size, name=scope)
        results = dequeued if isinstance(dequeued, list) else [dequeued]
        results = [sparse[i].take(x) if i in sparse else x for i, x in enumerate(results)]
        if sparse:
            # Fetching any part empties the maps, which would otherwise grow without bound.
            with tf.control_dependencies([results[i].values for i in sparse]):
                results = [
                    x._with_values(tf.identity(x.values)) if i in sparse else tf.identity(x)
                    for i, x in enumerate(results)
                ]
    if keys is not None:
        return dict(zip(keys, results, strict=True))
    return results[0] if len(results) == 1 else results


def batch(
    tensors: Any,
    batch_size: TensorLike,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Stacks `batch_size` values of each tensor, in the order in which they are computed."""
    buffer = _Buffer(capacity, shapes, shared_name, dynamic_pad)
    return _batch(
        [tensors],
        buffer,
        batch_size,
        True,
        num_threads,
        enqueue_many,
        allow_smaller_final_batch,
        name,
        "batch",
    )


def maybe_batch(
    tensors: Any,
    keep_input: TensorLike,
    batch_size: TensorLike,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """As `batch`, of the values for which `keep_input` is true."""
    buffer = _Buffer(capacity, shapes, shared_name, dynamic_pad)
    return _batch(
        [tensors],
        buffer,
        batch_size,
        keep_input,
        num_threads,
        enqueue_many,
        allow_smaller_final_batch,
        name,
        "batch",
    )


def batch_join(
    tensors_list: Any,
    batch_size: TensorLike,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """As `batch`, from several sources with one thread each."""
    buffer = _Buffer(capacity, shapes, shared_name, dynamic_pad)
    return _batch(
        tensors_list,
        buffer,
        batch_size,
        True,
        1,
        enqueue_many,
        allow_smaller_final_batch,
        name,
        "batch_join",
    )


def maybe_batch_join(
    tensors_list: Any,
    keep_input: TensorLike,
    batch_size: TensorLike,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """As `batch_join`, of the values for which `keep_input` is true."""
    buffer = _Buffer(capacity, shapes, shared_name, dynamic_pad)
    return _batch(
        tensors_list,
        buffer,
        batch_size,
        keep_input,
        1,
        enqueue_many,
        allow_smaller_final_batch,
        name,
        "batch_join",
    )


def shuffle_batch(
    tensors: Any,
    batch_size: TensorLike,
    capacity: int,
    min_after_dequeue: int,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """As `batch`, drawing at random from more than `min_after_dequeue` elements."""
    buffer = _Buffer(capacity, shapes, shared_name, min_after_dequeue=min_after_dequeue, seed=seed)
    return _batch(
        [tensors],
        buffer,
        batch_size,
        True,
        num_threads,
        enqueue_many,
        allow_smaller_final_batch,
        name,
        "shuffle_batch",
    )


def maybe_shuffle_batch(
    tensors: Any,
    batch_size: TensorLike,
    capacity: int,
    min_after_dequeue: int,
    keep_input: TensorLike,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """As `shuffle_batch`, of the values for which `keep_input` is true."""
    buffer = _Buffer(capacity, shapes, shared_name, min_after_dequeue=min_after_dequeue, seed=seed)
    return _batch(
        [tensors],
        buffer,
        batch_size,
        keep_input,
        num_threads,
        enqueue_many,
        allow_smaller_final_batch,
        name,
        "shuffle_batch",
    )


def shuffle_batch_join(
    tensors_list: Any,
    batch_size: TensorLike,
    capacity: int,
    min_after_dequeue: int,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """As `shuffle_batch`, from several sources with one thread each."""
    buffer = _Buffer(capacity, shapes, shared_name, min_after_dequeue=min_after_dequeue, seed=seed)
    return _batch(
        tensors_list,
        buffer,
        batch_size,
        True,
        1,
        enqueue_many,
        allow_smaller_final_batch,
        name,
        "shuffle_batch_join",
    )


def maybe_shuffle_batch_join(
    tensors_list: Any,
    batch_size: TensorLike,
    capacity: int,
    min_after_dequeue: int,
    keep_input: TensorLike,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """As `shuffle_batch_join`, of the values for which `keep_input` is true."""
    buffer = _Buffer(capacity, shapes, shared_name, min_after_dequeue=min_after_dequeue, seed=seed)
    return _batch(
        tensors_list,
        buffer,
        batch_size,
        keep_input,
        1,
        enqueue_many,
        allow_smaller_final_batch,
        name,
        "shuffle_batch_join",
    )
