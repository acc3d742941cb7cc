"""ResNet-20 for images of 32x32: three stages of three blocks, with 16, 32 and 64 channels."""

import tensorflow.compat.v1 as tf
from _training import biases, weights

# Multiply-adds for an image. Two of the 18 convolutions in blocks cost half, and have shortcuts.
FIRST_LAYER = 32 * 32 * 9 * 3 * 16
OTHER_LAYERS = 17 * (32 * 32 * 9 * 16 * 16) + 2 * (16 * 16 * 16 * 32) + 64 * 10


def convolve_and_normalize(
    x: tf.Tensor, size: int, channels: int, stride: int, training: bool
) -> tf.Tensor:
    kernel = weights(size, size, int(x.shape[-1]), channels)
    if stride > 1 and size > 1:
        # At this stride SAME would pad one side only.
        x = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
    x = tf.nn.conv2d(x, kernel, [1, stride, stride, 1], "SAME" if stride == 1 else "VALID")
    scale, offset = tf.Variable(tf.ones([channels])), biases(channels)
    mean = tf.Variable(tf.zeros([channels]), trainable=False)
    variance = tf.Variable(tf.ones([channels]), trainable=False)
    if not training:
        return tf.nn.fused_batch_norm(x, scale, offset, mean, variance, is_training=False)[0]
    x, batch_mean, batch_variance = tf.nn.fused_batch_norm(x, scale, offset)
    for average, value in [(mean, batch_mean), (variance, batch_variance)]:
        update = tf.assign_sub(average, (average - value) * 0.1)
        tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update)
    return x


def resnet(x: tf.Tensor, training: bool) -> tf.Tensor:
    x = tf.nn.relu(convolve_and_normalize(x, 3, 16, 1, training))
    for channels in [16] * 3 + [32] * 3 + [64] * 3:
        stride = channels // int(x.shape[-1])
        y = tf.nn.relu(convolve_and_normalize(x, 3, channels, stride, training))
        y = convolve_and_normalize(y, 3, channels, 1, training)
        if stride > 1:
            x = convolve_and_normalize(x, 1, channels, stride, training)
        x = tf.nn.relu(x + y)
    return tf.matmul(tf.reduce_mean(x, [1, 2]), weights(64, 10)) + biases(10)
