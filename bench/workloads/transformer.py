"""A transformer in BERT's manner: 2 layers of width 128 with 4 heads, on 16 by 64 tokens."""

import numpy as np
import tensorflow.compat.v1 as tf
from _training import biases, measure, random, static, training_flops, weights

WORDS, LAYERS, WIDTH, HEADS, BATCH, LENGTH = 1000, 2, 128, 4, 16, 64
POSITIONS = 96


def dense(x: tf.Tensor, units: int) -> tf.Tensor:
    return tf.nn.bias_add(tf.matmul(x, weights(int(x.shape[1]), units)), biases(units))


def layer_norm(x: tf.Tensor) -> tf.Tensor:
    mean, variance = tf.nn.moments(x, [1], keep_dims=True)
    scale = tf.Variable(tf.ones([WIDTH]))
    return tf.nn.batch_normalization(x, mean, variance, biases(WIDTH), scale, 1e-12)


def gelu(x: tf.Tensor) -> tf.Tensor:
    return x * (0.5 * (1.0 + tf.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * tf.pow(x, 3)))))


def attention(x: tf.Tensor) -> tf.Tensor:
    query, key, value = (
        tf.transpose(tf.reshape(dense(x, WIDTH), [BATCH, -1, HEADS, WIDTH // HEADS]), [0, 2, 1, 3])
        for _ in range(3)
    )
    scores = tf.matmul(query, key, transpose_b=True) * (WIDTH // HEADS) ** -0.5
    context = tf.matmul(tf.nn.softmax(scores), value)
    return dense(tf.reshape(tf.transpose(context, [0, 2, 1, 3]), [-1, WIDTH]), WIDTH)


x = tf.placeholder(tf.int32, [BATCH, static(LENGTH)])
y = tf.placeholder(tf.int32, [BATCH, static(LENGTH)])
embedded = tf.nn.embedding_lookup(weights(WORDS, WIDTH), x)
embedded += weights(POSITIONS, WIDTH)[: static(LENGTH) or tf.shape(x)[1]]
hidden = tf.reshape(embedded, [-1, WIDTH])
for _ in range(LAYERS):
    hidden = layer_norm(hidden + attention(hidden))
    hidden = layer_norm(hidden + dense(gelu(dense(hidden, 4 * WIDTH)), WIDTH))
logits = dense(hidden, WORDS)
labels = tf.reshape(y, [-1])
loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))


def draw(length: int) -> dict:
    return {fed: random.randint(WORDS, size=(BATCH, length)).astype(np.int32) for fed in (x, y)}


layer = 12 * WIDTH * WIDTH + 2 * LENGTH * WIDTH
flops = BATCH * LENGTH * training_flops(0, LAYERS * layer + WIDTH * WORDS)
measure(tf.train.AdamOptimizer(1e-3).minimize(loss), loss, draw, LENGTH, target=1.2, flops=flops)
