"""What the op table cannot show: how random ops behave from run to run."""

import numpy as np
import pytest

import flowstone as tf

SEEDS = {"seed": 11, "seed2": 22}
LOGITS = np.array([[0, 1, 2, -np.inf, 0.5]] * 3, "float32")

# The end of the result in three runs of TensorFlow 1.14.
STREAMS = [
    ("RandomUniform", {"shape": [301], "dtype": "float32"}, [0.8830992, 0.8471155, 0.3364581]),
    (
        "RandomStandardNormal",
        {"shape": [301], "dtype": "float64"},
        [0.8383921, -1.2810471, -0.5384686],
    ),
    ("TruncatedNormal", {"shape": [301], "dtype": "float32"}, [0.2528234, -1.3557718, 0.1254425]),
    ("RandomUniformInt", {"shape": [301], "minval": -5, "maxval": 1000}, [214, 541, 68]),
    ("RandomShuffle", {"value": list(range(6))}, [2, 5, 1]),
    (
        "Multinomial",
        {"logits": LOGITS, "num_samples": 7},
        [[2, 4, 1, 1, 2, 2, 1], [2, 1, 1, 1, 1, 2, 2], [1, 2, 2, 2, 2, 2, 1]],
    ),
]


@pytest.mark.parametrize(("op", "arguments", "expected"), STREAMS, ids=[s[0] for s in STREAMS])
def test_every_session_draws_tensorflows_stream(op, arguments, expected):
    sample = getattr(tf.raw_ops, op)(**arguments, **SEEDS)
    for _ in range(2):
        with tf.Session() as session:
            np.testing.assert_allclose([session.run(sample)[-1] for _ in range(3)], expected, 1e-6)


def test_the_stream_goes_on_across_different_fetches():
    sample = tf.random_uniform([4], seed=1)
    negated = -sample
    with tf.Session() as session:
        expected = [session.run(sample) for _ in range(2)]
    with tf.Session() as session:
        np.testing.assert_array_equal([session.run(sample), -session.run(negated)], expected)


def test_without_seeds_sessions_and_ops_differ():
    samples = [tf.random_uniform([8]), tf.random_uniform([8])]
    drawn = set()
    for _ in range(2):
        with tf.Session() as session:
            drawn.update(value.tobytes() for value in session.run(samples))
    assert len(drawn) == 4


def test_one_run_draws_once():
    sample = tf.random_normal([5])
    with tf.Session() as session:
        assert not session.run(sample - sample).any()


def test_the_graph_seed_belongs_to_its_graph():
    tf.set_random_seed(3)
    assert tf.get_seed(4) == (3, 4)
    with tf.Graph().as_default():
        assert tf.get_seed(None) == (None, None)
        assert tf.get_seed(4) == (87654321, 4)
