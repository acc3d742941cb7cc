"""Parsing serialised Examples and SequenceExamples."""

from collections.abc import Mapping
from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone.io._features import (
    FeatureSet,
    FixedLenFeature,
    FixedLenSequenceFeature,
    SparseFeature,
    VarLenFeature,
    node_name,
)

__all__ = [
    "parse_example",
    "parse_sequence_example",
    "parse_single_example",
    "parse_single_sequence_example",
]

_Features = Mapping[str, Any]


def _example_features(features: _Features) -> FeatureSet:
    if not features:
        raise ValueError(f"Missing: features was {features}")
    kinds = (FixedLenFeature, FixedLenSequenceFeature, SparseFeature, VarLenFeature)
    return FeatureSet(features, kinds)


def _parse_batch(
    serialized: Any, wanted: FeatureSet, names: Any, name: str | None
) -> dict[str, Any]:
    with tf.name_scope(name, "ParseExample", [serialized, names]):
        outputs = raw.ParseExample(
            serialized=serialized,
            names=[] if names is None else names,
            sparse_keys=list(wanted.sparse),
            dense_keys=list(wanted.dense),
            dense_defaults=wanted.defaults(),
            sparse_types=list(wanted.sparse.values()),
            dense_shapes=wanted.shapes(),
            name=name,
        )
        return wanted.results(outputs)


def parse_example(
    serialized: Any, features: _Features, name: str | None = None, example_names: Any = None
) -> dict[str, Any]:
    """A tensor or SparseTensor for each of `features`, from a vector of Examples."""
    wanted = _example_features(features)
    return wanted.assembled(_parse_batch(serialized, wanted, example_names, name))


def _only_row(key: str, batch: Any) -> Any:
    key = node_name(key)
    if not isinstance(batch, tf.SparseTensor):
        return tf.squeeze(batch, [0], name=f"Squeeze_{key}")
    indices = tf.slice(batch.indices, [0, 1], [-1, -1], name=f"Slice_Indices_{key}")
    shape = tf.slice(batch.dense_shape, [1], [-1], name=f"Squeeze_Shape_{key}")
    return tf.SparseTensor(indices, batch.values, shape)


def parse_single_example(
    serialized: Any, features: _Features, name: str | None = None, example_names: Any = None
) -> dict[str, Any]:
    """A tensor or SparseTensor for each of `features`, from one Example."""
    wanted = _example_features(features)
    with tf.name_scope(name, "ParseSingleExample", [serialized, example_names]):
        if example_names is None:
            outputs = raw.ParseSingleExample(
                serialized=tf.convert_to_tensor(serialized, name="serialized"),
                dense_defaults=wanted.defaults(),
                num_sparse=len(wanted.sparse),
                sparse_keys=list(wanted.sparse),
                dense_keys=list(wanted.dense),
                sparse_types=list(wanted.sparse.values()),
                dense_shapes=wanted.shapes(),
                name=name,
            )
            parsed = wanted.results(outputs)
        else:
            batch = tf.expand_dims(tf.convert_to_tensor(serialized), 0)
            names = tf.expand_dims(tf.convert_to_tensor(example_names), 0)
            rows = _parse_batch(batch, wanted, names, name)
            parsed = {key: _only_row(key, rows[key]) for key in [*wanted.dense, *wanted.sparse]}
    return wanted.assembled(parsed)


def _sequence_features(
    context_features: _Features | None, sequence_features: _Features | None
) -> tuple[FeatureSet, FeatureSet, dict[str, Any]]:
    """The two sets, and the arguments that both sequence ops take for them."""
    if not context_features and not sequence_features:
        raise ValueError("Missing features")
    context = FeatureSet(context_features, (FixedLenFeature, VarLenFeature))
    lists = FeatureSet(sequence_features, (FixedLenSequenceFeature, VarLenFeature), are_lists=True)
    optional = [key for key, feature in lists.dense.items() if feature.allow_missing]
    arguments = {
        "feature_list_dense_missing_assumed_empty": optional,
        "feature_list_dense_types": [feature.dtype for feature in lists.dense.values()],
    }
    for prefix, wanted in (("context", context), ("feature_list", lists)):
        arguments[f"{prefix}_sparse_keys"] = list(wanted.sparse)
        arguments[f"{prefix}_sparse_types"] = list(wanted.sparse.values())
        arguments[f"{prefix}_dense_keys"] = list(wanted.dense)
        arguments[f"{prefix}_dense_shapes"] = wanted.shapes()
    return context, lists, arguments


def parse_single_sequence_example(
    serialized: Any,
    context_features: _Features | None = None,
    sequence_features: _Features | None = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The context and the feature lists of one SequenceExample."""
    context, lists, arguments = _sequence_features(context_features, sequence_features)
    with tf.name_scope(name, "ParseSingleSequenceExample", [serialized]):
        outputs = raw.ParseSingleSequenceExample(
            context_dense_defaults=context.defaults(),
            serialized=tf.convert_to_tensor(serialized, name="serialized"),
            debug_name="" if example_name is None else example_name,
            name=name,
            **arguments,
        )
        return context.results(outputs[:4]), lists.results(outputs[4:])


def parse_sequence_example(
    serialized: Any,
    context_features: _Features | None = None,
    sequence_features: _Features | None = None,
    example_names: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """The contexts, the padded feature lists and the dense lists' lengths of a batch."""
    context, lists, arguments = _sequence_features(context_features, sequence_features)
    with tf.name_scope(name, "ParseSequenceExample", [serialized]):
        outputs = raw.ParseSequenceExample(
            serialized=serialized,
            debug_name=[] if example_names is None else example_names,
            context_dense_defaults=context.defaults(reshape=False),
            Ncontext_sparse=len(context.sparse),
            Ncontext_dense=len(context.dense),
            Nfeature_list_sparse=len(lists.sparse),
            Nfeature_list_dense=len(lists.dense),
            name=name,
            **arguments,
        )
        lengths = dict(zip(lists.dense, outputs[8], strict=True))
        return context.results(outputs[:4]), lists.results(outputs[4:8]), lengths
