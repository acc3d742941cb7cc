"""Groups of instructions that run block of rows by block of rows give the bits of plain plans."""

import numpy as np
import pytest

import flowstone as tf


def session(monkeypatch, optimize=True, threads=2):
    monkeypatch.setenv("FLOWSTONE_OPTIMIZE", str(int(optimize)))
    sess = tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=threads))
    sess.run(tf.global_variables_initializer())
    return sess


def assert_same_bits(monkeypatch, fetches, feeds):
    plain = session(monkeypatch, optimize=False)
    expected = [plain.run(fetches, feed) for feed in feeds]
    for threads in (1, 2, 3):
        sess = session(monkeypatch, threads=threads)
        assert "in blocks of rows" in sess.explain(fetches, feeds[0])
        for feed, values in zip(feeds, expected):
            for actual, value in zip(sess.run(fetches, feed), values):
                assert actual.shape == value.shape
                assert actual.tobytes() == value.tobytes()


def variable(random, dtype, *shape):
    return tf.Variable((random.randn(*shape) / np.sqrt(shape[0])).astype(dtype))


def random_layer(random, x, earlier):
    width, dtype = int(x.shape[1]), x.dtype.as_numpy_dtype
    units = random.choice([1, 3, 16, 20, 33, 64, 130])
    alike = [y for y in earlier if y.shape[1] == width]
    layers = [
        lambda: tf.tanh(x @ variable(random, dtype, width, units) + variable(random, dtype, units)),
        lambda: tf.nn.relu(tf.matmul(x, variable(random, dtype, units, width), transpose_b=True)),
        lambda: x @ variable(random, dtype, width, width) + alike[random.randint(len(alike))],
        lambda: tf.nn.bias_add(x, variable(random, dtype, width)) * alike[0],
        lambda: tf.concat([x, earlier[random.randint(len(earlier))]], 1),
        lambda: tf.split(tf.pad(x, [[0, 0], [width % 2, 2]]), 2, 1)[1],
        lambda: tf.slice(x, [0, width // 2], [-1, -1]),
        lambda: tf.nn.softmax(x),
        lambda: x - tf.reduce_mean(x, 1, keepdims=True),
        lambda: x - tf.reduce_mean(x, 0),
        lambda: tf.reshape(tf.transpose(tf.reshape(x, [-1, 1, width]), [0, 2, 1]), [-1, width]),
    ]
    return layers[random.randint(len(layers))]()


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_and_their_gradients(monkeypatch, seed):
    random = np.random.RandomState(seed)
    dtype = "float64" if seed % 4 == 3 else "float32"
    x = tf.placeholder(dtype, [None, 24])
    layers = [x, tf.tanh(x @ variable(random, dtype, 24, 40))]
    for _ in range(8):
        layers.append(random_layer(random, layers[-1], layers))
    loss = tf.reduce_sum(tf.sin(layers[-1]))
    fetches = [loss, layers[4], *tf.gradients(loss, [x, *tf.trainable_variables()])]
    # The first size gets a plan of its own. Some leave a last block too short to stand alone.
    sizes = [random.choice([1025, 1500, 2048]), 641, 1153, 900, 130, 1, 0]
    feeds = [{x: random.randn(size, 24)} for size in sizes]
    assert_same_bits(monkeypatch, fetches, feeds)


@pytest.mark.parametrize("length", [32, 50])
def test_reshapes_keep_a_sequence_in_one_block(monkeypatch, length):
    random = np.random.RandomState(0)
    words = tf.placeholder(tf.int32, [24, length])
    x = tf.reshape(tf.gather(variable(random, "float32", 11, 32), words), [-1, 32])
    heads = tf.reshape(x @ variable(random, "float32", 32, 32), [24, length, 2, 16])
    heads = tf.transpose(heads, [0, 2, 1, 3])
    mixed = tf.nn.softmax(tf.matmul(heads, heads, transpose_b=True)) @ heads
    logits = tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, 32]) + variable(random, "f4", 32)
    labels = tf.reshape(words, [-1])
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    gradients = map(tf.convert_to_tensor, tf.gradients(losses, tf.trainable_variables()))
    feed = {words: random.randint(11, size=(24, length))}
    assert_same_bits(monkeypatch, [losses, x, heads, *gradients], [feed])


def test_a_loop_runs_its_body_in_blocks(monkeypatch):
    random = np.random.RandomState(0)
    x = tf.placeholder(tf.float32, [None, 3, 64])
    cell = tf.nn.rnn_cell.LSTMCell(64, initializer=tf.random_normal_initializer(0, 0.1, seed=1))
    outputs, _ = tf.nn.dynamic_rnn(cell, x, dtype=tf.float32)
    fetches = [outputs, *tf.gradients(outputs, [x, *tf.trainable_variables()])]
    assert_same_bits(monkeypatch, fetches, [{x: random.randn(size, 3, 64)} for size in (70, 45)])


def test_unknown_sizes_may_broadcast_or_disagree(monkeypatch):
    x, y = (tf.placeholder(tf.float32, [None, 64]) for _ in range(2))
    z = tf.nn.softmax(tf.nn.softmax(x) * y)
    rows = np.random.RandomState(0).randn(3000, 64)
    feeds = [{x: rows, y: rows}, {x: rows[:2000], y: rows[:1]}, {x: rows[:1], y: rows[:2000]}]
    assert_same_bits(monkeypatch, [z], feeds)
    sess = session(monkeypatch)
    sess.run(z, feeds[0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="mul"):
        sess.run(z, {x: rows[:2000], y: rows[:1999]})


def test_errors_in_a_block_are_those_of_the_whole(monkeypatch):
    labels = tf.placeholder(tf.int32, [4000])
    table = tf.Variable(tf.ones([5, 64]), name="table")
    y = tf.nn.softmax(tf.gather(table, labels, name="lookup"))
    feed = {labels: np.where(np.arange(4000) == 3500, 7, 0)}
    messages = []
    for optimize in (False, True):
        sess = session(monkeypatch, optimize)
        with pytest.raises(tf.errors.InvalidArgumentError, match="lookup") as raised:
            sess.run(y, feed)
        messages.append(raised.value.message)
    assert messages[0] == messages[1]
    assert "in blocks of rows" in sess.explain(y, feed)
    with pytest.raises(tf.errors.FailedPreconditionError, match="table"):
        tf.Session().run(y, feed)
