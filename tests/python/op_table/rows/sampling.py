import numpy as np

from op_table.row import Raises, Row, floats, ints
from op_table.shorthand import f32, i32

REFUSED = Raises("InvalidArgumentError", "run")
CLASSES = ints(3, 2, high=7, dtype="int64")
COUNTS = [5, 1, 3, 7, 2, 0, 9]


def i64(*values):
    return np.array(values, "int64")


def sampler(kind, *rest, **options):
    return lambda tf, x: getattr(tf.random, kind + "_candidate_sampler")(
        x, 2, *rest, seed=3, **options
    )


def stateless(kind, shape, **options):
    return lambda tf, seed: getattr(tf.random, "stateless_" + kind)(shape, seed, **options)


def loss(name, **options):
    def function(tf, weights, biases, labels, inputs):
        tf.set_random_seed(4)
        return getattr(tf.nn, name)(weights, biases, labels, inputs, 4, 7, **options)

    return function


def loss_inputs(num_true=1, dtype="int64"):
    return floats(7, 3), floats(7), ints(5, num_true, high=7, dtype=dtype), floats(5, 3)


def sharded_loss(tf, first, second, biases, labels, inputs):
    sampled = tf.nn.uniform_candidate_sampler(labels, 1, 4, False, 7, seed=1)
    return tf.nn.nce_loss([first, second], biases, labels, inputs, 4, 7, 1, sampled, False, "div")


def gamma_slope(tf, alpha, sample):
    return tf.raw_ops.RandomGammaGrad(alpha=alpha, sample=sample)


ROWS = [
    *(
        Row(f"{kind}_candidates/{unique}", sampler(kind, 9, unique, 13), CLASSES)
        for kind in ["uniform", "log_uniform", "learned_unigram"]
        for unique in [False, True]
    ),
    Row("uniform_candidates/wide", sampler("uniform", 4, True, 2**40 + 1), CLASSES),
    Row("uniform_candidates/no_rows", sampler("uniform", 4, True, 4), ints(0, 2, dtype="int64")),
    Row("uniform_candidates/int32", sampler("uniform", 4, True, 9), ints(3, 2)),
    Row("uniform_candidates/vector", sampler("uniform", 4, True, 9), i64(1, 2)),
    Row("uniform_candidates/too_many", sampler("uniform", 9, True, 8), CLASSES, reference=REFUSED),
    Row(
        "log_uniform_candidates/outside",
        sampler("log_uniform", 2, True, 8),
        i64([1, 8]),
        reference=REFUSED,
    ),
    Row("fixed_candidates/plain", sampler("fixed_unigram", 60, False, 7, unigrams=COUNTS), CLASSES),
    Row(
        "fixed_candidates/reserved",
        sampler("fixed_unigram", 5, True, 9, unigrams=COUNTS, num_reserved_ids=2, distortion=0.75),
        CLASSES,
    ),
    Row(
        "fixed_candidates/shard",
        sampler(
            "fixed_unigram",
            9,
            False,
            3,
            unigrams=COUNTS[:6],
            num_shards=2,
            shard=1,
            num_reserved_ids=1,
        ),
        i64([0, 1], [2, 2]),
    ),
    Row(
        "fixed_candidates/wrong_range",
        sampler("fixed_unigram", 2, False, 8, unigrams=COUNTS),
        CLASSES,
        reference=REFUSED,
    ),
    Row("all_candidates", sampler("all", 7, True), CLASSES),
    Row(
        "accidental_hits/repeats",
        lambda tf, x, y: tf.nn.compute_accidental_hits(x, y, 2),
        i64([1, 2], [3, 1], [2, 2]),
        i64(1, 2, 1, 5),
    ),
    Row(
        "accidental_hits/none",
        lambda tf, x, y: tf.nn.compute_accidental_hits(x, y, 2),
        CLASSES,
        i64(),
    ),
    Row("nce_loss/int32", loss("nce_loss"), *loss_inputs(dtype="int32")),
    Row("nce_loss/two_true", loss("nce_loss", num_true=2), *loss_inputs(2)),
    Row("nce_loss/without_hits", loss("nce_loss", remove_accidental_hits=True), *loss_inputs()),
    Row("nce_loss/sharded", sharded_loss, floats(4, 3), floats(3, 3), *loss_inputs()[1:]),
    Row("sampled_softmax_loss/plain", loss("sampled_softmax_loss"), *loss_inputs()),
    Row(
        "sampled_softmax_loss/two_true",
        loss("sampled_softmax_loss", num_true=2, seed=9),
        *loss_inputs(2),
    ),
    Row(
        "log_poisson_loss/plain",
        lambda tf, x, y: tf.nn.log_poisson_loss(x, y),
        floats(2, 3, low=0),
        floats(2, 3),
        gradients=2,
    ),
    Row(
        "log_poisson_loss/full",
        lambda tf, x, y: tf.nn.log_poisson_loss(x, y, True),
        f32(0, 0.5, 1, 2, 30),
        floats(5),
    ),
    Row(
        "log_poisson_loss/mismatch",
        lambda tf, x, y: tf.nn.log_poisson_loss(x, y),
        floats(2),
        floats(3),
    ),
    Row(
        "random_gamma/broadcast",
        lambda tf, a, b: tf.random_gamma([3], a, b, seed=1),
        f32(0.3, 1, 4, 90),
        floats(2, 1, low=0.5),
    ),
    Row(
        "random_gamma/float64",
        lambda tf, a: tf.random.gamma([], a, dtype=tf.float64, seed=1),
        floats(9, low=0.1, dtype="float64"),
    ),
    Row("random_gamma/float16", lambda tf: tf.random.gamma([5], 2.5, dtype=tf.float16, seed=1)),
    Row("random_gamma/empty", lambda tf: tf.random_gamma([2, 0], [1.0, 2.0], seed=1)),
    Row(
        "random_gamma/negative",
        lambda tf, a: tf.random_gamma([2], a),
        f32(1, -1),
        reference=REFUSED,
    ),
    Row(
        "random_gamma/slope",
        gamma_slope,
        f32([0.5], [7], [300]),
        f32(0, 0.2, 6, 290, 2000),
        gradients=0,
    ),
    *(
        Row(
            f"random_poisson/{dtype}",
            lambda tf, x, dtype=dtype: tf.random.poisson(x, [2, 5], dtype, seed=1),
            f32(0, 0.4, 9.9, 10, 700),
            gradients=0,
        )
        for dtype in ["float16", "float32", "int64"]
    ),
    Row(
        "random_poisson/negative",
        lambda tf, x: tf.random_poisson(x, [2]),
        f32(-1),
        reference=REFUSED,
    ),
    Row(
        "random_poisson/overflow",
        lambda tf, x: tf.random_poisson(x, [2], tf.int32),
        f32(1e12),
        reference=REFUSED,
    ),
    *(
        Row(f"stateless_{kind}/{dtype}", stateless(kind, [3, 7], dtype=dtype), seed)
        for kind in ["uniform", "normal", "truncated_normal"]
        for dtype, seed in [
            ("float16", i32(0, 0)),
            ("float32", i32(-1, 7)),
            ("float64", i64(2**40, -3)),
        ]
    ),
    Row(
        "stateless_uniform/int32",
        stateless("uniform", [9], minval=-4, maxval=99, dtype="int32"),
        i32(1, 2),
    ),
    Row(
        "stateless_uniform/int64", stateless("uniform", [9], maxval=2**50, dtype="int64"), i32(1, 2)
    ),
    Row("stateless_uniform/empty", stateless("uniform", [0, 2]), i32(1, 2)),
    Row("stateless_uniform/long_seed", stateless("uniform", [2]), i32(1, 2, 3)),
    Row(
        "stateless_categorical",
        lambda tf, x, seed: tf.random.stateless_categorical(x, 7, seed),
        floats(3, 5),
        i32(1, 2),
        gradients=0,
    ),
    Row(
        "stateless_multinomial",
        lambda tf, x: tf.random.stateless_multinomial(x, 2, [3, 4], tf.int32),
        floats(3, 5),
        gradients=0,
    ),
]
