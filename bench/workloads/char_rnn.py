"""A character model: two LSTM layers of 128 under dynamic_rnn, with batches of 50 by 50 steps."""

import numpy as np
import tensorflow.compat.v1 as tf
from _training import biases, measure, random, static, training_flops, weights

CHARACTERS, LAYERS, UNITS, BATCH, STEPS = 65, 2, 128, 50, 50


class StackedLSTM:
    """What a MultiRNNCell of BasicLSTMCells computes. TensorFlow 2 with Keras 3 has neither."""

    output_size = UNITS
    state_size = ((UNITS, UNITS),) * LAYERS

    def __init__(self):
        self.layers = [(weights(2 * UNITS, 4 * UNITS), biases(4 * UNITS)) for _ in range(LAYERS)]

    def zero_state(self, batch_size, dtype):
        zeros = tf.zeros([batch_size, UNITS], dtype)
        return ((zeros, zeros),) * LAYERS

    def __call__(self, inputs, state):
        states = []
        for index, (kernel, bias) in enumerate(self.layers):
            c, h = state[index]
            gates = tf.nn.bias_add(tf.matmul(tf.concat([inputs, h], 1), kernel), bias)
            write, candidate, forget, read = tf.split(gates, 4, 1)
            c = c * tf.sigmoid(forget + 1) + tf.sigmoid(write) * tf.tanh(candidate)
            inputs = tf.tanh(c) * tf.sigmoid(read)
            states.append((c, inputs))
        return inputs, tuple(states)


x = tf.placeholder(tf.int32, [BATCH, static(STEPS)])
y = tf.placeholder(tf.int32, [BATCH, static(STEPS)])
embedded = tf.nn.embedding_lookup(weights(CHARACTERS, UNITS), x)
outputs, _ = tf.nn.dynamic_rnn(StackedLSTM(), embedded, dtype=tf.float32)
logits = tf.matmul(tf.reshape(outputs, [-1, UNITS]), weights(UNITS, CHARACTERS))
logits += biases(CHARACTERS)
labels = tf.reshape(y, [-1])
loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))

variables = tf.trainable_variables()
gradients, _ = tf.clip_by_global_norm(tf.gradients(loss, variables), 5.0)
train = tf.train.AdamOptimizer(2e-3).apply_gradients(
    [(g, variables[i]) for i, g in enumerate(gradients)]
)


def draw(steps):
    text = random.randint(CHARACTERS, size=(BATCH, steps + 1)).astype(np.int32)
    return {x: text[:, :-1].copy(), y: text[:, 1:].copy()}


flops = BATCH * STEPS * training_flops(0, LAYERS * 2 * UNITS * 4 * UNITS + UNITS * CHARACTERS)
measure(train, loss, draw, STEPS, target=1.6, flops=flops)
