"""`tf.distributions`: batches of probability distributions."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.distributions._base",
        "flowstone.distributions._divergence",
        "flowstone.distributions._normal",
        "flowstone.distributions._discrete",
        "flowstone.distributions._uniform",
        "flowstone.distributions._laplace",
        "flowstone.distributions._gamma",
    ],
)
