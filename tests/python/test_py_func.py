import gc
import weakref

import numpy as np
import pytest

import flowstone as tf


def test_values_go_in_and_out():
    seen = []

    def function(*values):
        seen.extend(values)
        return values[0] * 2, "é", np.array([b"a\0"], object), 7

    inputs = [tf.constant([1.0, 2.0]), "text", 3]
    results = tf.py_func(function, inputs, [tf.float32, tf.string, tf.string, tf.int64])
    doubled, text, strings, number = tf.Session().run(results)
    assert [type(value) for value in seen] == [np.ndarray, bytes, np.int32]
    assert (doubled.tolist(), text, strings[0], number) == ([2, 4], "é".encode(), b"a\0", 7)
    assert results[0].shape.ndims is None


def test_a_function_without_results_runs_once_a_run():
    calls = []
    op = tf.py_func(lambda: calls.append(1), [], [])
    sess = tf.Session()
    assert (sess.run(op), sess.run([op, op]), calls) == (None, [None, None], [1, 1])


def test_stateless():
    y = tf.py_func(np.negative, [2.0], tf.float32, stateful=False)
    assert (y.op.type, tf.Session().run(y)) == ("PyFuncStateless", -2)


def test_arrays_are_not_shared_with_the_function():
    kept = np.zeros(2, np.float32)

    def scribble(array):
        array += 1
        kept[:] = array
        return kept

    c = tf.constant([1.0, 1.0])
    y = tf.py_func(scribble, [c], tf.float32)
    sess = tf.Session()
    results = [sess.run(y), sess.run(y)]
    kept[:] = 0
    assert np.array(results).tolist() == [[2, 2], [2, 2]]


@pytest.mark.parametrize(
    ("raised", "error"),
    [
        (ValueError, tf.errors.InvalidArgumentError),
        (TypeError, tf.errors.InvalidArgumentError),
        (StopIteration, tf.errors.OutOfRangeError),
        (MemoryError, tf.errors.ResourceExhaustedError),
        (NotImplementedError, tf.errors.UnimplementedError),
        (KeyError, tf.errors.UnknownError),
    ],
)
def test_exceptions_become_op_errors(raised, error):
    def fail():
        raise raised("the cause")

    y = tf.py_func(fail, [], tf.float32)
    with pytest.raises(error, match="the cause") as caught:
        tf.Session().run(y)
    assert caught.value.op is y.op


@pytest.mark.parametrize("result", [np.float64(1), (np.float32(1), np.float32(2)), None])
def test_wrong_results_are_refused(result):
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.Session().run(tf.py_func(lambda: result, [], tf.float32))


def test_a_function_may_use_its_own_session():
    sess, inner = tf.Session(), tf.constant(4.0) * 2
    assert sess.run(tf.py_func(lambda: sess.run(inner), [], tf.float32) + 1) == 9


@pytest.mark.parametrize("close", [True, False])
def test_a_function_is_freed_with_its_graph(close):
    def build():
        with tf.Graph().as_default():
            sess, inner = tf.Session(), tf.constant(1.0)

            def function():
                return sess.run(inner)

            assert sess.run(tf.py_func(function, [], tf.float32)) == 1
        if close:
            sess.close()
        return weakref.ref(function)

    alive = build()
    gc.collect()
    assert alive() is None
