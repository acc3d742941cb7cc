"""Small tf.data programs, and what TensorFlow 1.14 makes of them."""
