"""Solves the heat equation u_t = k u_xx with a network whose loss holds its own derivatives.

The rod starts at u = sin(pi x), and its ends at x = -1 and 1 stay at zero.
"""

import argparse

import numpy as np
import tensorflow as tf

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--steps", type=int, default=2000)
parser.add_argument("--points", type=int, default=2000)
arguments = parser.parse_args()

CONDUCTIVITY = 0.1


def exact(x, t):
    return np.sin(np.pi * x) * np.exp(-CONDUCTIVITY * np.pi**2 * t)


def dense(inputs, size, name):
    with tf.variable_scope(name, reuse=tf.AUTO_REUSE):
        kernel = tf.get_variable("kernel", [inputs.shape[1], size])
        bias = tf.get_variable("bias", [size], initializer=tf.zeros_initializer())
        return tf.matmul(inputs, kernel) + bias


def network(x, t):
    hidden = tf.concat([x, t], 1)
    for index in range(8):
        hidden = tf.tanh(dense(hidden, 20, f"hidden_{index}"))
    return dense(hidden, 1, "output")


tf.set_random_seed(0)
x = tf.placeholder(tf.float32, [None, 1])
t = tf.placeholder(tf.float32, [None, 1])
u = network(x, t)
u_x, u_t = tf.gradients(u, [x, t])
u_xx = tf.gradients(u_x, x)[0]

line = tf.reshape(tf.linspace(0.0, 1.0, 50), [-1, 1])
rod, ones = 2 * line - 1, tf.ones_like(line)
errors = [
    u_t - CONDUCTIVITY * u_xx,
    network(rod, 0 * ones) - tf.sin(np.pi * rod),
    network(-ones, line),
    network(ones, line),
]
loss = tf.add_n([tf.reduce_mean(tf.square(error)) for error in errors])
train = tf.train.AdamOptimizer(2e-3).minimize(loss)

random = np.random.RandomState(0)
size = (arguments.points, 1)
points = {x: random.uniform(-1, 1, size), t: random.uniform(0, 1, size)}
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for step in range(1, arguments.steps + 1):
        _, value = sess.run([train, loss], points)
        if step % 200 == 0:
            print(f"step {step}: loss {value:.5f}")
    error = sess.run(u, points) - exact(points[x], points[t])
    print(f"mean error against the exact solution {np.abs(error).mean():.4f}")
