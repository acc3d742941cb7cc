import json
import threading

import numpy as np
import pytest

import flowstone as tf
from pipelines.cases import cases
from pipelines.observe import ANSWERS, elements, observe

Dataset = tf.data.Dataset
CASES = cases(tf)
RECORDED = json.loads(ANSWERS.read_text())


def drain(sess, element):
    return elements(tf, sess, element, limit=10_000)


@pytest.mark.parametrize("name", CASES)
def test_pipeline_does_what_it_does_in_tensorflow(name):
    assert observe(tf, CASES[name]) == RECORDED[name]


def test_initializer_takes_feeds_and_starts_again():
    rows, scale = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.int32, [])
    dataset = Dataset.from_tensor_slices(rows).map(lambda x: x * scale)
    iterator = dataset.make_initializable_iterator()
    element = iterator.get_next()
    with tf.Session() as sess:
        with pytest.raises(tf.errors.FailedPreconditionError):
            sess.run(element)
        fed = np.array([1, 2, 3], np.int32)
        sess.run(iterator.initializer, {rows: fed, scale: 2})
        fed[:] = 0
        assert [sess.run(element), sess.run(element)] == [2, 4]
        sess.run(iterator.initializer, {rows: [5], scale: 3})
        assert drain(sess, element) == [15]


def test_reinitializable_iterator_switches_datasets():
    iterator = tf.data.Iterator.from_structure(tf.int64, [None])
    element = iterator.get_next()
    with tf.Session() as sess:
        for size, expected in ((2, [[0, 1], [2]]), (3, [[0, 1, 2]])):
            sess.run(iterator.make_initializer(Dataset.range(3).batch(size)))
            assert drain(sess, element) == expected
    with pytest.raises(TypeError, match="shapes"):
        iterator.make_initializer(Dataset.range(3))
    with pytest.raises(TypeError, match="types"):
        iterator.make_initializer(Dataset.from_tensors([1.0]))
    with pytest.raises(ValueError, match="no initializer"):
        _ = iterator.initializer


def test_feedable_iterator_keeps_each_position():
    handle = tf.placeholder(tf.string, [])
    element = tf.data.Iterator.from_string_handle(handle, tf.int64, []).get_next()
    datasets = Dataset.range(5), Dataset.range(10, 15), Dataset.from_tensors("text")
    with tf.Session() as sess:
        a, b, text = sess.run([d.make_one_shot_iterator().string_handle() for d in datasets])
        assert [sess.run(element, {handle: h}) for h in (a, b, b, a)] == [0, 10, 11, 1]
        for wrong in (text, b"no handle"):
            with pytest.raises(tf.errors.InvalidArgumentError):
                sess.run(element, {handle: wrong})


@pytest.mark.parametrize("use_resource", [False, True])
def test_function_sees_a_variable_change(use_resource):
    v = tf.Variable(1, use_resource=use_resource)
    element = Dataset.from_tensors(10).repeat().map(lambda x: x * v).make_one_shot_iterator()
    element = element.get_next()
    with tf.Session() as sess:
        sess.run(v.initializer)
        assert sess.run(element) == 10
        sess.run(v.assign(4))
        assert sess.run(element) == 40


def test_unused_effect_in_a_branch_runs_only_when_it_is_taken():
    seen = []

    def noting(n):
        tf.py_func(lambda value: seen.append(value), [n], [])
        return n

    dataset = Dataset.range(4).map(lambda n: tf.cond(n > 1, lambda: noting(n), lambda: -n))
    with tf.Session() as sess:
        assert drain(sess, dataset.make_one_shot_iterator().get_next()) == [0, -1, 2, 3]
    assert seen == [2, 3]


def test_tensor_of_a_function_cannot_be_used_outside():
    inner = []
    Dataset.range(1).map(lambda n: inner.append(n) or n)
    with pytest.raises(ValueError, match="same graph"):
        tf.constant(1, tf.int64) + inner[0]


def test_threads_get_each_element_once():
    dataset = Dataset.range(2000).map(lambda n: n + 1, 2).shuffle(50).prefetch(4)
    element, found = dataset.make_one_shot_iterator().get_next(), []
    with tf.Session() as sess:
        threads = [
            threading.Thread(target=lambda: found.extend(drain(sess, element))) for _ in range(4)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert sorted(found) == list(range(1, 2001))


def test_closing_a_session_ends_a_generator_that_is_being_prefetched():
    running = set()

    def endless():
        running.add(mark := object())
        try:
            while True:
                yield 1
        finally:
            running.remove(mark)

    dataset = Dataset.from_generator(endless, tf.int32).map(tf.negative, 2).prefetch(1000)
    element = dataset.make_one_shot_iterator().get_next()
    for _ in range(10):
        with tf.Session() as sess:
            assert sess.run(element) == -1
        assert not running


def test_timeout_ends_a_search_without_end():
    dataset = Dataset.range(5).repeat().filter(lambda n: n < 0).prefetch(1)
    element = dataset.make_one_shot_iterator().get_next()
    with tf.Session() as sess, pytest.raises(tf.errors.DeadlineExceededError):
        sess.run(element, options=tf.RunOptions(timeout_in_ms=30))


@pytest.mark.parametrize("scope", [None, "copy"])
def test_pipeline_survives_a_meta_graph(scope):
    offset, v = tf.constant(5, tf.int64), tf.Variable(np.int64(2))

    def spread(n):
        return Dataset.range(n).map(lambda m: tf.cond(m > 0, lambda: m * v, lambda: offset))

    iterator = Dataset.range(4).flat_map(spread).batch(4).make_initializable_iterator()
    once = Dataset.range(3).map(lambda n: n + offset).make_one_shot_iterator().get_next()
    for item in (iterator.initializer, iterator.get_next(), once):
        tf.add_to_collection("parts", item)
    exported = tf.train.export_meta_graph()
    with tf.Graph().as_default(), tf.Session() as sess:
        tf.train.import_meta_graph(exported, import_scope=scope)
        start, element, once = tf.get_collection("parts")
        sess.run(tf.global_variables_initializer())
        sess.run(start)
        assert drain(sess, element) == [[5, 5, 2, 5], [2, 4]]
        assert drain(sess, once) == [5, 6, 7]


def test_contrib_drops_remainders():
    dataset = Dataset.range(5).apply(tf.contrib.data.batch_and_drop_remainder(2))
    dataset = dataset.apply(tf.contrib.data.padded_batch_and_drop_remainder(2, [3]))
    assert tf.data.get_output_shapes(dataset) == [2, 3]
    with tf.Session() as sess:
        assert sess.run(tf.contrib.data.get_single_element(dataset)).tolist() == [
            [0, 1, 0],
            [2, 3, 0],
        ]


def test_one_shot_iterator_copies_a_loop():
    dataset = Dataset.from_tensors(tf.while_loop(lambda i: i < 5, lambda i: i + 2, [0]))
    with tf.Session() as sess:
        assert drain(sess, dataset.make_one_shot_iterator().get_next()) == [6]


def test_parallel_interleave_hands_on_the_block_of_a_last_dataset():
    # TensorFlow gives this order in most runs, and that of `interleave` in the others.
    spread = tf.data.experimental.parallel_interleave(lambda n: Dataset.range(10 * n, 11 * n), 3, 2)
    with tf.Session() as sess:
        found = drain(sess, Dataset.range(6).apply(spread).make_one_shot_iterator().get_next())
    assert found == [10, 20, 21, 30, 31, 40, 41, 32, 42, 50, 51, 43, 52, 53, 54]


def test_make_initializer_shuffles_without_rewrites():
    iterator = tf.data.Iterator.from_structure(tf.int64)
    with tf.Session() as sess:
        sess.run(iterator.make_initializer(Dataset.range(6).shuffle(6, seed=1).repeat(2)))
        assert drain(sess, iterator.get_next()) == [4, 5, 1, 2, 3, 0, 4, 3, 1, 5, 0, 2]
