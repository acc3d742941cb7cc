"""Collectives of tensors that are on a GPU."""

from ranks import run_ranks

PROGRAM = """
import horovod.tensorflow as hvd
import tensorflow as tf

hvd.init()
with tf.device("/gpu:0"):
    v = tf.Variable(tf.fill([300], 4.0 + hvd.rank()))
    optimizer = tf.train.GradientDescentOptimizer(0.5)
    optimizer = hvd.DistributedOptimizer(optimizer, compression=hvd.Compression.fp16)
    step = optimizer.minimize(v * (1.0 + 2 * hvd.rank()))
    share = hvd.broadcast_global_variables(1)
    gathered = hvd.allgather(v + float(hvd.rank()))
with tf.Session() as session:
    for op in (v.initializer, share, step, step):
        session.run(op)
    assert session.run(gathered).tolist() == [3] * 300 + [4] * 300
"""


def test_two_ranks_train_on_a_gpu(tmp_path):
    job = run_ranks(2, tmp_path, PROGRAM)
    assert job.returncode == 0, job.stderr
