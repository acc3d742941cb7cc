"""The kinds of column, and the features that they read."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import flowstone as tf
from flowstone._framework.sparse_tensor import convert_to_tensor_or_sparse_tensor


class Inputs:
    """The raw features by key, and each column's transformation of them, built once."""

    def __init__(self, features: Mapping[str, Any]) -> None:
        self._features = features
        self._built: dict[str | Column, Any] = {}

    def __getitem__(self, key: "str | Column") -> Any:
        if key not in self._built:
            self._built[key] = self._raw(key) if isinstance(key, str) else key.transform(self)
        return self._built[key]

    def _raw(self, key: str) -> Any:
        if key not in self._features:
            raise ValueError(f"There is no feature {key!r} among {list(self._features)}")
        feature: Any = convert_to_tensor_or_sparse_tensor(self._features[key])
        rank = feature.shape.ndims
        if rank == 0:
            raise ValueError(f"The feature {key!r} is a scalar, but needs a batch axis")
        if rank is not None and rank > 1:
            return feature
        if isinstance(feature, tf.SparseTensor):
            return tf.sparse_reshape(feature, _at_least_matrix(feature.dense_shape))
        if rank == 1:
            return tf.expand_dims(feature, -1)
        return tf.reshape(feature, _at_least_matrix(tf.shape(feature)))


def _at_least_matrix(shape: Any) -> Any:
    # Indexing refuses a scalar.
    return tf.concat(
        [[shape[0]], shape[1:], tf.ones([tf.maximum(2 - tf.size(shape), 0)], shape.dtype)], 0
    )


class Column(ABC):
    @property
    @abstractmethod
    def name(self) -> str:
        """Orders the columns of a model."""

    @property
    def scope_name(self) -> str:
        """Names the column's variables."""
        return self.name

    @property
    @abstractmethod
    def parse_example_spec(self) -> dict[str, Any]:
        """What `tf.parse_example` must read for this column."""

    @abstractmethod
    def transform(self, inputs: Inputs) -> Any:
        """The part of the work that needs no variables."""


class DenseColumn(Column):
    @property
    @abstractmethod
    def variable_shape(self) -> Any:
        """The TensorShape of one example."""

    def dense(self, inputs: Inputs, collections: Sequence[str], trainable: bool) -> Any:
        return inputs[self]


class CategoricalColumn(Column):
    @property
    @abstractmethod
    def num_buckets(self) -> int:
        """The number of ids."""

    def ids_and_weights(self, inputs: Inputs) -> tuple[Any, Any]:
        """Two sparse tensors; the weights may be None."""
        return inputs[self], None


def sorted_columns(columns: Iterable[Column] | Column) -> list[Column]:
    if isinstance(columns, Mapping):
        raise ValueError("feature_columns must be a list of columns, not a dict")
    by_name: dict[str, Column] = {}
    for column in [columns] if isinstance(columns, Column) else columns:
        if not isinstance(column, Column):
            raise ValueError(f"Expected a feature column, got {column!r}")
        if column.name in by_name:
            raise ValueError(f"Two feature columns have the name {column.name!r}")
        by_name[column.name] = column
    if not by_name:
        raise ValueError("feature_columns must not be empty")
    return [by_name[name] for name in sorted(by_name)]


def check_key(key: str) -> None:
    if not isinstance(key, str):
        raise ValueError(f"A column's key must be a string, not {key!r}")


def check_positive(name: str, value: int | None) -> None:
    if value is None or value < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")
