"""When a run's reads and writes of a variable happen, in optimised and in plain plans."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import flowstone as tf
from sessions import initialized_session


@pytest.fixture(params=["1", "0"], ids=["optimised", "plain"], autouse=True)
def graph(request, monkeypatch):
    monkeypatch.setenv("FLOWSTONE_OPTIMIZE", request.param)
    with tf.Graph().as_default():
        yield


def descend(variable, global_step=None):
    """The loss v ** 2, and a step that halves v."""
    loss = tf.square(variable)
    return loss, tf.train.GradientDescentOptimizer(0.25).minimize(loss, global_step)


def test_a_variable_is_read_when_its_consumer_runs():
    v = tf.Variable(8.0)
    _, train = descend(v)
    with tf.control_dependencies([train]):
        seen = [v + 0.5, v.value() * 1.5, v.read_value(), v.assign(tf.minimum(v, 5.0))]
    session = initialized_session()
    assert session.run(seen[:3]) == [4.5, 6.0, 4.0]
    assert session.run(seen[3]) == 2.0


def test_a_read_between_two_writes_sees_only_the_first():
    v = tf.Variable(1.0)
    with tf.control_dependencies([v.assign(2.0)]):
        between = v * 10
    with tf.control_dependencies([between]):
        last = v.assign(3.0)
    assert initialized_session().run([last, between + 1]) == [3.0, 21.0]


def test_a_branch_sees_and_makes_updates():
    v = tf.Variable(1.0)
    taken = tf.placeholder(tf.bool, [])

    def update_and_read():
        with tf.control_dependencies([v.assign_add(1.0)]):
            return v * 10

    result = tf.cond(taken, update_and_read, lambda: v * -1)
    session = initialized_session()
    assert [session.run(result, {taken: x}) for x in (True, False, True)] == [20.0, -2.0, 30.0]
    assert session.run(v) == 3.0


def test_a_branch_sees_the_update_that_it_waits_for():
    v = tf.Variable(1.0)
    with tf.control_dependencies([v.assign(2.0)]):
        result = tf.cond(tf.constant(True), lambda: v * 10, lambda: v * -1)
    assert initialized_session().run(result) == 20.0


def test_an_assigns_output_is_the_location_for_another_write():
    v = tf.Variable(1.0)
    session = initialized_session()
    assert session.run(tf.assign_add(v.assign(5.0), 2.0)) == 7.0
    assert session.run(v) == 7.0


def test_an_assigns_output_is_otherwise_the_value_just_written():
    v = tf.Variable(1.0)
    first = v.assign_add(1.0)
    with tf.control_dependencies([first]):
        second = v.assign_add(10.0)
    with tf.control_dependencies([second]):
        late = first * 1.5
    assert initialized_session().run([first, second, late]) == [2.0, 12.0, 3.0]


@pytest.mark.parametrize("take", [tf.identity, lambda v: tf.reshape(v, [2]), lambda v: v * 1])
def test_any_other_output_never_changes(take):
    v = tf.Variable([1.0, 2.0])
    value = take(v)
    with tf.control_dependencies([value]):
        update = v.assign_add([10.0, 10.0])
    with tf.control_dependencies([update]):
        late = value + 0.5
    assert np.array(initialized_session().run([value, late])).tolist() == [[1, 2], [1.5, 2.5]]


def test_an_unordered_consumer_runs_before_the_write():
    v = tf.Variable(8.0)
    loss, train = descend(v)
    made_later = v + 1
    session = initialized_session()
    assert session.run([train, loss, made_later]) == [None, 64.0, 9.0]
    assert session.run([made_later, loss, train]) == [5.0, 16.0, None]


def test_every_gradient_sees_the_values_before_the_step():
    a, b = tf.Variable(2.0), tf.Variable(3.0)
    optimizer = tf.train.GradientDescentOptimizer(1.0)
    train = optimizer.minimize(a * b, gate_gradients=optimizer.GATE_NONE)
    session = initialized_session()
    session.run(train)
    assert session.run([a, b]) == [-1.0, 1.0]


@pytest.mark.parametrize("write", [tf.assign, tf.assign_add])
def test_a_cycle_reads_a_copy_so_a_swap_swaps(write):
    a, b, c = (tf.Variable(x) for x in (1.0, 2.0, 4.0))
    rotate = tf.group(write(a, b), write(b, c), write(c, a))
    session = initialized_session()
    session.run(rotate)
    assert session.run([a, b, c]) == ([2, 4, 1] if write is tf.assign else [3, 6, 5])


def test_an_initializer_runs_before_unordered_consumers_also_again():
    v = tf.Variable(1.0)
    doubled = v * 2
    follower = tf.Variable(doubled + 1)
    initialize = tf.global_variables_initializer()
    session = tf.Session()
    for _ in range(2):
        assert session.run([doubled, initialize])[0] == 2.0
        assert session.run(follower) == 3.0
        session.run(v.assign(50.0))


def test_a_follower_starts_from_the_very_numbers_that_were_drawn():
    drawn = tf.Variable(tf.random_normal([3], seed=1))
    followers = [tf.Variable(drawn), tf.Variable(drawn.initialized_value())]
    followers.append(tf.Variable(followers[0] * 1))
    session = tf.Session()
    for _ in range(2):
        session.run(tf.global_variables_initializer())
        first, *others = session.run([drawn, *followers])
        assert [x.tolist() for x in others] == [first.tolist()] * 3


def test_unordered_overwrites_run_before_updates_each_in_creation_order():
    v = tf.Variable([0.0, 0.0])
    writes = [
        v.assign_add([1.0, 1.0]),
        v.assign([10.0, 10.0]),
        tf.scatter_mul(v, [0, 1], [2.0, 2.0]),
        tf.scatter_update(v, [0], [20.0]),
    ]
    session = initialized_session()
    for order in (writes, writes[::-1]):
        session.run([write.op for write in order])
        assert session.run(v).tolist() == [42.0, 22.0]


def test_clipping_beside_a_step_keeps_the_step():
    v = tf.Variable(8.0)
    _, train = descend(v)
    clip = v.assign(tf.clip_by_value(v, -5.0, 5.0))
    session = initialized_session()
    session.run([train, clip])
    assert session.run(v) == 5.0 - 4.0


def test_a_fetched_variable_is_read_at_the_end():
    v = tf.Variable(8.0)
    step = tf.train.get_or_create_global_step()
    _, train = descend(v, step)
    session = initialized_session()
    assert session.run([step, v, train]) == [1, 4.0, None]
    assert session.run([train, step, v]) == [None, 2, 2.0]


@pytest.mark.parametrize(
    "update",
    [
        lambda v: v.assign_add(tf.ones([1000])),
        lambda v: tf.scatter_add(v, tf.range(1000), 1.0),
        lambda v: tf.train.GradientDescentOptimizer(1.0).minimize(-tf.reduce_sum(v)),
    ],
)
def test_threads_lose_no_updates_and_see_none_half_done(update):
    v = tf.Variable(tf.zeros([1000]))
    op = update(v)
    session = initialized_session()

    def work(_):
        for _ in range(200):
            session.run(op)
            assert np.ptp(session.run(v)) == 0

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert set(session.run(v)) == {800.0}


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("route", ["predicate", "body", "branch", "write", "inner loop"])
def test_a_loop_that_waits_for_another_thread_ends(route, use_resource):
    flag, copy = (tf.Variable(0, use_resource=use_resource) for _ in range(2))
    turns = tf.Variable(0)

    def look():
        if route == "branch":
            return tf.cond(flag > 0, lambda: 1, lambda: 0)
        if route == "inner loop":
            return tf.while_loop(lambda i, _: i < 1, lambda i, _: (i + 1, flag + 0), (0, 0))[1]
        return flag + 0

    def body(_):
        effects = [turns.assign_add(1), *([copy.assign(flag)] if route == "write" else [])]
        with tf.control_dependencies(effects):
            return tf.constant(0) if route in ("predicate", "write") else tf.identity(look())

    def is_unset(seen):
        return {"predicate": flag, "write": copy}.get(route, 0) + seen < 1

    loop = tf.while_loop(is_unset, body, [0])
    session = initialized_session()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(session.run, loop, options=tf.RunOptions(timeout_in_ms=20_000))
        while session.run(turns) == 0 and not waiting.done():
            continue
        session.run(flag.assign(1))
        assert waiting.result() == (route not in ("predicate", "write"))


def test_a_counted_loop_and_its_gradient_read_their_weights_beforehand():
    w = tf.Variable([[2.0]])
    power = tf.while_loop(lambda _, i: i < 3, lambda x, i: (x @ w, i + 1), (tf.ones([1, 1]), 0))[0]
    plan = initialized_session().explain(tf.gradients(power, w)).splitlines()
    reads = [line for line in plan if "= read " in line]
    assert reads and not any(line.startswith(" ") for line in reads)
