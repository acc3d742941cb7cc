"""Queues that runners fill with the rows of a tensor, epoch after epoch."""

from typing import Any

import flowstone as tf
from flowstone._framework.convert import TensorLike
from flowstone._ops.queues import FIFOQueue
from flowstone.train._queue_runner import QueueRunner, add_queue_runner

__all__ = [
    "input_producer",
    "limit_epochs",
    "match_filenames_once",
    "range_input_producer",
    "slice_input_producer",
    "string_input_producer",
]


def _local_variable(value: Any, name: str, **options: Any) -> Any:
    local = [tf.GraphKeys.LOCAL_VARIABLES]
    return tf.Variable(value, name=name, trainable=False, collections=local, **options)


def match_filenames_once(pattern: TensorLike, name: str | None = None) -> Any:
    """A local variable that holds the names which match when it is initialised."""
    with tf.name_scope(name, "matching_filenames", [pattern]) as scope:
        return _local_variable(tf.matching_files(pattern), scope, validate_shape=False)


def limit_epochs(tensor: TensorLike, num_epochs: int | None = None, name: str | None = None) -> Any:
    """`tensor`, which raises OutOfRangeError after `num_epochs` runs. A local variable counts."""
    if num_epochs is None:
        return tensor
    if num_epochs <= 0:
        raise ValueError(f"num_epochs must be positive, not {num_epochs}")
    with tf.name_scope(name, "limit_epochs", [tensor]) as scope:
        epochs = _local_variable(tf.constant(0, tf.int64), "epochs")
        with tf.control_dependencies([epochs.count_up_to(num_epochs)]):
            return tf.identity(tensor, name=scope)


def input_producer(
    input_tensor: TensorLike,
    element_shape: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    summary_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> FIFOQueue:
    """A queue of the rows of `input_tensor`, shuffled within each epoch."""
    with tf.name_scope(name, "input_producer", [input_tensor]):
        rows = tf.convert_to_tensor(input_tensor, name="input_tensor")
        shape = rows.shape[1:].merge_with(element_shape)
        if not shape.is_fully_defined():
            raise ValueError(f"The rows have shape {shape}: give a fully defined element_shape")
        if shuffle:
            rows = tf.random_shuffle(rows, seed=seed)
        rows = limit_epochs(rows, num_epochs)
        queue = FIFOQueue(capacity, [rows.dtype.base_dtype], [shape], None, shared_name, name)
        add_queue_runner(QueueRunner(queue, [queue.enqueue_many([rows])], cancel_op=cancel_op))
        if summary_name is not None:
            tf.summary.scalar(summary_name, tf.cast(queue.size(), tf.float32) * (1 / capacity))
        return queue


def string_input_producer(
    string_tensor: TensorLike,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> FIFOQueue:
    """A queue of strings, such as the file names for a reader."""
    complaint = "string_input_producer requires a non-null input tensor"
    if isinstance(string_tensor, (list, tuple)) and not string_tensor:
        raise ValueError(complaint)
    with tf.name_scope(name, "input_producer", [string_tensor]) as scope:
        strings = tf.convert_to_tensor(string_tensor, tf.string)
        with tf.control_dependencies([tf.Assert(tf.greater(tf.size(strings), 0), [complaint])]):
            strings = tf.identity(strings)
        summary = f"fraction_of_{capacity}_full"
        return input_producer(
            strings, [], num_epochs, shuffle, seed, capacity, shared_name, summary, scope, cancel_op
        )


def range_input_producer(
    limit: TensorLike,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> FIFOQueue:
    """A queue of the integers below `limit`."""
    with tf.name_scope(name, "input_producer", [limit]) as scope:
        summary = f"fraction_of_{capacity}_full"
        return input_producer(
            tf.range(limit), [], num_epochs, shuffle, seed, capacity, shared_name, summary, scope
        )


def slice_input_producer(
    tensor_list: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> list[Any]:
    """The same row of each tensor, and another row in every run."""
    with tf.name_scope(name, "input_producer", tensor_list):
        tensors = [tf.convert_to_tensor(tensor) for tensor in tensor_list]
        if not tensors:
            raise ValueError("slice_input_producer needs at least one tensor")
        count = tf.shape(tensors[0])[0]
        queue = range_input_producer(count, num_epochs, shuffle, seed, capacity, shared_name)
        index = queue.dequeue()
        return [tf.gather(tensor, index) for tensor in tensors]
