"""Two 5x5 convolutions of 32 and 64 channels, each pooled, then layers of 512 and 10 units."""

import tensorflow.compat.v1 as tf
from _training import biases, measure_classifier, training_flops, weights

BATCH = 100


def network(x):
    for depth, channels in [(1, 32), (32, 64)]:
        x = tf.nn.conv2d(x, weights(5, 5, depth, channels), [1, 1, 1, 1], "SAME")
        x = tf.nn.relu(tf.nn.bias_add(x, biases(channels)))
        x = tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
    x = tf.reshape(x, [-1, 7 * 7 * 64])
    x = tf.nn.relu(tf.matmul(x, weights(7 * 7 * 64, 512)) + biases(512))
    return tf.matmul(x, weights(512, 10)) + biases(10)


if __name__ == "__main__":
    flops = training_flops(28 * 28 * 25 * 32, 14 * 14 * 25 * 32 * 64 + 7 * 7 * 64 * 512 + 512 * 10)
    optimizer = tf.train.AdamOptimizer(1e-4)
    measure_classifier(network, [28, 28, 1], optimizer, batch=BATCH, target=1.4, sample_flops=flops)
