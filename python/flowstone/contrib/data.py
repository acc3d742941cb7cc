"""`tf.contrib.data`: the earlier home of `tf.data` and `tf.data.experimental`."""

from typing import Any

from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone.data._transformations import Transformation as _Transformation

AUTOTUNE = -1


def batch_and_drop_remainder(batch_size: Any) -> _Transformation:
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(
    batch_size: Any, padded_shapes: Any, padding_values: Any = None
) -> _Transformation:
    return lambda dataset: dataset.padded_batch(batch_size, padded_shapes, padding_values, True)


__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        "flowstone.data._transformations",
        "flowstone.data._csv",
        "flowstone.data._csv_table",
        "flowstone.data._dataset",
        "flowstone.data._iterator",
        "flowstone.data._readers",
    ],
)
