"""`tf.contrib`: the parts that programs use most."""

from flowstone import _module_paths  # noqa: F401  # makes contrib.*.python importable
from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    submodules=[
        "cluster_resolver",
        "crf",
        "data",
        "framework",
        "layers",
        "slim",
        "eager",
        "keras",
        "legacy_seq2seq",
        "rnn",
        "seq2seq",
        "distributions",
        "factorization",
        "learn",
        "lookup",
        "losses",
        "metrics",
        "opt",
        "tensorboard",
        "tpu",
        "training",
        "util",
    ],
)
