"""Sparse tensors as three strings or variants, which queues and datasets can batch."""

from typing import Any

import flowstone as tf
from flowstone._framework import dtypes, raw

__all__ = ["deserialize_many_sparse", "serialize_many_sparse", "serialize_sparse"]


def _parts(sp_input: Any) -> tuple[Any, Any, Any]:
    if not isinstance(sp_input, (tf.SparseTensor, tf.SparseTensorValue)):
        raise TypeError(f"sp_input must be a SparseTensor, but is {type(sp_input).__name__}")
    sparse = tf.SparseTensor.from_value(sp_input) if isinstance(sp_input, tuple) else sp_input
    return sparse.indices, sparse.values, sparse.dense_shape


def serialize_sparse(sp_input: Any, name: str | None = None, out_type: Any = dtypes.string) -> Any:
    """A vector of the indices, the values and the shape."""
    return raw.SerializeSparse(*_parts(sp_input), out_type=out_type, name=name)


def serialize_many_sparse(
    sp_input: Any, name: str | None = None, out_type: Any = dtypes.string
) -> Any:
    """A matrix with such a vector for each slice along the first axis."""
    return raw.SerializeManySparse(*_parts(sp_input), out_type=out_type, name=name)


def deserialize_many_sparse(
    serialized_sparse: Any, dtype: Any, rank: int | None = None, name: str | None = None
) -> Any:
    """One sparse tensor with a slice for each row, large enough for all of them."""
    indices, values, shape = raw.DeserializeManySparse(serialized_sparse, dtype=dtype, name=name)
    indices.set_shape([None, rank])
    shape.set_shape([rank])
    return tf.SparseTensor(indices, values, shape)
