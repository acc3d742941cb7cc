"""What goes wrong overnight: forks, signals, threads, stale copies, full disks and leaks."""

import contextlib
import fcntl
import gc
import itertools
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import flowstone as tf
from caps import files_limited_to, status

Dataset = tf.data.Dataset


class Network:
    """Large enough for blocks of rows, shelved blocks and packed weights. Results are exact."""

    def __init__(self):
        self.x = tf.placeholder(tf.float32, [None, 64])
        self.weights = tf.Variable(tf.eye(64))
        self.y = tf.nn.relu(self.x @ self.weights) @ self.weights
        self.sess = tf.Session()
        self.sess.run(self.weights.initializer)

    def gain(self, rows=32):
        """The square of the weights' diagonal, from the third run, which has any kept copy."""
        for _ in range(3):
            y = self.sess.run(self.y, {self.x: np.ones((rows, 64), np.float32)})
        assert (y == y[0, 0]).all()
        return y[0, 0]


def in_a_child(work):
    if (pid := os.fork()) == 0:
        failed = True
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)
            work()
            failed = False
        finally:
            os._exit(failed)
    assert os.waitpid(pid, 0)[1] == 0


def test_a_child_can_use_an_idle_session_and_leaves_it_alone():
    network = Network()
    assert network.gain() == network.gain(2048) == 1

    def work():
        network.weights.load(2 * np.eye(64), network.sess)
        assert network.gain() == network.gain(2048) == 4

    in_a_child(work)
    assert network.gain() == 1


def test_a_child_makes_its_own_session_while_the_parents_threads_work():
    network, stop = Network(), threading.Event()

    def work():
        with tf.Graph().as_default():
            assert Network().gain(2048) == 1

    def keep_busy():
        while not stop.is_set():
            assert network.gain(512) == 1

    with ThreadPoolExecutor() as pool:
        busy = pool.submit(keep_busy)
        try:
            for _ in range(10):
                in_a_child(work)
        finally:
            stop.set()
        busy.result()


@pytest.mark.parametrize("ahead", [0, 2])
def test_a_child_must_restart_an_iterator(tmp_path, ahead):
    (tmp_path / "lines").write_text("".join(f"{i:0999}\n" for i in range(200)))
    lines = tf.data.TextLineDataset(str(tmp_path / "lines")).prefetch(ahead)
    iterator = tf.data.make_initializable_iterator(lines)
    line = iterator.get_next()

    def work():
        with pytest.raises(tf.errors.FailedPreconditionError, match="forked"):
            sess.run(line)
        sess.run(iterator.initializer)
        assert [int(sess.run(line)) for _ in range(200)] == list(range(200))
        sess.close()

    with tf.Session() as sess:
        sess.run(iterator.initializer)
        assert int(sess.run(line)) == 0
        in_a_child(work)
        assert [int(sess.run(line)) for _ in range(199)] == list(range(1, 200))


def endless_waits():
    search = Dataset.range(1).repeat().filter(lambda x: x > 0)
    return {
        "dequeue": tf.FIFOQueue(1, tf.int32).dequeue(),
        "loop": tf.while_loop(lambda x: x >= 0, tf.abs, [1]),
        "staged step": tf.data.make_one_shot_iterator(search.batch(2)).get_next() * 2,
        "prefetch": tf.data.make_one_shot_iterator(search.prefetch(1)).get_next(),
        "reduce": search.reduce(np.int64(0), tf.add),
    }


@pytest.mark.parametrize("name", ["dequeue", "loop", "staged step", "prefetch", "reduce"])
def test_any_wait_ends_by_timeout_signal_or_close(name):
    wait, one, sess = endless_waits()[name], tf.constant(1), tf.Session()
    with pytest.raises(tf.errors.DeadlineExceededError):
        sess.run(wait, options=tf.RunOptions(timeout_in_ms=10))
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
        sess.run(wait)
    assert sess.run(one) == 1
    closer = threading.Timer(0.05, sess.close)
    with pytest.raises((tf.errors.CancelledError, RuntimeError), match=r"(?i)close|cancel"):
        closer.start()
        sess.run(wait)
    closer.join()


@pytest.mark.parametrize(
    ("held", "options"),
    [
        ("model.lock", {}),
        ("model.lock", {"sharded": True}),
        ("model", {"write_version": 1}),
        ("model.meta", {}),
        ("checkpoint", {}),
    ],
)
def test_a_signal_ends_the_wait_for_a_stopped_writer(tmp_path, held, options):
    w = tf.Variable(3.0)
    saver, sess = tf.train.Saver(**options), tf.Session()
    sess.run(w.initializer)
    with open(tmp_path / f"{held}.partial", "w") as writer:
        fcntl.flock(writer, fcntl.LOCK_EX)
        # Another process, since some of these waits hold the GIL.
        with pytest.raises(KeyboardInterrupt):
            killer = subprocess.Popen(["sh", "-c", f"sleep 0.2; kill -INT {os.getpid()}"])
            saver.save(sess, tmp_path / "model")
        killer.wait()
    assert tf.train.load_variable(saver.save(sess, tmp_path / "model"), "Variable") == 3


def test_packed_weights_follow_every_change(tmp_path):
    network, saver = Network(), tf.train.Saver()
    sess, weights, eye = network.sess, network.weights, np.eye(64, dtype=np.float32)
    saved = saver.save(sess, str(tmp_path / "model"))
    descend = tf.train.GradientDescentOptimizer(1).apply_gradients([(tf.constant(-eye), weights)])
    changes = [
        (lambda: sess.run(weights).fill(7), 1),
        (lambda: sess.run(weights.assign(2 * eye)).fill(7), 2),
        (lambda: sess.run(weights.assign_add(eye).op), 3),
        (lambda: sess.run(tf.scatter_add(weights, tf.range(64), eye).op), 4),
        (lambda: sess.run(descend), 5),
        (lambda: sess.run(weights[:, :].assign(6 * eye).op), 6),
        (lambda: saver.restore(sess, saved), 1),
    ]
    assert network.gain() == 1
    for change, diagonal in changes:
        change()
        assert network.gain() == diagonal**2
    for diagonal in (1, 1, 1, 2, 3):
        np.fill_diagonal(eye, diagonal)  # the same array, fed again
        y = sess.run(network.y, {network.x: np.ones((32, 64)), weights: eye})
        assert (y == diagonal**2).all()


def test_blocks_of_rows_take_any_array():
    network = Network()
    x = np.arange(2048 * 64, dtype=np.float32).reshape(-1, 64)
    unaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for fed in (x, x[:0], x[::-1], np.asfortranarray(x), x.astype(">f4"), unaligned, x[:1]):
        before = fed.copy()
        np.testing.assert_array_equal(network.sess.run(network.y, {network.x: fed}), before)
        np.testing.assert_array_equal(fed, before)


def test_threads_run_new_shapes_while_the_graph_grows_and_weights_change():
    network = Network()
    sess, graph = network.sess, network.y.graph
    flip = network.weights.assign(3 * tf.eye(64) - network.weights).op  # between 1 and 2
    flipping = threading.Lock()  # two flips that read the same weights would count as one
    traced = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)

    def work(thread):
        for i in range(40):
            with graph.as_default():
                y = network.y + float(i)
            feed = {network.x: np.ones((1 + 37 * i + thread, 64))}
            tracing = {"options": traced, "run_metadata": tf.RunMetadata()} if i % 4 == 0 else {}
            for result, offset in zip(
                sess.run([y, network.y], feed, **tracing), (i, 0), strict=True
            ):
                assert np.unique(result - offset).tolist() in ([1], [2], [4])
            assert np.unique(sess.run(network.y, feed)).tolist() in ([1], [2], [4])
            with flipping:
                sess.run(flip)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert network.gain() == 1


def test_dividing_by_zero_or_overflowing_kills_nothing():
    a, b = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.int32, [None])
    least = np.full(100_000, -(2**31), np.int32)
    with tf.Session() as sess:
        for result, wrapped in ((a // b + 1, 1 - 2**31), (a % b + 1, 1)):
            with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?i)zero"):
                sess.run(result, {a: least, b: np.arange(100_000)[::-1]})
            assert (sess.run(result, {a: least, b: [-1]}) == wrapped).all()


@pytest.mark.parametrize("name", ["données 模型", "run[1]*?", "a b%s{}\\'", "caf\udce9"])
def test_odd_paths_hold_records_events_and_models(tmp_path, name):
    folder = str(tmp_path / name)
    network = Network()
    tf.saved_model.simple_save(network.sess, folder, {"x": network.x}, {"y": network.y})
    with tf.Session(graph=tf.Graph()) as sess:
        tf.saved_model.load(sess, ["serve"], folder)
        assert sess.run(network.y.name, {network.x.name: np.ones((1, 64))}).sum() == 64
    with tf.io.TFRecordWriter(f"{folder}/records") as writer:
        writer.write(b"kept")
    records = tf.data.TFRecordDataset(os.fsencode(f"{folder}/records"))
    assert network.sess.run(tf.data.make_one_shot_iterator(records).get_next()) == b"kept"
    with tf.summary.FileWriter(f"{folder}/log") as log:
        log.add_summary(tf.Summary(), 7)
    (events,) = os.scandir(f"{folder}/log")
    assert [event.step for event in tf.train.summary_iterator(events.path)] == [0, 7]


def test_a_pipe_or_a_device_is_refused_and_not_waited_for(tmp_path):
    pipe = str(tmp_path / "pipe")
    os.mkfifo(pipe)
    ends = os.openpty()
    for path, kind in (pipe, "pipe"), (os.ttyname(ends[1]), "terminal"), ("/dev/zero", "device"):
        line = tf.data.TextLineDataset(path).prefetch(1).make_one_shot_iterator().get_next()
        for tensor in line, tf.read_file(path):
            with tf.Session() as sess, pytest.raises(tf.errors.InvalidArgumentError, match=kind):
                sess.run(tensor)
    assert tf.Session().run(tf.read_file(os.devnull)) == b""
    for end in ends:
        os.close(end)


def test_a_full_disk_is_reported_and_leaves_records_and_graphs_readable(tmp_path):
    writer = tf.io.TFRecordWriter(tmp_path / "records")
    graph_file = tf.train.write_graph(tf.GraphDef(), tmp_path, "graph")
    tf.constant(np.arange(5000))
    with files_limited_to(10_000):
        with pytest.raises(tf.errors.ResourceExhaustedError, match="graph"):
            tf.train.write_graph(tf.get_default_graph(), tmp_path, "graph")
        with pytest.raises(tf.errors.ResourceExhaustedError, match="records"):
            for _ in range(11):
                writer.write(b"x" * 900)
                writer.flush()
        assert len(list(tf.io.tf_record_iterator(tmp_path / "records"))) == 10
    writer.close()
    assert os.path.getsize(graph_file) == 0
    assert set(tf.io.tf_record_iterator(tmp_path / "records")) == {b"x" * 900}


def growth_of(work, times):
    """In MiB, threads and files, after a warm-up."""

    def usage(times):
        for _ in range(times):
            work()
        gc.collect()
        return np.array([status("VmRSS") / 1024, status("Threads"), len(os.listdir("/dev/fd"))])

    before = usage(times // 4)
    return usage(times) - before


def test_runs_leak_nothing_whether_they_succeed_or_fail():
    network, sizes = Network(), itertools.cycle(range(1, 300))
    text = tf.placeholder(tf.string)
    fetches = {"y": network.y, "text": tf.py_func(lambda x: x, [text + "!"], tf.string)}
    failing = tf.check_numerics(network.y / 0, "")

    def work():
        feed = {network.x: np.ones((next(sizes), 64), np.float32), text: b"a" * 20_000}
        network.sess.run(fetches, feed)
        with contextlib.suppress(tf.errors.InvalidArgumentError):
            network.sess.run(failing, feed)

    assert growth_of(work, 2000)[0] < 16  # one lost tensor a run would be 40


def test_closed_sessions_give_back_memory_threads_and_files():
    def work():
        with tf.Graph().as_default(), tf.Session() as sess:
            lines = tf.data.TextLineDataset(__file__).prefetch(2)
            line = tf.data.make_one_shot_iterator(lines).get_next()
            sess.run([tf.Variable(tf.random_normal([250_000])).initializer, line])

    memory, threads, files = growth_of(work, 60)
    assert memory < 20 and threads <= 2 and files <= 1
