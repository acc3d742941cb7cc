"""The shortest program with a result, for timing start-up."""

import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
with tf.Session() as sess:
    assert sess.run(tf.constant(1.0) + tf.constant(2.0)) == 3
