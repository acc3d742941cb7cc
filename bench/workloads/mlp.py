"""A perceptron of 784, 500 and 10 units."""

import tensorflow.compat.v1 as tf
from _training import biases, measure_classifier, training_flops, weights


def network(x):
    hidden = tf.nn.relu(tf.matmul(x, weights(784, 500)) + biases(500))
    return tf.matmul(hidden, weights(500, 10)) + biases(10)


flops = training_flops(784 * 500, 500 * 10)
measure_classifier(
    network, [784], tf.train.AdamOptimizer(1e-4), batch=100, target=1.2, sample_flops=flops
)
