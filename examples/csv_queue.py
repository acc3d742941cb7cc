"""Fits a plane to rows that queue runners read, parse and shuffle from CSV files."""

import numpy as np
import tensorflow as tf

random = np.random.RandomState(0)
for part in range(2):
    points = random.normal(size=(500, 2))
    table = np.column_stack([points, points @ [3, -2] + 1])
    np.savetxt(f"plane-{part}.csv", table, "%.4f", ",", header="a,b,y", comments="")

files = tf.train.string_input_producer(tf.train.match_filenames_once("plane-*.csv"), num_epochs=3)
_, line = tf.TextLineReader(skip_header_lines=1).read(files)
a, b, y = tf.decode_csv(line, record_defaults=[[0.0], [0.0], [0.0]])
inputs, targets = tf.train.shuffle_batch(
    [tf.stack([a, b]), y], batch_size=20, capacity=500, min_after_dequeue=100
)

weights = tf.Variable(tf.zeros([2]))
bias = tf.Variable(0.0)
loss = tf.reduce_mean(tf.square(tf.reduce_sum(inputs * weights, 1) + bias - targets))
train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)

with tf.Session() as sess:
    sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    coordinator = tf.train.Coordinator()
    threads = tf.train.start_queue_runners(sess, coordinator)
    steps = 0
    try:
        while True:
            sess.run(train)
            steps += 1
    except tf.errors.OutOfRangeError:
        print("the data ended after", steps, "steps")
    finally:
        coordinator.request_stop()
        coordinator.join(threads)
    print("y = {:.2f} a {:+.2f} b {:+.2f}".format(*weights.eval(), bias.eval()))
