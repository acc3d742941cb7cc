"""Functions for `Dataset.apply`, and the other small parts of `tf.data.experimental`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import flowstone as tf
from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike, constant, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape
from flowstone.data import _structure
from flowstone.data._dataset import Dataset, Function, batched, flag, int64, seed_tensors, unbatched
from flowstone.data._structure import DatasetSpec, Spec
from flowstone.data._tracing import Traced

__all__ = [
    "Counter",
    "bucket_by_sequence_length",
    "enumerate_dataset",
    "get_single_element",
    "group_by_window",
    "ignore_errors",
    "map_and_batch",
    "parallel_interleave",
    "shuffle_and_repeat",
    "unbatch",
]

Transformation = Callable[[Dataset], Dataset]


def _whole_element(parts: tuple[Any, ...], dataset: Dataset) -> Any:
    """Undoes the spreading of an element over a function's arguments."""
    return parts if type(dataset._structure) is tuple else parts[0]


def map_and_batch(
    map_func: Function,
    batch_size: TensorLike,
    num_parallel_batches: TensorLike = None,
    drop_remainder: TensorLike = False,
    num_parallel_calls: TensorLike = None,
) -> Transformation:
    """A parallel `map` and then `batch`."""
    if num_parallel_calls is None:
        batches = num_parallel_batches
        num_parallel_calls = batch_size if batches is None else batch_size * batches
    elif num_parallel_batches is not None:
        raise ValueError("Pass either num_parallel_batches or num_parallel_calls, not both")

    def transform(dataset: Dataset) -> Dataset:
        f = Traced(map_func, dataset._structure, "map_and_batch")
        size = int64(batch_size, "batch_size")
        calls = int64(num_parallel_calls, "num_parallel_calls")
        drop = flag(drop_remainder, "drop_remainder")
        structure = batched(f.structure, size, drop)
        return dataset._calling(raw.ExperimentalMapAndBatchDataset, f, structure, size, calls, drop)

    return transform


def parallel_interleave(
    map_func: Function,
    cycle_length: TensorLike,
    block_length: TensorLike = 1,
    sloppy: TensorLike = False,
    buffer_output_elements: TensorLike = None,
    prefetch_input_elements: TensorLike = None,
) -> Transformation:
    """A parallel `interleave`. The order is the same every time, even if `sloppy`."""

    def transform(dataset: Dataset) -> Dataset:
        f = Traced(map_func, dataset._structure, "parallel_interleave")
        outputs, inputs = buffer_output_elements, prefetch_input_elements
        return dataset._calling(
            raw.ExperimentalParallelInterleaveDataset,
            f,
            f.dataset_structure(),
            int64(cycle_length, "cycle_length"),
            int64(block_length, "block_length"),
            flag(sloppy, "sloppy"),
            int64(2 * block_length if outputs is None else outputs, "buffer_output_elements"),
            int64(2 * cycle_length if inputs is None else inputs, "prefetch_input_elements"),
        )

    return transform


def group_by_window(
    key_func: Function,
    reduce_func: Function,
    window_size: TensorLike = None,
    window_size_func: Function | None = None,
) -> Transformation:
    """Collects elements by int64 key, and gives `reduce_func(key, window)` for each window."""
    if (window_size is None) == (window_size_func is None):
        raise ValueError("Pass exactly one of window_size and window_size_func")

    def key_of(*element: Any) -> Tensor:
        return convert_to_tensor(key_func(*element), dtypes.int64)

    def size_of(key: Tensor) -> Tensor:
        size = window_size if window_size_func is None else window_size_func(key)
        return convert_to_tensor(size, dtypes.int64)

    def transform(dataset: Dataset) -> Dataset:
        key_spec, caller = Spec(dtypes.int64, TensorShape([])), "group_by_window"
        key = Traced(key_of, dataset._structure, caller)
        key.expect_scalar(dtypes.int64)
        reduce = Traced(reduce_func, (key_spec, DatasetSpec(dataset._structure)), caller)
        size = Traced(size_of, key_spec, caller)
        size.expect_scalar(dtypes.int64)
        return dataset._using(key, reduce, size)._then(
            raw.ExperimentalGroupByWindowDataset,
            key.captured,
            reduce.captured,
            size.captured,
            key_func=key.function,
            reduce_func=reduce.function,
            window_size_func=size.function,
            structure=reduce.dataset_structure(),
        )

    return transform


def bucket_by_sequence_length(
    element_length_func: Function,
    bucket_boundaries: Sequence[int],
    bucket_batch_sizes: Sequence[int],
    padded_shapes: Any = None,
    padding_values: Any = None,
    pad_to_bucket_boundary: bool = False,
    no_padding: bool = False,
    drop_remainder: TensorLike = False,
) -> Transformation:
    """Padded batches of elements of similar length. A boundary belongs to the bucket above it."""
    boundaries = list(bucket_boundaries)
    if len(bucket_batch_sizes) != len(boundaries) + 1:
        raise ValueError("bucket_batch_sizes must have one more entry than bucket_boundaries")
    with name_scope("bucket_by_seq_length"):
        sizes = constant(bucket_batch_sizes, dtypes.int64)

    def bucket_of(*element: Any) -> Any:
        length = tf.cast(element_length_func(*element), dtypes.int64)
        return tf.reduce_sum(tf.cast(constant(boundaries, dtypes.int64) <= length, dtypes.int64))

    def up_to_boundary(bucket: Tensor, window: Dataset, shapes: Any) -> Any:
        message = "With pad_to_bucket_boundary, each length must be below the last boundary"
        with tf.control_dependencies([tf.Assert(bucket < len(boundaries), [message])]):
            longest = tf.gather(constant(boundaries, dtypes.int64), bucket) - 1
        leaves = _structure.flatten_like(window._structure, shapes, "padded_shapes")
        filled = ([longest if n is None else n for n in TensorShape(s).as_list()] for s in leaves)
        return _structure.pack(window._structure, filled)

    def batch(bucket: Tensor, window: Dataset) -> Dataset:
        if no_padding:
            return window.batch(sizes[bucket], drop_remainder)
        shapes = window.output_shapes if padded_shapes is None else padded_shapes
        if pad_to_bucket_boundary:
            shapes = up_to_boundary(bucket, window, shapes)
        return window.padded_batch(sizes[bucket], shapes, padding_values, drop_remainder)

    return group_by_window(bucket_of, batch, window_size_func=lambda bucket: sizes[bucket])


def unbatch() -> Transformation:
    """The slices of each element along its first dimension."""

    def transform(dataset: Dataset) -> Dataset:
        structure = unbatched(dataset._structure)
        rows = dataset.map(lambda *parts: _structure.encode_rows(_whole_element(parts, dataset)))
        return rows._then(raw.ExperimentalUnbatchDataset, structure=structure)

    return transform


def ignore_errors() -> Transformation:
    """Leaves out the elements whose making fails."""
    return lambda dataset: dataset._then(raw.ExperimentalIgnoreErrorsDataset)


def shuffle_and_repeat(
    buffer_size: TensorLike, count: TensorLike = None, seed: TensorLike = None
) -> Transformation:
    """`count` passes, each shuffled anew."""
    return lambda dataset: dataset._then(
        raw.ShuffleAndRepeatDataset,
        buffer_size=int64(buffer_size, "buffer_size"),
        count=int64(-1 if count is None else count, "count"),
        **dict(zip(("seed", "seed2"), seed_tensors(seed), strict=True)),
    )


def enumerate_dataset(start: TensorLike = 0) -> Transformation:
    return lambda dataset: dataset.enumerate(start)


def Counter(start: TensorLike = 0, step: TensorLike = 1, dtype: Any = dtypes.int64) -> Dataset:
    """`start`, `start + step`, and so on without end."""
    with name_scope("counter"):
        start = convert_to_tensor(start, dtype, "start")
        step = convert_to_tensor(step, dtype, "step")
        return Dataset.range(dtypes.int64.max).map(lambda i: start + tf.cast(i, dtype) * step)


def get_single_element(dataset: Dataset) -> Any:
    """The element of a dataset that has exactly one."""
    if not isinstance(dataset, Dataset):
        raise TypeError(f"get_single_element takes a Dataset, not {dataset!r}")
    attrs = _structure.flat_attrs(dataset._structure)
    tensors = raw.DatasetToSingleElement(dataset._variant_tensor, **attrs)
    return _structure.decode(dataset._structure, tensors)
