"""The switches between graphs and eager execution. Flowstone always builds graphs."""

from flowstone._refusals import EAGER, refused

__all__ = [
    "GradientTape",
    "disable_eager_execution",
    "disable_v2_behavior",
    "disable_v2_tensorshape",
    "enable_eager_execution",
    "enable_v2_behavior",
    "executing_eagerly",
    "function",
]

GradientTape = refused("tf.GradientTape", EAGER)
enable_eager_execution = refused("tf.enable_eager_execution", EAGER)
enable_v2_behavior = refused("tf.enable_v2_behavior", EAGER)
function = refused("tf.function", EAGER)


def executing_eagerly() -> bool:
    return False


def disable_v2_behavior() -> None:
    """Does nothing: flowstone always behaves as TensorFlow 1.x."""


def disable_eager_execution() -> None:
    """Does nothing: flowstone always builds graphs."""


def disable_v2_tensorshape() -> None:
    """Does nothing: a shape's items are always Dimensions."""
