"""Columns that give each example a tensor of one shape."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

import flowstone as tf
from flowstone._framework import raw
from flowstone.feature_column._base import (
    CategoricalColumn,
    DenseColumn,
    Inputs,
    check_key,
    check_positive,
)

__all__ = [
    "bucketized_column",
    "embedding_column",
    "indicator_column",
    "numeric_column",
    "shared_embedding_columns",
]


@dataclass(frozen=True)
class NumericColumn(DenseColumn):
    key: str
    shape: tuple[int, ...]
    default_value: Any
    dtype: Any
    normalizer_fn: Callable[[Any], Any] | None

    @property
    def name(self) -> str:
        return self.key

    @property
    def variable_shape(self) -> Any:
        return tf.TensorShape(self.shape)

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: tf.FixedLenFeature(self.shape, self.dtype, self.default_value)}

    def transform(self, inputs: Inputs) -> Any:
        feature = inputs[self.key]
        if isinstance(feature, tf.SparseTensor):
            raise ValueError(f"The feature {self.key!r} is sparse, but its column is numeric")
        return tf.cast(self.normalizer_fn(feature) if self.normalizer_fn else feature, tf.float32)


@dataclass(frozen=True)
class BucketizedColumn(DenseColumn, CategoricalColumn):
    source_column: NumericColumn
    boundaries: tuple[float, ...]

    @property
    def name(self) -> str:
        return f"{self.source_column.name}_bucketized"

    @property
    def variable_shape(self) -> Any:
        return tf.TensorShape([*self.source_column.shape, len(self.boundaries) + 1])

    @property
    def num_buckets(self) -> int:
        return self.source_column.shape[0] * (len(self.boundaries) + 1)

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.source_column.parse_example_spec

    def transform(self, inputs: Inputs) -> Any:
        boundaries = list(map(float, self.boundaries))
        return tf.cast(raw.Bucketize(inputs[self.source_column], boundaries=boundaries), tf.int64)

    def dense(self, inputs: Inputs, collections: Sequence[str], trainable: bool) -> Any:
        return tf.one_hot(inputs[self], len(self.boundaries) + 1)

    def ids_and_weights(self, inputs: Inputs) -> tuple[Any, Any]:
        buckets = inputs[self]
        buckets = tf.reshape(buckets, [tf.shape(buckets)[0], self.source_column.shape[0]])
        ids = buckets + tf.range(0, self.num_buckets, len(self.boundaries) + 1, dtype=tf.int64)
        everywhere = tf.where(tf.ones_like(ids, tf.bool))
        return tf.SparseTensor(
            everywhere, tf.reshape(ids, [-1]), tf.shape(ids, out_type=tf.int64)
        ), None


@dataclass(frozen=True)
class _FromCategorical(DenseColumn):
    categorical_column: CategoricalColumn

    def __post_init__(self) -> None:
        if not isinstance(self.categorical_column, CategoricalColumn):
            raise ValueError(f"Expected a categorical column, got {self.categorical_column!r}")

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.categorical_column.parse_example_spec

    def transform(self, inputs: Inputs) -> Any:
        return self.categorical_column.ids_and_weights(inputs)


class IndicatorColumn(_FromCategorical):
    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_indicator"

    @property
    def variable_shape(self) -> Any:
        return tf.TensorShape([1, self.categorical_column.num_buckets])

    def dense(self, inputs: Inputs, collections: Sequence[str], trainable: bool) -> Any:
        ids, weights = inputs[self]
        size = self.categorical_column.num_buckets
        amounts = tf.ones_like(ids.values, tf.float32) if weights is None else weights.values
        known = (ids.values >= 0) & (ids.values < size)
        places = tf.concat([ids.indices[:, :-1], tf.expand_dims(ids.values, 1)], 1)
        shape = tf.concat([ids.dense_shape[:-1], [size]], 0)
        return tf.scatter_nd(tf.boolean_mask(places, known), tf.boolean_mask(amounts, known), shape)


@dataclass(frozen=True)
class EmbeddingColumn(_FromCategorical):
    dimension: int
    combiner: str
    initializer: Any
    ckpt_to_load_from: str | None
    tensor_name_in_ckpt: str | None
    max_norm: float | None
    trainable: bool

    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_embedding"

    @property
    def variable_shape(self) -> Any:
        return tf.TensorShape([self.dimension])

    def dense(self, inputs: Inputs, collections: Sequence[str], trainable: bool) -> Any:
        ids, weights = inputs[self]
        table = self._table(collections, trainable)
        return tf.nn.safe_embedding_lookup_sparse(
            table,
            ids,
            weights,
            self.combiner,
            name=f"{self.scope_name}_weights",
            max_norm=self.max_norm,
        )

    def _table(self, collections: Sequence[str], trainable: bool) -> Any:
        shape = [self.categorical_column.num_buckets, self.dimension]
        table = tf.get_variable(
            "embedding_weights",
            shape,
            tf.float32,
            self.initializer,
            trainable=self.trainable and trainable,
            collections=list(collections),
        )
        if self.ckpt_to_load_from is not None:
            target = table if isinstance(table, tf.Variable) else list(table)
            tf.train.init_from_checkpoint(
                self.ckpt_to_load_from, {self.tensor_name_in_ckpt: target}
            )
        return table


@dataclass(frozen=True)
class SharedEmbeddingColumn(EmbeddingColumn):
    shared_embedding_collection_name: str

    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_shared_embedding"

    @property
    def scope_name(self) -> str:
        return self.shared_embedding_collection_name

    def _table(self, collections: Sequence[str], trainable: bool) -> Any:
        tables = tf.get_collection_ref(self.shared_embedding_collection_name)
        if not tables:
            tables.append(super()._table(collections, trainable))
        shape = [self.categorical_column.num_buckets, self.dimension]
        if len(tables) > 1 or tables[0].get_shape() != shape:
            raise ValueError(
                f"The collection {self.scope_name!r} must hold one table of shape {shape}: {tables}"
            )
        return tables[0]


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def numeric_column(
    key: str,
    shape: int | Iterable[int] = (1,),
    default_value: Any = None,
    dtype: Any = tf.float32,
    normalizer_fn: Callable[[Any], Any] | None = None,
) -> NumericColumn:
    """`default_value`, a number or an array of this shape, is for parsing examples."""
    check_key(key)
    shape = tuple(shape) if isinstance(shape, Iterable) else (shape,)
    for size in shape:
        if not isinstance(size, int | np.integer):
            raise TypeError(f"The shape of {key!r} must be integers, not {shape}")
        check_positive(f"Each size of {key!r}", size)
    if not (dtype.is_integer or dtype.is_floating):
        raise ValueError(f"{key!r} must hold real numbers, not {dtype.name}")
    if normalizer_fn is not None and not callable(normalizer_fn):
        raise TypeError(f"normalizer_fn must be callable, not {normalizer_fn!r}")
    if default_value is not None:
        default = np.array(default_value)
        if default.dtype.kind not in ("iuf" if dtype.is_floating else "iu"):
            raise TypeError(f"The default of {key!r} is not {dtype.name}: {default_value!r}")
        if default.shape not in ((), shape):
            raise ValueError(f"The default of {key!r} has shape {default.shape}, not {shape}")
        default_value = _as_tuples(np.broadcast_to(default, shape).tolist())
    return NumericColumn(key, shape, default_value, dtype, normalizer_fn)


def bucketized_column(
    source_column: NumericColumn, boundaries: Iterable[float]
) -> BucketizedColumn:
    """A boundary belongs to the bucket above it."""
    if not isinstance(source_column, NumericColumn) or len(source_column.shape) != 1:
        raise ValueError(f"Expected a numeric column of rank 1, got {source_column!r}")
    boundaries = tuple(boundaries)
    if not boundaries or any(a >= b for a, b in pairwise(boundaries)):
        raise ValueError(f"boundaries must be a list that strictly increases, not {boundaries}")
    return BucketizedColumn(source_column, boundaries)


def indicator_column(categorical_column: CategoricalColumn) -> IndicatorColumn:
    """How often each id occurs, or the sum of its weights."""
    return IndicatorColumn(categorical_column)


def embedding_column(
    categorical_column: CategoricalColumn,
    dimension: int,
    combiner: str = "mean",
    initializer: Any = None,
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None,
    trainable: bool = True,
) -> EmbeddingColumn:
    check_positive("dimension", dimension)
    if (ckpt_to_load_from is None) != (tensor_name_in_ckpt is None):
        raise ValueError("ckpt_to_load_from and tensor_name_in_ckpt must be given together")
    if initializer is None:
        initializer = tf.truncated_normal_initializer(stddev=dimension**-0.5)
    if not callable(initializer):
        raise ValueError(f"initializer must be callable, not {initializer!r}")
    return EmbeddingColumn(
        categorical_column,
        dimension,
        combiner,
        initializer,
        ckpt_to_load_from,
        tensor_name_in_ckpt,
        max_norm,
        trainable,
    )


def shared_embedding_columns(
    categorical_columns: Sequence[CategoricalColumn],
    dimension: int,
    combiner: str = "mean",
    initializer: Any = None,
    shared_embedding_collection_name: str | None = None,
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None,
    trainable: bool = True,
) -> list[SharedEmbeddingColumn]:
    """One table serves all of them, throughout a graph."""
    options = (
        dimension,
        combiner,
        initializer,
        ckpt_to_load_from,
        tensor_name_in_ckpt,
        max_norm,
        trainable,
    )
    columns = [embedding_column(column, *options) for column in categorical_columns]
    kinds = {
        (type(getattr(column, "categorical_column", column)), column.num_buckets)
        for column in categorical_columns
    }
    if len(kinds) != 1:
        raise ValueError(
            f"Columns that share a table need one kind and size: {categorical_columns}"
        )
    names = sorted(column.name for column in categorical_columns)
    name = shared_embedding_collection_name or "_".join([*names, "shared_embedding"])
    return [
        SharedEmbeddingColumn(**vars(column), shared_embedding_collection_name=name)
        for column in columns
    ]
