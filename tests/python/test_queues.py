import os
import signal
import threading
import time

import numpy as np
import pytest

import flowstone as tf


def test_named_components_keep_their_order(session):
    queue = tf.FIFOQueue(5, [tf.int32, tf.string], [[], [1]], names=["n", "s"])
    session.run(queue.enqueue({"n": 1, "s": ["a"]}))
    session.run(queue.enqueue_many({"n": [2, 3], "s": [["b"], ["c"]]}))
    batch = queue.dequeue_many(2)
    assert batch["s"].shape == [2, 1]
    assert session.run(batch)["s"].tolist() == [[b"a"], [b"b"]]
    assert session.run([queue.size(), queue.is_closed()]) == [1, False]
    session.run(queue.close())
    with pytest.raises(tf.errors.CancelledError):
        session.run(queue.enqueue({"n": 1, "s": ["a"]}))
    with pytest.raises(tf.errors.OutOfRangeError, match="requested 2, current size 1"):
        session.run(batch)
    assert session.run(queue.dequeue_up_to(2))["n"].tolist() == [3]


def test_a_seeded_shuffle_has_tensorflows_order(session):
    queue = tf.RandomShuffleQueue(20, 0, [tf.int32], [[]], seed=3)
    session.run(queue.enqueue_many([list(range(10))]))
    assert session.run(queue.dequeue_many(10)).tolist() == [7, 1, 4, 5, 6, 8, 0, 9, 2, 3]


def test_padding(session):
    queue = tf.PaddingFIFOQueue(5, [tf.int32], [[None, None]])
    for value in [[1, 2]], [[3], [4]], np.zeros((0, 1), np.int32):
        session.run(queue.enqueue([value]))
    expected = [[[1, 2], [0, 0]], [[3, 0], [4, 0]], [[0, 0], [0, 0]]]
    assert session.run(queue.dequeue_many(3)).tolist() == expected


def test_batches_larger_than_the_capacity_within_one_run(session):
    queue = tf.FIFOQueue(2, tf.int32, [[]])
    batch, _ = session.run([queue.dequeue_many(9), queue.enqueue_many([tf.range(9)])])
    assert batch.tolist() == list(range(9))


def test_fed_elements_are_copied_and_checked(session):
    queue = tf.FIFOQueue(2, tf.float32, [[2]])
    x = tf.placeholder(tf.float32)
    value = np.ones(2, np.float32)
    session.run(queue.enqueue(x), {x: value})
    value[:] = 0
    assert session.run(queue.dequeue()).tolist() == [1, 1]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[2\], not \[3\]"):
        session.run(queue.enqueue(x), {x: [1, 2, 3]})


def test_queues_chosen_shared_and_used_in_loops(session):
    queues = [tf.FIFOQueue(9, tf.int32, [[]], shared_name=name) for name in "ab"]
    index = tf.placeholder(tf.int32, [])
    session.run(tf.QueueBase.from_list(index, queues).enqueue_many([[1, 2, 3]]), {index: 1})
    same = tf.FIFOQueue(9, tf.int32, [[]], shared_name="b")
    _, total = tf.while_loop(lambda i, _: i < 3, lambda i, t: (i + 1, t + same.dequeue()), (0, 0))
    assert session.run(total) == 6
    with pytest.raises(tf.errors.InvalidArgumentError, match="shared queue"):
        session.run(tf.FIFOQueue(9, tf.string, shared_name="b").size())


def test_ending_a_wait_loses_nothing(session):
    queue = tf.FIFOQueue(2, tf.int32, [[]])
    session.run(queue.enqueue_many([[1, 2]]))
    three = queue.dequeue_many(3)
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(three, options=tf.RunOptions(timeout_in_ms=10))
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        session.run(three)
    assert session.run(queue.dequeue_many(2)).tolist() == [1, 2]


def test_a_waiting_enqueue_survives_a_plain_close(session):
    queue = tf.FIFOQueue(1, tf.int32, [[]])
    size = queue.size()
    producer = threading.Thread(target=session.run, args=(queue.enqueue_many([[1, 2, 3]]),))
    producer.start()
    while session.run(size) == 0:
        time.sleep(0.001)
    session.run(queue.close())
    assert session.run(queue.dequeue_up_to(5)).tolist() == [1, 2, 3]
    producer.join()


def test_old_graphs_spell_ops_without_v2(session):
    handle = tf.raw_ops.FIFOQueue(component_types=[tf.int32])
    session.run(tf.raw_ops.QueueEnqueue(handle=handle, components=[tf.constant(4)]))
    item = tf.raw_ops.QueueDequeue(handle=handle, component_types=[tf.int32])
    assert session.run(item) == [4]


def test_an_interrupted_run_gives_back_what_its_earlier_dequeues_took():
    full, empty = tf.FIFOQueue(4, tf.int32, [[]]), tf.FIFOQueue(1, tf.int32, [[]])
    session = tf.Session()
    session.run(full.enqueue_many([[1, 2, 3]]))
    total = full.dequeue() + full.dequeue() + empty.dequeue()
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(total, options=tf.RunOptions(timeout_in_ms=10))
    assert session.run(full.dequeue_many(3)).tolist() == [1, 2, 3]


def test_an_element_that_was_passed_on_or_made_a_run_fail_is_not_given_back():
    source, sink = tf.FIFOQueue(4, tf.int32, [[]]), tf.FIFOQueue(1, tf.int32, [[]])
    session = tf.Session()
    session.run(source.enqueue_many([[0, 1, 2]]))
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(1 // source.dequeue())
    with tf.control_dependencies([sink.enqueue(source.dequeue())]):
        never = tf.FIFOQueue(1, tf.int32).dequeue()
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(never, options=tf.RunOptions(timeout_in_ms=10))
    assert session.run([source.size(), source.dequeue(), sink.dequeue()]) == [1, 2, 1]
