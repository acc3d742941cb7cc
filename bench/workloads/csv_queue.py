"""One batch of 128 CSV rows, through a line reader, decode_csv and a shuffling queue."""

import sys
import tempfile
import time

import tensorflow.compat.v1 as tf
from _timing import report, turns

tf.disable_v2_behavior()

ROWS = int(sys.argv[1]) if len(sys.argv) > 1 else 12_800
COLUMNS = 10
BATCH = 128

with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
    for row in range(ROWS):
        print(*(row * column % 97 / 8 for column in range(COLUMNS)), sep=",", file=file)
    file.flush()

    names = tf.train.string_input_producer([file.name], num_epochs=1)
    fields = tf.decode_csv(tf.TextLineReader().read(names)[1], [[0.0]] * COLUMNS)
    batch = tf.train.shuffle_batch([tf.stack(fields)], BATCH, capacity=2000, min_after_dequeue=500)
    for _ in turns():
        with tf.Session() as sess:
            sess.run(tf.local_variables_initializer())
            coordinator = tf.train.Coordinator()
            threads = tf.train.start_queue_runners(sess, coordinator)
            total = float(sess.run(batch).sum())
            steps = ROWS // BATCH - 1
            start = time.perf_counter()
            for _ in range(steps):
                total += float(sess.run(batch).sum())
            seconds = (time.perf_counter() - start) / steps
            coordinator.request_stop()
            coordinator.join(threads)
        report(loss=total / ROWS, seconds=seconds, target=1)
