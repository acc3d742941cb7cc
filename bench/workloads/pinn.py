"""A physics-informed network for Burgers' equation: 8 tanh layers of 20, at 2,000 points."""

import numpy as np
import tensorflow.compat.v1 as tf
from _training import biases, measure, random, training_flops, weights

POINTS, EDGE_POINTS = 2000, 100
SIZES = [2] + [20] * 8 + [1]

layers = [(weights(*SIZES[i : i + 2]), biases(SIZES[i + 1])) for i in range(len(SIZES) - 1)]


def network(x, t):
    hidden = tf.concat([x, t], 1)
    for kernel, bias in layers[:-1]:
        hidden = tf.tanh(tf.matmul(hidden, kernel) + bias)
    kernel, bias = layers[-1]
    return tf.matmul(hidden, kernel) + bias


x, t, x_edge, t_edge, u_edge = (tf.placeholder(tf.float32, [None, 1]) for _ in range(5))
u = network(x, t)
u_t = tf.gradients(u, t)[0]
u_x = tf.gradients(u, x)[0]
u_xx = tf.gradients(u_x, x)[0]
residual = u_t + u * u_x - 0.01 / np.pi * u_xx
loss = tf.reduce_mean(tf.square(residual))
loss += tf.reduce_mean(tf.square(network(x_edge, t_edge) - u_edge))


def draw(points):
    edge = random.uniform(-1, 1, (EDGE_POINTS, 1))
    feed = {
        x: random.uniform(-1, 1, (points, 1)),
        t: random.uniform(0, 1, (points, 1)),
        x_edge: edge,
        t_edge: np.zeros_like(edge),
        u_edge: -np.sin(np.pi * edge),
    }
    return {key: value.astype(np.float32) for key, value in feed.items()}


# At best u, u_t, u_x and u_xx take one pass through the layers each.
flops = (4 * POINTS + EDGE_POINTS) * training_flops(2 * 20, 7 * 20 * 20 + 20)
measure(tf.train.AdamOptimizer(1e-3).minimize(loss), loss, draw, POINTS, target=2, flops=flops)
