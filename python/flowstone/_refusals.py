"""Stand-ins for what flowstone refuses.

Programs import and subclass names that a given run never uses, so only a call fails.
"""

from typing import Any, NoReturn

EAGER = "flowstone has no eager execution. Build a graph, and use tf.gradients and a Session"
KERAS = "flowstone has no Keras models. Use tf.layers, tf.losses and tf.train"
DEBUGGER = "flowstone has no interactive debugger. Use tf.Print and tf.check_numerics"


class Refused(type):
    _refusal: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(cls._refusal)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls


def refused(name: str, reason: str) -> Any:
    """A class for `name`, as in "tf.GradientTape", whose calls raise NotImplementedError."""
    return Refused(name.rpartition(".")[2], (), {"_refusal": f"{name} is refused: {reason}."})
