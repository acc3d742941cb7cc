"""Sessions on the default graph."""

import flowstone as tf


def initialized_session():
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session


def run(fetches, feeds=None):
    with tf.Session() as session:
        return session.run(fetches, feeds)
