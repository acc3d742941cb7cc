import inspect
import pickle

import numpy as np
import pytest

import flowstone as tf


def test_a_failed_run_names_the_node_the_shapes_and_the_line():
    a, b = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    total, line = tf.add(a, b, name="total"), inspect.currentframe().f_lineno
    sess = tf.Session()
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        sess.run(total * 2, {a: np.ones(37), b: np.ones(41)})
    error = caught.value
    for part in ("total", "37", "41", f"test_errors.py:{line}"):
        assert part in error.message and part in str(error)
    assert (error.op, error.node_def.name) == (total.op, "total")
    assert error.error_code == tf.errors.INVALID_ARGUMENT
    assert sess.run(total, {a: 1, b: 2}) == 3


def test_a_missing_feed_names_the_placeholder():
    x = tf.placeholder(tf.float32, [3], name="pixels")
    with pytest.raises(tf.errors.InvalidArgumentError, match="pixels") as caught:
        tf.Session().run(-x)
    assert caught.value.op is x.op


def test_a_misshapen_feed_names_the_tensor_and_both_shapes():
    x = tf.placeholder(tf.float32, [None, 37], name="pixels")
    with pytest.raises(ValueError, match=r"41.*pixels.*37"):
        tf.Session().run(x, {x: np.ones((1, 41))})


def test_an_uninitialised_variable_is_named():
    with pytest.raises(tf.errors.FailedPreconditionError, match="gains"):
        tf.Session().run(tf.Variable(1.0, name="gains") * 2)


def test_a_mistake_in_building_names_the_node_and_the_shapes():
    with pytest.raises(ValueError) as caught:
        tf.add(np.ones(37), np.ones(41), name="total")
    assert all(part in str(caught.value) for part in ("total", "37", "41"))


@pytest.mark.parametrize("code", range(1, 17))
def test_each_code_has_its_type(code):
    kind = tf.errors.exception_type_from_error_code(code)
    assert tf.errors.error_code_from_exception_type(kind) == code
    error = pickle.loads(pickle.dumps(kind(None, None, "the cause")))
    assert isinstance(error, tf.OpError) and type(error) is kind
    assert (error.error_code, error.message, str(error)) == (code, "the cause", "the cause")
    assert error.op is error.node_def is None
