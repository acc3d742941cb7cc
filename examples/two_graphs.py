"""Graphs share nothing: each of these two has its own variable `v`."""

import tensorflow as tf

graphs = {"first": tf.Graph(), "second": tf.Graph()}
with graphs["first"].as_default():
    tf.get_variable("v", shape=[1], initializer=tf.zeros_initializer())
with graphs["second"].as_default():
    tf.get_variable("v", shape=[1], initializer=tf.ones_initializer())

for name, graph in graphs.items():
    with tf.Session(graph=graph) as sess:
        tf.global_variables_initializer().run()
        with tf.variable_scope("", reuse=True):
            print(name, sess.run(tf.get_variable("v")))
