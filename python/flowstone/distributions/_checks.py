"""What `validate_args` adds to a graph, and other checks of parameters."""

from typing import Any

import flowstone as tf
from flowstone._framework.convert import TensorLike


def assertion(holds: TensorLike, message: str, *shown: TensorLike) -> Any:
    """An op that fails unless every element of `holds` is true."""
    return tf.Assert(tf.reduce_all(holds), [message, *shown], summarize=10)


def checked(value: TensorLike, holds: TensorLike, message: str) -> Any:
    """`value`, once every element of `holds` has proved true."""
    with tf.control_dependencies([assertion(holds, message, value)]):
        return tf.identity(value)


def positive(value: TensorLike, name: str) -> Any:
    value = tf.convert_to_tensor(value, name=name)
    return checked(value, value > 0, f"{name} must be positive, got")


def after_positive(validate: bool, **parameters: TensorLike) -> Any:
    """A scope whose ops, if `validate`, run only once the parameters have proved positive."""
    checks = [positive(value, name) for name, value in parameters.items() if validate]
    return tf.control_dependencies(checks)


def common_float_type(*parameters: Any) -> Any:
    types = {parameter.dtype.base_dtype for parameter in parameters}
    if len(types) > 1 or not parameters[0].dtype.is_floating:
        names = " and ".join(parameter.dtype.name for parameter in parameters)
        raise ValueError(f"The parameters must have one floating type, got {names}")
    return types.pop()
