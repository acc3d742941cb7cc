"""Resource variables: what their reads see, in optimised and in plain plans."""

import numpy as np
import pytest

import flowstone as tf
from sessions import initialized_session


@pytest.fixture(params=["1", "0"], ids=["optimised", "plain"], autouse=True)
def resources(request, monkeypatch):
    monkeypatch.setenv("FLOWSTONE_OPTIMIZE", request.param)
    with tf.Graph().as_default(), tf.variable_scope("", use_resource=True):
        yield


def repeat(count, body, start):
    return tf.while_loop(lambda i, _: i < count, lambda i, x: (i + 1, body(i, x)), [0, start])[1]


def test_the_nearest_setting_chooses_the_kind():
    assert tf.Variable(1).op.type == tf.get_variable("a", []).op.type == "VarHandleOp"
    assert tf.get_variable("b", [], use_resource=False).op.type == "VariableV2"
    assert isinstance(tf.Variable(1).assign(2), tf.Variable)


def test_a_read_is_a_snapshot():
    v = tf.Variable([1.0, 2.0])
    before = v.value()
    with tf.control_dependencies([before]):
        write = tf.scatter_add(v, [0], [10.0])
    with tf.control_dependencies([write]):
        seen = [before + 0, v + 0, tf.gather(v, [0, 1])]
    assert np.array(initialized_session().run(seen)).tolist() == [[1, 2], [11, 2], [11, 2]]


def test_unordered_reads_come_before_writes():
    a, b = tf.Variable(1.0), tf.Variable(2.0)
    session = initialized_session()
    assert session.run([a.assign(b), b.assign(a), a * 10]) == [2, 1, 10]


def test_each_write_gives_its_own_result():
    v = tf.Variable(1.0)
    first = v.assign_add(1.0)
    second = first.assign(7.0)
    session = initialized_session()
    assert session.run([second, first]) == [7, 2]
    assert v.eval(session) == 7


def test_initial_values_may_read_other_variables():
    a = tf.Variable(2.0)
    b = tf.Variable(a * 3, use_resource=False)
    c = tf.Variable(b + a)
    session = initialized_session()
    assert session.run([a, b, c]) == [2, 6, 8]
    c.load(5, session)
    assert session.run(c) == 5


def test_reading_too_early_names_the_variable():
    v = tf.Variable(1.0, name="early")
    assert tf.Session().run(tf.report_uninitialized_variables()).tolist() == [b"early"]
    with pytest.raises(tf.errors.FailedPreconditionError, match="early"):
        tf.Session().run(v + 1)


def test_only_the_taken_branch_writes():
    v, taken = tf.Variable(1.0), tf.placeholder(tf.bool, [])
    result = tf.cond(taken, lambda: v.assign_add(1.0), lambda: v.assign(v * 10))
    session = initialized_session()
    assert [session.run(result, {taken: x}) for x in (True, False, True)] == [2, 20, 21]


def test_iterations_see_earlier_writes():
    v = tf.Variable(0.0)
    total = repeat(4, lambda _, total: total + v.assign_add(1.0), 0.0)
    session = initialized_session()
    assert (session.run(total), session.run(v)) == (10, 4)


def test_training_inside_a_loop():
    optimizer = tf.train.MomentumOptimizer(0.25, 0.0)

    def step(_, x):
        v = tf.get_variable("v", [], initializer=tf.constant_initializer(8.0))
        with tf.control_dependencies([optimizer.minimize(lambda: tf.square(v))]):
            return x + v

    total = repeat(3, step, 0.0)
    assert initialized_session().run(total) == 4 + 2 + 1


def test_rows_gathered_in_a_loop_have_a_sparse_gradient():
    v = tf.Variable([1.0, 2.0, 3.0])
    (slope,) = tf.gradients(repeat(2, lambda i, x: x * tf.gather(v, i), 5.0), v)
    assert isinstance(slope, tf.IndexedSlices)
    assert initialized_session().run(tf.convert_to_tensor(slope)).tolist() == [10, 5, 0]


def test_a_callable_loss_trains_the_variables_it_uses():
    used, _ = tf.Variable(3.0), tf.Variable(1.0)
    ((slope, variable),) = tf.train.AdamOptimizer().compute_gradients(lambda: used * used)
    assert variable is used and initialized_session().run(slope) == 6


def test_a_scope_object_makes_and_finds_variables():
    with tf.variable_scope("outer") as scope:
        pass
    v = scope.get_variable(None, "v", [2])
    assert v.name == "outer/v:0" and scope.get_variable(None, "v", reuse=True) is v


def test_a_fetched_variable_is_read_at_the_end_of_the_run():
    step = tf.get_variable("step", initializer=0)
    session = tf.Session()
    session.run(step.initializer)
    assert session.run([step, step.read_value(), step.assign_add(1).op])[:2] == [1, 0]
