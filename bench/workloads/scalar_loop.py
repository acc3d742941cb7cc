"""One iteration of a while loop over two scalars, which is meant to take under 0.5 us."""

import statistics

import tensorflow.compat.v1 as tf
from _timing import report, time_calls, turns

tf.disable_v2_behavior()

ITERATIONS = 50_000

count = tf.placeholder(tf.int32, [])
_, total = tf.while_loop(lambda i, _: i < count, lambda i, x: (i + 1, x * 0.5 + 1), (0, 0.0))
with tf.Session() as sess:
    value = float(sess.run(total, {count: 5}))
    for _ in turns():
        times = time_calls(lambda n: sess.run(total, {count: n}), [ITERATIONS], least=3)
        report(loss=value, seconds=statistics.median(times) / ITERATIONS, target="under 0.5 us")
