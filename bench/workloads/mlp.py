"""A perceptron of 784, 500 and 10 units."""

import tensorflow.compat.v1 as tf
from _training import biases, measure_classifier, weights


def network(x):
    hidden = tf.nn.relu(tf.matmul(x, weights(784, 500)) + biases(500))
    return tf.matmul(hidden, weights(500, 10)) + biases(10)


measure_classifier(network, [784], target=1.2)
