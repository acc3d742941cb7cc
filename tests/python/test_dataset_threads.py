"""Input pipelines that are interrupted, shared, restarted and closed while their threads work."""

import os
import subprocess
import sys
import threading
import time

import pytest

import flowstone as tf

Dataset = tf.data.Dataset

STAGES = {
    "plain": lambda d: d,
    "prefetch": lambda d: d.prefetch(2),
    "parallel_map": lambda d: d.map(lambda x: x + 0, 3),
    "interleave": lambda d: Dataset.range(1).interleave(lambda _: d, 2, 1, 2),
}
each_stage = pytest.mark.parametrize("stage", STAGES.values(), ids=STAGES)


def through_python(dataset, function):
    return dataset.map(lambda x: tf.reshape(tf.py_func(function, [x], tf.int64), []))


def drain(session, element, options=None):
    """The elements, and how many runs timed out."""
    values, timeouts = [], 0
    while True:
        try:
            values.append(session.run(element, options=options).tolist())
        except tf.errors.DeadlineExceededError:
            timeouts += 1
        except tf.errors.OutOfRangeError:
            return values, timeouts


def thread_count():
    return len(os.listdir("/proc/self/task"))


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()


@each_stage
def test_timeouts_lose_no_element(session, stage):
    slow = through_python(Dataset.range(12), lambda x: time.sleep(0.01) or x)
    element = stage(slow).shuffle(1).batch(6).make_one_shot_iterator().get_next()
    values, timeouts = drain(session, element, tf.RunOptions(timeout_in_ms=15))
    assert values == [list(range(6)), list(range(6, 12))]
    assert timeouts > 0


@each_stage
def test_threads_share_an_iterator(session, stage):
    element = stage(Dataset.range(3000)).make_one_shot_iterator().get_next()
    parts = []
    threads = [
        threading.Thread(target=lambda: parts.append(drain(session, element)[0])) for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all(part == sorted(part) for part in parts)
    assert sorted(x for part in parts for x in part) == list(range(3000))


@each_stage
def test_close_ends_an_endless_filter(session, stage):
    endless = Dataset.range(5).repeat().filter(lambda x: x < 0)
    element = stage(endless).make_one_shot_iterator().get_next()
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(element, options=tf.RunOptions(timeout_in_ms=20))
    threading.Timer(0.05, session.close).start()
    with pytest.raises((tf.errors.CancelledError, RuntimeError)):
        session.run(element)


def test_prefetch_starts_late_and_keeps_to_its_buffer(session):
    seen = []
    dataset = through_python(Dataset.range(100), lambda x: seen.append(x) or x).prefetch(3)
    iterator = dataset.make_initializable_iterator()
    session.run(iterator.initializer)
    assert not seen
    session.run(iterator.get_next())
    assert eventually(lambda: len(seen) >= 4)
    time.sleep(0.02)
    assert len(seen) == 4


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads through /proc")
def test_initializing_again_leaves_no_threads(session):
    dataset = Dataset.range(1000)
    for stage in STAGES.values():
        dataset = stage(dataset)
    iterator = dataset.make_initializable_iterator()
    element = iterator.get_next()
    before = thread_count()
    for _ in range(30):
        session.run(iterator.initializer)
        assert session.run(element) == 0
    session.close()
    assert eventually(lambda: thread_count() <= before)


def test_a_blocked_python_function_does_not_hold_up_close(session):
    release, returned = threading.Event(), threading.Event()

    def block(x):
        release.wait(30)
        returned.set()
        return x

    dataset = through_python(Dataset.range(9), block).map(lambda x: x + 1, 2).prefetch(1)
    element = dataset.make_one_shot_iterator().get_next()
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(element, options=tf.RunOptions(timeout_in_ms=50))
    session.close()
    assert not returned.is_set()
    release.set()
    assert returned.wait(10)


def test_seeded_draws_in_a_parallel_map_keep_their_order(session):
    def draws(calls):
        def draw(_):
            return tf.reduce_sum(tf.random_uniform([20_000], 0, 9, tf.int32, seed=1))

        dataset = Dataset.range(60).map(draw, calls).batch(60)
        return session.run(dataset.make_one_shot_iterator().get_next()).tolist()

    assert draws(4) == draws(None)


def test_a_program_exits_with_its_threads_at_work():
    program = """
import itertools, time, flowstone as tf
def stuck():
    yield 0
    time.sleep(600)
session = tf.Session()
for dataset in (
    tf.data.Dataset.from_generator(stuck, tf.int64),
    tf.data.Dataset.from_generator(itertools.count, tf.int64).filter(lambda x: x < 1),
    tf.data.Dataset.range(2**62).filter(lambda x: x < 1),
):
    print(session.run(dataset.prefetch(2).make_one_shot_iterator().get_next()))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, [b"0"] * 3, b"")
