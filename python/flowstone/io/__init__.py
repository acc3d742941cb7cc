"""`tf.io`."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.io._records",
        "flowstone.io._features",
        "flowstone.io._examples",
        "flowstone.io._bytes",
        "flowstone.io._sparse",
        "flowstone.image._codecs",
    ],
    submodules=["gfile"],
    unlisted={
        "PaddingFIFOQueue": "flowstone.PaddingFIFOQueue",
        "QueueBase": "flowstone.QueueBase",
        "RandomShuffleQueue": "flowstone.RandomShuffleQueue",
        "match_filenames_once": "flowstone.train.match_filenames_once",
        "write_graph": "flowstone.train.write_graph",
    },
)
