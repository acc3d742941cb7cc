import numpy as np
import pytest

import flowstone as tf
from sessions import run


@tf.RegisterGradient("TestTripled")
def tripled(op, grad):
    return 3 * grad


@tf.RegisterGradient("TestSwapped")
def swapped(op, grad):
    return grad * op.inputs[0], None


@tf.RegisterGradient("TestPyFuncSquare")
def py_func_square(op, grad):
    return 2 * op.inputs[0] * grad


tf.NoGradient("TestBlocked")


def overriding(**names):
    return tf.get_default_graph().gradient_override_map(names)


def test_sums_over_ys_and_paths():
    a, b = tf.constant(2.0), tf.constant(3.0)
    assert run(tf.gradients([a * b, a * a], [a, b])) == [7, 2]
    assert run(tf.gradients([a * b, a * a], a, [10.0, None])) == [34]
    assert run(tf.gradients(a, a)) == [1]


def test_only_the_taken_branch_counts():
    x, p = tf.constant(2.0), tf.placeholder(tf.bool, [])
    slope = tf.gradients(tf.cond(p, lambda: x * x, lambda: 3 * x), x)
    assert [tf.Session().run(slope, {p: flag}) for flag in (True, False)] == [[4], [3]]


def test_second_derivative():
    x = tf.constant(2.0)
    assert run(tf.gradients(tf.gradients(x * x * x, x), x)) == [12]


def test_unconnected_and_stopped():
    a, other = tf.constant(2.0), tf.constant([1.0, 1.0])
    b = 2 * a
    assert tf.gradients(b, other) == tf.gradients(tf.stop_gradient(b), a) == [None]
    assert run(tf.gradients(b, other, unconnected_gradients="zero"))[0].tolist() == [0, 0]
    assert run(tf.gradients(a + b, [a, b], stop_gradients=[b])) == [1, 1]
    assert run(tf.gradients(a + b, [a, b])) == [3, 1]


def test_integers_have_no_gradient():
    i = tf.constant(2)
    assert tf.gradients(i * i, i) == [None]


def test_variables_collect_every_read():
    v = tf.Variable(3.0)
    (gradient,) = tf.gradients(v * v + v.read_value(), v)
    sess = tf.Session()
    sess.run(v.initializer)
    assert sess.run(gradient) == 7


def test_a_gather_gives_indexed_slices():
    table = tf.constant(np.ones((4, 1), np.float32))
    (gradient,) = tf.gradients(tf.gather(table, [3, 3]) + tf.gather(table, [0, 1]), table)
    assert isinstance(gradient, tf.IndexedSlices)
    assert run(tf.convert_to_tensor(gradient)).tolist() == [[1], [1], [0], [2]]


def test_nodes_go_under_the_given_name():
    x = tf.constant(2.0)
    assert tf.gradients(x * x, x, name="slope")[0].name.startswith("slope/")


def test_bad_arguments():
    x = tf.constant(2.0)
    for options, error in (
        ({"grad_ys": [1.0, 1.0]}, ValueError),
        ({"grad_ys": tf.constant(1)}, TypeError),
        ({"unconnected_gradients": "one"}, ValueError),
        ({"aggregation_method": 9}, ValueError),
    ):
        with pytest.raises(error):
            tf.gradients(x * x, x, **options)


def test_overrides_apply_inside_their_block():
    x, y = tf.constant(2.0), tf.constant(5.0)
    with overriding(Identity="TestTripled", Mul="TestSwapped", Neg="TestBlocked"):
        copy, product, negated = tf.identity(x), x * y, -x
    assert run(tf.gradients(copy * y + tf.identity(x), x)) == [16]
    of_x, of_y = tf.gradients(product, [x, y])
    assert (run(of_x), of_y) == (2, None)
    assert tf.gradients(negated, x) == [None]


def test_an_override_may_name_another_op():
    x = tf.constant(2.5)
    with overriding(Floor="Identity", Mul="Add", Square="Exp"):
        results = [tf.floor(x), x * x, tf.square(x)]
    assert run([tf.gradients(result, x)[0] for result in results]) == [1, 2, 6.25]


def test_a_py_func_can_be_given_a_gradient():
    x = tf.constant(3.0)
    with overriding(PyFunc="TestPyFuncSquare"):
        y = tf.py_func(np.square, [x], tf.float32)
    assert run([y, *tf.gradients(y, x)]) == [9, 6]


def test_faulty_overrides():
    x = tf.constant(2.0)
    with overriding(Neg="TestAbsent", Add="TestTripled"):
        negated, doubled = -x, x + x
    with pytest.raises(LookupError):
        tf.gradients(negated, x)
    with pytest.raises(ValueError):
        tf.gradients(doubled, x)
    with pytest.raises(KeyError):
        tf.RegisterGradient("TestTripled")(tripled)
