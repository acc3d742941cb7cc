"""What travels between the host and a GPU, and when a GPU's errors are raised."""

import numpy as np
import pytest

import flowstone as tf
from flowstone import _engine

X = np.random.default_rng(0).uniform(-1, 1, (16, 32)).astype(np.float32)
ON_HOST = tf.ConfigProto(device_count={"GPU": 0})


def started(config=None):
    session = tf.Session(config=config)
    session.run(tf.global_variables_initializer())
    return session


def counted(session, fetches, feeds=None, warm_up=0):
    for _ in range(warm_up):
        session.run(fetches, feeds)
    before = _engine.gpu_counters(0)
    values = session.run(fetches, feeds)
    return values, {key: count - before[key] for key, count in _engine.gpu_counters(0).items()}


def mlp(x):
    return tf.layers.dense(tf.nn.dropout(tf.layers.dense(x, 8, tf.nn.relu), rate=0.1), 4)


def lstm(x):
    cell = tf.nn.rnn_cell.LSTMCell(16)
    steps = tf.reshape(x, [-1, 4, 8])
    lengths = tf.fill(tf.shape(x)[:1], 3)
    return tf.nn.dynamic_rnn(cell, steps, lengths, dtype=tf.float32)[1].h


@pytest.mark.parametrize("model", [mlp, lstm])
def test_a_training_step_downloads_only_its_fetches_and_replays(model):
    tf.set_random_seed(1)
    x, labels = tf.placeholder(tf.float32, [None, 32]), tf.placeholder(tf.int64, [None])
    loss = tf.losses.sparse_softmax_cross_entropy(labels, model(x))
    count = tf.train.get_or_create_global_step()
    optimizer = tf.train.AdamOptimizer(tf.train.exponential_decay(0.01, count, 10, 0.5))
    gradients, variables = zip(*optimizer.compute_gradients(loss), strict=True)
    clipped, _ = tf.clip_by_global_norm(gradients, 1.0)
    step = optimizer.apply_gradients(zip(clipped, variables, strict=True), count)
    feeds = {x: X, labels: np.arange(16) % 4}
    session = started()
    (value, _), work = counted(session, [loss, step], feeds, warm_up=6)
    assert (work["downloads"], work["detours"]) == (1, 0)
    assert work["uploads"] <= 2  # the batch, and the one number that a ZerosLike repeats
    assert work["graph_replays"] > 0
    (expected, _), _ = counted(started(ON_HOST), [loss, step], feeds, warm_up=6)
    assert value == pytest.approx(expected, rel=1e-4)
    _, work = counted(session, step, feeds, warm_up=3)
    assert work["launches"] > 0
    assert work["downloads"] == work["waits"] == 0


def test_a_value_travels_once_however_often_it_is_used():
    x = tf.placeholder(tf.float32, X.shape)
    y = -x
    _, total = tf.while_loop(lambda i, _: i < 5, lambda i, s: (i + 1, s + x), [0, y])
    with tf.device("/cpu:0"):
        _, on_host = tf.while_loop(lambda i, _: i < 5, lambda i, s: (i + 1, s + y), [0, x])
    session = started()
    for data in (X, 2 * X):
        values, work = counted(session, [total, on_host, y], {x: data})
        np.testing.assert_allclose(values, [4 * data, -4 * data, -data], rtol=1e-5)
        assert (work["uploads"], work["downloads"]) == (1, 2)


def test_a_loop_sends_each_new_value():
    def body(i, value):
        with tf.device("/cpu:0"):
            doubled = value + value
        return i + 1, -doubled

    x = tf.placeholder(tf.float32, X.shape)
    _, y = tf.while_loop(lambda i, _: i < 3, body, [0, x])
    np.testing.assert_array_equal(tf.Session().run(y, {x: X}), -8 * X)


def test_passing_on_and_measuring_move_nothing():
    x = tf.placeholder(tf.float32)
    y = -x
    with tf.device("/cpu:0"):
        flat = tf.reshape(tf.identity(y), [-1])
    config = tf.ConfigProto(graph_options={"optimizer_options": {"opt_level": -1}})
    size, work = counted(started(config), tf.size(-flat), {x: X})
    assert (size, work["uploads"], work["downloads"]) == (X.size, 1, 0)
    _, work = counted(started(config), tf.reshape(x, [-1]), {x: X})
    assert work["uploads"] == work["downloads"] == 0


def test_a_constant_stays_on_the_gpu():
    x = tf.placeholder(tf.float32, [])
    value, work = counted(started(), x * X, {x: 2}, warm_up=2)
    np.testing.assert_array_equal(value, 2 * X)
    assert work["uploads"] == 0


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("gather", [tf.gather, tf.nn.embedding_lookup])
def test_a_table_on_the_cpu_stays_there(gather, use_resource):
    with tf.device("/cpu:0"):
        table = tf.Variable(X, use_resource=use_resource)
    ids = tf.placeholder(tf.int32, [2])
    step = tf.train.GradientDescentOptimizer(0.5).minimize(tf.nn.l2_loss(gather(table, ids)))
    session = started()
    _, work = counted(session, step, {ids: [0, 3]}, warm_up=1)
    assert work["uploads"] == 0
    np.testing.assert_array_equal(session.run(table)[:4], X[:4] * [[0.25], [1], [1], [0.25]])


def test_a_table_of_integers_on_the_gpu_stays_there():
    table = tf.Variable(np.arange(500), use_resource=True)
    ids = tf.placeholder(tf.int32, [2])
    _, work = counted(started(), table.sparse_read(ids).op, {ids: [0, 3]})
    assert (work["launches"], work["downloads"]) == (1, 0)


def test_a_shape_can_depend_on_what_the_gpu_computed():
    x = tf.placeholder(tf.float32, [None])
    y = tf.fill([tf.argmax(x)], 1.0)
    z = tf.range(tf.reduce_max(x))
    session = started()
    for data, sizes in [([0, 5, 1], [1, 5]), ([0, 1, 3], [2, 3])]:
        assert [len(value) for value in session.run([y, z], {x: data})] == sizes


def test_a_fed_array_and_a_fetched_value_are_not_overwritten():
    x = tf.placeholder(tf.float32, X.shape)
    v = tf.Variable(X)
    session, fed = started(), X.copy()
    old = session.run(v)
    session.run(v.assign_add(tf.square(x)), {x: fed})
    np.testing.assert_array_equal([old, fed], [X, X])


@pytest.fixture
def bad_gather():
    """Rows at an index that only the GPU knows, and the placeholder whose argmax that is."""
    scores = tf.placeholder(tf.float32, [1, 20])
    return tf.gather(tf.Variable(X), tf.argmax(scores, 1), name="rows"), scores


def peak_at(index):
    return np.eye(20)[[index]]


@pytest.mark.parametrize("use", ["fetch", "target", "write", "py_func", "later error"])
def test_a_late_error_is_blamed_and_has_no_effect(bad_gather, use):
    rows, scores = bad_gather
    v = tf.Variable(X[:1])
    size = tf.placeholder_with_default(32, [])
    seen = []
    fetch = {
        "fetch": lambda: -rows,
        "target": lambda: rows.op,
        "write": lambda: v.assign(rows).op,
        "py_func": lambda: tf.py_func(lambda: seen.append(1), [], []),
        "later error": lambda: tf.reshape(rows, [size]),
    }[use]
    with tf.control_dependencies([rows]):
        fetch = fetch()
    session = started()
    with pytest.raises(tf.errors.InvalidArgumentError, match="19") as raised:
        session.run(fetch, {scores: peak_at(19), size: 7})
    assert raised.value.op is rows.op
    assert not seen
    np.testing.assert_array_equal(session.run(v), X[:1])
    session.run(fetch, {scores: peak_at(2)})
    np.testing.assert_array_equal(session.run(rows, {scores: peak_at(3)}), X[3:4])


def test_an_error_on_the_host_leaves_no_check_behind(bad_gather):
    rows, scores = bad_gather
    size = tf.placeholder(tf.int32, [])
    session = started()
    with pytest.raises(tf.errors.InvalidArgumentError) as raised:
        session.run(tf.reshape(rows, [size], name="flat"), {scores: peak_at(1), size: 7})
    assert raised.value.op.name == "flat"
    with pytest.raises(tf.errors.InvalidArgumentError) as raised:
        session.run(rows, {scores: peak_at(19)})
    assert raised.value.op is rows.op


def test_checkpoints_pass_between_devices(tmp_path):
    v, w = tf.Variable(X, name="v"), tf.Variable(X, name="w")
    saver, session = tf.train.Saver(), started()
    session.run(v.assign_add(X))
    path = saver.save(session, str(tmp_path / "model"))
    for config in (ON_HOST, None):
        other = tf.Session(config=config)
        saver.restore(other, path)
        np.testing.assert_array_equal(other.run([v, w]), [2 * X, X])
    assert counted(other, (-v).op)[1]["uploads"] == 0

    with tf.Graph().as_default():
        v, w = tf.Variable(-X, name="v"), tf.Variable(X[0], name="w")
        session = started()
        with pytest.raises(tf.errors.InvalidArgumentError):
            tf.train.Saver().restore(session, path)
        np.testing.assert_array_equal(session.run(v), -X)


def test_a_dataset_function_reads_and_writes_a_gpu_variable():
    v = tf.Variable(X, use_resource=True)
    dataset = tf.data.Dataset.from_tensors(X).repeat().map(lambda x: v.assign_add(x) * 2)
    iterator = dataset.make_initializable_iterator()
    element = iterator.get_next()
    session = started()
    session.run(iterator.initializer)
    np.testing.assert_array_equal(session.run(element), 4 * X)
    value, work = counted(session, -v)
    np.testing.assert_array_equal(value, -2 * X)
    assert work["uploads"] == 0


def test_blocks_of_rows_take_a_gpus_result():
    x = tf.placeholder(tf.float32, [2048, 32])
    y = -x
    with tf.device("/cpu:0"):
        z = tf.nn.softmax(y * 2) + 1
    feeds = {x: np.tile(X, (128, 1))}
    assert "in blocks of rows" in started().explain(z, feeds)
    np.testing.assert_array_equal(started().run(z, feeds), started(ON_HOST).run(z, feeds))


def test_closing_a_session_frees_the_gpus_memory():
    tf.Variable(X)
    session = started()
    held = _engine.gpu_counters(0)["bytes_in_use"]
    session.close()
    assert _engine.gpu_counters(0)["bytes_in_use"] <= held - X.nbytes
