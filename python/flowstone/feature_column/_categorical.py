"""Columns that give each example a list of ids."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import flowstone as tf
from flowstone.feature_column._base import CategoricalColumn, Inputs, check_key, check_positive
from flowstone.lookup._vocabularies import index_table_from_file, index_table_from_tensor

__all__ = [
    "categorical_column_with_hash_bucket",
    "categorical_column_with_identity",
    "categorical_column_with_vocabulary_file",
    "categorical_column_with_vocabulary_list",
    "crossed_column",
    "weighted_categorical_column",
]


@dataclass(frozen=True)
class _KeyedColumn(CategoricalColumn):
    """Maps each value of one feature to an id. In a dense feature, "" and -1 are padding."""

    key: str
    dtype: Any

    def __post_init__(self) -> None:
        check_key(self.key)
        if self.dtype != tf.string and not self.dtype.is_integer:
            raise ValueError(f"{self.key!r} must be string or integer, not {self.dtype.name}")

    @property
    def name(self) -> str:
        return self.key

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: tf.VarLenFeature(self.dtype)}

    def transform(self, inputs: Inputs) -> Any:
        feature = inputs[self.key]
        dtype = feature.dtype.base_dtype
        if not (dtype.is_integer if self.dtype.is_integer else dtype == tf.string):
            raise ValueError(
                f"The feature {self.key!r} is {dtype.name}, but its column is {self.dtype.name}"
            )
        if not isinstance(feature, tf.SparseTensor):
            if dtype.is_integer:
                feature = tf.cast(feature, tf.int64)
            indices = tf.where(tf.not_equal(feature, -1 if dtype.is_integer else ""))
            present = tf.reshape(tf.gather_nd(feature, indices), [-1])
            feature = tf.SparseTensor(indices, present, tf.shape(feature, out_type=tf.int64))
        values = tf.cast(feature.values, tf.int64) if dtype.is_integer else feature.values
        return feature._with_values(self._ids_of(values))

    @abstractmethod
    def _ids_of(self, values: Any) -> Any:
        """From a vector of strings or of int64."""


@dataclass(frozen=True)
class HashedCategoricalColumn(_KeyedColumn):
    hash_bucket_size: int

    @property
    def num_buckets(self) -> int:
        return self.hash_bucket_size

    def _ids_of(self, values: Any) -> Any:
        text = tf.as_string(values) if values.dtype.is_integer else values
        return tf.string_to_hash_bucket_fast(text, self.hash_bucket_size, name="lookup")


@dataclass(frozen=True)
class IdentityCategoricalColumn(_KeyedColumn):
    number_buckets: int
    default_value: int | None

    @property
    def num_buckets(self) -> int:
        return self.number_buckets

    def _ids_of(self, values: Any) -> Any:
        inside = (values >= 0) & (values < self.number_buckets)
        if self.default_value is not None:
            return tf.where(inside, values, tf.zeros_like(values) + self.default_value)
        message = f"The feature {self.key!r} must be in [0, {self.number_buckets})"
        with tf.control_dependencies([tf.Assert(tf.reduce_all(inside), [message, values])]):
            return tf.identity(values)


@dataclass(frozen=True)
class _VocabularyColumn(_KeyedColumn):
    default_value: int
    num_oov_buckets: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_oov_buckets < 0:
            raise ValueError(f"num_oov_buckets must not be negative, got {self.num_oov_buckets}")
        if self.num_oov_buckets and self.default_value != -1:
            raise ValueError(f"{self.key!r} cannot have both num_oov_buckets and a default_value")


@dataclass(frozen=True)
class VocabularyListCategoricalColumn(_VocabularyColumn):
    vocabulary_list: tuple[Any, ...]

    @property
    def num_buckets(self) -> int:
        return len(self.vocabulary_list) + self.num_oov_buckets

    def _ids_of(self, values: Any) -> Any:
        table = index_table_from_tensor(
            self.vocabulary_list, self.num_oov_buckets, self.default_value, dtype=values.dtype
        )
        return table.lookup(values)


@dataclass(frozen=True)
class VocabularyFileCategoricalColumn(_VocabularyColumn):
    vocabulary_file: str
    vocabulary_size: int

    @property
    def num_buckets(self) -> int:
        return self.vocabulary_size + self.num_oov_buckets

    def _ids_of(self, values: Any) -> Any:
        table = index_table_from_file(
            self.vocabulary_file,
            self.num_oov_buckets,
            self.vocabulary_size,
            self.default_value,
            key_dtype=values.dtype,
        )
        return table.lookup(values)


@dataclass(frozen=True)
class WeightedCategoricalColumn(CategoricalColumn):
    categorical_column: CategoricalColumn
    weight_feature_key: str
    dtype: Any

    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_weighted_by_{self.weight_feature_key}"

    @property
    def num_buckets(self) -> int:
        return self.categorical_column.num_buckets

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        spec = self.categorical_column.parse_example_spec
        if self.weight_feature_key in spec:
            raise ValueError(f"{self.weight_feature_key!r} cannot hold both ids and weights")
        return {**spec, self.weight_feature_key: tf.VarLenFeature(self.dtype)}

    def transform(self, inputs: Inputs) -> Any:
        ids, _ = self.categorical_column.ids_and_weights(inputs)
        weights = inputs[self.weight_feature_key]
        if weights.dtype.base_dtype != self.dtype:
            raise ValueError(
                f"The feature {self.weight_feature_key!r} is {weights.dtype.name}, "
                f"but its column is {self.dtype.name}"
            )
        if not isinstance(weights, tf.SparseTensor):
            weights = ids._with_values(tf.gather_nd(weights, ids.indices))
        return ids, tf.cast(weights, tf.float32)

    def ids_and_weights(self, inputs: Inputs) -> tuple[Any, Any]:
        ids, weights = inputs[self]
        return ids, weights


@dataclass(frozen=True)
class CrossedColumn(CategoricalColumn):
    keys: tuple[str | CategoricalColumn, ...]
    hash_bucket_size: int
    hash_key: int | None

    def _leaves(self) -> Iterator[str | CategoricalColumn]:
        for key in self.keys:
            yield from key._leaves() if isinstance(key, CrossedColumn) else [key]

    @property
    def name(self) -> str:
        return "_X_".join(sorted(k if isinstance(k, str) else k.name for k in self._leaves()))

    @property
    def num_buckets(self) -> int:
        return self.hash_bucket_size

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        spec: dict[str, Any] = {}
        for key in self._leaves():
            spec |= (
                {key: tf.VarLenFeature(tf.string)}
                if isinstance(key, str)
                else key.parse_example_spec
            )
        return spec

    def transform(self, inputs: Inputs) -> Any:
        parts = [
            inputs[key] if isinstance(key, str) else key.ids_and_weights(inputs)[0]
            for key in self._leaves()
        ]
        return tf.sparse.cross_hashed(parts, self.hash_bucket_size, self.hash_key)


def categorical_column_with_hash_bucket(
    key: str, hash_bucket_size: int, dtype: Any = tf.string
) -> HashedCategoricalColumn:
    check_positive("hash_bucket_size", hash_bucket_size)
    return HashedCategoricalColumn(key, dtype, hash_bucket_size)


def categorical_column_with_identity(
    key: str, num_buckets: int, default_value: int | None = None
) -> IdentityCategoricalColumn:
    """Values outside [0, num_buckets) become `default_value`, or are an error without one."""
    check_positive("num_buckets", num_buckets)
    if default_value is not None and not 0 <= default_value < num_buckets:
        raise ValueError(f"default_value must be in [0, {num_buckets}), not {default_value}")
    return IdentityCategoricalColumn(key, tf.int64, num_buckets, default_value)


def categorical_column_with_vocabulary_list(
    key: str,
    vocabulary_list: Sequence[Any],
    dtype: Any = None,
    default_value: int = -1,
    num_oov_buckets: int = 0,
) -> VocabularyListCategoricalColumn:
    words = () if vocabulary_list is None else tuple(vocabulary_list)
    if not words or len(set(words)) != len(words):
        raise ValueError(f"The vocabulary of {key!r} must not be empty or have repeats: {words}")
    found = tf.as_dtype(np.array(words).dtype)
    if dtype is not None and dtype.is_integer != found.is_integer:
        raise ValueError(f"The vocabulary of {key!r} is {found.name}, not {dtype.name}")
    return VocabularyListCategoricalColumn(
        key, dtype or found, default_value, num_oov_buckets, words
    )


def categorical_column_with_vocabulary_file(
    key: str,
    vocabulary_file: str,
    vocabulary_size: int | None = None,
    num_oov_buckets: int = 0,
    default_value: int | None = None,
    dtype: Any = tf.string,
) -> VocabularyFileCategoricalColumn:
    """The file has one word on each line."""
    if not vocabulary_file or (vocabulary_size is None and not tf.gfile.Exists(vocabulary_file)):
        raise ValueError(f"The vocabulary file of {key!r} does not exist: {vocabulary_file!r}")
    if vocabulary_size is None:
        with tf.gfile.GFile(vocabulary_file, "rb") as lines:
            vocabulary_size = sum(1 for _ in lines)
    check_positive("vocabulary_size", vocabulary_size)
    default = -1 if default_value is None else default_value
    return VocabularyFileCategoricalColumn(
        key, dtype, default, num_oov_buckets, vocabulary_file, vocabulary_size
    )


def weighted_categorical_column(
    categorical_column: CategoricalColumn, weight_feature_key: str, dtype: Any = tf.float32
) -> WeightedCategoricalColumn:
    if dtype is None or not (dtype.is_integer or dtype.is_floating):
        raise ValueError(f"Weights must be real numbers, not {dtype}")
    return WeightedCategoricalColumn(categorical_column, weight_feature_key, dtype)


def crossed_column(
    keys: Iterable[str | CategoricalColumn], hash_bucket_size: int, hash_key: int | None = None
) -> CrossedColumn:
    """Hashes every combination of the values of raw features and the ids of columns."""
    check_positive("hash_bucket_size", hash_bucket_size)
    keys = tuple(keys)
    if len(keys) < 2:
        raise ValueError(f"A cross needs at least two keys, got {keys}")
    for key in keys:
        if not isinstance(key, str | CategoricalColumn) or isinstance(
            key, HashedCategoricalColumn | WeightedCategoricalColumn
        ):
            raise ValueError(
                f"A cross takes feature names and categorical columns "
                f"that are neither hashed nor weighted, not {key!r}"
            )
    return CrossedColumn(keys, hash_bucket_size, hash_key)
