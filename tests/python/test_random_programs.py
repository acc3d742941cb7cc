"""Random programs: values against NumPy, and gradients against finite differences.

FLOWSTONE_TEST_SEEDS=5000 runs more of them.
"""

import os

import numpy as np
import pytest

import flowstone as tf
from random_programs import ROWS, WIDTH, Graph, Plain, random_program

STEP = 1e-6


def evaluate(program, n, x, weights, table):
    machine = Plain(weights, table)
    return (*program(machine, x, n), machine.memory)


def finite_difference(program, n, inputs, which, direction):
    """Five points make the error small enough for programs with steep slopes."""

    def loss(steps):
        moved = [x + steps * STEP * direction if i == which else x for i, x in enumerate(inputs)]
        return evaluate(program, n, *moved)[0]

    return (8 * (loss(1) - loss(-1)) - (loss(2) - loss(-2))) / (12 * STEP)


def build(seed):
    """The program, its inputs, and its graph's feeds, results and gradients."""
    generator = np.random.RandomState(seed)
    program = random_program(seed)
    inputs = [generator.uniform(-1, 1, shape) for shape in (WIDTH, WIDTH, (ROWS, WIDTH))]
    machine = Graph(*inputs[1:], use_resource=seed % 3 == 0)
    x, n = tf.placeholder(tf.float64, [None]), tf.placeholder(tf.int32, [])
    loss, last = program(machine, x, n)
    sources = [x, machine.weights, machine.table]
    gradients = tf.gradients(loss, sources, unconnected_gradients="zero")
    feeds = {x: inputs[0], n: seed % 5}
    return program, inputs, feeds, [loss, last, machine.read(last)[0]], gradients


@pytest.mark.parametrize("seed", range(int(os.environ.get("FLOWSTONE_TEST_SEEDS", "150"))))
def test_random_program(seed, monkeypatch):
    program, inputs, feeds, results, gradients = build(seed)
    gradients = [tf.convert_to_tensor(gradient) for gradient in gradients]
    initializer = tf.global_variables_initializer()
    expected = evaluate(program, seed % 5, *inputs)
    directions = [np.random.RandomState(seed).normal(size=x.shape) for x in inputs]
    slopes = [finite_difference(program, seed % 5, inputs, *pair) for pair in enumerate(directions)]

    for optimize in "10":
        monkeypatch.setenv("FLOWSTONE_OPTIMIZE", optimize)
        with tf.Session() as session:
            # Each is a different plan: without the gradients, with them, and with little else.
            for wanted in ([results, []], [results, gradients], [[], gradients]):
                session.run(initializer)
                values, found = session.run(wanted, feeds)
                for value, truth in zip(values, expected, strict=False):
                    np.testing.assert_allclose(value, truth, rtol=1e-9, atol=1e-11)
                for gradient, direction, slope in zip(found, directions, slopes, strict=False):
                    assert np.sum(gradient * direction) == pytest.approx(slope, rel=1e-5, abs=1e-7)
