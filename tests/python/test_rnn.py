"""Recurrent networks across runs, which the op table does not cover."""

import copy

import numpy as np
import pytest

import flowstone as tf
from sessions import initialized_session

cells = tf.nn.rnn_cell
SEQUENCES = np.random.RandomState(0).normal(size=(3, 6, 2)).astype(np.float32)


def stack():
    return cells.MultiRNNCell([cells.LSTMCell(4, True, num_proj=3), cells.GRUCell(2)])


def test_a_fed_state_continues_the_sequence():
    x = tf.placeholder(tf.float32, [3, None, 2])
    cell = stack()
    first = cell.zero_state(3, tf.float32)
    outputs, last = tf.nn.dynamic_rnn(cell, x, initial_state=first)
    with initialized_session() as sess:
        whole = sess.run(outputs, {x: SEQUENCES})
        state = sess.run(last, {x: SEQUENCES[:, :4]})
        assert isinstance(state[0], cells.LSTMStateTuple)
        rest = sess.run(outputs, {x: SEQUENCES[:, 4:], first: state})
    np.testing.assert_allclose(rest, whole[:, 4:], atol=1e-6)


@pytest.mark.parametrize("use_resource", [False, True])
def test_loops_and_unrolled_steps_give_the_same_gradients_of_weights(use_resource):
    cell, x, lengths = stack(), tf.constant(SEQUENCES), [5, 0, 2]
    with tf.variable_scope("model", use_resource=use_resource):
        looped, _ = tf.nn.dynamic_rnn(cell, x, lengths, dtype=tf.float32)
        steps, _ = tf.nn.static_rnn(cell, tf.unstack(x, axis=1), None, tf.float32, lengths)
    assert cell.trainable_weights == tf.trainable_variables()
    gradients = [tf.gradients(tf.sin(y), cell.weights) for y in (looped, tf.stack(steps, 1))]
    with initialized_session() as sess:
        for a, b in zip(*sess.run(gradients), strict=True):
            assert np.any(a)
            np.testing.assert_allclose(a, b, atol=1e-5)


def test_gradients_go_through_the_masks_that_each_step_drew():
    class Passing(cells.RNNCell):
        state_size = output_size = 2

        def call(self, inputs, state):
            return inputs, state

    x = tf.ones([3, 6, 2])
    outputs, _ = tf.nn.dynamic_rnn(cells.DropoutWrapper(Passing(), 0.5, seed=0), x, dtype=x.dtype)
    with tf.Session() as sess:
        values, (gradient,) = sess.run([outputs, tf.gradients(outputs, x)])
    assert (values[:, 0] != values[:, 1]).any()
    np.testing.assert_array_equal(gradient, values)


def test_a_cell_owns_what_its_call_gets():
    class Scaling(cells.RNNCell):
        def call(self, inputs, state):
            return inputs * tf.get_variable("gain", []), state

    cell = Scaling()
    for _ in range(2):
        cell(tf.ones([1, 1]), ())
    assert [weight.name for weight in cell.trainable_weights] == ["scaling/gain:0"]


def test_a_copy_of_an_unused_cell_has_its_own_variables():
    cell = cells.DropoutWrapper(cells.GRUCell(2), tf.placeholder(tf.float32, []))
    for each in (copy.deepcopy(cell), cell):
        each(tf.ones([1, 2]), tf.ones([1, 2]))
    assert len(tf.trainable_variables()) == 8


def test_unknown_features_are_named():
    x = tf.placeholder(tf.float32, [3, 6, None])
    with pytest.raises(ValueError, match="known sizes"):
        tf.nn.dynamic_rnn(stack(), x, dtype=tf.float32)
