"""The linear model and the deep network of the ready-made estimators."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import flowstone as tf
from flowstone.estimator._heads import Head
from flowstone.estimator._spec import EstimatorSpec, ModeKeys
from flowstone.feature_column._base import Column

_OPTIMIZERS = {
    "Adagrad": "AdagradOptimizer",
    "Adam": "AdamOptimizer",
    "Ftrl": "FtrlOptimizer",
    "RMSProp": "RMSPropOptimizer",
    "SGD": "GradientDescentOptimizer",
}


def _one_part(shape: Any, dtype: Any) -> list[int]:
    """TensorFlow's checkpoints of these models hold each variable as its own single slice."""
    return [1] * len(shape)


def _optimizer(given: Any, learning_rate: float) -> Any:
    if isinstance(given, str) and given in _OPTIMIZERS:
        return getattr(tf.train, _OPTIMIZERS[given])(learning_rate)
    optimizer = given() if callable(given) else given
    if not isinstance(optimizer, tf.train.Optimizer):
        raise ValueError(f"Expected an Optimizer or one of {list(_OPTIMIZERS)}, got {given!r}")
    return optimizer


def _summarize(values: Any, tag: str) -> None:
    tf.summary.scalar(f"{tag}/fraction_of_zero_values", tf.nn.zero_fraction(values))
    tf.summary.histogram(f"{tag}/activation", values)


@dataclass
class Linear:
    columns: Sequence[Column]
    optimizer: Any
    partitioner: Any
    sparse_combiner: str
    scope = "linear"

    def learning_rate(self, combined: bool) -> float:
        return 0.005 if combined else 0.2

    def logits(self, features: Mapping[str, Any], units: int, mode: str) -> Any:
        variables: dict[Any, Any] = {}
        logits = tf.feature_column.linear_model(
            features, self.columns, units, self.sparse_combiner, cols_to_vars=variables
        )
        bias = tf.concat(variables.pop("bias"), 0)
        if units == 1:
            tf.summary.scalar("bias", bias[0])
        else:
            tf.summary.histogram("bias", bias)
        weights = [tf.reshape(v, [-1]) for group in variables.values() for v in group]
        tf.summary.scalar("fraction_of_zero_weights", tf.nn.zero_fraction(tf.concat(weights, 0)))
        return logits


@dataclass
class Deep:
    columns: Sequence[Column]
    optimizer: Any
    input_partitioner: Any
    hidden_units: Iterable[int]
    activation: Callable[[Any], Any] | None
    dropout: float | None
    batch_norm: bool
    scope = "dnn"
    partitioner = None

    def learning_rate(self, combined: bool) -> float:
        return 0.001 if combined else 0.05

    def logits(self, features: Mapping[str, Any], units: int, mode: str) -> Any:
        training = mode == ModeKeys.TRAIN
        with tf.variable_scope(
            "input_from_feature_columns", partitioner=self.input_partitioner or _one_part
        ):
            net = tf.feature_column.input_layer(features, self.columns)
        for i, width in enumerate(self.hidden_units):
            name = f"hiddenlayer_{i}"
            net = tf.layers.dense(net, width, self.activation, name=name)
            if self.dropout is not None and training:
                net = tf.layers.dropout(net, self.dropout, training=True)
            if self.batch_norm:
                net = tf.layers.batch_normalization(
                    net, momentum=0.999, training=training, name=f"{name}/batchnorm_{i}"
                )
            _summarize(net, f"dnn/{name}")
        logits = tf.layers.dense(net, units, name="logits")
        _summarize(logits, "dnn/logits")
        return logits


def _logits(tower: Linear | Deep, features: Any, head: Head, mode: str) -> Any:
    if not isinstance(features, dict):
        raise ValueError(f"The features must be a dict of tensors, not {type(features).__name__}")
    return tower.logits(features, head.units, mode)


def single_model(head: Head, tower: Linear | Deep) -> Callable[..., EstimatorSpec]:
    def minimize(loss: Any) -> Any:
        optimizer = _optimizer(tower.optimizer, tower.learning_rate(combined=False))
        return optimizer.minimize(loss, tf.train.get_global_step())

    def model_fn(features: Any, labels: Any, mode: str) -> EstimatorSpec:
        # The optimizer's slots take this scope into their names.
        with tf.variable_scope(tower.scope, partitioner=tower.partitioner or _one_part):
            return head.spec(features, labels, mode, _logits(tower, features, head, mode), minimize)

    return model_fn


def combined_model(head: Head, deep: Deep, linear: Linear) -> Callable[..., EstimatorSpec]:
    """Adds the logits of those towers that have columns; each has its own optimizer."""
    towers: list[Linear | Deep] = [deep, linear]
    towers = [tower for tower in towers if tower.columns]
    if not towers:
        raise ValueError("linear_feature_columns and dnn_feature_columns are both empty")
    if deep.columns and not deep.hidden_units:
        raise ValueError("dnn_feature_columns needs dnn_hidden_units")

    def minimize(loss: Any) -> Any:
        prefix = tf.get_variable_scope().name
        steps = []
        for tower in towers:
            optimizer = _optimizer(tower.optimizer, tower.learning_rate(combined=True))
            variables = tf.trainable_variables(f"{prefix}/{tower.scope}/".lstrip("/"))
            steps.append(optimizer.minimize(loss, var_list=variables))
        with tf.control_dependencies(steps):
            return tf.assign_add(tf.train.get_global_step(), 1).op

    def model_fn(features: Any, labels: Any, mode: str) -> EstimatorSpec:
        logits = []
        for tower in towers:
            with tf.variable_scope(tower.scope, partitioner=tower.partitioner or _one_part):
                logits.append(_logits(tower, features, head, mode))
        return head.spec(features, labels, mode, tf.add_n(logits), minimize)

    return model_fn
