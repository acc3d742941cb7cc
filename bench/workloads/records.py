"""A batch of 128 records, through parse, shuffle, batch and prefetch."""

import tempfile

import numpy as np
import tensorflow.compat.v1 as tf
from _input import SCALE, measure

tf.disable_v2_behavior()

DISTINCT = 100
RECORDS = 20_000 * SCALE


def example(pixels: np.ndarray, label: int) -> bytes:
    feature = {
        "pixels": tf.train.Feature(bytes_list=tf.train.BytesList(value=[pixels.tobytes()])),
        "label": tf.train.Feature(int64_list=tf.train.Int64List(value=[label])),
    }
    return bytes(tf.train.Example(features=tf.train.Features(feature=feature)).SerializeToString())


def parse(record: tf.Tensor) -> tuple:  # type: ignore[type-arg]
    features = {
        "pixels": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    parsed = tf.io.parse_single_example(record, features)
    pixels = tf.reshape(tf.io.decode_raw(parsed["pixels"], tf.uint8), [28, 28])
    return tf.cast(pixels, tf.float32) / 255, parsed["label"]


images = np.random.RandomState(0).randint(0, 256, [DISTINCT, 28, 28], np.uint8)
examples = [example(image, label) for label, image in enumerate(images)]
with tempfile.TemporaryDirectory() as folder:
    path = folder + "/train.tfrecord"
    with tf.io.TFRecordWriter(path) as writer:
        for i in range(RECORDS):
            writer.write(examples[i % DISTINCT])
    dataset = tf.data.TFRecordDataset(path).map(parse, tf.data.experimental.AUTOTUNE)
    # TensorFlow 2 draws other numbers when it reshuffles.
    dataset = dataset.shuffle(2000, seed=1, reshuffle_each_iteration=False)
    measure(dataset.batch(128).prefetch(2))
