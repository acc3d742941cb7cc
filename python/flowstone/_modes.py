"""The switches with which programs ask TensorFlow 2 for what flowstone always does."""

__all__ = [
    "disable_eager_execution",
    "disable_v2_behavior",
    "disable_v2_tensorshape",
]


def disable_v2_behavior() -> None:
    """Does nothing: flowstone always behaves as TensorFlow 1.x."""


def disable_eager_execution() -> None:
    """Does nothing: flowstone always builds graphs."""


def disable_v2_tensorshape() -> None:
    """Does nothing: a shape's items are always Dimensions."""
