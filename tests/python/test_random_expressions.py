"""Seeded graphs of what the passes rewrite. Every plan must give the bits of the plain one."""

import os

import numpy as np
import pytest

import flowstone as tf

SEEDS = int(os.environ.get("FLOWSTONE_TEST_SEEDS", 40))
WIDTH = 6


def grow(random, tensors, steps, depth=0):
    """Adds tensors of shape [rows, WIDTH], each made from some of the latest."""

    def pick():
        return tensors[-min(random.geometric(0.5), len(tensors))]

    def constant(*shape):
        return random.normal(scale=0.5, size=shape).astype(np.float32)

    def product():
        return tf.matmul(pick(), constant(WIDTH, WIDTH))

    def folded(x):
        return tf.reshape(x, [-1, 2, WIDTH])

    def normalized(training):
        vectors = [constant(WIDTH) ** 2 for _ in range(2 if training else 4)]
        image = tf.reshape(pick(), [-1, 1, 2, WIDTH])
        y = tf.nn.fused_batch_norm(image, *vectors, is_training=training)[0]
        return tf.reshape(y, [-1, WIDTH])

    def loop():
        def body(i, x):
            return i + 1, tf.tanh(x + grow(random, [*tensors, x], 4, depth + 1)[-1])

        count = tf.constant(random.randint(4))
        return tf.while_loop(lambda i, _: i < count, body, [0, pick()], maximum_iterations=9)[1]

    def branch():
        side = lambda: grow(random, list(tensors), 2, depth + 1)[-1]  # noqa: E731
        return tf.cond(tf.reduce_sum(pick()) > 0, side, side)

    makers = [
        product,
        lambda: tf.nn.relu(product() + constant(WIDTH)),
        lambda: product() + pick(),
        lambda: tf.add_n([pick(), product(), product(), product()]),
        lambda: tf.reshape(folded(product()) * constant(WIDTH) + folded(pick()), [-1, WIDTH]),
        lambda: tf.reshape(tf.sin(folded(pick() * pick())), [-1, WIDTH]),
        lambda: tf.nn.relu(pick()),
        lambda: tf.tanh(pick()),
        lambda: 0.5 * pick(),
        lambda: pick() - constant(WIDTH),
        lambda: pick() * tf.sigmoid(pick()),
        lambda: pick() - tf.reduce_mean(pick(), 1, keepdims=True),
        lambda: tf.tile(tf.reduce_sum(pick(), 1, keepdims=True), [1, WIDTH]),
        lambda: tf.ones_like(pick()),
        lambda: tf.where(pick()[:, 0] > 0, pick(), tf.zeros_like(pick())),
        lambda: normalized(random.rand() < 0.5),
    ]
    if depth < 2:
        makers += [loop, branch]
    for _ in range(steps):
        tensors.append(makers[random.randint(len(makers))]())
    return tensors


@pytest.mark.parametrize("seed", range(SEEDS))
def test_plans_agree_to_the_bit(seed, monkeypatch):
    random = np.random.RandomState(seed)
    x = tf.placeholder(tf.float32, [None if seed % 2 else 4, WIDTH])
    tensors = grow(random, [x], 12)
    fetches = [tensors[-1], tensors[random.randint(len(tensors))]]
    fetches += tf.gradients(tf.reduce_mean(tensors[-1] * x), x)
    optimised = tf.Session()
    monkeypatch.setenv("FLOWSTONE_OPTIMIZE", "0")
    plain = tf.Session()
    for rows in (4, 2, 6) if seed % 2 else (4, 4):
        feeds = {x: random.normal(size=(rows, WIDTH))}
        for pair in zip(optimised.run(fetches, feeds), plain.run(fetches, feeds), strict=True):
            np.testing.assert_array_equal(*pair, strict=True)
