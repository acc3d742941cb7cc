"""The ways to open a session."""

import tensorflow as tf

total = tf.constant([1.0, 2.0], name="a") + tf.constant([2.0, 3.0], name="b")

sess = tf.Session()
print("closed by hand", sess.run(total))
with sess.as_default():
    print("as the default", total.eval())
sess.close()

with tf.Session() as sess:
    print("closed by the block", sess.run(total))

sess = tf.InteractiveSession()
print("interactive", total.eval())
sess.close()

# Soft placement moves a node to the CPU if its device is missing. The log says where each went.
with tf.device("/gpu:0"):
    doubled = tf.multiply(total, 2.0, name="doubled")
config = tf.ConfigProto(allow_soft_placement=True, log_device_placement=True)
with tf.Session(config=config) as sess:
    print("softly placed", sess.run(doubled))
