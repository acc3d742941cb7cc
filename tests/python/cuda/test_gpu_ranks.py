"""Ranks that compute on GPUs, whose gradients travel through the host."""

import os

import numpy as np

from ranks import run_ranks

TRAINING = """
    import sys

    import horovod.tensorflow as hvd
    import numpy as np
    import tensorflow as tf

    def train(device, shard, wrap):
        with tf.Graph().as_default(), tf.device(device):
            random = np.random.RandomState(0)
            table, w = (tf.Variable(random.randn(6, size), dtype=tf.float32) for size in (6, 3))
            ids = tf.placeholder(tf.int32, [None])
            loss = tf.reduce_mean(tf.square(tf.matmul(tf.gather(table, ids), w) - 1))
            step = wrap(tf.train.GradientDescentOptimizer(0.05)).minimize(loss)
            config = tf.ConfigProto()
            config.gpu_options.visible_device_list = str(hvd.local_rank() % int(sys.argv[1]))
            with tf.Session(config=config) as session:
                session.run(tf.global_variables_initializer())
                for batch in random.randint(6, size=(8, 4)):  # enough for a step to be replayed
                    session.run(step, {ids: batch[shard]})
                return np.hstack(session.run([table, w]))

    hvd.init()
    mine = slice(hvd.rank(), None, hvd.size())
    np.save(f"gpu{hvd.rank()}", train("/gpu:0", mine, hvd.DistributedOptimizer))
    if hvd.rank() == 0:
        np.save("cpu", train("/cpu:0", slice(None), lambda optimizer: optimizer))
"""


def test_two_ranks_on_gpus_reach_the_weights_of_one_process_on_the_cpu(tmp_path):
    gpus = 2 if "CUDA_DOUBLE" in os.environ else 1
    job = run_ranks(2, tmp_path, TRAINING, gpus)
    assert job.returncode == 0, job.stderr
    first, second, expected = (np.load(tmp_path / f"{n}.npy") for n in ("gpu0", "gpu1", "cpu"))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first, expected, rtol=0, atol=2e-5)
