"""Teaches a network to multiply two numbers in [-1, 1], and exports it for serve.cc."""

import sys

import tensorflow as tf

tf.set_random_seed(1)
pair = tf.placeholder_with_default(tf.random_uniform([256, 2], -1, 1), [None, 2])
hidden = tf.tanh(tf.matmul(pair, tf.get_variable("w", [2, 32])) + tf.get_variable("b", [32]))
product = tf.reduce_sum(hidden * tf.get_variable("v", [32]), axis=1)
loss = tf.reduce_mean(tf.square(product - pair[:, 0] * pair[:, 1]))
step = tf.train.AdamOptimizer(0.02).minimize(loss)

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(1500):
        session.run(step)
    tf.saved_model.simple_save(session, sys.argv[1], {"pair": pair}, {"product": product})
