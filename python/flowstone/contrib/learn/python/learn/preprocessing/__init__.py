"""From words to ids."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.contrib.learn.python.learn.preprocessing.text",
        "flowstone.contrib.learn.python.learn.preprocessing.categorical_vocabulary",
    ],
    submodules=["text", "categorical_vocabulary"],
)
