"""Optimizers as programs use and extend them. Their arithmetic is in the op table."""

import numpy as np
import pytest

import flowstone as tf

pytestmark = pytest.mark.usefixtures("session")


def run_steps(op, count):
    tf.global_variables_initializer().run()
    for _ in range(count):
        op.run()


@pytest.mark.parametrize(
    ("name", "arguments", "slots"),
    [
        ("GradientDescent", [0.1], []),
        ("Momentum", [0.05, 0.5], ["momentum"]),
        ("Adam", [0.1], ["m", "v"]),
        ("RMSProp", [0.02], ["momentum", "rms"]),
        ("Adagrad", [1.0], ["accumulator"]),
        ("Adadelta", [1.0, 0.9, 0.01], ["accum", "accum_update"]),
        ("Ftrl", [1.0], ["accum", "linear"]),
    ],
)
def test_minimize_finds_the_minimum_in_the_rows_it_sees(session, name, arguments, slots):
    table, bias = tf.Variable(tf.zeros([3, 2])), tf.Variable(0.0)
    tf.Variable(1, name="unrelated")
    loss = tf.reduce_sum(tf.square(tf.gather(table, [2, 0, 2]) - 1)) + tf.square(bias + 2)
    optimizer = getattr(tf.train, name + "Optimizer")(*arguments)
    step = tf.train.get_or_create_global_step()
    train = optimizer.minimize(loss, step)
    run_steps(train, 200)
    np.testing.assert_allclose(table.eval(), [[1, 1], [0, 0], [1, 1]], atol=0.02)
    assert bias.eval() == pytest.approx(-2, abs=0.02)
    assert tf.train.global_step(session, step) == 200
    assert optimizer.get_slot_names() == slots
    assert set(optimizer.variables()) == set(tf.global_variables()[4:])
    assert tf.get_collection(tf.GraphKeys.TRAIN_OP) == [train]


class RunningSum(tf.train.Optimizer):
    def __init__(self):
        super().__init__(False, "RunningSum")

    def _create_slots(self, var_list):
        for var in var_list:
            self._zeros_slot(var, "sum", self._name)

    def _prepare(self):
        self._rate = tf.constant(0.5)

    def _apply_dense(self, grad, var):
        return var.assign_sub(self._rate * self.get_slot(var, "sum").assign_add(grad))

    def _apply_sparse(self, grad, var):
        return tf.scatter_update(var, grad.indices, grad.values)


def test_a_subclass_gets_slots_and_summed_rows():
    dense, sparse = tf.Variable(0.0, name="dense"), tf.Variable([0.0, 0.0])
    optimizer = RunningSum()
    run_steps(optimizer.minimize(dense + tf.reduce_sum(tf.gather(sparse, [1, 1, 1]))), 3)
    assert optimizer.get_slot(dense, "sum").name == "dense/RunningSum:0"
    assert optimizer.get_slot(dense, "other") is None
    assert (dense.eval(), sparse.eval().tolist()) == (-3, [0, 3])


@pytest.mark.parametrize("gate", range(3))
def test_compute_gradients(session, gate):
    a, b, unused = tf.Variable(2.0), tf.Variable(3.0), tf.Variable(0.0)
    pairs = tf.train.AdamOptimizer().compute_gradients(
        a * b, [[b], a, unused], gate, grad_loss=tf.constant(10.0)
    )
    tf.global_variables_initializer().run()
    assert session.run(pairs[:2]) == [(20, 3), (30, 2)]
    assert pairs[2] == (None, unused)


def test_one_optimizer_serves_several_graphs():
    optimizer = tf.train.AdamOptimizer(0.5)
    for _ in range(2):
        with tf.Graph().as_default(), tf.Session():
            v = tf.Variable(1.0)
            run_steps(optimizer.minimize(v), 1)
            assert v.eval() == pytest.approx(0.5, abs=1e-4)
            assert len(optimizer.variables()) == 4


@pytest.mark.parametrize(
    ("error", "match", "build"),
    [
        (ValueError, "No variables", lambda o: o.minimize(tf.constant(1.0))),
        (ValueError, "No gradients", lambda o: o.minimize(tf.ones([]), None, [tf.Variable(1.0)])),
        (ValueError, "No gradients", lambda o: o.apply_gradients([(None, tf.Variable(1.0))])),
        (ValueError, "int32", lambda o: o.minimize(tf.Variable(1))),
        (ValueError, "gate", lambda o: o.minimize(tf.Variable(1.0), gate_gradients=5)),
        (NotImplementedError, "variables", lambda o: o.apply_gradients([(1.0, tf.ones([]))])),
        (ValueError, "positive", lambda o: tf.train.AdagradOptimizer(0.1, 0.0)),
        (ValueError, "power", lambda o: tf.train.FtrlOptimizer(0.1, 0.5)),
    ],
)
def test_refusals(error, match, build):
    with pytest.raises(error, match=match):
        build(tf.train.AdamOptimizer())


def test_the_global_step():
    assert tf.train.get_global_step() is None
    step = tf.train.create_global_step()
    assert repr(step) == "<tf.Variable 'global_step:0' shape=() dtype=int64_ref>"
    assert tf.train.get_or_create_global_step() is step
    assert tf.trainable_variables() == []
    with pytest.raises(ValueError, match="exists"):
        tf.train.create_global_step()


def test_the_global_step_is_also_found_by_name():
    tf.Variable(0, name="global_step")
    assert tf.train.get_global_step().name == "global_step:0"
    with tf.Graph().as_default(), pytest.raises(TypeError, match="integer"):
        tf.Variable(0.0, name="global_step")
        tf.train.get_global_step()


def test_a_step_uses_the_rate_from_before_it_counts():
    v, step = tf.Variable(0.0), tf.train.get_or_create_global_step()
    rate = tf.train.piecewise_constant(step, [0, 1], [1.0, 10.0, 100.0])
    run_steps(tf.train.GradientDescentOptimizer(rate).minimize(-v, step), 3)
    assert v.eval() == 111


def test_moving_averages_and_their_names():
    v, other = tf.Variable(8.0, name="v"), tf.Variable(0, False, name="other")
    keeper = tf.train.ExponentialMovingAverage(0.5, name="avg")
    assert (keeper.average(v), keeper.average_name(v)) == (None, "v/avg")
    assert keeper.variables_to_restore() == {"v/avg": v, "other": other}
    with tf.control_dependencies([v.assign_add(8.0)]):
        update = keeper.apply()
    run_steps(update, 2)
    assert keeper.average(v).eval() == 18
    assert tf.moving_average_variables() == [v]
    assert keeper.variables_to_restore() == {"v/avg": v, "other": other}
