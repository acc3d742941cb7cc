"""One rank of ../scaling.py: _cnn_rank.py alone|together STEPS."""

import json
import sys
import time

import horovod.tensorflow as hvd
import numpy as np
import tensorflow.compat.v1 as tf
from cnn import BATCH, network

WARM_UP_STEPS = 5

hvd.init()
together, steps = sys.argv[1] == "together", int(sys.argv[2])
x = tf.placeholder(tf.float32, [None, 28, 28, 1])
y = tf.placeholder(tf.int64, [None])
loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=network(x)))
optimizer = tf.train.AdamOptimizer(1e-4)
train = (hvd.DistributedOptimizer(optimizer) if together else optimizer).minimize(loss)
barrier = hvd.allreduce(tf.constant(0.0))
last_biases = hvd.allgather(tf.trainable_variables()[-1][None])

random = np.random.RandomState(hvd.rank())
feeds = [
    {x: random.rand(BATCH, 28, 28, 1).astype(np.float32), y: random.randint(10, size=BATCH)}
    for _ in range(20)
]


def run_steps(sess: tf.Session, count: int) -> float:
    """Returns the time at which the slowest rank has finished."""
    for step in range(count):
        sess.run(train, feeds[step % len(feeds)])
    sess.run(barrier)
    return time.perf_counter()


with tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=1)) as sess:
    sess.run(tf.global_variables_initializer())
    start = run_steps(sess, WARM_UP_STEPS)
    seconds = (run_steps(sess, steps) - start) / steps
    models = len(np.unique(sess.run(last_biases), axis=0))
    assert models == (1 if together else hvd.size()), f"the ranks trained {models} models"
    size = sum(value.nbytes for value in sess.run(tf.trainable_variables()))
if hvd.rank() == 0:
    print(json.dumps({"seconds": seconds, "bytes": size}))
