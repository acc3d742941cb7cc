"""What the training workloads share. NumPy draws their numbers, the same for every runtime."""

import itertools
import json
import os
import statistics
import time

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

random = np.random.RandomState(0)

CHECKED_STEPS = 5
SECONDS = float(os.environ.get("BENCH_SECONDS", 2))


def weights(*shape):
    scale = np.sqrt(2 / np.prod(shape[:-1]))
    return tf.Variable(random.normal(scale=scale, size=shape).astype(np.float32))


def biases(size):
    return tf.Variable(tf.zeros([size]))


def measure(train, loss, feeds, target):
    """Prints the loss after a few steps, and then the median time of a step.

    `target` is how many times faster than its fastest peer flowstone is meant to be.
    """
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        batches = itertools.cycle(feeds)
        for feed in itertools.islice(batches, CHECKED_STEPS):
            sess.run(train, feed)
        value = float(sess.run(loss, feeds[0]))

        times = []
        deadline = time.perf_counter() + SECONDS
        for feed in batches:
            start = time.perf_counter()
            sess.run(train, feed)
            times.append(time.perf_counter() - start)
            if start > deadline:
                break
    print(json.dumps({"loss": value, "seconds": statistics.median(times), "target": target}))


def measure_classifier(network, input_shape, target):
    """Trains `network(inputs) -> logits` on ten classes, with Adam and batches of 100."""
    x = tf.placeholder(tf.float32, [None, *input_shape])
    y = tf.placeholder(tf.int64, [None])
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=network(x))
    loss = tf.reduce_mean(losses)
    feeds = [
        {x: random.rand(100, *input_shape).astype(np.float32), y: random.randint(10, size=100)}
        for _ in range(50)
    ]
    measure(tf.train.AdamOptimizer(1e-4).minimize(loss), loss, feeds, target)
