"""One iteration of a while loop over two scalars, which is meant to take under 0.5 us."""

import json
import os
import statistics
import timeit

import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

ITERATIONS = 50_000
SECONDS = float(os.environ.get("BENCH_SECONDS", 2))

count = tf.placeholder(tf.int32, [])
_, total = tf.while_loop(lambda i, _: i < count, lambda i, x: (i + 1, x * 0.5 + 1), (0, 0.0))
with tf.Session() as sess:
    value = float(sess.run(total, {count: 5}))
    times = []
    while sum(times) < SECONDS:
        times.append(timeit.timeit(lambda: sess.run(total, {count: ITERATIONS}), number=1))
seconds = statistics.median(times) / ITERATIONS
print(json.dumps({"loss": value, "seconds": seconds, "target": "under 0.5 us"}))
