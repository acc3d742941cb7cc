"""A batch of 32 JPEG files, through decode, resize, batch and prefetch."""

import tempfile
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from _input import SCALE, measure

tf.disable_v2_behavior()

FILES = 16
REPEATS = 20 * SCALE


def load(path: tf.Tensor, label: tf.Tensor) -> tuple:  # type: ignore[type-arg]
    image = tf.image.decode_jpeg(tf.io.read_file(path), channels=3)
    return tf.image.resize_images(image, [224, 224]) / 255, label


random = np.random.RandomState(0)
pixels = tf.placeholder(tf.uint8, [375, 500, 3])
encoded = tf.image.encode_jpeg(pixels, quality=90)
with tempfile.TemporaryDirectory() as folder:
    paths = [f"{folder}/{i}.jpg" for i in range(FILES)]
    with tf.Session() as sess:
        for path in paths:
            # Patches of colour with a grain compress about as well as a photograph.
            patches = random.randint(0, 232, [15, 20, 3]).repeat(25, 0).repeat(25, 1)
            picture = patches + random.randint(0, 24, [375, 500, 1])
            Path(path).write_bytes(sess.run(encoded, {pixels: picture}))
    dataset = tf.data.Dataset.from_tensor_slices((paths, np.arange(FILES))).repeat(REPEATS)
    measure(dataset.map(load, tf.data.experimental.AUTOTUNE).batch(32).prefetch(2))
