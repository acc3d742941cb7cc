import collections
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import flowstone as tf

Pair = collections.namedtuple("Pair", "left right")
BASE = np.arange(48, dtype=np.float32).reshape(6, 8)


def test_results_are_numpy_values():
    scalar, vector, text, nothing = tf.Session().run(
        [tf.constant(1.5), tf.constant([1]), tf.constant("a"), tf.no_op()]
    )
    assert (type(scalar), type(vector), type(text)) == (np.float32, np.ndarray, bytes)
    assert nothing is None


def test_nested_fetches():
    a, b = tf.constant(1, name="a"), tf.constant(2)
    sess = tf.Session()
    assert sess.run({"x": [a, (b, a.op)], 3: "a:0", "z": []}) == {
        "x": [1, (2, None)],
        3: 1,
        "z": [],
    }
    pair, ordered = sess.run([Pair(a, [b]), collections.OrderedDict(z=a, y=b)])
    assert (type(pair), pair) == (Pair, (1, [2]))
    assert (type(ordered), list(ordered.items())) == (collections.OrderedDict, [("z", 1), ("y", 2)])


def test_fetched_dicts_take_any_keys():
    a = tf.constant(1)
    assert tf.Session().run({a: Pair(a, a), 0: a, "s": a}) == {a: (1, 1), 0: 1, "s": 1}
    assert a.graph.version == 1


def test_a_fetched_result_is_no_fetch():
    with pytest.raises(TypeError, match="ndarray"):
        tf.Session().run([tf.constant(1), np.ones(2)])


def test_attrs_instances_are_fetched():
    class Box:
        __attrs_attrs__ = (collections.namedtuple("Attribute", "name")("item"),)

        def __init__(self, item):
            self.item = item

    assert tf.Session().run(Box(tf.constant(4))).item == 4


def test_indexed_slices_are_fetched_and_fed():
    slices = tf.IndexedSlices(tf.constant([[1.0]]), tf.constant([2]), tf.constant([3, 1]))
    sess = tf.Session()
    value = sess.run(slices)
    assert (value.indices.tolist(), value.dense_shape.tolist()) == ([2], [3, 1])
    dense = sess.run(tf.convert_to_tensor(slices), {slices: value._replace(indices=[0])})
    assert dense.tolist() == [[1], [0], [0]]
    assert sess.run(tf.IndexedSlices(slices.values, slices.indices)).dense_shape is None


@pytest.mark.parametrize(
    "value",
    [
        BASE[::2, 1::3],
        np.asfortranarray(BASE),
        BASE[::-1, ::-1],
        np.broadcast_to(BASE[1], (6, 8)),
        BASE.astype(">f4"),
        BASE.astype(np.int64),
        BASE.astype(np.float64).T,
        BASE.astype(object),
        BASE > 9,
        BASE[:0],
        np.frombuffer(b"\0" + BASE.tobytes(), np.float32, offset=1),
        BASE.tolist(),
        list(BASE),
        range(3),
        (1, 2.5),
        3,
        np.float64(3),
    ],
)
def test_feeds_of_any_layout(value):
    x = tf.placeholder(tf.float32)
    original = np.array(value, np.float32)
    fed, negated = tf.Session().run([x, -x], {x: value})
    assert negated.dtype == np.float32 and negated.shape == original.shape
    np.testing.assert_array_equal(negated, -original)
    np.testing.assert_array_equal(fed, original)
    np.testing.assert_array_equal(np.array(value, np.float32), original)


@pytest.mark.parametrize("value", [["é", b"b"], np.array(["é", "b"]), np.array(["é", "b"], object)])
def test_string_feeds(value):
    x = tf.placeholder(tf.string, [2])
    assert tf.Session().run(tf.identity(x), {x: value}).tolist() == ["é".encode(), b"b"]


def test_any_tensor_can_be_fed():
    c = tf.constant(2.0, name="c")
    middle = c * 3
    y = middle + 1
    sess = tf.Session()
    feeds = [None, {c: 1}, {"c:0": 3}, {middle: 0}, {y: 9}, {}]
    assert [sess.run(y, feed) for feed in feeds] == [7, 4, 10, 1, 9, 7]


def test_feed_keys_may_be_nested():
    a, b, c = (tf.placeholder(tf.int32, []) for _ in range(3))
    sess = tf.Session()
    assert sess.run(a - b * c, {(a, Pair(b, c)): (7, Pair(2, 3))}) == 1
    assert sess.run(-a, collections.OrderedDict([(a, 1)])) == -1
    with pytest.raises(ValueError):
        sess.run(a, {(a, b): (1, 2, 3)})


def test_placeholder_with_default():
    x = tf.placeholder_with_default([1, 2], [None])
    sess = tf.Session()
    assert (sess.run(x).tolist(), sess.run(x, {x: [3]}).tolist()) == ([1, 2], [3])


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (lambda x: (None,), TypeError),
        (lambda x: ([x, 1.5], {x: [1, 2]}), TypeError),
        (lambda x: ("absent:0",), ValueError),
        (lambda x: (x, {"absent:0": 1}), TypeError),
        (lambda x: (x, {"x": [1, 2]}), TypeError),
        (lambda x: (x, {x.op: [1, 2]}), TypeError),
        (lambda x: (x, {x: x}), TypeError),
        (lambda x: (x, {x: [1, 2, 3]}), ValueError),
        (lambda x: (x, {x: 1}), ValueError),
        (lambda x: (x, {x: [[1], [2, 3]]}), ValueError),
        (lambda x: (x, {x: ["a", "b"]}), ValueError),
        (lambda x: (x,), tf.errors.InvalidArgumentError),
    ],
)
def test_bad_fetches_and_feeds(arguments, error):
    x = tf.placeholder(tf.float32, [2], name="x")
    sess = tf.Session()
    with pytest.raises(error):
        sess.run(*arguments(x))
    assert sess.run(-x, {x: [1, 2]}).tolist() == [-1, -2]


def test_fetches_are_private_copies():
    x, c, v = tf.placeholder(tf.float32), tf.constant([1.0, 1.0]), tf.Variable([1.0, 1.0])
    fetches = [c, tf.identity(c), v, tf.identity(v), tf.identity(x), x * c]
    fed = np.ones(2, np.float32)
    sess = tf.Session()
    sess.run(v.initializer)
    kept = sess.run(fetches, {x: fed})
    for array in sess.run(fetches, {x: fed}):
        array[:] = -5
    assert np.all(np.array(sess.run(fetches, {x: fed})) == 1)
    sess.run([v.assign_add(c), fetches], {x: fed + 1})
    sess.close()
    assert np.all(np.array(kept) == 1)


def test_a_fed_array_is_not_kept():
    x, v = tf.placeholder(tf.float32, [64]), tf.Variable(tf.zeros([64]))
    fed = np.ones(64, np.float32)
    sess = tf.Session()
    sess.run(v.assign(x).op, {x: fed})
    fed[:] = 2
    assert np.all(sess.run(v) == 1)


def test_ways_to_be_the_default_session():
    x = tf.constant(3)
    with pytest.raises(ValueError, match="default session"):
        x.eval()
    sess = tf.Session()
    with sess.as_default():
        assert (tf.get_default_session(), x.eval(), x.op.run()) == (sess, 3, None)
    assert x.eval({x: 4}, session=sess) == 4
    with tf.Session(graph=tf.Graph()) as other:
        assert tf.get_default_graph() is other.graph
        with pytest.raises(ValueError, match="graph"):
            x.eval()
    interactive = tf.InteractiveSession()
    assert x.eval() == 3
    interactive.close()
    assert tf.get_default_session() is None


def test_closed_and_empty_sessions():
    with tf.Session() as sess:
        with pytest.raises(RuntimeError, match="empty"):
            sess.run("x:0")
        x = tf.constant(1)
        assert sess.run(x) == 1
    with pytest.raises(RuntimeError, match="closed"):
        sess.run(x)
    sess.close()


def test_bad_session_arguments():
    for arguments in ({"target": tf.Graph()}, {"graph": "g"}, {"config": {}}):
        with pytest.raises(TypeError):
            tf.Session(**arguments)


def test_remote_targets_are_refused():
    with pytest.raises(tf.errors.UnimplementedError, match="elsewhere"):
        tf.Session("elsewhere")


def test_make_callable_and_options():
    x = tf.placeholder(tf.int32, [], name="x")
    sess = tf.Session()
    assert sess.make_callable({"y": x + 1}, ["x:0"])(2) == {"y": 3}
    assert sess.run(-x, {x: 2}, tf.RunOptions(timeout_in_ms=60000), tf.RunMetadata()) == -2


def test_optimisation_can_be_switched_off(monkeypatch):
    x = tf.placeholder(tf.float32, [4])
    y, feed = (x * 2 + 1) * (tf.constant(2.0) + 1), {x: np.ones(4)}
    config = tf.ConfigProto()
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    monkeypatch.setenv("FLOWSTONE_OPTIMIZE", "1")
    tuned, configured = tf.Session(), tf.Session(config=config)
    monkeypatch.setenv("FLOWSTONE_OPTIMIZE", "0")
    plain = tf.Session()
    assert plain.explain(y, feed) == configured.explain(y, feed) != tuned.explain(y, feed)
    assert plain.run(y, feed).tolist() == tuned.run(y, feed).tolist() == [9] * 4


def test_threads_share_a_session():
    x = tf.placeholder(tf.int32, [None])
    count = tf.Variable(0)
    fetches = [x * x, tf.assign_add(count, 1, use_locking=True).op]
    sess = tf.Session()
    sess.run(count.initializer)

    def square(n):
        return sess.run(fetches, {x: [n] * (n % 7)})[0].tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(square, range(800))) == [[n * n] * (n % 7) for n in range(800)]
    assert sess.run(count) == 800


@pytest.mark.parametrize("close", [True, False])
def test_sessions_and_their_graphs_are_freed(close):
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32)
        sess = tf.Session()
        sess.run(x + 1, {x: 1})
    if close:
        sess.close()
    session_alive, graph_alive = weakref.ref(sess), weakref.ref(graph)
    del sess, graph, x
    assert session_alive() is None
    gc.collect()
    assert graph_alive() is None
