"""Models whose files are exchanged. Each maps a batch `x` of shape (?, 3, 4) to (?, 2)."""

import numpy as np


def weights(tf, name, *shape, **options):
    values = np.sin(np.arange(np.prod(shape)) + len(name)).reshape(shape) / 2
    return tf.get_variable(name, initializer=values.astype("float32"), **options)


def dense(tf, x, **options):
    hidden = tf.tanh(tf.matmul(tf.reshape(x, [-1, 12]), weights(tf, "hidden", 12, 5, **options)))
    return tf.matmul(hidden, weights(tf, "out", 5, 2, **options)) + weights(tf, "b", 2, **options)


def resource(tf, x):
    return dense(tf, x, use_resource=True)


def convolution(tf, x):
    features = tf.nn.conv2d(x[..., None], weights(tf, "filter", 2, 2, 1, 2), [1] * 4, "SAME")
    pooled = tf.nn.max_pool(tf.nn.relu(features), [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
    return tf.reduce_mean(pooled, [1, 2])


def embedding(tf, x):
    ids = tf.argmax(x, 2)
    return tf.reduce_sum(tf.nn.embedding_lookup(weights(tf, "table", 6, 2), ids), 1)


def branches(tf, x):
    y, w = dense(tf, x), weights(tf, "w", 2)

    def inner():
        return tf.cond(x[0, 0, 1] > 0, lambda: y * w, lambda: tf.sin(y))

    return tf.cond(x[0, 0, 0] > 0, inner, lambda: y + w * w)


def nested_loops(tf, x):
    y, w = dense(tf, x), weights(tf, "w", 2)

    def repeat(step, start, times):
        return tf.while_loop(lambda i, _: i < times, lambda i, a: (i + 1, step(i, a)), (0, start))[
            1
        ]

    def outer(i, a):
        return repeat(lambda j, b: tf.cond(j < i, lambda: tf.tanh(b * w), lambda: b + y), a, 2)

    return tf.cond(x[0, 0, 0] > 0, lambda: repeat(outer, y, 3), lambda: y * w)


def recurrent(tf, x):
    cell = tf.nn.rnn_cell.LSTMCell(2)
    lengths = tf.range(tf.shape(x)[0]) % 3 + 1
    outputs, state = tf.nn.dynamic_rnn(cell, x, lengths, dtype=tf.float32)
    return tf.cond(x[0, 0, 0] > 0, lambda: state.h, lambda: tf.reduce_sum(outputs, 1))


MODELS = [dense, resource, convolution, embedding, branches, nested_loops, recurrent]
