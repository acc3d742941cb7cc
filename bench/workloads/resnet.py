"""ResNet-20 with batch norm, trained with momentum on batches of 32."""

import numpy as np
import tensorflow.compat.v1 as tf
from _resnet import resnet
from _training import measure, random

x = tf.placeholder(tf.float32, [None, 32, 32, 3])
y = tf.placeholder(tf.int64, [None])
logits = resnet(x, training=True)
loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=logits))
with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
    train = tf.train.MomentumOptimizer(0.01, 0.9).minimize(loss)
feeds = [
    {x: random.rand(32, 32, 32, 3).astype(np.float32), y: random.randint(10, size=32)}
    for _ in range(20)
]
measure(train, loss, feeds, target=1.2)
