"""`tf.contrib.legacy_seq2seq`: encoders and decoders unrolled over lists of steps."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.contrib.legacy_seq2seq._losses",
        "flowstone.contrib.legacy_seq2seq._decoders",
        "flowstone.contrib.legacy_seq2seq._models",
    ],
)
