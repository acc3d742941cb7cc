"""Heads turn logits into the predictions, loss and metrics of a ready-made estimator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import flowstone as tf
from flowstone.estimator import export
from flowstone.estimator._spec import EstimatorSpec, ModeKeys
from flowstone.feature_column._base import Inputs
from flowstone.feature_column._dense import NumericColumn
from flowstone.lookup._vocabularies import index_table_from_tensor

Tensors = dict[str, Any]


def _as_rows(x: Any, logits: Any, width: int, what: str) -> Any:
    """In the shape [batch, width]; a vector will do for a width of 1."""
    if x is None or isinstance(x, tf.SparseTensor | dict):
        raise ValueError(f"The {what} must be one dense tensor, not {x!r}")
    x = tf.convert_to_tensor(x)
    if x.shape.ndims == 1:
        x = tf.expand_dims(x, -1)
    if not x.shape.is_compatible_with([None, width]):
        raise ValueError(f"The {what} must have the shape [batch, {width}], not {x.shape}")
    return tf.reshape(x, [tf.shape(logits)[0], width], name=what)


def _checked(x: Any, condition: Any, message: str) -> Any:
    with tf.control_dependencies([tf.Assert(tf.reduce_all(condition), [message, x])]):
        return tf.identity(x)


class Head(ABC):
    def __init__(self, units: int, weight_column: Any, loss_reduction: str) -> None:
        tf.losses.Reduction.validate(loss_reduction)
        if loss_reduction == tf.losses.Reduction.NONE:
            raise ValueError("loss_reduction must give a scalar, so it cannot be NONE")
        if not isinstance(weight_column, str | NumericColumn | None):
            raise TypeError(f"weight_column must be a key or a numeric column: {weight_column!r}")
        self.units = units
        self._weight_column = weight_column
        self._reduction = loss_reduction

    def spec(
        self,
        features: Mapping[str, Any],
        labels: Any,
        mode: str,
        logits: Any,
        minimize: Callable[[Any], Any],
    ) -> EstimatorSpec:
        with tf.name_scope("head"):
            with tf.name_scope("predictions"):
                predictions = self._predictions(logits)
            if mode == ModeKeys.PREDICT:
                outputs = self._outputs(predictions)
                outputs["serving_default"] = next(iter(outputs.values()))
                outputs["predict"] = export.PredictOutput(predictions)
                return EstimatorSpec(mode, predictions, export_outputs=outputs)
            labels, losses = self._losses(labels, logits)
            weights = self._weights(features, logits)
            loss = tf.losses.compute_weighted_loss(losses, weights, reduction=self._reduction)
            if mode == ModeKeys.EVAL:
                metrics = self._metrics(labels, predictions, weights)
                metrics["average_loss"] = tf.metrics.mean(losses, weights)
                return EstimatorSpec(mode, predictions, loss, eval_metric_ops=metrics)
            train_op = tf.group(minimize(loss), *tf.get_collection(tf.GraphKeys.UPDATE_OPS))
        with tf.name_scope(""):
            tf.summary.scalar("loss", loss)
            if self._reduction == tf.losses.Reduction.SUM:
                tf.summary.scalar(
                    "average_loss", loss / tf.reduce_sum(weights * tf.ones_like(losses))
                )
        return EstimatorSpec(mode, predictions, loss, train_op)

    def _weights(self, features: Mapping[str, Any], logits: Any) -> Any:
        column = self._weight_column
        if column is None:
            return 1.0
        if isinstance(column, str):
            column = tf.feature_column.numeric_column(column)
        return tf.reshape(Inputs(features)[column], [tf.shape(logits)[0], -1], name="weights")

    @abstractmethod
    def _predictions(self, logits: Any) -> Tensors: ...

    @abstractmethod
    def _outputs(self, predictions: Tensors) -> Tensors:
        """What is exported; the first is served by default."""

    @abstractmethod
    def _losses(self, labels: Any, logits: Any) -> tuple[Any, Any]:
        """The labels as numbers, and a matrix of losses."""

    @abstractmethod
    def _metrics(self, labels: Any, predictions: Tensors, weights: Any) -> Tensors: ...


class RegressionHead(Head):
    def __init__(self, label_dimension: int, weight_column: Any, loss_reduction: str) -> None:
        if label_dimension < 1:
            raise ValueError(f"label_dimension must be at least 1, not {label_dimension}")
        super().__init__(label_dimension, weight_column, loss_reduction)

    def _predictions(self, logits: Any) -> Tensors:
        return {"predictions": logits}

    def _outputs(self, predictions: Tensors) -> Tensors:
        return {"regression": export.RegressionOutput(predictions["predictions"])}

    def _losses(self, labels: Any, logits: Any) -> tuple[Any, Any]:
        labels = tf.cast(_as_rows(labels, logits, self.units, "labels"), tf.float32)
        return labels, tf.squared_difference(logits, labels)

    def _metrics(self, labels: Any, predictions: Tensors, weights: Any) -> Tensors:
        return {
            "label/mean": tf.metrics.mean(labels, weights),
            "prediction/mean": tf.metrics.mean(predictions["predictions"], weights),
        }


class ClassificationHead(Head):
    """Two classes share one logit."""

    def __init__(
        self,
        n_classes: int,
        weight_column: Any,
        label_vocabulary: Sequence[str] | None,
        loss_reduction: str,
    ) -> None:
        if n_classes is None or n_classes < 2:
            raise ValueError(f"n_classes must be at least 2, not {n_classes}")
        if not isinstance(label_vocabulary, list | tuple | None):
            raise ValueError(f"label_vocabulary must be a list, not {label_vocabulary!r}")
        if label_vocabulary and len(label_vocabulary) != n_classes:
            raise ValueError(f"label_vocabulary must name {n_classes} classes: {label_vocabulary}")
        self._binary = n_classes == 2
        self._vocabulary = label_vocabulary
        self._names = list(label_vocabulary or map(str, range(n_classes)))
        super().__init__(1 if self._binary else n_classes, weight_column, loss_reduction)

    def _predictions(self, logits: Any) -> Tensors:
        scores = tf.concat([tf.zeros_like(logits), logits], -1) if self._binary else logits
        ids = tf.expand_dims(tf.argmax(scores, -1), -1)
        each_example = [tf.shape(logits)[0], 1]
        return {
            "logits": logits,
            **({"logistic": tf.sigmoid(logits, name="logistic")} if self._binary else {}),
            "probabilities": tf.nn.softmax(scores, name="probabilities"),
            "class_ids": ids,
            "classes": tf.gather(self._names, ids, name="str_classes"),
            "all_class_ids": tf.tile([list(range(len(self._names)))], each_example),
            "all_classes": tf.tile([self._names], each_example),
        }

    def _outputs(self, predictions: Tensors) -> Tensors:
        scores, classes = predictions["probabilities"], predictions["all_classes"]
        outputs: Tensors = {"classification": export.ClassificationOutput(scores, classes)}
        if self._binary:
            outputs["regression"] = export.RegressionOutput(predictions["logistic"])
        return outputs

    def _losses(self, labels: Any, logits: Any) -> tuple[Any, Any]:
        labels = _as_rows(labels, logits, 1, "labels")
        if bool(self._vocabulary) != (labels.dtype == tf.string):
            raise ValueError(
                f"String labels need a label_vocabulary, and others must have none: {labels}"
            )
        if self._vocabulary:
            labels = index_table_from_tensor(self._names).lookup(labels)
        if self._binary:
            labels = tf.cast(labels, tf.float32)
        elif not labels.dtype.is_integer:
            raise ValueError(f"Labels must be integers, not {labels.dtype.name}")
        last = len(self._names) - 1
        message = f"Labels must be in [0, {last}], or in the label_vocabulary if there is one"
        labels = _checked(labels, (labels >= 0) & (labels <= last), message)
        if self._binary:
            return labels, tf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
            labels=tf.squeeze(tf.cast(labels, tf.int64), [1]), logits=logits
        )
        return labels, tf.expand_dims(losses, -1)

    def _metrics(self, labels: Any, predictions: Tensors, weights: Any) -> Tensors:
        ids = predictions["class_ids"]
        metrics = {"accuracy": tf.metrics.accuracy(labels, ids, weights)}
        if not self._binary:
            return metrics
        chances, positive = predictions["logistic"], tf.metrics.mean(labels, weights)
        return metrics | {
            "precision": tf.metrics.precision(labels, ids, weights),
            "recall": tf.metrics.recall(labels, ids, weights),
            "prediction/mean": tf.metrics.mean(chances, weights),
            "label/mean": positive,
            "accuracy_baseline": tuple(tf.maximum(share, 1 - share) for share in positive),
            "auc": tf.metrics.auc(labels, chances, weights),
            "auc_precision_recall": tf.metrics.auc(labels, chances, weights, curve="PR"),
        }
