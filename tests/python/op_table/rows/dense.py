"""Biases, dense layers, dropout and embeddings."""

import numpy as np

from op_table.row import Row, floats, ints, special


def bias_add(tf, x, bias):
    return tf.nn.bias_add(x, bias)


def channels_first(tf, x, bias):
    return tf.nn.bias_add(x, bias, "NCHW")


def dropout(**options):
    return lambda tf, x: tf.nn.dropout(x, seed=3, **options)


def graph_seeded_dropout(tf, x):
    tf.set_random_seed(5)
    return [tf.nn.dropout(x, 0.5), tf.nn.dropout(x, 0.5)]


def lookup(**options):
    return lambda tf, ids, *shards: tf.nn.embedding_lookup(list(shards), ids, **options)


SHARDS = [floats(3, 2), floats(3, 2), floats(2, 2)]

ROWS = [
    Row("bias_add/matrix", bias_add, floats(3, 5), floats(5), gradients=2),
    Row("bias_add/images", bias_add, floats(2, 3, 1, 5), floats(5)),
    Row("bias_add/int64", bias_add, ints(3, 2, dtype="int64"), ints(2, dtype="int64")),
    Row("bias_add/empty", bias_add, floats(0, 3), floats(3)),
    Row("bias_add/special", bias_add, np.stack([special(), special()[::-1]]), special()),
    Row("bias_add/nchw", channels_first, floats(2, 3, 4, 5), floats(3), gradients=2),
    Row("bias_add/ncw", channels_first, floats(2, 3, 4), floats(3)),
    Row("bias_add/lists", lambda tf: tf.nn.bias_add([[1.0, 2.0]], [1, 2])),
    Row(
        "bias_add/v1",
        lambda tf, x, b: tf.raw_ops.BiasAddV1(value=x, bias=b),
        floats(2, 3),
        floats(3),
    ),
    Row("bias_add/mismatch", bias_add, floats(3, 5), floats(3)),
    Row("bias_add/no_broadcast", bias_add, floats(3, 5), floats(1)),
    Row("bias_add/vector", bias_add, floats(5), floats(5)),
    Row("bias_add/matrix_bias", bias_add, floats(3, 5), floats(1, 5)),
    Row("bias_add/mixed_types", bias_add, floats(3, 5), floats(5, dtype="float64")),
    Row("xw_plus_b", lambda tf, *xs: tf.nn.xw_plus_b(*xs), floats(3, 4), floats(4, 5), floats(5)),
    Row("relu_layer", lambda tf, x: tf.nn.relu_layer(x, [[1.0, -2.0]], [0.5, 0.0]), floats(3, 1)),
    Row("dropout/keep_prob", dropout(keep_prob=0.6), floats(5, 7)),
    Row("dropout/rate", dropout(rate=0.25, name="n"), floats(5, 7, dtype="float64")),
    Row("dropout/keep_all", dropout(keep_prob=1), floats(3)),
    Row("dropout/empty", dropout(rate=0.5), floats(0, 3)),
    Row("dropout/noise_shape", dropout(rate=0.5, noise_shape=[5, 1]), floats(5, 3)),
    Row("dropout/partial_noise_shape", dropout(rate=0.5, noise_shape=[None, 1]), floats(5, 3)),
    Row("dropout/graph_seed", graph_seeded_dropout, floats(4, 5)),
    Row(
        "dropout/fed",
        lambda tf, x, keep: tf.nn.dropout(x, keep, seed=1),
        floats(4, 5),
        np.float32(0.7),
    ),
    Row(
        "dropout/fed_one",
        lambda tf, x, keep: tf.nn.dropout(x, keep, seed=1),
        floats(4, 5),
        np.float32(1),
    ),
    Row("dropout/keep_none", dropout(keep_prob=0.0), floats(3)),
    Row("dropout/negative_rate", dropout(rate=-0.1), floats(3)),
    Row("dropout/no_rate", dropout(), floats(3)),
    Row("dropout/two_rates", dropout(rate=0.5, keep_prob=0.5), floats(3)),
    Row("dropout/integers", dropout(rate=0.5), ints(3)),
    Row("zero_fraction/ints", lambda tf, x: tf.nn.zero_fraction(x), ints(4, 5, high=3)),
    Row("zero_fraction/special", lambda tf, x: tf.nn.zero_fraction(x), special(), gradients=0),
    Row("zero_fraction/empty", lambda tf, x: tf.nn.zero_fraction(x), ints(0, 2)),
    Row("embedding_lookup/one", lookup(), ints(2, 3, high=4), floats(4, 3)),
    Row("embedding_lookup/scalar", lookup(), ints(high=4, dtype="int64"), floats(4, 3, 2)),
    Row("embedding_lookup/empty", lookup(), ints(0), floats(4, 3)),
    Row("embedding_lookup/array", lambda tf: tf.nn.embedding_lookup(np.eye(3), [2, 0])),
    Row("embedding_lookup/max_norm", lookup(max_norm=1.5), ints(6, high=4), floats(4, 3)),
    Row("embedding_lookup/outside", lookup(), np.int32([1, 4]), floats(4, 3)),
    Row("embedding_lookup/mod", lookup(), ints(3, 4, high=8), *SHARDS),
    Row(
        "embedding_lookup/div",
        lookup(partition_strategy="div", max_norm=1.5),
        ints(3, 4, high=8, dtype="int64"),
        *SHARDS,
    ),
    Row("embedding_lookup/outside_shards", lookup(), np.int32([8]), *SHARDS),
    Row("embedding_lookup/bad_strategy", lookup(partition_strategy="hash"), ints(2), *SHARDS),
    Row("embedding_lookup/no_shards", lookup(), ints(2)),
]
