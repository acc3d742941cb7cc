"""A transformer in BERT's manner: 2 layers of width 128 with 4 heads, on 16 by 64 tokens."""

import numpy as np
import tensorflow.compat.v1 as tf
from _training import biases, measure, random, weights

WORDS, LAYERS, WIDTH, HEADS, BATCH, LENGTH = 1000, 2, 128, 4, 16, 64


def dense(x, units):
    return tf.nn.bias_add(tf.matmul(x, weights(int(x.shape[1]), units)), biases(units))


def layer_norm(x):
    mean, variance = tf.nn.moments(x, [1], keep_dims=True)
    scale = tf.Variable(tf.ones([WIDTH]))
    return tf.nn.batch_normalization(x, mean, variance, biases(WIDTH), scale, 1e-12)


def gelu(x):
    return x * (0.5 * (1.0 + tf.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * tf.pow(x, 3)))))


def attention(x):
    query, key, value = (
        tf.transpose(tf.reshape(dense(x, WIDTH), [BATCH, -1, HEADS, WIDTH // HEADS]), [0, 2, 1, 3])
        for _ in range(3)
    )
    scores = tf.matmul(query, key, transpose_b=True) * (WIDTH // HEADS) ** -0.5
    context = tf.matmul(tf.nn.softmax(scores), value)
    return dense(tf.reshape(tf.transpose(context, [0, 2, 1, 3]), [-1, WIDTH]), WIDTH)


x = tf.placeholder(tf.int32, [BATCH, LENGTH])
y = tf.placeholder(tf.int32, [BATCH, LENGTH])
embedded = tf.nn.embedding_lookup(weights(WORDS, WIDTH), x) + weights(LENGTH, WIDTH)
hidden = tf.reshape(embedded, [-1, WIDTH])
for _ in range(LAYERS):
    hidden = layer_norm(hidden + attention(hidden))
    hidden = layer_norm(hidden + dense(gelu(dense(hidden, 4 * WIDTH)), WIDTH))
logits = dense(hidden, WORDS)
labels = tf.reshape(y, [-1])
loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))

texts = random.randint(WORDS, size=(20, 2, BATCH, LENGTH)).astype(np.int32)
feeds = [{x: text[0], y: text[1]} for text in texts]
measure(tf.train.AdamOptimizer(1e-3).minimize(loss), loss, feeds, target=1.2)
