import contextlib
import gzip
import subprocess
import sys

import numpy as np
import pytest

import flowstone as tf


@pytest.fixture(autouse=True)
def graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tf.Graph().as_default():
        yield


def drain(fetch):
    results = []
    with tf.Session() as sess:
        sess.run(tf.local_variables_initializer())
        coordinator = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(sess, coordinator)
        with contextlib.suppress(tf.errors.OutOfRangeError):
            while True:
                results.append(sess.run(fetch))
        coordinator.request_stop()
        coordinator.join(threads)
    return results


def once(*names):
    return tf.train.string_input_producer(list(names), num_epochs=1, shuffle=False)


def numbers(count):
    return tf.train.range_input_producer(count, num_epochs=1, shuffle=False).dequeue()


def run_script(source):
    command = [sys.executable, "-c", f"import flowstone as tf, threading\n{source}"]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_lines_as_people_save_them(tmp_path):
    (tmp_path / "a").write_bytes(b"\xef\xbb\xbfhead\r\n1\r\n\r\n2")
    (tmp_path / "empty").touch()
    records = drain(tf.TextLineReader(1).read(once("empty", "a")))
    assert records == [(b"a:2", b"1"), (b"a:3", b""), (b"a:4", b"2")]


def test_read_up_to_and_counters(tmp_path):
    (tmp_path / "a").write_text("1\n2\n3\n")
    reader, names = tf.TextLineReader(), tf.FIFOQueue(2, tf.string)
    counters = [reader.num_records_produced(), reader.num_work_units_completed()]
    with tf.Session() as sess:
        sess.run(names.enqueue_many([["a", "a"]]))
        assert [len(sess.run(reader.read_up_to(names, 2))[1]) for _ in range(3)] == [2, 1, 2]
        assert sess.run(counters) == [5, 1]
        sess.run(reader.reset())
        assert sess.run(counters) == [0, 0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, b"ab cd ef"),
        ({"hop_bytes": 1}, b"ab bc cd de ef"),
        ({"hop_bytes": 3}, b"ab de"),
        ({"encoding": "GZIP"}, b"ab cd ef"),
    ],
)
def test_fixed_length_records(tmp_path, options, expected):
    data = b"HHHabcdefF"
    (tmp_path / "a").write_bytes(gzip.compress(data) if "encoding" in options else data)
    reader = tf.FixedLengthRecordReader(2, 3, 1, **options)
    assert drain(reader.read(once("a"))[1]) == expected.split()


def test_whole_files(tmp_path):
    (tmp_path / "a").write_bytes(b"x" * 200_000)
    (tmp_path / "b").touch()
    assert drain(tf.WholeFileReader().read(once("a", "b"))) == [(b"a", b"x" * 200_000), (b"b", b"")]


@pytest.mark.parametrize("make", [tf.TFRecordReader, lambda: tf.FixedLengthRecordReader(17)])
def test_records_before_the_damage_arrive(tmp_path, make):
    with tf.python_io.TFRecordWriter("cut") as writer:
        for record in b"a", b"b", b"c":
            writer.write(record)
    (tmp_path / "cut").write_bytes((tmp_path / "cut").read_bytes()[:-1])
    names = tf.FIFOQueue(1, tf.string)
    keys, _ = make().read_up_to(names, 9)
    with tf.Session() as sess:
        sess.run(names.enqueue("cut"))
        assert len(sess.run(keys)) == 2
        with pytest.raises(tf.errors.DataLossError, match=r"34.*cut|cut.*34"):
            sess.run(keys)


def test_many_threads_deliver_each_item_once():
    item = tf.train.range_input_producer(503, num_epochs=2).dequeue()
    batch = tf.train.shuffle_batch([item], 16, 100, 50, 4, allow_smaller_final_batch=True)
    assert np.bincount(np.concatenate(drain(batch))).tolist() == [2] * 503


def test_filtered_and_padded_dicts():
    n = numbers(5)
    batch = tf.train.maybe_batch(
        {"n": n, "r": tf.range(n)}, tf.not_equal(n, 2), 2, dynamic_pad=True
    )
    assert [b["r"].tolist() for b in drain(batch)] == [[[0], [0]], [[0, 1, 2, 0], [0, 1, 2, 3]]]


def test_joined_slices():
    sources = [tf.train.slice_input_producer([[n, n + 1]], num_epochs=1) for n in (0, 2)]
    assert sorted(drain(tf.train.batch_join(sources, 4))[0]) == [0, 1, 2, 3]


def test_sparse_elements():
    n = tf.cast(numbers(2), tf.int64)
    batch = tf.train.batch([tf.SparseTensor([[n]], [n + 5], [n + 1])], 2)
    assert drain(tf.sparse_tensor_to_dense(batch))[0].tolist() == [[5, 0], [0, 6]]


def test_filtered_sparse_rows():
    values = tf.train.limit_epochs(tf.constant([1, 2, 3]), 1)
    rows = tf.SparseTensor([[0, 1], [1, 0], [3, 0]], values, [4, 2])
    batch = tf.train.maybe_batch([rows], [True, False, True, True], 3, enqueue_many=True)
    assert drain(tf.sparse_tensor_to_dense(batch))[0].tolist() == [[0, 1], [0, 0], [3, 0]]


def test_a_generator_that_ends_is_no_failure():
    items = iter(np.arange(4))
    item = tf.reshape(tf.py_func(lambda: next(items), [], tf.int64), [])
    batch = tf.train.batch([item], 4)
    with tf.Session() as sess:
        tf.train.start_queue_runners(sess)
        assert sess.run(batch).tolist() == [0, 1, 2, 3]
        with pytest.raises(tf.errors.OutOfRangeError) as end:
            sess.run(batch)
    assert "early" not in end.value.message


def test_runners_travel_in_a_meta_graph():
    name = tf.train.batch([numbers(4)], 2).name
    meta_graph = tf.train.export_meta_graph()
    with tf.Graph().as_default():
        tf.train.import_meta_graph(meta_graph, import_scope="in")
        assert np.array(drain(f"in/{name}")).tolist() == [[0, 1], [2, 3]]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("is_coordinated", [True, False])
def test_the_consumer_hears_why_a_runner_died(is_coordinated):
    line = tf.TextLineReader().read(tf.train.string_input_producer(["absent.csv"]))[1]
    batch = tf.train.batch([tf.train.batch([line], 2)], 2)
    coordinator = tf.train.Coordinator() if is_coordinated else None
    kind = tf.errors.OutOfRangeError if is_coordinated else tf.errors.AbortedError
    with tf.Session() as sess:
        threads = tf.train.start_queue_runners(sess, coordinator)
        with pytest.raises(kind, match=r"absent\.csv"):
            sess.run(batch)
    for thread in threads:
        thread.join()
    if coordinator:
        with pytest.raises(tf.errors.NotFoundError):
            coordinator.join()


def test_runners_never_started_then_started_late_and_left_running():
    process = run_script("""
names = tf.train.string_input_producer(["a"])
sess = tf.Session()
tf.train.start_queue_runners(sess, tf.train.Coordinator())
item = tf.train.batch([names.dequeue()], 1)
try:
    sess.run(item)
except tf.errors.FailedPreconditionError as error:
    print("start_queue_runners" in error.message)
threading.Timer(1.3, tf.train.start_queue_runners, (sess, None, False)).start()
print(sess.run(item))
""")
    assert (process.returncode, process.stdout) == (0, "True\n[b'a']\n")
    assert "Traceback" not in process.stderr


def test_a_looper_reports_its_failure():
    coordinator, items = tf.train.Coordinator(), [1, 2, 3]
    tf.train.LooperThread.loop(coordinator, 0.001, items.pop)
    with pytest.raises(IndexError):
        coordinator.join()
    assert not items
