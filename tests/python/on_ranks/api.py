"""Every rank runs all of these checks. The argument is a folder that they share."""

import hashlib
import os
import sys
import threading

import horovod.tensorflow as hvd
import numpy as np
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from flowstone.horovod import _job, _transport

hvd.init()
RANK, SIZE, FOLDER = hvd.rank(), hvd.size(), sys.argv[1]
RANKS = range(SIZE)


def run(fetches, feeds=None):
    with tf.Session() as session:
        return session.run(fetches, feeds)


def noise(rank, *shape, dtype="float32"):
    return np.random.default_rng(rank).uniform(0, 100, shape).astype(dtype)


def error_of(kind, call, *arguments):
    try:
        call(*arguments)
    except kind as error:
        return str(error)
    raise AssertionError(f"no {kind.__name__}")


def assert_same_everywhere(arrays):
    digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()
    assert hvd.allgather_object(digest) == [digest] * SIZE


def check_place_and_objects():
    assert hvd.allgather_object({"rank": RANK}) == [{"rank": rank} for rank in RANKS]
    assert hvd.broadcast_object("x" * RANK, SIZE - 1) == "x" * (SIZE - 1)
    assert (hvd.local_rank(), hvd.local_size()) == (RANK, SIZE)
    assert (hvd.cross_rank(), hvd.cross_size(), hvd.is_homogeneous()) == (0, 1, True)
    config = tf.ConfigProto()
    config.gpu_options.visible_device_list = str(hvd.local_rank())
    assert tf.Session(config=config).run(hvd.allreduce(1, op=hvd.Sum)) == SIZE


def check_the_cores_are_shared():
    before = len(os.listdir("/proc/self/task"))

    def workers_after_a_product(config=None):
        x = tf.random_normal([512, 512])
        tf.Session(config=config).run(x @ x)
        return len(os.listdir("/proc/self/task")) - before

    share = max(1, len(os.sched_getaffinity(0)) // SIZE)
    assert workers_after_a_product() < share
    assert workers_after_a_product(tf.ConfigProto(intra_op_parallelism_threads=share + 1)) > 0


def check_sums_are_taken_in_the_order_of_the_ranks():
    dtypes = ["float32", "float64", "int32", "int64", "uint8"]
    cases = [(shape, dtype) for shape in [(), (0, 2), (2,), (7, 11)] for dtype in dtypes]
    cases.append(((8_400_001,), "float32"))  # more than travels at once
    fed = [tf.placeholder(dtype) for _, dtype in cases]
    feeds = {x: noise(RANK, *s, dtype=d) for x, (s, d) in zip(fed, cases, strict=True)}
    sums = run(hvd.grouped_allreduce(fed, op=hvd.Sum), feeds)
    for total, (shape, dtype) in zip(sums, cases, strict=True):
        expected = noise(0, *shape, dtype=dtype)
        for rank in RANKS[1:]:
            expected += noise(rank, *shape, dtype=dtype)
        assert total.dtype == dtype and np.array_equal(total, expected), (shape, dtype)
    assert_array_equal(feeds[fed[-1]][:9], noise(RANK, 9))


def check_averages_and_scales():
    x = tf.constant(noise(RANK, 5))
    total = sum(noise(rank, 5) for rank in RANKS)
    scaled = hvd.allreduce(x, average=False, prescale_factor=0.5, postscale_factor=8)
    mean, scaled, whole = run([hvd.allreduce(x), scaled, hvd.allreduce(np.uint8(200 + RANK))])
    assert_array_equal(mean, total / np.float32(SIZE))
    assert_array_equal(scaled, total * 4)
    assert whole == 200 + (SIZE - 1) // 2


def check_slices_are_gathered():
    rows = tf.IndexedSlices(tf.ones([RANK + 1, 2]), tf.range(RANK + 1), tf.constant([SIZE, 2]))
    mean = hvd.allreduce(rows)
    assert isinstance(mean, tf.IndexedSlices)
    assert_allclose(run(tf.convert_to_tensor(mean))[:, 0], [1 - r / SIZE for r in RANKS], 1e-6)


def check_compression_halves_the_bytes():
    sent = []
    scatter = _job._transport.scatter
    _job._transport.scatter = lambda parts, *rest: (sent.append(len(parts)), scatter(parts, *rest))
    x = tf.constant(noise(RANK, 1000) * 600)  # the sums are beyond float16, but not the averages
    _, mean = run([hvd.allreduce(x), hvd.allreduce(x, compression=hvd.Compression.fp16)])
    del _job._transport.scatter
    assert sent == [4000, 2000]
    total = sum((noise(rank, 1000) * 600).astype("float16").astype("float32") for rank in RANKS)
    assert mean.dtype == np.float32
    assert_array_equal(mean, (total / np.float32(SIZE)).astype("float16"))


def check_gathers_and_broadcasts():
    most = _transport._MOST_BYTES
    for _transport._MOST_BYTES in (7, most):
        for dtype in ("float32", "int64", "bool", "float16"):
            rows, root = noise(RANK, RANK, 3, dtype=dtype), noise(RANK, 2, 3, dtype=dtype)
            gathered, copy = run([hvd.allgather(rows), hvd.broadcast(root, 1)])
            assert_array_equal(gathered, np.vstack([noise(r, r, 3, dtype=dtype) for r in RANKS]))
            assert_array_equal(copy, noise(1, 2, 3, dtype=dtype))
    assert run(hvd.allgather(RANK)).tolist() == list(RANKS)
    assert run(hvd.allgather(tf.zeros([RANK, 0]))).shape == (sum(RANKS), 0)


def check_gradients():
    x, rows = tf.ones([2]), tf.ones([RANK + 1])
    weights = np.arange(sum(RANKS) + SIZE, dtype="float32")
    pairs = [(hvd.allreduce(x), x), (hvd.broadcast(x, 1), x), (hvd.allgather(rows) * weights, rows)]
    mean, copy, gathered = run([tf.gradients(y * (RANK + 1.0), z)[0] for y, z in pairs])
    total = sum(RANKS) + SIZE
    assert_allclose(mean, [total / SIZE] * 2)
    assert_array_equal(copy, [total * (RANK == 1)] * 2)
    assert_array_equal(gathered, total * weights[RANK * (RANK + 1) // 2 :][: RANK + 1])


def check_disagreements_are_named_and_survived():
    last = RANK == SIZE - 1
    v = tf.Variable(tf.ones([2 + last]), name="odd")
    pairs = hvd.DistributedOptimizer(tf.train.AdamOptimizer()).compute_gradients(v * 2)
    cases = [
        (hvd.allreduce(1.0, name="b" if last else "a"), "allreduce 'a'", "allreduce 'b'"),
        (hvd.allreduce(tf.ones([2 + last]), name="c"), "'c'", "shape [2]", "shape [3]"),
        (hvd.allreduce(1 if last else 1.0, name="d"), "float32", "int32"),
        (hvd.allreduce(1.0, average=last, name="e"), "(sum)", "(average)"),
        (hvd.broadcast(1.0, int(last), name="f"), "from rank 0", "from rank 1"),
        (hvd.allgather(tf.ones([1, 2 + last]), name="g"), "[?,2]", "[?,3]"),
        ((hvd.allgather if last else hvd.allreduce)([1.0], name="h"), "allgather", "allreduce"),
        (pairs[0][0], "odd:0, float32 of shape [2]", "odd:0, float32 of shape [3]"),
    ]
    with tf.Session() as session:
        session.run(v.initializer)
        for fetch, *words in cases:
            message = error_of(tf.errors.FailedPreconditionError, session.run, fetch)
            assert all(word in message for word in [*words, f"rank {SIZE - 1}"]), message
    assert "root_rank" in error_of(tf.errors.InvalidArgumentError, run, hvd.broadcast(1, SIZE))


def check_the_order_is_the_same_in_different_plans():
    x = tf.placeholder(tf.float32, [None, 4])
    v = tf.Variable(1.0)
    deep = tf.reduce_sum(tf.tanh(tf.matmul(x, tf.ones([4, 4]))) * 0) + v
    fetches = [hvd.allreduce(deep, name="deep"), hvd.allreduce(tf.assign_add(v, 1), name="late")]
    fetches.append(hvd.allreduce(2.0, name="shallow"))
    fetches += tf.while_loop(
        lambda i, _: i < 3,
        lambda i, y: (i + 1, y + hvd.allreduce(1.0, op=hvd.Sum, name="invariant")),
        [0, 0.0],
    )
    extra = [tf.summary.scalar("shallow", fetches[2]), tf.summary.histogram("x", x * v)]
    config = tf.ConfigProto()
    if RANK == 1:
        config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    with tf.Session(config=config) as session:
        session.run(v.initializer)
        for step in range(4):
            wanted = [extra, fetches[::-1]] if RANK == 0 else [fetches[::-1]]
            values = session.run(wanted, {x: np.ones([1 + step * RANK * 300, 4])})[-1]
            assert values[::-1] == [step + 1, step + 2, 2, 3, 3 * SIZE]


def check_a_waiting_dequeue_keeps_the_order():
    queue, other = tf.FIFOQueue(1, tf.float32, [[]]), tf.FIFOQueue(1, tf.float32, [[]])
    fill = queue.enqueue(1.0)
    first = hvd.allreduce(queue.dequeue(), name="first")
    second = other.enqueue(hvd.allreduce(2.0, name="second"))
    with tf.Session() as session:
        filler = threading.Timer(0.1, session.run, [fill])
        filler.start()
        if RANK != 0:
            filler.join()
        assert session.run([first, second])[0] == 1


def check_threads_take_turns():
    total, results = hvd.allreduce(tf.ones([1000]), op=hvd.Sum), []
    with tf.Session() as session:

        def work():
            results.extend(session.run(total) for _ in range(10))

        threads = [threading.Thread(target=work) for _ in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert_array_equal(results, np.full([30, 1000], SIZE))


def loss_of(ids, seed):
    start = tf.random_normal_initializer(seed=seed)
    table = tf.get_variable("table", [9, 4], initializer=start)
    tf.get_variable("unused", [2], initializer=start)
    hidden = tf.layers.dense(tf.gather(table, ids), 5, tf.tanh, kernel_initializer=start)
    return tf.reduce_mean(tf.square(hidden - tf.cast(ids[:, None], tf.float32) / 9))


BATCHES = np.random.default_rng(0).integers(0, 9, [6, 4 * SIZE])


def trained(batches, options=None, folder=None):
    """Without options for DistributedOptimizer, by this process alone."""
    with tf.Graph().as_default():
        ids = tf.placeholder(tf.int64, [None])
        optimizer, hooks = tf.train.MomentumOptimizer(0.1, 0.9), []
        if options is not None:
            optimizer = hvd.DistributedOptimizer(optimizer, **options)
            hooks = [hvd.BroadcastGlobalVariablesHook(0)]
        loss = loss_of(ids, seed=1 if options is None else 1 + RANK)
        variables = tf.trainable_variables()
        step = optimizer.minimize(
            loss, tf.train.get_or_create_global_step(), variables[:: -1 if RANK else 1]
        )
        with tf.train.MonitoredTrainingSession(checkpoint_dir=folder, hooks=hooks) as session:
            for batch in batches:
                session.run(step, {ids: batch})
            return session.run(variables, {ids: batches[0]})


def assert_near(actual, expected, tolerance=1e-5):
    assert_same_everywhere(actual)
    for ours, theirs in zip(actual, expected, strict=True):
        assert_allclose(ours, theirs, atol=tolerance, rtol=0)


def check_shards_reach_the_weights_of_the_whole_batch():
    whole, shards = trained(BATCHES), BATCHES[:, RANK::SIZE]
    assert_near(trained(shards, {"gradient_predivide_factor": 4}), whole)
    assert_near(trained(shards, {"compression": hvd.Compression.fp16}), whole, 2e-3)
    folder = os.path.join(FOLDER, "session") if RANK == 0 else None
    trained(shards[:3], {}, folder)
    assert_near(trained(shards[3:], {}, folder), whole)
    halves = {"backward_passes_per_step": 2, "average_aggregated_gradients": True}
    dense = {"sparse_as_dense": True}
    assert_near(trained(shards.reshape(-1, 2), halves | dense), trained(shards, dense))


def check_estimator_resumes_from_the_checkpoint_of_rank_0():
    def model(features, mode):
        loss = loss_of(features, seed=1 + RANK)
        optimizer = hvd.DistributedOptimizer(tf.train.MomentumOptimizer(0.1, 0.9))
        step = optimizer.minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

    for first in (0, 3):
        folder = os.path.join(FOLDER, f"estimator_{RANK}_{first * RANK}")
        estimator = tf.estimator.Estimator(model, folder)
        shards = BATCHES[first:, RANK::SIZE]
        estimator.train(
            lambda shards=shards: tf.data.Dataset.from_tensor_slices(shards),
            [hvd.BroadcastGlobalVariablesHook(0)],
            steps=3,
        )
    assert estimator.get_variable_value("global_step") == 6
    assert_near([estimator.get_variable_value("table")], trained(BATCHES)[:1])


def check_saving_a_model_with_collectives():
    x, v = tf.placeholder(tf.float32, []), tf.Variable(RANK + 2.0)
    hvd.DistributedOptimizer(tf.train.AdamOptimizer()).minimize(x * v)
    y, share = hvd.allreduce(x * v), hvd.broadcast_global_variables(1)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(share)
        assert session.run(y, {x: 2}) == 6
        if RANK == 0:
            tf.saved_model.simple_save(session, os.path.join(FOLDER, "model"), {"x": x}, {"y": y})


def check_a_rank_that_has_finished_is_noticed():
    total = hvd.allreduce(1.0, name="one_more")
    if RANK != 1:
        for _ in range(2):
            message = error_of(tf.errors.UnknownError, run, total)
            assert "rank 1 has finished" in message and "one_more" in message, message
    hvd.shutdown()
    assert not hvd.is_initialized()
    assert "shutdown" in error_of(tf.errors.FailedPreconditionError, run, total)
    hvd.init()
    assert run(total) == 1


for name, check in list(globals().items()):
    if name.startswith("check_"):
        with tf.Graph().as_default():
            check()

# An exit that is caught is no failure.
error_of(SystemExit, sys.exit, 2)
with open(os.path.join(FOLDER, f"passed_{RANK}"), "w"):
    sys.exit(0)
