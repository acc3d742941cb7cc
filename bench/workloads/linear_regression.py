"""Linear regression on one sample: the cost of a run itself."""

import tensorflow.compat.v1 as tf
from _training import measure, random

x = tf.placeholder(tf.float32)
y = tf.placeholder(tf.float32)
loss = tf.square(y - (tf.Variable(0.0) * x + tf.Variable(0.0)))


def draw(_):
    sample = random.uniform(-1, 1)
    return {x: sample, y: 2 * sample + 10 + random.randn()}


train = tf.train.GradientDescentOptimizer(0.01).minimize(loss)
measure(train, loss, draw, size=1, target=3, flops=0)
