"""`tf.estimator.export`: the inputs and outputs of a served model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import flowstone as tf
from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(__name__)


def _named(tensors: Any, default_key: str, role: str) -> dict[Any, Any]:
    named = tensors if isinstance(tensors, dict) else {default_key: tensors}
    for key, tensor in named.items():
        if not isinstance(tensor, tf.Tensor | tf.SparseTensor | tf.Variable):
            raise ValueError(f"{role} {key!r} must be a Tensor, not {tensor!r}.")
    return named


def _only_examples(receiver_tensors: Mapping[str, Any]) -> Any:
    if len(receiver_tensors) != 1:
        raise ValueError(f"The input must be one string Tensor, not {receiver_tensors}.")
    return next(iter(receiver_tensors.values()))


class ExportOutput:
    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> Any:
        """Raises ValueError if this kind of output cannot be served from such inputs."""
        raise NotImplementedError(f"{type(self).__name__} does not define as_signature_def.")


class PredictOutput(ExportOutput):
    def __init__(self, outputs: Any) -> None:
        self.outputs = {
            "/".join(key) if isinstance(key, tuple) else key: tensor
            for key, tensor in _named(outputs, "output", "The output").items()
        }

    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> Any:
        return tf.saved_model.predict_signature_def(receiver_tensors, self.outputs)


class RegressionOutput(ExportOutput):
    def __init__(self, value: Any) -> None:
        if not (isinstance(value, tf.Tensor) and value.dtype.is_floating):
            raise ValueError(f"A regression's value must be a float Tensor, not {value!r}.")
        self.value = value

    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> Any:
        return tf.saved_model.regression_signature_def(_only_examples(receiver_tensors), self.value)


class ClassificationOutput(ExportOutput):
    def __init__(self, scores: Any = None, classes: Any = None) -> None:
        if scores is None and classes is None:
            raise ValueError("A classification needs classes, scores or both.")
        if scores is not None and not (isinstance(scores, tf.Tensor) and scores.dtype.is_floating):
            raise ValueError(f"The scores must be a float Tensor, not {scores!r}.")
        if classes is not None and getattr(classes, "dtype", None) != tf.string:
            raise ValueError(f"The classes must be a string Tensor, not {classes!r}.")
        self.scores, self.classes = scores, classes

    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> Any:
        examples = _only_examples(receiver_tensors)
        return tf.saved_model.classification_signature_def(examples, self.classes, self.scores)


class ServingInputReceiver:
    """The tensors that a client feeds, and the features that the model gets from them."""

    def __init__(
        self, features: Any, receiver_tensors: Any, receiver_tensors_alternatives: Any = None
    ) -> None:
        self.features: Any = _named(features, "feature", "The feature")
        self.receiver_tensors = _named(receiver_tensors, "input", "The receiver")
        self.receiver_tensors_alternatives = receiver_tensors_alternatives and {
            name: _named(tensors, "input", "The receiver")
            for name, tensors in receiver_tensors_alternatives.items()
        }


class TensorServingInputReceiver(ServingInputReceiver):
    """For a model whose features are one tensor and not a dict."""

    def __init__(
        self, features: Any, receiver_tensors: Any, receiver_tensors_alternatives: Any = None
    ) -> None:
        super().__init__({"feature": features}, receiver_tensors, receiver_tensors_alternatives)
        self.features = features


def build_parsing_serving_input_receiver_fn(
    feature_spec: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """Serves a batch of serialized `Example`s."""

    def receive() -> ServingInputReceiver:
        examples = tf.placeholder(tf.string, [default_batch_size], name="input_example_tensor")
        features = tf.parse_example(examples, feature_spec)
        return ServingInputReceiver(features, {"examples": examples})

    return receive


def build_raw_serving_input_receiver_fn(
    features: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """Serves tensors like these, with the batch dimension replaced."""

    def receive() -> ServingInputReceiver:
        fed = {
            key: tf.placeholder(
                like.dtype,
                tf.TensorShape([default_batch_size]).concatenate(like.shape[1:]),
                name=like.op.name,
            )
            for key, like in features.items()
        }
        return ServingInputReceiver(fed, dict(fed))

    return receive
