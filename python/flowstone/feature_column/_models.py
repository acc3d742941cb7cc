"""What is built from a list of columns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import flowstone as tf
from flowstone._variables.partitioned import parts_of
from flowstone.feature_column._base import (
    CategoricalColumn,
    Column,
    DenseColumn,
    Inputs,
    sorted_columns,
)

__all__ = ["input_layer", "linear_model", "make_parse_example_spec"]


def _collections(given: Sequence[str] | None) -> list[str]:
    keys = [*(given or ()), tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.MODEL_VARIABLES]
    return list(dict.fromkeys(keys))


def _matrix(column: Column, inputs: Inputs, collections: list[str], trainable: bool) -> Any:
    if not isinstance(column, DenseColumn):
        raise ValueError(
            f"{column.name!r} is categorical: wrap it in an embedding_column or indicator_column"
        )
    values = column.dense(inputs, collections, trainable)
    return tf.reshape(values, [tf.shape(values)[0], column.variable_shape.num_elements()])


def _variables_in(scope: Any) -> Any:
    return [v for v in tf.global_variables() if v.name.startswith(f"{scope.name}/")]


def input_layer(
    features: Mapping[str, Any],
    feature_columns: Iterable[Column],
    weight_collections: Sequence[str] | None = None,
    trainable: bool = True,
    cols_to_vars: dict[Any, Any] | None = None,
    cols_to_output_tensors: dict[Any, Any] | None = None,
) -> Any:
    """A float32 matrix: the dense columns side by side, in the order of their names."""
    columns, inputs = sorted_columns(feature_columns), Inputs(features)
    parts = {}
    with tf.variable_scope(None, "input_layer", features.values()):
        for column in columns:
            with tf.variable_scope(None, column.scope_name) as scope:
                parts[column] = _matrix(column, inputs, _collections(weight_collections), trainable)
            if cols_to_vars is not None:
                cols_to_vars[column] = _variables_in(scope)
        if cols_to_output_tensors is not None:
            cols_to_output_tensors.update(parts)
        return tf.concat(list(parts.values()), 1)


def linear_model(
    features: Mapping[str, Any],
    feature_columns: Iterable[Column],
    units: int = 1,
    sparse_combiner: str = "sum",
    weight_collections: Sequence[str] | None = None,
    trainable: bool = True,
    cols_to_vars: dict[Any, Any] | None = None,
) -> Any:
    """A weighted sum of all columns plus a bias, of shape [batch, units]. Weights start at 0."""
    columns, inputs = sorted_columns(feature_columns), Inputs(features)
    collections = _collections(weight_collections)

    def variable(name: str, *shape: int) -> Any:
        return tf.get_variable(
            name,
            [*shape, units],
            tf.float32,
            tf.zeros_initializer(),
            trainable=trainable,
            collections=collections,
            use_resource=True,
        )

    def term(column: Column) -> Any:
        if isinstance(column, CategoricalColumn):
            ids, weights = map(_as_matrix, column.ids_and_weights(inputs))
            table = variable("weights", column.num_buckets)
            return tf.nn.safe_embedding_lookup_sparse(table, ids, weights, sparse_combiner)
        assert isinstance(column, DenseColumn)
        matrix = variable("weights", column.variable_shape.num_elements())
        return tf.matmul(_matrix(column, inputs, collections, trainable), matrix)

    terms = []
    variables: dict[Any, Any] = {}
    with tf.variable_scope(None, "linear_model"):
        for column in columns:
            with tf.variable_scope(None, column.scope_name) as scope:
                terms.append(term(column))
            variables[column] = _variables_in(scope)
        bias = variable("bias_weights")
        if cols_to_vars is not None:
            cols_to_vars.update(variables, bias=parts_of(bias))
        return tf.nn.bias_add(
            tf.add_n(terms, name="weighted_sum_no_bias"), bias, name="weighted_sum"
        )


def _as_matrix(sparse: Any) -> Any:
    if sparse is None or sparse.shape.ndims == 2:
        return sparse
    return tf.sparse_reshape(
        sparse, [sparse.dense_shape[0], tf.reduce_prod(sparse.dense_shape[1:])]
    )


def make_parse_example_spec(feature_columns: Iterable[Column]) -> dict[str, Any]:
    spec: dict[str, Any] = {}
    for column in feature_columns:
        if not isinstance(column, Column):
            raise ValueError(f"Expected a feature column, got {column!r}")
        for key, feature in column.parse_example_spec.items():
            if spec.setdefault(key, feature) != feature:
                raise ValueError(f"Columns read {key!r} both as {spec[key]} and as {feature}")
    return spec
