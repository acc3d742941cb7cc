"""Building and checking signatures."""

from collections.abc import Mapping
from typing import Any

import flowstone as tf
from flowstone import _messages
from flowstone.saved_model import signature_constants as names
from flowstone.saved_model.utils import build_tensor_info

__all__ = [
    "build_signature_def",
    "classification_signature_def",
    "is_valid_signature",
    "predict_signature_def",
    "regression_signature_def",
]


def build_signature_def(
    inputs: Mapping[str, Any] | None = None,
    outputs: Mapping[str, Any] | None = None,
    method_name: str | None = None,
) -> Any:
    """`inputs` and `outputs` hold TensorInfo messages."""
    return _messages.SignatureDef(inputs=inputs, outputs=outputs, method_name=method_name)


def _signature(inputs: Mapping[str, Any], outputs: Mapping[str, Any], method_name: str) -> Any:
    return build_signature_def(
        {key: build_tensor_info(tensor) for key, tensor in inputs.items()},
        {key: build_tensor_info(tensor) for key, tensor in outputs.items()},
        method_name,
    )


def _checked(tensor: Any, dtype: Any, role: str) -> Any:
    if getattr(tensor, "dtype", None) != dtype:
        raise ValueError(f"{role} must be a {dtype.name} Tensor, not {tensor!r}.")
    return tensor


def predict_signature_def(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
    if not inputs or not outputs:
        raise ValueError("A prediction needs at least one input and one output.")
    return _signature(inputs, outputs, names.PREDICT_METHOD_NAME)


def regression_signature_def(examples: Any, predictions: Any) -> Any:
    return _signature(
        {names.REGRESS_INPUTS: _checked(examples, tf.string, "Regression examples")},
        {names.REGRESS_OUTPUTS: _checked(predictions, tf.float32, "Regression predictions")},
        names.REGRESS_METHOD_NAME,
    )


def classification_signature_def(examples: Any, classes: Any, scores: Any) -> Any:
    inputs = {names.CLASSIFY_INPUTS: _checked(examples, tf.string, "Classification examples")}
    outputs = {}
    if classes is not None:
        outputs[names.CLASSIFY_OUTPUT_CLASSES] = _checked(classes, tf.string, "The classes")
    if scores is not None:
        outputs[names.CLASSIFY_OUTPUT_SCORES] = _checked(scores, tf.float32, "The scores")
    if not outputs:
        raise ValueError("A classification needs classes, scores or both.")
    return _signature(inputs, outputs, names.CLASSIFY_METHOD_NAME)


def is_valid_signature(signature_def: Any) -> bool:
    """Whether it is a prediction, a regression or a classification that can be served."""
    if signature_def is None:
        return False
    inputs = {key: info.dtype for key, info in signature_def.inputs.items()}
    outputs = {key: info.dtype for key, info in signature_def.outputs.items()}
    text, number = tf.string.as_datatype_enum, tf.float32.as_datatype_enum
    if signature_def.method_name == names.PREDICT_METHOD_NAME:
        return bool(inputs and outputs)
    if signature_def.method_name == names.REGRESS_METHOD_NAME:
        return inputs == {names.REGRESS_INPUTS: text} and outputs == {names.REGRESS_OUTPUTS: number}
    allowed = {names.CLASSIFY_OUTPUT_CLASSES: text, names.CLASSIFY_OUTPUT_SCORES: number}
    return (
        signature_def.method_name == names.CLASSIFY_METHOD_NAME
        and inputs == {names.CLASSIFY_INPUTS: text}
        and bool(outputs)
        and outputs.items() <= allowed.items()
    )
