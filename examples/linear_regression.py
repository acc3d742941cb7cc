"""Fits a line to noisy points, one sample at a time, and plots it."""

import argparse

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--plot", default="linear_regression.png", help="where to save the picture")
arguments = parser.parse_args()

xs = np.linspace(-1, 1, 100)
ys = 2 * xs + 10 + np.random.RandomState(0).normal(scale=0.3, size=xs.shape)

x = tf.placeholder("float")
y = tf.placeholder("float")
slope = tf.Variable(0.0, name="slope")
intercept = tf.Variable(0.0, name="intercept")
prediction = slope * x + intercept
train = tf.train.GradientDescentOptimizer(0.01).minimize(tf.square(y - prediction))

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(20):
        for sample, target in zip(xs, ys):
            sess.run(train, feed_dict={x: sample, y: target})
    formula = f"y = {slope.eval():.2f} x + {intercept.eval():.2f}"
    line = sess.run(prediction, feed_dict={x: xs})

print(formula)
figure = Figure()
axes = figure.subplots()
axes.plot(xs, ys, ".", label="samples")
axes.plot(xs, line, label=formula)
axes.legend()
figure.savefig(arguments.plot)
print("plotted in", arguments.plot)
