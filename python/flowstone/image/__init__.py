"""`tf.image`: operations on images."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.image._resize",
        "flowstone.image._codecs",
        "flowstone.image._colors",
        "flowstone.image._crops",
        "flowstone.image._flips",
        "flowstone.image._boxes",
        "flowstone.image._measures",
        "flowstone.image._patches",
    ],
    unlisted={"random_crop": "flowstone.random_crop"},
)
