"""A recipe for a sequence of elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import flowstone as tf
from flowstone._framework import dtypes, raw
from flowstone._framework.convert import (
    TensorLike,
    constant,
    constant_value,
    constant_value_as_shape,
    convert_n_to_tensor,
    convert_to_tensor,
)
from flowstone._framework.scopes import control_dependencies, name_scope
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape
from flowstone.data import _iterator, _padding
from flowstone.data._options import Options
from flowstone.data._structure import (
    DatasetSpec,
    Spec,
    Structure,
    Structured,
    common_structure,
    decode,
    encode,
    encode_rows,
    flat_attrs,
    flatten,
    flatten_like,
    from_parts,
    map_leaves,
    normalize,
    pack,
    spec_of,
)
from flowstone.data._tracing import Traced

__all__ = ["Dataset"]

Function = Callable[..., Any]


def int64(value: TensorLike, name: str) -> Tensor:
    return convert_to_tensor(value, dtypes.int64, name)


def flag(value: TensorLike, name: str) -> Tensor:
    return convert_to_tensor(value, dtypes.bool, name)


def seed_tensors(seed: TensorLike) -> tuple[Tensor, Tensor]:
    """A shuffle's two seeds. Two zeros ask for fresh entropy, so given seeds never are that."""
    first, second = tf.get_seed(seed)
    first = int64(first or 0, "seed")
    if second is None:
        return first, int64(0, "seed2")
    with name_scope("seed2") as scope:
        second = convert_to_tensor(second, dtypes.int64)
        both_zero = raw.LogicalAnd(raw.Equal(first, 0), raw.Equal(second, 0))
        return first, raw.Select(both_zero, constant(2**31 - 1, dtypes.int64), second, name=scope)


def batched(structure: Structure, size: Tensor, drop_remainder: Tensor) -> Structure:
    known = constant_value(size) if constant_value(drop_remainder) else None
    rows = int(known) if known is not None and known > 0 else None
    return map_leaves(lambda spec: spec.batched(rows), structure)


def unbatched(structure: Structure) -> Structure:
    rows = map_leaves(lambda spec: spec.unbatched(), structure)
    if len({spec.shape[0].value for spec in flatten(structure)} - {None}) > 1:
        raise ValueError(f"The components differ in their first dimension: {structure!r}")
    return rows


class Dataset(Structured):
    """Methods return new datasets. An iterator reads the elements, always in the same order."""

    def __init__(
        self, variant_tensor: Tensor, structure: Structure, options: Options | None = None
    ) -> None:
        self._variant_tensor = variant_tensor
        self._structure = structure
        self._options = options or Options()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._structure!r}>"

    def __iter__(self) -> NoReturn:
        raise RuntimeError(
            "A Dataset has no elements until a run; use make_one_shot_iterator().get_next()"
        )

    def _then(self, op: Any, *inputs: Any, structure: Structure = None, **attrs: Any) -> Dataset:
        """The dataset that `op` makes of this one, by default with the same kind of elements."""
        structure = self._structure if structure is None else structure
        variant = op(self._variant_tensor, *inputs, **attrs, **flat_attrs(structure))
        return Dataset(variant, structure, self._options)

    def _calling(self, op: Any, f: Traced, structure: Structure, *inputs: Any) -> Dataset:
        return self._using(f)._then(op, f.captured, *inputs, f=f.function, structure=structure)

    def _using(self, *functions: Traced) -> Dataset:
        options = Options()
        if any(f.reads_reference_variable for f in functions):
            options._reads_reference_variable = True
        return self.with_options(options)

    # Sources.

    @staticmethod
    def from_tensors(tensors: Any) -> Dataset:
        """One element."""
        element = normalize(tensors)
        structure = map_leaves(spec_of, element)
        shapes = flat_attrs(structure)["output_shapes"]
        return Dataset(raw.TensorDataset(encode(element), output_shapes=shapes), structure)

    @staticmethod
    def from_tensor_slices(tensors: Any) -> Dataset:
        """The slices of `tensors` along their first dimension."""
        with name_scope("tensors"):
            whole = normalize(tensors)
        structure = unbatched(map_leaves(spec_of, whole))
        shapes = flat_attrs(structure)["output_shapes"]
        return Dataset(raw.TensorSliceDataset(encode_rows(whole), output_shapes=shapes), structure)

    @staticmethod
    def range(*args: TensorLike) -> Dataset:
        """The int64 numbers that Python's `range` gives."""
        if not 1 <= len(args) <= 3:
            raise ValueError(f"Dataset.range takes one to three arguments, not {args!r}")
        bounds = (0, *args, 1) if len(args) == 1 else (*args, 1)
        inputs = map(int64, bounds, ("start", "stop", "step"))
        structure = Spec(dtypes.int64, TensorShape([]))
        return Dataset(raw.RangeDataset(*inputs, **flat_attrs(structure)), structure)

    @staticmethod
    def from_generator(
        generator: Function,
        output_types: Any,
        output_shapes: Any = None,
        args: Sequence[TensorLike] | None = None,
    ) -> Dataset:
        """What `generator(*args)` yields. Each pass calls it anew, with NumPy values for `args`."""
        from flowstone.data._generator import Passes

        if not callable(generator):
            raise TypeError(f"generator must be callable, not {generator!r}")
        passes = Passes(generator, from_parts(output_types, output_shapes))
        tensors = convert_n_to_tensor(() if args is None else args, name="args")
        return Dataset.from_tensors(0).flat_map(lambda _: passes.dataset(tensors))

    @staticmethod
    def list_files(
        file_pattern: TensorLike, shuffle: bool | None = None, seed: TensorLike = None
    ) -> Dataset:
        """The names that match one or more patterns, shuffled unless `shuffle` is False."""
        with name_scope("list_files"):
            pattern = convert_to_tensor(file_pattern, dtypes.string, "file_pattern")
            names = raw.MatchingFiles(pattern)
            found = tf.greater(tf.shape(names)[0], 0, name="match_not_empty")
            listed = tf.reduce_join(pattern, separator=", ")
            message = tf.add("No files matched pattern: ", listed, name="message")
            with control_dependencies([tf.Assert(found, [message], 1, "assert_not_empty")]):
                names = raw.Identity(names)
            variant = raw.TensorSliceDataset([names], output_shapes=[[]])
            dataset = Dataset(variant, Spec(dtypes.string, TensorShape([])))
            if shuffle is None or shuffle:
                count = tf.maximum(tf.shape(names, out_type=dtypes.int64)[0], 1)
                dataset = dataset.shuffle(count, seed)
            return dataset

    @staticmethod
    def zip(datasets: Any) -> Dataset:
        """Elements nested like `datasets`, for as long as each of those has one."""
        inputs = flatten(datasets)
        if not all(isinstance(dataset, Dataset) for dataset in inputs):
            raise TypeError(f"Dataset.zip takes datasets in tuples and dicts, not {datasets!r}")
        structure = map_leaves(lambda dataset: dataset._structure, datasets)
        variant = raw.ZipDataset([d._variant_tensor for d in inputs], **flat_attrs(structure))
        options = Options()
        for dataset in inputs:
            options = options.merge(dataset._options)
        return Dataset(variant, structure, options)

    # Choosing and ordering elements.

    def concatenate(self, dataset: Dataset) -> Dataset:
        if not isinstance(dataset, Dataset):
            raise TypeError(f"concatenate takes a Dataset, not {dataset!r}")
        structure = common_structure(self._structure, dataset._structure, "The second dataset")
        both = self._then(raw.ConcatenateDataset, dataset._variant_tensor, structure=structure)
        return both.with_options(dataset._options)

    def repeat(self, count: TensorLike = None) -> Dataset:
        """`count` passes over the elements; None and -1 stand for no end."""
        return self._then(raw.RepeatDataset, int64(-1 if count is None else count, "count"))

    def take(self, count: TensorLike) -> Dataset:
        return self._then(raw.TakeDataset, int64(count, "count"))

    def skip(self, count: TensorLike) -> Dataset:
        return self._then(raw.SkipDataset, int64(count, "count"))

    def shard(self, num_shards: TensorLike, index: TensorLike) -> Dataset:
        """Every `num_shards`th element, starting at `index`."""
        return self._then(raw.ShardDataset, int64(num_shards, "num_shards"), int64(index, "index"))

    def shuffle(
        self,
        buffer_size: TensorLike,
        seed: TensorLike = None,
        reshuffle_each_iteration: bool | None = None,
    ) -> Dataset:
        """Draws each element at random from a buffer, which the next one then refills."""
        return self._then(
            raw.ShuffleDataset,
            int64(buffer_size, "buffer_size"),
            *seed_tensors(seed),
            reshuffle_each_iteration=reshuffle_each_iteration,
        )

    def cache(self, filename: TensorLike = "") -> Dataset:
        """Keeps the elements of the first whole pass for the later ones."""
        return self._then(raw.CacheDataset, convert_to_tensor(filename, dtypes.string, "filename"))

    def prefetch(self, buffer_size: TensorLike) -> Dataset:
        """Prepares up to `buffer_size` elements in the background."""
        size = int64(-1 if buffer_size is None else buffer_size, "buffer_size")
        return self._then(raw.PrefetchDataset, size)

    def enumerate(self, start: TensorLike = 0) -> Dataset:
        return Dataset.zip((Dataset.range(start, dtypes.int64.max), self))

    # Grouping elements.

    def batch(self, batch_size: TensorLike, drop_remainder: TensorLike = False) -> Dataset:
        """Stacks each `batch_size` elements into one."""
        size, drop = int64(batch_size, "batch_size"), flag(drop_remainder, "drop_remainder")
        structure = batched(self._structure, size, drop)
        return self._then(raw.BatchDatasetV2, size, drop, structure=structure)

    def padded_batch(
        self,
        batch_size: TensorLike,
        padded_shapes: Any,
        padding_values: Any = None,
        drop_remainder: TensorLike = False,
    ) -> Dataset:
        """Like `batch`, after padding. A size of None or -1 is the longest of each batch."""
        specs = flatten(self._structure)
        if any(type(spec) is not Spec for spec in specs):
            raise TypeError(f"padded_batch takes only dense components, not {self._structure!r}")
        size = int64(batch_size, "batch_size")
        shapes = flatten_like(self._structure, padded_shapes, "padded_shapes")
        shapes = list(map(_padding.padded_shape, shapes, specs))
        values = [None] * len(specs)
        if padding_values is not None:
            values = flatten_like(self._structure, padding_values, "padding_values")
        paddings = list(map(_padding.padding_value, values, specs))
        drop = flag(drop_remainder, "drop_remainder")
        padded = map(Spec.with_shape, specs, map(constant_value_as_shape, shapes))
        structure = batched(pack(self._structure, padded), size, drop)
        output_shapes = flat_attrs(structure)["output_shapes"]
        variant = raw.PaddedBatchDatasetV2(
            self._variant_tensor, size, shapes, paddings, drop, output_shapes=output_shapes
        )
        return Dataset(variant, structure, self._options)

    def window(
        self,
        size: TensorLike,
        shift: TensorLike = None,
        stride: TensorLike = 1,
        drop_remainder: TensorLike = False,
    ) -> Dataset:
        """For each component, datasets of `size` elements whose starts lie `shift` apart."""
        return self._then(
            raw.WindowDataset,
            int64(size, "size"),
            int64(size if shift is None else shift, "shift"),
            int64(stride, "stride"),
            flag(drop_remainder, "drop_remainder"),
            structure=map_leaves(DatasetSpec, self._structure),
        )

    # Applying functions. Each is called once, now, to build its graph.

    def map(self, map_func: Function, num_parallel_calls: TensorLike = None) -> Dataset:
        f = Traced(map_func, self._structure, "map")
        if num_parallel_calls is None:
            return self._calling(raw.MapDataset, f, f.structure)
        calls = convert_to_tensor(num_parallel_calls, dtypes.int32, "num_parallel_calls")
        return self._calling(raw.ParallelMapDataset, f, f.structure, calls)

    def filter(self, predicate: Function) -> Dataset:
        f = Traced(predicate, self._structure, "filter")
        f.expect_scalar(dtypes.bool)
        return self._using(f)._then(raw.FilterDataset, f.captured, predicate=f.function)

    map_with_legacy_function = map
    filter_with_legacy_function = filter

    def flat_map(self, map_func: Function) -> Dataset:
        """The elements of the datasets that `map_func` returns, one dataset after another."""
        f = Traced(map_func, self._structure, "flat_map")
        return self._calling(raw.FlatMapDataset, f, f.dataset_structure())

    def interleave(
        self,
        map_func: Function,
        cycle_length: TensorLike,
        block_length: TensorLike = 1,
        num_parallel_calls: TensorLike = None,
    ) -> Dataset:
        """Like `flat_map`, but takes blocks from `cycle_length` datasets in turn."""
        f = Traced(map_func, self._structure, "interleave")
        inputs = [int64(cycle_length, "cycle_length"), int64(block_length, "block_length")]
        if num_parallel_calls is None:
            return self._calling(raw.InterleaveDataset, f, f.dataset_structure(), *inputs)
        inputs.append(int64(num_parallel_calls, "num_parallel_calls"))
        return self._calling(raw.ParallelInterleaveDatasetV2, f, f.dataset_structure(), *inputs)

    def reduce(self, initial_state: Any, reduce_func: Function) -> Any:
        """The last state, where each is `reduce_func(previous state, element)`."""
        with name_scope("initial_state"):
            state = normalize(initial_state)
        structure = map_leaves(spec_of, state)
        while True:  # until the state's shapes cover all that the function makes of them
            f = Traced(reduce_func, (structure, self._structure), "reduce")
            before, structure = structure, common_structure(structure, f.structure, "The new state")
            if repr(structure) == repr(before):
                break
        inputs = self._variant_tensor, encode(state), f.captured
        return decode(structure, raw.ReduceDataset(*inputs, f=f.function, **flat_attrs(structure)))

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        dataset = transformation_func(self)
        if not isinstance(dataset, Dataset):
            raise TypeError(f"The function given to apply must return a Dataset, not {dataset!r}")
        return dataset

    # Options and iterators.

    def options(self) -> Options:
        options: Options = Options().merge(self._options)
        return options

    def with_options(self, options: Options) -> Dataset:
        return Dataset(self._variant_tensor, self._structure, self._options.merge(options))

    def _with_options_applied(self) -> Dataset:
        dataset, settings = self, self._options.experimental_optimization
        rewrites = settings._rewrites()
        if rewrites and not self._options._reads_reference_variable:
            dataset = dataset._then(raw.OptimizeDataset, constant(rewrites, name="optimizations"))
        return dataset if settings.autotune is False else dataset._then(raw.ModelDataset)

    def make_one_shot_iterator(self) -> _iterator.Iterator:
        """An iterator that needs no initializer, and makes one pass in each session."""
        return _iterator.make_one_shot_iterator(self)

    def make_initializable_iterator(self, shared_name: str | None = None) -> _iterator.Iterator:
        """An iterator that starts a pass whenever its `initializer` runs."""
        return _iterator.make_initializable_iterator(self, shared_name)
