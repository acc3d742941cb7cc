"""What a model function is asked for and what it returns."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Mapping
from typing import Any

import flowstone as tf
from flowstone.estimator.export import ExportOutput, PredictOutput
from flowstone.train._session_run_hook import checked_hooks

__all__ = ["EstimatorSpec", "ModeKeys"]


class ModeKeys:
    TRAIN = "train"
    EVAL = "eval"
    PREDICT = "infer"


def _check_node(value: Any, role: str, allow_operation: bool = True) -> None:
    kinds = (tf.Tensor, tf.Variable, *([tf.Operation] if allow_operation else []))
    if not isinstance(value, kinds):
        wanted = "an Operation or a Tensor" if allow_operation else "a Tensor"
        raise TypeError(f"{role} must be {wanted}, not {value!r}.")
    if value.graph is not tf.get_default_graph():
        raise ValueError(f"{role} is from another graph: build it inside model_fn or input_fn.")


def _scalar_loss(loss: Any) -> Any:
    _check_node(loss, "loss", allow_operation=False)
    if loss.shape.num_elements() not in (None, 1):
        raise ValueError(f"Loss must be scalar, given: {loss}")
    return loss if loss.shape.is_compatible_with([]) else tf.reshape(loss, [])


def _check_metrics(metrics: Any) -> None:
    if not isinstance(metrics, dict):
        raise TypeError(f"eval_metric_ops must be a dict, not {metrics!r}.")
    for key, pair in metrics.items():
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise TypeError(f"eval_metric_ops[{key!r}] must be (value, update_op), not {pair!r}.")
        for node in tf.nest.flatten(pair):
            _check_node(node, f"eval_metric_ops[{key!r}]")


def _with_default_output(outputs: Any, predictions: Any) -> dict[str, ExportOutput]:
    default = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
    if outputs is None:
        return {default: PredictOutput(predictions)}
    if not isinstance(outputs, dict) or not all(
        isinstance(output, ExportOutput) for output in outputs.values()
    ):
        raise TypeError(f"export_outputs must be a dict of ExportOutputs, not {outputs!r}.")
    if default in outputs or not outputs:
        return outputs
    if len(outputs) > 1:
        raise ValueError(f"One of several export_outputs must have the key '{default}'.")
    return {**outputs, default: next(iter(outputs.values()))}


class EstimatorSpec(
    namedtuple(
        "EstimatorSpec",
        "mode predictions loss train_op eval_metric_ops export_outputs training_chief_hooks "
        "training_hooks scaffold evaluation_hooks prediction_hooks",
    )
):
    """Training needs `loss` and `train_op`, evaluation `loss`, and prediction `predictions`."""

    def __new__(
        cls,
        mode: str,
        predictions: Any = None,
        loss: Any = None,
        train_op: Any = None,
        eval_metric_ops: Any = None,
        export_outputs: Any = None,
        training_chief_hooks: Any = None,
        training_hooks: Any = None,
        scaffold: Any = None,
        evaluation_hooks: Any = None,
        prediction_hooks: Any = None,
    ) -> EstimatorSpec:
        if train_op is not None:
            _check_node(train_op, "train_op")
        elif mode == ModeKeys.TRAIN:
            raise ValueError("Missing train_op.")
        if loss is not None:
            loss = _scalar_loss(loss)
        elif mode in (ModeKeys.TRAIN, ModeKeys.EVAL):
            raise ValueError("Missing loss.")
        if predictions is None and mode == ModeKeys.PREDICT:
            raise ValueError("Missing predictions.")
        predictions = {} if predictions is None else predictions
        for tensor in predictions.values() if isinstance(predictions, Mapping) else [predictions]:
            _check_node(tensor, "predictions", allow_operation=False)
        eval_metric_ops = {} if eval_metric_ops is None else eval_metric_ops
        _check_metrics(eval_metric_ops)
        if mode == ModeKeys.PREDICT:
            export_outputs = _with_default_output(export_outputs, predictions)
        if not isinstance(scaffold, tf.train.Scaffold | None):
            raise TypeError(f"scaffold must be a tf.train.Scaffold, not {scaffold!r}.")
        return super().__new__(
            cls,
            mode,
            predictions,
            loss,
            train_op,
            eval_metric_ops,
            export_outputs,
            checked_hooks(training_chief_hooks),
            checked_hooks(training_hooks),
            scaffold or tf.train.Scaffold(),
            checked_hooks(evaluation_hooks),
            checked_hooks(prediction_hooks),
        )
