"""`tf.feature_column`: how named features become a model's input."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.feature_column._models",
        "flowstone.feature_column._dense",
        "flowstone.feature_column._categorical",
    ],
)
