"""Threads that meet on one piece of a session's state. `make sanitize` looks for races in them."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import flowstone as tf

Dataset = tf.data.Dataset


def together(*jobs, times=30):
    """Each job's results, with a thread for each."""
    start = threading.Barrier(len(jobs))

    def repeat(job):
        start.wait()
        return [job() for _ in range(times)]

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(repeat, jobs))


def runs(sess, *fetches):
    return [lambda each=each: sess.run(each) for each in fetches]


def test_a_random_op_gives_no_numbers_twice():
    draw = tf.random_uniform([4], seed=1, dtype=tf.float64)
    with tf.Session() as sess:
        shared = together(*runs(sess, draw, [draw], draw + 0))
    with tf.Session() as sess:
        alone = [sess.run(draw) for _ in range(90)]
    assert sorted(np.ravel([np.ravel(each) for each in shared])) == sorted(np.ravel(alone))


def test_a_table_is_read_while_it_is_written():
    table = tf.contrib.lookup.MutableHashTable(tf.int64, tf.int64, -1)
    keys = tf.random_uniform([50], 0, 2000, tf.int64, seed=1)
    found = [keys, table.lookup(keys)]
    with tf.Session() as sess:
        insert = table.insert(keys, 2 * keys)
        lookups, exports, *_ = together(*runs(sess, found, table.export(), insert, insert))
    assert all(np.all((values == -1) | (values == 2 * keys)) for keys, values in lookups)
    assert all(np.all(values == 2 * keys) for keys, values in exports)


def test_a_reader_gives_each_line_once(tmp_path):
    (tmp_path / "a").write_text("".join(f"{i}\n" for i in range(90)))
    names, reader = tf.FIFOQueue(1, tf.string), tf.TextLineReader()
    line = reader.read(names).value
    with tf.Session() as sess:
        sess.run(names.enqueue(str(tmp_path / "a")))
        *lines, _ = together(*runs(sess, line, line, line, reader.num_records_produced()))
    assert sorted(int(each) for part in lines for each in part) == list(range(90))


@pytest.mark.parametrize(
    "step",
    [
        lambda d: d.cache(),
        lambda d: d.shuffle(5, seed=1).map(tf.identity, 3).prefetch(2),
        lambda d: d.interleave(Dataset.from_tensors, 2, num_parallel_calls=2),
    ],
    ids=["cache", "prefetch", "interleave"],
)
def test_an_iterator_is_restarted_while_it_is_read(step):
    iterator = step(Dataset.range(7)).repeat().make_initializable_iterator()
    element = iterator.get_next()
    with tf.Session() as sess:
        sess.run(iterator.initializer)
        first, second, _ = together(*runs(sess, element, element, iterator.initializer))
    assert {*first, *second} <= set(range(7))


def test_weights_are_saved_and_restored_while_they_train(tmp_path):
    w = tf.Variable(tf.zeros([64, 64]))
    product = tf.matmul(tf.ones([32, 64]), w)
    step = tf.assign_add(w, tf.ones([64, 64]))
    saver, prefix = tf.train.Saver(), str(tmp_path / "model")
    with tf.Session() as sess:
        sess.run(w.initializer)
        saver.save(sess, prefix)
        products, *_ = together(
            *runs(sess, product, step.op),
            lambda: saver.save(sess, prefix, write_meta_graph=False),
            lambda: saver.restore(sess, prefix),
            times=10,
        )
    assert all(np.unique(each).size == 1 for each in products)


def test_a_session_is_closed_under_its_runs():
    counter = tf.Variable(0)
    element = Dataset.range(3).repeat().prefetch(1).make_one_shot_iterator().get_next()
    waiting = tf.FIFOQueue(1, tf.int32).dequeue()
    fetches = [tf.assign_add(counter, 1), element, waiting]

    def until_closed(sess, fetch, began):
        with contextlib.suppress(RuntimeError, tf.errors.CancelledError):
            while True:
                sess.run(fetch)
                began.set()
        return True

    for _ in range(5):
        sess, began = tf.Session(), threading.Event()
        sess.run(counter.initializer)
        with ThreadPoolExecutor(3) as pool:
            ends = [pool.submit(until_closed, sess, fetch, began) for fetch in fetches]
            assert began.wait(30)
            sess.close()
            assert [end.result(30) for end in ends] == [True] * 3


def test_a_run_that_outlasts_its_session_does_not_start_a_state_afresh():
    sess = tf.Session()
    with tf.control_dependencies([tf.py_func(sess.close, [], [])]):
        draw = tf.random_uniform([2], seed=1)
    with pytest.raises(tf.errors.CancelledError, match="closed"):
        sess.run(draw)
