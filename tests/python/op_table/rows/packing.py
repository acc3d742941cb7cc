"""Sparse tensors packed into strings."""

import numpy as np

from op_table.row import Row, ints
from op_table.rows.sparse import A, on_sparse, sparse

WORDS = np.array([b"a", b"", b"b" * 200, b"cd", b"e"], object)


def round_trip(tf, x):
    return tf.deserialize_many_sparse(tf.serialize_many_sparse(x), x.dtype, rank=2)


def stacked(tf, x, y, dtype="int32"):
    rows = tf.stack([tf.serialize_sparse(x), tf.serialize_sparse(y)])
    return tf.deserialize_many_sparse(rows, dtype)


NUMBERS = sparse(A, ints(5))
WIDE = sparse([[0, 6]], ints(1), (1, 7))
NOTHING = sparse([], ints(0))
ONE = on_sparse(lambda tf, x: tf.serialize_sparse(x), 1)

ROWS = [
    Row("serialize_sparse/numbers", ONE, *NUMBERS),
    Row("serialize_sparse/words", ONE, *sparse(A, WORDS)),
    Row("serialize_sparse/empty", ONE, *NOTHING),
    Row("serialize_many_sparse", on_sparse(lambda tf, x: tf.serialize_many_sparse(x), 1), *NUMBERS),
    Row("deserialize_many_sparse/words", on_sparse(round_trip, 1), *sparse(A, WORDS)),
    Row("deserialize_many_sparse/empty", on_sparse(round_trip, 1), *NOTHING),
    Row("deserialize_many_sparse/sizes", on_sparse(stacked, 2), *NUMBERS, *WIDE),
    Row(
        "deserialize_many_sparse/ranks",
        on_sparse(stacked, 2),
        *NUMBERS,
        *sparse([[1]], ints(1), (3,)),
    ),
    Row(
        "deserialize_many_sparse/dtype",
        on_sparse(lambda tf, x, y: stacked(tf, x, y, "int64"), 2),
        *NUMBERS,
        *WIDE,
    ),
    Row(
        "deserialize_many_sparse/garbage",
        lambda tf: tf.deserialize_many_sparse([["a", "b", "c"]], "int32").values,
    ),
]
