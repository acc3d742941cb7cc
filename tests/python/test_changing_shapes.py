"""Steps whose shapes change: which plans they get, and that no plan changes a bit or an error."""

import collections
import os
import sys

import numpy as np
import pytest

import flowstone as tf

SIZES = [5, 1, 0, 7, 1, 300, 0, 5, 2, 300, 301, 7, 5]


def plain_session():
    config = tf.ConfigProto()
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    return tf.Session(config=config)


def outcome(session, fetches, feeds=None):
    try:
        return [(value.shape, value.tobytes()) for value in session.run(fetches, feeds)]
    except tf.errors.OpError as error:
        # Where two nodes would fail, as a concat and its gradient do, either may come first.
        return type(error), "Concat" in error.op.type or error.message


def data(*shape):
    return np.random.RandomState(sum(shape)).randn(*shape).astype(np.float32)


def dense(x, units):
    return tf.matmul(x, tf.constant(data(int(x.shape[-1]), units))) + tf.constant(data(units))


def derivatives(x, t):
    u = dense(tf.tanh(dense(tf.tanh(dense(tf.concat([x, t], 1), 6)), 6)), 1)
    (u_x,) = tf.gradients(u, x)
    residual = tf.gradients(u, t)[0] + u * u_x - tf.gradients(u_x, x)[0]
    return tf.reduce_mean(tf.square(residual))


def broadcasts(x, t):
    h = tf.tanh(dense(x, 4) * t)
    centered = h - tf.reduce_mean(h, -1, keepdims=True)
    return tf.reduce_sum(centered * h * tf.rsqrt(1 + tf.square(x)) + tf.ones_like(t))


def recurrence(x, t):
    steps = tf.reshape(tf.concat([x, t, x * t], 1), [-1, 3, 1])
    _, state = tf.while_loop(
        lambda i, _: i < 3,
        lambda i, h: (i + 1, tf.tanh(dense(h, 2) * steps[:, i]) * tf.sigmoid(h)),
        [0, tf.tile(t, [1, 2])],
    )
    return tf.reduce_sum(state)


@pytest.mark.parametrize("model", [derivatives, broadcasts, recurrence])
def test_all_plans_give_the_same_bits_and_errors(model):
    x, t = tf.placeholder(tf.float32, [None, 1]), tf.placeholder(tf.float32, [None, 1])
    loss = model(x, t)
    fetches = [loss, *tf.gradients(loss, [x, t])]
    changing, plain = tf.Session(), plain_session()
    unequal = [(4, 1), (1, 4), (4, 3), (0, 1), (1, 0), (6, 6)]
    for rows_x, rows_t in [(size, size) for size in SIZES] + unequal:
        feeds = {x: data(rows_x, 1), t: data(rows_t, 1) / 2}
        expected = outcome(plain, fetches, feeds)
        assert outcome(changing, fetches, feeds) == expected
        assert outcome(tf.Session(), fetches, feeds) == expected


@pytest.mark.parametrize("model", [derivatives, broadcasts])
def test_a_generic_plan_resolves_the_broadcasts_of_gradients(model):
    x, t = tf.placeholder(tf.float32, [None, 1]), tf.placeholder(tf.float32, [None, 1])
    gradients, session = tf.gradients(model(x, t), [x, t]), tf.Session()
    plans = [session.explain(gradients, {x: data(rows, 1), t: data(rows, 1)}) for rows in [2, 3]]
    assert "[?,1]" in plans[1] and "BroadcastGradientArgs" not in plans[1]
    assert "BroadcastGradientArgs" in session.explain(gradients, {x: data(3, 1), t: data(1, 1)})


def test_a_node_whose_shape_alone_is_used_still_fails():
    x, y = tf.placeholder(tf.float32, [None, None]), tf.placeholder(tf.float32, [None, None])
    z, session = tf.reshape(x, tf.shape(tf.matmul(x, y))), tf.Session()
    session.run(z, {x: data(2, 2), y: data(2, 2)})
    with pytest.raises(tf.errors.InvalidArgumentError, match="MatMul"):
        session.run(z, {x: data(3, 4), y: data(5, 4)})


def random_step(random, values):
    """One more tensor of rank 3, from earlier ones. Many steps fail for some shapes."""
    a, b = (values[i] for i in random.randint(len(values), size=2))
    axis = int(random.randint(3))
    steps = [
        lambda: a * b,
        lambda: tf.tanh(a - b),
        lambda: a / (2 + tf.square(b)),
        lambda: a - tf.reduce_mean(a, axis, keepdims=True),
        lambda: tf.expand_dims(tf.reduce_sum(a, axis), axis),
        lambda: tf.transpose(a, [1, 0, 2]),
        lambda: tf.concat([a, b], axis),
        lambda: tf.reshape(tf.reshape(a, [-1, tf.shape(a)[2]]), tf.shape(a)),
        lambda: tf.reshape(a, tf.shape(b)),
        lambda: tf.broadcast_to(a, tf.shape(a * b)),
        lambda: tf.matmul(a, b, transpose_b=True),
        lambda: tf.slice(a, [0, 0, 0], tf.shape(b)),
        lambda: tf.pad(a, [[0, 0], [0, 0], [1, 0]]),
        lambda: tf.nn.softmax(a) + tf.fill(tf.shape(b), 0.5),
    ]
    try:
        return steps[random.randint(len(steps))]()
    except ValueError:
        return a


@pytest.mark.parametrize("seed", range(int(os.environ.get("FLOWSTONE_TEST_SEEDS", "25"))))
def test_random_steps_agree_with_plain_plans_as_shapes_change(seed):
    random = np.random.RandomState(seed)
    inputs = [tf.placeholder(tf.float32, [None, None, width]) for width in [5, 5, 1]]
    values = list(inputs)
    for _ in range(5):
        values.append(random_step(random, values[-4:]))
    loss = tf.reduce_sum(tf.sin(values[-1]))
    fetches = [values[-1], *(g for g in tf.gradients(loss, inputs) if g is not None)]
    changing, plain = tf.Session(), plain_session()
    for run in range(12):
        sizes = np.tile(random.choice([0, 1, 1, 2, 9, 40], 2), (3, 1))
        if run > 8:
            sizes[random.randint(3), random.randint(2)] = random.randint(3)
        feeds = {x: data(*sizes[i], int(x.shape[2])) + i for i, x in enumerate(inputs)}
        expected, got = outcome(plain, fetches, feeds), outcome(changing, fetches, feeds)
        # Of several nodes that would fail, any may come first.
        assert got == expected or got[0] is expected[0] is tf.errors.InvalidArgumentError


def chain(x):
    for _ in range(10):
        x = tf.cumsum(x)
    return x


def feeds_line(session, y, x, value):
    return session.explain(y, {x: value}).splitlines()[0]


def test_small_shapes_share_a_plan_until_they_recur():
    x = tf.placeholder(tf.float32)
    y, session = chain(x), tf.Session()
    assert feeds_line(session, y, x, data(2, 3)) == "feed %0: float32[2,3]"
    assert feeds_line(session, y, x, data(4, 3)) == "feed %0: float32[?,3]"
    assert feeds_line(session, y, x, data(4, 5)) == "feed %0: float32[?,?]"
    for rows in range(1, 41):
        for _ in range(100):
            session.run(y, {x: np.zeros((rows, 2), np.float32)})
    for rows in range(1, 41):
        assert feeds_line(session, y, x, data(rows, 2)) == f"feed %0: float32[{rows},2]"


def test_a_large_step_gets_a_plan_for_each_shape_unless_the_generic_one_is_as_short():
    x = tf.placeholder(tf.float32, [None])
    y, session = chain(x), tf.Session()
    assert feeds_line(session, y, x, data(3)) == "feed %0: float32[3]"
    assert feeds_line(session, y, x, data(900000)) == "feed %0: float32[?]"
    y = tf.tile(tf.reshape(y, [tf.size(x), -1]), [tf.size(x) // tf.size(y), 1])
    for size in [3, 900000, 900001, 900000]:
        assert feeds_line(session, y, x, data(size)) == f"feed %0: float32[{size}]"


def test_large_folded_constants_follow_the_shapes_they_depend_on():
    x = tf.placeholder(tf.float32, [None])
    table = data(1000000)
    y = chain(x * tf.negative(tf.constant(table))[: tf.size(x)])
    session = tf.Session()
    for size in [900000, 900001, 900000]:
        feeds = {x: data(size)}
        assert outcome(session, [y], feeds) == outcome(plain_session(), [y], feeds)


def batches():
    return tf.data.Dataset.from_tensor_slices(data(7, 1)).batch(3)


def test_a_step_is_planned_for_the_shapes_of_a_datasets_elements():
    x = batches().make_one_shot_iterator().get_next()
    scale = tf.placeholder(tf.float32, [])
    fetches = [x, *tf.gradients(broadcasts(x, x * scale), x)]
    session, reference = tf.Session(), tf.Session()
    for rows in np.split(data(7, 1), [3, 6]):
        expected = outcome(reference, fetches, {x: rows, scale: 2})
        assert outcome(session, fetches, {scale: 2}) == expected
    with pytest.raises(tf.errors.OutOfRangeError):
        session.run(fetches, {scale: 2})
    first, second = session.explain(fetches, {scale: 2}).split("\n\n")
    assert "IteratorGetNext" in first
    assert second.startswith("feed %0: float32[], %1: float32[3,1]") and "Shape" not in second


def test_a_step_takes_one_element_even_if_it_also_waits_for_it():
    x = batches().make_one_shot_iterator().get_next()
    with tf.control_dependencies([x.op]):
        waiting = chain(x)
    session = tf.Session()
    first, second, last = np.split(data(7, 1), [3, 6])
    np.testing.assert_array_equal(session.run([x, waiting])[0], first)
    np.testing.assert_array_equal(session.run([x, x.op, chain(x)])[0], second)
    np.testing.assert_array_equal(session.run([x, chain(x)])[0], last)


def test_a_wrong_set_shape_on_an_element_changes_no_result():
    x = batches().make_one_shot_iterator().get_next()
    y = chain(x)
    x.set_shape([3, 1])
    for session in [tf.Session(), plain_session()]:
        assert [len(session.run(y)) for _ in range(3)] == [3, 3, 1]


State = collections.namedtuple("State", "c h")


def test_a_repeated_run_calls_no_python():
    a, b = tf.placeholder(tf.float32, name="a"), tf.placeholder(tf.int32, name="b")
    v = tf.Variable(1.0)
    y = a * v
    ordered = collections.OrderedDict(p=y, q=b)
    ordered.move_to_end("p")
    session = tf.Session()
    session.run(v.initializer)
    cases = [
        (y, {a: 2.0}, 2),
        ([y, (v, y.op)], {"a:0": 2}, [2, (1, None)]),
        ({"y": y.name, "rest": {"b": [b]}}, {a: [2], b: 3}, {"y": 2, "rest": {"b": [3]}}),
        (ordered, {(a, (b,)): [np.float64(2), (3,)]}, collections.OrderedDict(q=3, p=2)),
        (State(y, b), {State(a, b): State(2, 3)}, State(2, 3)),
    ]
    calls = []
    for fetches, feeds, expected in cases:
        session.run(fetches, feeds)
        calls.clear()
        sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
        result = session.run(fetches, feeds)
        sys.setprofile(None)
        assert result == expected and (fetches is y or type(result) is type(expected))
        assert set(calls) <= {tf.Session.run.__code__, State.__new__.__code__}
