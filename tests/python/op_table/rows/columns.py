"""`tf.feature_column` and crosses: values, and the names of the variables."""

import numpy as np

from op_table.row import Row, floats, ints
from op_table.shorthand import f32

WORDS = np.array([["a", "b"], ["", ""], ["zz", "a"]], object)
IDS = np.array([[1, 1], [-1, -1], [3, 0]])
FEATURES = {
    "n": floats(3, 2),
    "v": floats(3),
    "s": WORDS,
    "t": WORDS[:, 0],
    "i": IDS,
    "j": ints(3, high=4),
    "w": f32([2, 3], [0, 0], [0.5, 4]),
}


def row(name, columns, model="input_layer", **options):
    """Every variable starts as a ramp."""

    def function(tf, *inputs):
        features = dict(zip(FEATURES, inputs))
        result = getattr(tf.feature_column, model)(features, columns(tf.feature_column), **options)
        for variable in tf.global_variables():
            ramp = np.sin(np.arange(variable.shape.num_elements(), dtype="float32"))
            setting = variable.assign(ramp.reshape(variable.shape.as_list()))
            tf.add_to_collection(tf.GraphKeys.TABLE_INITIALIZERS, setting)
        names = sorted(variable.op.name for variable in tf.global_variables())
        return result, tf.constant(names, tf.string)

    return Row(name, function, *FEATURES.values(), gradients=0, reference=function)


def buckets(c):
    return c.bucketized_column(c.numeric_column("n", 2), [-1, 0.5])


def identity(c, key="i", size=4, **options):
    return c.categorical_column_with_identity(key, size, **options)


def weighted(c):
    return c.weighted_categorical_column(identity(c), "w")


def words(c, **options):
    return c.categorical_column_with_vocabulary_list("s", ["b", "a"], **options)


CATEGORICAL = {
    "bucketized": buckets,
    "hashed": lambda c: c.categorical_column_with_hash_bucket("s", 5),
    "identity": identity,
    "identity/default": lambda c: identity(c, size=3, default_value=2),
    "identity/outside": lambda c: identity(c, size=3),
    "weighted": weighted,
    "words": words,
    "words/default": lambda c: words(c, default_value=0),
    "words/oov": lambda c: words(c, num_oov_buckets=3),
    "numbers": lambda c: c.categorical_column_with_vocabulary_list("j", [3, 1, 0]),
    "crossed": lambda c: c.crossed_column(["t", buckets(c), words(c)], 11),
    "crossed/nested": lambda c: c.crossed_column(
        ["j", c.crossed_column(["t", identity(c)], 3)], 7, hash_key=5
    ),
}


def crossed(function, *options):
    def both(tf, text, numbers):
        sparse = tf.SparseTensor([[0, 0], [0, 1], [2, 0]], ["x", "y", "z"], [3, 2])
        result = getattr(tf.sparse, function)([text, sparse, numbers], *options)
        return result.indices, result.values, result.dense_shape

    return both


ROWS = [
    row(
        "numeric",
        lambda c: [
            c.numeric_column("v", normalizer_fn=abs),
            c.numeric_column("n", [2]),
            c.numeric_column("j"),
            buckets(c),
        ],
    ),
    row(
        "numeric/linear",
        lambda c: [c.numeric_column("v"), c.numeric_column("n", 2)],
        "linear_model",
        units=2,
    ),
    *(
        row(f"indicator/{name}", lambda c, f=f: [c.indicator_column(f(c))])
        for name, f in CATEGORICAL.items()
    ),
    *(
        row(f"linear/{name}", lambda c, f=f: [f(c)], "linear_model")
        for name, f in CATEGORICAL.items()
    ),
    *(
        row(
            f"embedding/{how}",
            lambda c, how=how: [c.embedding_column(weighted(c), 2, how, max_norm=1)],
        )
        for how in ("mean", "sqrtn", "sum")
    ),
    row(
        "embedding/shared", lambda c: c.shared_embedding_columns([identity(c, "j"), weighted(c)], 2)
    ),
    row(
        "linear/mean",
        lambda c: [identity(c), c.embedding_column(words(c), 2)],
        "linear_model",
        sparse_combiner="mean",
    ),
    row("unwrapped", lambda c: [identity(c)]),
    row("missing", lambda c: [c.numeric_column("x")]),
    row("repeated", lambda c: [c.numeric_column("v"), c.numeric_column("v")]),
    row("wrong_type", lambda c: [identity(c, "s")], "linear_model"),
    Row("cross", crossed("cross"), WORDS, IDS),
    Row("cross/hashed", crossed("cross_hashed"), WORDS, IDS),
    Row("cross/buckets", crossed("cross_hashed", 1000, 3), WORDS, ints(3, 1)),
    Row("cross/mismatch", crossed("cross"), WORDS, IDS[:2]),
]
