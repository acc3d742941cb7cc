"""Values that maps compute again rather than store."""

import re

import numpy as np
import pytest

import flowstone as tf


def maps_of(fetches, feed):
    """The number of outputs and the ops of each map."""
    found = re.findall(r"(.*) = map\[(.*?)\]", tf.Session().explain(fetches, feed))
    return [(outputs.count("%"), ops.split()) for outputs, ops in found]


def gelu_step(rows):
    x = tf.placeholder(tf.float32, [None, 512])
    y = x * (0.5 * (1.0 + tf.tanh(0.8 * (x + 0.04 * tf.pow(x, 3)))))
    loss = tf.nn.l2_loss(tf.cumsum(y, axis=1))
    return tf.gradients(loss, x), {x: np.random.default_rng(0).normal(size=(rows, 512))}


@pytest.mark.parametrize(("rows", "stored", "tanhs"), [(8, 2, 1), (512, 1, 2)])
def test_the_larger_a_value_the_more_work_it_is_worth(rows, stored, tanhs):
    maps = maps_of(*gelu_step(rows))
    assert maps[0][0] == stored
    assert sum(ops.count("Tanh") for _, ops in maps) == tanhs


def test_a_fetched_value_is_stored():
    x, y = (tf.placeholder(tf.float32, [64, 64]) for _ in range(2))
    product = x * y
    result = tf.cumsum(product + 1) * product + x - y
    feed = dict.fromkeys([x, y], np.ones((64, 64)))
    assert maps_of([result], feed)[0][0] == 1
    assert maps_of([result, product], feed)[0][0] == 2


@pytest.mark.parametrize("seed", range(30))
def test_no_bit_changes(monkeypatch, seed):
    random = np.random.default_rng(seed)
    shapes = [(40, 32), (40, 32), (40, 1), (32,), ()]
    inputs = [tf.placeholder(tf.float32, shape if seed % 2 else None) for shape in shapes]
    values = inputs[:2]
    for _ in range(12):
        a, b = random.choice(len(values)), random.choice(len(values) + 3)
        op = random.choice([tf.add, tf.subtract, tf.multiply, tf.multiply])
        value = op(values[a], (inputs[2:] + values)[b])
        values.append(tf.nn.softmax(value) if random.random() < 0.3 else value)
    loss = tf.reduce_sum(tf.tanh(tf.add_n(values[-4:])) * values[-1])
    fetches = [gradient for gradient in tf.gradients(loss, inputs) if gradient is not None]
    feeds = [{x: random.normal(size=shape) for x, shape in zip(inputs, shapes)}]
    if seed % 2 == 0:
        feeds.append(
            {x: value[:7] if np.ndim(value) == 2 else value for x, value in feeds[0].items()}
        )
    results = []
    for optimize in "01":
        monkeypatch.setenv("FLOWSTONE_OPTIMIZE", optimize)
        sess = tf.Session()
        results.append([sess.run(fetches, feed) for feed in feeds])
    np.testing.assert_equal(*results)
