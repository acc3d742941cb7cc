"""What the op table and the random programs do not show of loops."""

import _thread
import subprocess
import sys
import threading

import numpy as np
import pytest

import flowstone as tf


@pytest.fixture(autouse=True, params=["1", "0"], ids=["optimised", "plain"])
def optimize(request, monkeypatch):
    monkeypatch.setenv("FLOWSTONE_OPTIMIZE", request.param)


def run(fetches, feeds=None):
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run(fetches, feeds)


def repeat(count, step, initial):
    return tf.while_loop(lambda i, _: i < count, lambda i, x: (i + 1, step(x)), (0, initial))[1]


def after(ops, value):
    with tf.control_dependencies(ops):
        return tf.identity(value)


def test_a_loop_sees_its_own_updates():
    v = tf.Variable(0)
    done = tf.while_loop(lambda _: v < 5, lambda i: after([v.assign_add(2)], i + 1), [0])
    assert run([done, v]) == [3, 6]


def test_an_unordered_read_comes_before_the_write_of_its_iteration():
    v = tf.Variable(1)

    def step(total):
        update = v.assign(v * 2)
        return after([update], total * 10 + v)

    assert run([repeat(3, step, 0), v]) == [124, 8]


def test_a_swap_in_a_loop_swaps():
    a, b = tf.Variable(1), tf.Variable(2)
    assert run([repeat(3, lambda x: after([a.assign(b), b.assign(a)], x), 0), a, b]) == [0, 2, 1]


def test_a_loop_and_the_writes_around_it():
    v = tf.Variable(1)
    update = v.assign(10)
    unordered = repeat(3, lambda x: x + v, 0)
    with tf.control_dependencies([update]):
        ordered = repeat(3, lambda x: x + v, 0)
    assert run([update, unordered, ordered]) == [10, 3, 30]


def test_a_body_can_wait_for_an_op_outside():
    v = tf.Variable(0)
    update = v.assign_add(1)

    def step(x):
        with tf.control_dependencies([update]):
            return x + v

    assert run([repeat(3, step, 0), v]) == [3, 1]


def test_a_variable_as_a_loop_variable_is_only_the_first_value():
    v = tf.Variable(2.0)
    y = repeat(2, lambda x: x * x, v)
    assert run([y, v, tf.gradients(y, v)[0]]) == [16, 2, 32]


def test_variables_made_in_a_body_live_outside_it():
    def step(x):
        scale = tf.get_variable("scale", [], initializer=tf.constant_initializer(2))
        return x * scale + tf.Variable(lambda: tf.zeros([])) + tf.Variable(0.0)

    y = repeat(3, step, 1.0)
    assert run([y, tf.gradients(y, tf.trainable_variables())]) == [8, [12, 7, 7]]


def test_a_variable_cannot_start_from_a_tensor_of_the_loop():
    with pytest.raises(ValueError, match="loop"):
        repeat(3, lambda x: x * tf.Variable(x + 1), 1.0)


@pytest.mark.parametrize("optimizer", ["GradientDescentOptimizer", "AdamOptimizer"])
def test_training_inside_a_loop_equals_training_in_python(optimizer):
    w, trainer = tf.Variable([1.0, -2.0]), getattr(tf.train, optimizer)(0.1)

    def train():
        return trainer.minimize(tf.reduce_sum(repeat(2, lambda y: tf.sin(y) * w, w * w)))

    five_steps, one_step = repeat(5, lambda x: after([train()], x), 0), train()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        expected = [session.run([one_step, w])[1] for _ in range(5)][-1]
    np.testing.assert_allclose(run([five_steps, w])[1], expected, rtol=1e-6)


def test_a_gradient_in_a_body_concerns_one_iteration():
    newton = repeat(6, lambda x: x - (x * x - 2) / tf.gradients(x * x, x)[0], 1.0)
    assert run(newton) == pytest.approx(2**0.5)


def test_a_body_can_differentiate_what_was_built_outside():
    x = tf.constant([1.0, 2.0])
    y = tf.cond(x[0] > 0, lambda: tf.map_fn(tf.square, x), lambda: x)
    z = tf.TensorArray(tf.float32, 2).unstack(x * x).stack()
    total = repeat(3, lambda total: total + tf.gradients(z * 2, x)[0], tf.zeros([2]))
    assert run(total).tolist() == [12, 24]
    total = repeat(3, lambda total: total + tf.gradients(y * 2, x)[0], tf.zeros([2]))
    assert run(total).tolist() == [12, 24]


def test_gradients_of_each_row_do_not_add_up_across_iterations():
    x = tf.constant([1.0, 2.0, 3.0])
    assert run(tf.map_fn(lambda row: tf.gradients(row * row, x)[0], x)).tolist() == [
        [2, 0, 0],
        [0, 4, 0],
        [0, 0, 6],
    ]


def test_a_jacobian_by_a_loop_over_the_gradients_of_another():
    x = tf.constant([2.0, 3.0, 4.0])
    y = tf.scan(tf.multiply, x)
    jacobian = tf.map_fn(lambda i: tf.gradients(y[i], x)[0], tf.range(3), tf.float32)
    assert run(jacobian).tolist() == [[1, 0, 0], [3, 2, 0], [12, 8, 6]]


@pytest.mark.parametrize("name", ["gradients", "same/", ""])
def test_two_differentiations_of_an_array_do_not_mix(name):
    x = tf.constant([1.0, 2.0])
    y = tf.map_fn(tf.square, x)
    both = [tf.gradients(y * scale, x, name=name)[0] for scale in (1.0, 10.0)]
    assert np.array(run(both)).tolist() == [[2, 4], [20, 40]]


def test_higher_gradients_through_an_array():
    x = tf.constant([2.0, 3.0])
    array = tf.TensorArray(tf.float32, 2, clear_after_read=False).unstack(x)
    orders = [array.read(0) ** 3 * array.read(0) * array.read(1)]
    for _ in range(3):
        orders += tf.gradients(orders[-1], x)
    assert np.array(run(orders[1:])).tolist() == [[96, 16], [176, 32], [240, 48]]


def test_a_loops_gradient_cannot_be_differentiated():
    x = tf.constant(2.0)
    (slope,) = tf.gradients(repeat(2, tf.sin, x), x)
    with pytest.raises(Exception, match="gradients of a while loop's gradient"):
        tf.gradients(slope, x)


def test_the_gradient_of_a_growing_tensor():
    x = tf.constant([3.0])
    _, y = tf.while_loop(
        lambda i, _: i < 2,
        lambda i, y: (i + 1, tf.concat([y, y * x], 0)),
        (0, x),
        (tf.TensorShape([]), tf.TensorShape([None])),
    )
    assert run(tf.gradients(y, x)) == [1 + 6 + 6 + 27]


def test_gradients_over_no_rows():
    x, scale = tf.placeholder(tf.float32, [None, 2]), tf.constant(2.0)
    y = tf.map_fn(lambda row: row * scale, x)
    of_x, of_scale = run(tf.gradients(y, [x, scale]), {x: np.zeros((0, 2))})
    assert (of_x.shape, of_scale) == ((0, 2), 0)


def test_a_tensor_cannot_leave_its_loop():
    leaked = []
    repeat(2, lambda x: leaked.append(x + 1) or x, 0)
    with pytest.raises(ValueError, match="inside the while loop"):
        tf.negative(leaked[0])
    with pytest.raises(ValueError, match="fetch"):
        run(leaked[0])


def test_an_array_cannot_be_exchanged_for_another():
    first, second = tf.TensorArray(tf.float32, 1), tf.TensorArray(tf.float32, 1)
    with pytest.raises(ValueError, match="must return the TensorArray 'TensorArray'"):
        repeat(2, lambda _: second, first)
    with pytest.raises(ValueError, match="must return the TensorArray 'TensorArray'"):
        tf.cond(tf.constant(True), lambda: first, lambda: second)


def test_array_errors_quote_the_index():
    array = tf.TensorArray(tf.float32, 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"index 7 is outside .* of size 2"):
        run(array.write(7, 1.0).flow)
    with pytest.raises(tf.errors.InvalidArgumentError, match="closed"):
        run(array.write(0, after([array.close()], 1.0)).flow)


@pytest.mark.parametrize("taken", [False, True])
def test_an_untaken_branch_is_named(taken):
    p, x, leaked = tf.placeholder(tf.bool, []), tf.constant(1.0), []
    tf.cond(p, lambda: x, lambda: x)
    tf.cond(p, lambda: leaked.append(x * 2) or x, lambda: leaked.append(tf.constant(3.0)) or x)
    message = f"the {str(not taken).lower()} branch of 'cond_1', which was not taken"
    for use in (leaked[taken] + 1, repeat(2, lambda y: y + leaked[taken], x)):
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            run(use, {p: taken})


def test_the_untaken_one_of_nested_branches_is_named():
    p, q, x, leaked = tf.placeholder(tf.bool), tf.placeholder(tf.bool), tf.constant(1.0), []

    def inner():
        return tf.cond(q, lambda: leaked.append(x * 2) or x, lambda: x, name="inner")

    tf.cond(p, inner, lambda: x, name="outer")
    for feeds, name in [({p: True, q: False}, "outer/inner"), ({p: False, q: True}, "outer")]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"true branch of '{name}'"):
            run(leaked[0] + 1, feeds)


def endless(on_start):
    started = tf.py_func(lambda: on_start() or np.int32(0), [], tf.int32)
    return tf.while_loop(lambda _: True, lambda i: i + 1, [started])


def test_a_timeout_ends_an_endless_loop():
    session = tf.Session(config=tf.ConfigProto(operation_timeout_in_ms=20))
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(endless(lambda: None))


def test_closing_ends_an_endless_loop():
    session = tf.Session()
    with pytest.raises(tf.errors.CancelledError):
        session.run(endless(threading.Timer(0.01, session.close).start))


def test_ctrl_c_ends_an_endless_loop_and_leaves_the_session_usable():
    session = tf.Session()
    with pytest.raises(KeyboardInterrupt):
        session.run(endless(threading.Timer(0.01, _thread.interrupt_main).start))
    assert session.run(repeat(3, lambda x: x + 1, 0)) == 3


def test_a_forward_run_keeps_nothing_for_the_gradient():
    # The values of all iterations would take 400 MB.
    program = """
import resource, flowstone as tf
n, x = tf.placeholder(tf.int32, []), tf.ones([50_000])
_, y = tf.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, y * y), (0, x))
tf.gradients(y, x)
for count in (2, 2000):
    tf.Session().run(y, {n: count})
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    few, many = map(int, subprocess.check_output([sys.executable, "-c", program]).split())
    assert many - few < 20_000


def test_a_device_function_sees_each_node_of_a_loop_once():
    seen = []
    with tf.device(lambda op: seen.append(op.name) or ""):
        repeat(2, tf.sin, 1.0)
    assert seen == [op.name for op in tf.get_default_graph().get_operations()]


def test_the_entries_of_a_sparse_loop_variable_may_vary_in_number():
    def doubled(x):
        indices = tf.concat([x.indices, x.indices + tf.shape(x.values, out_type=tf.int64)], 0)
        return tf.SparseTensor(indices, tf.concat([x.values, x.values * 2], 0), x.dense_shape)

    result = run(repeat(2, doubled, tf.SparseTensor([[0]], [1], [4])))
    assert (result.indices.tolist(), result.values.tolist()) == ([[0], [1], [2], [3]], [1, 2, 2, 4])
