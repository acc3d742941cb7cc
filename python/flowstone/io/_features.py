"""Descriptions of the features to parse, and their form as arguments of the ops."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import flowstone as tf

__all__ = ["FixedLenFeature", "FixedLenSequenceFeature", "SparseFeature", "VarLenFeature"]


class FixedLenFeature(NamedTuple):
    """A dense tensor of one shape. Without a default, every example must have it."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of steps of one shape; a batch is padded with `default_value`."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, as a SparseTensor."""

    dtype: Any


class SparseFeature(NamedTuple):
    """A SparseTensor whose indices and values are stored under separate keys."""

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False


def node_name(key: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.\-/]", "_", key)


def _index_keys(feature: SparseFeature) -> list[str]:
    return [feature.index_key] if isinstance(feature.index_key, str) else list(feature.index_key)


class FeatureSet:
    """Features, divided into sparse and dense ones. With `are_lists`, those of FeatureLists."""

    def __init__(
        self, features: Mapping[str, Any] | None, kinds: tuple[type, ...], are_lists: bool = False
    ) -> None:
        self.features = features or {}
        self.are_lists = are_lists
        self.sparse: dict[str, Any] = {}
        self.dense: dict[str, Any] = {}
        for key, feature in sorted(self.features.items()):
            if not isinstance(feature, kinds):
                raise ValueError(f"Invalid feature {key}:{feature}: it cannot be parsed here")
            self._add(key, feature)
        if both := sorted(self.sparse.keys() & self.dense.keys()):
            raise ValueError(f"Dense and sparse keys must not intersect, but both have {both}")

    def _add(self, key: str, feature: Any) -> None:
        if feature.dtype is None:
            raise ValueError(f"Missing type for feature {key}")
        if isinstance(feature, VarLenFeature):
            self._add_sparse(key, feature.dtype)
        elif isinstance(feature, SparseFeature):
            if not (feature.index_key and feature.value_key and feature.size):
                raise ValueError(f"Missing index_key, value_key or size for feature {key}")
            for index_key in sorted(_index_keys(feature)):
                self._add_sparse(index_key, tf.int64)
            self._add_sparse(feature.value_key, feature.dtype)
        elif not tf.TensorShape(feature.shape).is_fully_defined():
            raise ValueError(f"The shape of feature {key} must be fully known: {feature.shape}")
        else:
            self.dense[key] = feature
            if not isinstance(feature, FixedLenSequenceFeature):
                return
            if self.are_lists and feature.default_value is not None:
                raise ValueError(f"Feature list {key} cannot have a default value")
            if not self.are_lists and not feature.allow_missing:
                raise ValueError(f"FixedLenSequenceFeature {key} needs allow_missing=True here")

    def _add_sparse(self, key: str, dtype: Any) -> None:
        if self.sparse.setdefault(key, dtype) != dtype:
            raise ValueError(f"Conflicting types {self.sparse[key]} and {dtype} for feature {key}")

    def shapes(self) -> list[Any]:
        def shape_of(feature: Any) -> Any:
            is_padded = isinstance(feature, FixedLenSequenceFeature) and not self.are_lists
            return tf.TensorShape([None] * is_padded).concatenate(feature.shape)

        return [shape_of(feature) for feature in self.dense.values()]

    def defaults(self, reshape: bool = True) -> list[Any]:
        """One tensor for each dense feature; an empty one where the feature is required."""
        return [_default(key, feature, reshape) for key, feature in self.dense.items()]

    def results(self, outputs: Sequence[Any]) -> dict[str, Any]:
        """Names an op's lists of indices, values, shapes and dense tensors."""
        *sparse, dense = outputs
        tensors = [tf.SparseTensor(*parts) for parts in zip(*sparse, strict=True)]
        return dict(zip([*self.sparse, *self.dense], [*tensors, *dense], strict=True))

    def assembled(self, parsed: Mapping[str, Any]) -> dict[str, Any]:
        """`parsed` with each SparseFeature in place of its parts."""
        result = {key: tensor for key, tensor in parsed.items() if key in self.features}
        for key, feature in sorted(self.features.items()):
            if isinstance(feature, SparseFeature):
                is_one = isinstance(feature.index_key, str)
                ids = [parsed[index_key] for index_key in _index_keys(feature)]
                result[key] = tf.sparse_merge(
                    ids[0] if is_one else ids,
                    parsed[feature.value_key],
                    feature.size,
                    already_sorted=feature.already_sorted,
                )
        return result


def _default(key: str, feature: Any, reshape: bool) -> Any:
    value, dtype = feature.default_value, feature.dtype
    if isinstance(feature, FixedLenSequenceFeature):
        if value is None:
            return tf.convert_to_tensor("" if dtype == tf.string else 0, dtype)
        return tf.reshape(tf.convert_to_tensor(value, dtype, f"padding_{node_name(key)}"), [])
    if value is None:
        return tf.constant([], dtype)
    if isinstance(value, tf.Tensor):
        return value
    tensor = tf.convert_to_tensor(value, dtype, f"key_{node_name(key)}")
    return tf.reshape(tensor, tf.TensorShape(feature.shape)) if reshape else tensor
