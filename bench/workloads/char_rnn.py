"""A character model: two LSTM layers of 128 under dynamic_rnn, with batches of 50 by 50 steps."""

import numpy as np
import tensorflow.compat.v1 as tf
from _training import biases, measure, random, weights

CHARACTERS, UNITS, BATCH, STEPS = 65, 128, 50, 50


def drawn(shape, dtype=None, partition_info=None):
    return random.uniform(-0.1, 0.1, shape).astype(np.float32)


x = tf.placeholder(tf.int32, [BATCH, STEPS])
y = tf.placeholder(tf.int32, [BATCH, STEPS])
cell = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.BasicLSTMCell(UNITS) for _ in range(2)])
embedded = tf.nn.embedding_lookup(weights(CHARACTERS, UNITS), x)
with tf.variable_scope("model", initializer=drawn):
    outputs, _ = tf.nn.dynamic_rnn(cell, embedded, dtype=tf.float32)
logits = tf.matmul(tf.reshape(outputs, [-1, UNITS]), weights(UNITS, CHARACTERS))
logits += biases(CHARACTERS)
labels = tf.reshape(y, [-1])
loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))

variables = tf.trainable_variables()
gradients, _ = tf.clip_by_global_norm(tf.gradients(loss, variables), 5.0)
train = tf.train.AdamOptimizer(2e-3).apply_gradients(
    [(g, variables[i]) for i, g in enumerate(gradients)]
)

texts = random.randint(CHARACTERS, size=(20, BATCH, STEPS + 1)).astype(np.int32)
measure(train, loss, [{x: text[:, :-1], y: text[:, 1:]} for text in texts], target=1.0)
