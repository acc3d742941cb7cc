"""ResNet-20 with batch norm, trained with momentum on batches of 32."""

from functools import partial

import tensorflow.compat.v1 as tf
from _resnet import FIRST_LAYER, OTHER_LAYERS, resnet
from _training import measure_classifier, training_flops

measure_classifier(
    partial(resnet, training=True),
    [32, 32, 3],
    tf.train.MomentumOptimizer(0.01, 0.9),
    batch=32,
    target=1.2,
    sample_flops=training_flops(FIRST_LAYER, OTHER_LAYERS),
)
