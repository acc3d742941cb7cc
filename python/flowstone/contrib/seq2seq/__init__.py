"""`tf.contrib.seq2seq`: decoders that run as loops, and attention."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.contrib.seq2seq._loss",
        "flowstone.contrib.seq2seq._decoder",
        "flowstone.contrib.seq2seq._helpers",
        "flowstone.contrib.seq2seq._attention",
        "flowstone.contrib.seq2seq._attention_wrapper",
        "flowstone.contrib.seq2seq._beam_search",
    ],
)
