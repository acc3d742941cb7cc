"""`tf.estimator.inputs`: input functions over data in memory."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import flowstone as tf
from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone.train._queue_runner import QueueRunner

__getattr__, __dir__ = _lazy_namespace(__name__)


class _FeedingSession:
    """Stands for a session, and feeds each enqueue op from an iterator of its own."""

    def __init__(self, sess: Any, feeds: dict[Any, Iterator[Any]]) -> None:
        self._sess, self._feeds = sess, feeds

    @property
    def _closed(self) -> bool:
        return bool(self._sess._closed)

    def run(self, op: Any) -> None:
        feed_dict = next(self._feeds[op], None) if op in self._feeds else {}
        if feed_dict is None:
            raise tf.errors.OutOfRangeError(None, op, "The last epoch has been fed.")
        self._sess.run(op, feed_dict)


class _FeedingRunner(QueueRunner):
    def __init__(self, queue: Any, ops: list[Any], feeds: Callable[[Any], Iterator[Any]]) -> None:
        super().__init__(queue, ops)
        self._feeds = feeds

    def create_threads(
        self, sess: Any, coord: Any = None, daemon: bool = False, start: bool = False
    ) -> Any:
        feeding = _FeedingSession(sess, {op: self._feeds(op) for op in self.enqueue_ops})
        return super().create_threads(feeding, coord, daemon, start)

    def to_proto(self, export_scope: str | None = None) -> None:
        """The data is not in the graph, so an imported copy could not run."""


def _row_numbers(rows: int, size: int, epochs: int | None, shuffler: Any) -> Iterator[Any]:
    """Batches of row numbers, which run on from one epoch into the next."""
    waiting = np.arange(0)
    for _ in itertools.count() if epochs is None else range(epochs):
        order = np.arange(rows) if shuffler is None else shuffler.permutation(rows)
        waiting = np.concatenate([waiting, order])
        while len(waiting) >= size:
            yield waiting[:size]
            waiting = waiting[size:]
    if len(waiting):
        yield waiting


def _batches(
    columns: list[Any], size: int, epochs: int | None, shuffle: bool, capacity: int, threads: int
) -> list[Any]:
    """A batch of each column, from a queue that threads fill."""
    rows = len(columns[0])
    if rows == 0:
        raise ValueError("The arrays have no rows.")
    columns = [np.arange(rows), *columns]
    dtypes = [tf.as_dtype(column.dtype) for column in columns]
    shapes = [column.shape[1:] for column in columns]
    reserve = capacity // 4 if shuffle else 0
    seed = tf.get_default_graph().seed
    seeds = np.random.SeedSequence(None if seed is None else abs(seed))

    def feeds(op: Any) -> Iterator[dict[Any, Any]]:
        shuffler = np.random.default_rng(seeds.spawn(1)[0]) if shuffle else None
        numbers = _row_numbers(rows, size, epochs, shuffler)
        pairs = list(zip(op.inputs[1:], columns, strict=True))
        return ({fed: column[batch] for fed, column in pairs} for batch in numbers)

    with tf.name_scope("enqueue_input"):
        # Rows are shuffled before the queue: a shuffling queue's order depends on thread timing.
        name = "random_shuffle_queue" if shuffle else "fifo_queue"
        queue = tf.FIFOQueue(capacity, dtypes, shapes, name=name)
        ops = [queue.enqueue_many([tf.placeholder(t) for t in dtypes]) for _ in range(threads)]
        tf.train.add_queue_runner(_FeedingRunner(queue, ops, feeds))
        room = capacity - reserve
        full = tf.cast(tf.maximum(0, queue.size() - reserve), tf.float32) * (1 / room)
        tf.summary.scalar(f"queue/{queue.name}fraction_over_{reserve}_of_{room}_full", full)
    return list(queue.dequeue_many(size) if epochs is None else queue.dequeue_up_to(size))[1:]


def _columns(data: Any, role: str) -> list[Any]:
    if not isinstance(data, dict):
        return [np.asarray(data)]
    if not data:
        raise ValueError(f"{role} cannot be an empty dict.")
    return [np.asarray(data[key]) for key in sorted(data)]


def _shaped_like(data: Any, batches: Iterator[Any]) -> Any:
    return {key: next(batches) for key in sorted(data)} if isinstance(data, dict) else next(batches)


def numpy_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
) -> Callable[[], Any]:
    """`x` and `y` are arrays or dicts of them. Each thread goes through all the epochs."""
    if not isinstance(shuffle, bool):
        raise ValueError(f"shuffle must be given, as True or False, not {shuffle!r}.")
    if batch_size < 1:
        raise ValueError(f"batch_size must be positive, not {batch_size}.")

    def input_fn() -> Any:
        if not isinstance(x, dict | np.ndarray):
            raise TypeError(f"x must be a dict or an array, not a {type(x).__name__}.")
        columns = _columns(x, "x") + ([] if y is None else _columns(y, "y"))
        if len({len(column) for column in columns}) != 1:
            shapes = [column.shape for column in columns]
            raise ValueError(f"The arrays of x and y must be equally long, but are {shapes}.")
        batches = iter(
            _batches(columns, batch_size, num_epochs, shuffle, queue_capacity, num_threads)
        )
        features = _shaped_like(x, batches)
        return features if y is None else (features, _shaped_like(y, batches))

    return input_fn


def pandas_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int | None = 1000,
    num_threads: int = 1,
    target_column: str = "target",
) -> Callable[[], Any]:
    """`x` is a DataFrame, and `y` a Series or a DataFrame with the same index."""
    if y is not None and not np.array_equal(x.index, y.index):
        raise ValueError(f"x and y must have the same index, not {x.index} and {y.index}.")

    def arrays(data: Any) -> Any:
        if hasattr(data, "columns"):
            return {name: np.array(data[name]) for name in data.columns}
        return None if data is None else np.array(data)

    capacity = queue_capacity or max(len(x), 1) * (4 if shuffle else 1)
    return numpy_input_fn(
        arrays(x), arrays(y), batch_size, num_epochs, shuffle, capacity, num_threads
    )
