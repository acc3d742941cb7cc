"""Gathers losses in a collection and logs a decaying learning rate, in TensorFlow 0.x's spelling.

Flowstone still knows these names. TensorFlow 1.x does not.
"""

import argparse

import numpy as np
import tensorflow as tf

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--logdir", default="logs/losses_and_decay")
arguments = parser.parse_args()

points = np.random.RandomState(0).uniform(-1, 1, size=(256, 2))
targets = points[:, :1] * points[:, 1:]


def layer(inputs, size_in, size_out, seed):
    weights = tf.Variable(tf.random_normal([size_in, size_out], stddev=0.5, seed=seed))
    tf.add_to_collection("losses", tf.mul(1e-4, tf.nn.l2_loss(weights)))
    return tf.matmul(inputs, weights) + tf.Variable(tf.zeros([size_out]))


x = tf.placeholder(tf.float32, [None, 2])
y = tf.placeholder(tf.float32, [None, 1])
prediction = layer(tf.nn.relu(layer(x, 2, 16, seed=1)), 16, 1, seed=2)
tf.add_to_collection("losses", tf.reduce_mean(tf.square(tf.sub(y, prediction))))
loss = tf.add_n(tf.get_collection("losses"))

global_step = tf.Variable(0, trainable=False)
rate = tf.train.exponential_decay(0.2, global_step, decay_steps=100, decay_rate=0.5, staircase=True)
train = tf.train.GradientDescentOptimizer(rate).minimize(loss, global_step=global_step)

tf.scalar_summary("learning rate", rate)
tf.scalar_summary("loss", loss)
summaries = tf.merge_all_summaries()

with tf.Session() as sess:
    writer = tf.train.SummaryWriter(arguments.logdir, sess.graph)
    sess.run(tf.initialize_all_variables())
    for step in range(301):
        _, summary, *values = sess.run([train, summaries, rate, loss], {x: points, y: targets})
        writer.add_summary(summary, step)
        if step % 100 == 0:
            print("step {}: learning rate {:.3f}, loss {:.4f}".format(step, *values))
