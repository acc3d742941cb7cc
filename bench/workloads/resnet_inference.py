"""ResNet-20 on one image, with its weights and moving averages in variables."""

import numpy as np
import tensorflow.compat.v1 as tf
from _resnet import FIRST_LAYER, OTHER_LAYERS, resnet
from _training import measure, random

x = tf.placeholder(tf.float32, [None, 32, 32, 3])
logits = resnet(x, training=False)
measure(
    logits,
    tf.reduce_mean(tf.square(logits)),
    lambda batch: {x: random.rand(batch, 32, 32, 3).astype(np.float32)},
    size=1,
    target=1.0,
    flops=2 * (FIRST_LAYER + OTHER_LAYERS),
)
