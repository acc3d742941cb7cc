import numpy as np

from op_table.row import Raises, Row, floats, ints


def seeded(graph_seed, build):
    def function(tf, *inputs):
        tf.set_random_seed(graph_seed)
        return build(tf, *inputs)

    return function


def draws(sampler, shape, **options):
    return lambda tf: getattr(tf, sampler)(shape, seed=7, **options)


def integers(low, high, dtype):
    return draws("random_uniform", [37], minval=low, maxval=high, dtype=dtype)


SAMPLERS = ["random_uniform", "random_normal", "truncated_normal"]
LOGITS = np.array([[0, 1, 2, -np.inf, 0.5], [np.nan, 900, 901, np.inf, -5]], "float32")

ROWS = [
    *(
        Row(f"{sampler}/{dtype}", draws(sampler, [3, 13], dtype=dtype))
        for sampler in SAMPLERS
        for dtype in ["float16", "float32", "float64"]
    ),
    *(Row(f"{sampler}/scalar", draws(sampler, [], name="x")) for sampler in SAMPLERS),
    *(Row(f"{sampler}/empty", draws(sampler, (2, 0))) for sampler in SAMPLERS),
    *(Row(f"{sampler}/scalar_shape", draws(sampler, 3)) for sampler in SAMPLERS),
    Row(
        "random_uniform/bounds",
        lambda tf, a, b: tf.random.uniform([2, 3], a, b, seed=1),
        floats(3),
        floats(),
    ),
    Row(
        "random_normal/moments",
        lambda tf, a, b: tf.random.normal([2, 3], a, b, seed=1),
        floats(2, 1),
        floats(3),
    ),
    Row(
        "random_normal/fed_shape",
        lambda tf, s: tf.random_normal(s, seed=1),
        ints(2, low=1, high=4, dtype="int64"),
    ),
    Row(
        "random_normal/negative_size", lambda tf, s: tf.random_normal(s), np.array([2, -3], "int32")
    ),
    Row("random_normal/integer", draws("random_normal", [2], dtype="int32")),
    Row("random_uniform/int32", integers(-5, 1000, "int32")),
    Row("random_uniform/int32_widest", integers(-(2**31), 2**31 - 1, "int32")),
    Row("random_uniform/int64", integers(-5, 1000, "int64")),
    Row("random_uniform/int64_wide", integers(0, 2**63 - 25, "int64")),
    Row("random_uniform/int64_wider", integers(-(2**62), 2**62 + 9, "int64")),
    Row("random_uniform/one_choice", integers(4, 5, "int64")),
    Row("random_uniform/no_choice", integers(3, 3, "int32")),
    Row("random_uniform/no_maxval", integers(0, None, "int32")),
    Row("random_uniform/vector_bounds", integers([0, 1], [3, 4], "int32")),
    Row("random_uniform/uint8", integers(0, 5, "uint8")),
    Row("seed/graph", seeded(5, lambda tf: [tf.random_uniform([3]), tf.random_normal([3])])),
    Row("seed/zeros", seeded(0, lambda tf: tf.random_uniform([3], seed=0))),
    Row("seed/out_of_range", seeded(2**33 + 7, lambda tf: tf.random_uniform([3], seed=-4))),
    Row("random_shuffle/rows", lambda tf, x: tf.random_shuffle(x, seed=2), ints(11, 2)),
    Row("random_shuffle/strings", seeded(1, lambda tf: tf.random.shuffle(list("abcdef")))),
    Row("random_shuffle/scalar", lambda tf, x: tf.random_shuffle(x, seed=2), ints()),
    Row("random_shuffle/empty", lambda tf, x: tf.random_shuffle(x, seed=2), ints(3, 0)),
    Row("random_crop/image", lambda tf, x: tf.random_crop(x, [2, 3, 2], seed=3), floats(6, 7, 2)),
    Row(
        "random_crop/too_large",
        lambda tf, x, size: tf.random_crop(x, size),
        ints(3),
        np.array([4], "int32"),
    ),
    Row("multinomial/special", lambda tf, x: tf.multinomial(x, 9, seed=1), LOGITS),
    Row(
        "multinomial/int32",
        lambda tf, x: tf.random.categorical(x, 4, tf.int32, seed=1),
        floats(3, 6, dtype="float64"),
    ),
    Row("multinomial/no_samples", lambda tf, x: tf.multinomial(x, 0, seed=1), floats(2, 3)),
    Row("multinomial/no_classes", lambda tf, x: tf.multinomial(x, 2, seed=1), floats(2, 0)),
    Row("multinomial/vector", lambda tf, x: tf.multinomial(x, 2, seed=1), floats(3)),
    # TensorFlow answers with a class that does not exist.
    Row(
        "multinomial/nothing_finite",
        lambda tf, x: tf.multinomial(x, 2, seed=1),
        np.array([[np.nan, -np.inf]], "float32"),
        reference=Raises("InvalidArgumentError", "run"),
    ),
]
