"""ResNet-20 on one image, with its weights and moving averages in variables."""

import numpy as np
import tensorflow.compat.v1 as tf
from _resnet import resnet
from _training import measure, random

x = tf.placeholder(tf.float32, [None, 32, 32, 3])
logits = resnet(x, training=False)
feeds = [{x: random.rand(1, 32, 32, 3).astype(np.float32)} for _ in range(20)]
measure(logits, tf.reduce_mean(tf.square(logits)), feeds, target=1.0)
