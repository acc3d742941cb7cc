"""The ready-made estimators: a linear model, a deep network, or the sum of both."""

from collections.abc import Iterable, Sequence
from typing import Any

import flowstone as tf
from flowstone.estimator._estimator import Estimator
from flowstone.estimator._heads import ClassificationHead, RegressionHead
from flowstone.estimator._towers import Deep, Linear, combined_model, single_model
from flowstone.feature_column._base import Column
from flowstone.losses import Reduction

__all__ = [
    "DNNClassifier",
    "DNNLinearCombinedClassifier",
    "DNNLinearCombinedRegressor",
    "DNNRegressor",
    "LinearClassifier",
    "LinearRegressor",
]


class LinearClassifier(Estimator):
    def __init__(
        self,
        feature_columns: Iterable[Column],
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: Any = "Ftrl",
        config: Any = None,
        partitioner: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        sparse_combiner: str = "sum",
    ) -> None:
        head = ClassificationHead(n_classes, weight_column, label_vocabulary, loss_reduction)
        linear = Linear(list(feature_columns), optimizer, partitioner, sparse_combiner)
        super().__init__(
            single_model(head, linear), model_dir, config, warm_start_from=warm_start_from
        )


class LinearRegressor(Estimator):
    def __init__(
        self,
        feature_columns: Iterable[Column],
        model_dir: Any = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Ftrl",
        config: Any = None,
        partitioner: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        sparse_combiner: str = "sum",
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        linear = Linear(list(feature_columns), optimizer, partitioner, sparse_combiner)
        super().__init__(
            single_model(head, linear), model_dir, config, warm_start_from=warm_start_from
        )


class DNNClassifier(Estimator):
    def __init__(
        self,
        hidden_units: Iterable[int],
        feature_columns: Iterable[Column],
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: Any = "Adagrad",
        activation_fn: Any = tf.nn.relu,
        dropout: float | None = None,
        input_layer_partitioner: Any = None,
        config: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
    ) -> None:
        head = ClassificationHead(n_classes, weight_column, label_vocabulary, loss_reduction)
        deep = Deep(
            list(feature_columns),
            optimizer,
            input_layer_partitioner,
            list(hidden_units),
            activation_fn,
            dropout,
            batch_norm,
        )
        super().__init__(
            single_model(head, deep), model_dir, config, warm_start_from=warm_start_from
        )


class DNNRegressor(Estimator):
    def __init__(
        self,
        hidden_units: Iterable[int],
        feature_columns: Iterable[Column],
        model_dir: Any = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Adagrad",
        activation_fn: Any = tf.nn.relu,
        dropout: float | None = None,
        input_layer_partitioner: Any = None,
        config: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        deep = Deep(
            list(feature_columns),
            optimizer,
            input_layer_partitioner,
            list(hidden_units),
            activation_fn,
            dropout,
            batch_norm,
        )
        super().__init__(
            single_model(head, deep), model_dir, config, warm_start_from=warm_start_from
        )


class DNNLinearCombinedClassifier(Estimator):
    def __init__(
        self,
        model_dir: Any = None,
        linear_feature_columns: Iterable[Column] | None = None,
        linear_optimizer: Any = "Ftrl",
        dnn_feature_columns: Iterable[Column] | None = None,
        dnn_optimizer: Any = "Adagrad",
        dnn_hidden_units: Iterable[int] | None = None,
        dnn_activation_fn: Any = tf.nn.relu,
        dnn_dropout: float | None = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        input_layer_partitioner: Any = None,
        config: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = ClassificationHead(n_classes, weight_column, label_vocabulary, loss_reduction)
        deep = Deep(
            list(dnn_feature_columns or ()),
            dnn_optimizer,
            input_layer_partitioner,
            list(dnn_hidden_units or ()),
            dnn_activation_fn,
            dnn_dropout,
            batch_norm,
        )
        linear = Linear(
            list(linear_feature_columns or ()),
            linear_optimizer,
            input_layer_partitioner,
            linear_sparse_combiner,
        )
        super().__init__(
            combined_model(head, deep, linear), model_dir, config, warm_start_from=warm_start_from
        )


class DNNLinearCombinedRegressor(Estimator):
    def __init__(
        self,
        model_dir: Any = None,
        linear_feature_columns: Iterable[Column] | None = None,
        linear_optimizer: Any = "Ftrl",
        dnn_feature_columns: Iterable[Column] | None = None,
        dnn_optimizer: Any = "Adagrad",
        dnn_hidden_units: Iterable[int] | None = None,
        dnn_activation_fn: Any = tf.nn.relu,
        dnn_dropout: float | None = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        input_layer_partitioner: Any = None,
        config: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        deep = Deep(
            list(dnn_feature_columns or ()),
            dnn_optimizer,
            input_layer_partitioner,
            list(dnn_hidden_units or ()),
            dnn_activation_fn,
            dnn_dropout,
            batch_norm,
        )
        linear = Linear(
            list(linear_feature_columns or ()),
            linear_optimizer,
            input_layer_partitioner,
            linear_sparse_combiner,
        )
        super().__init__(
            combined_model(head, deep, linear), model_dir, config, warm_start_from=warm_start_from
        )
