"""Trains a classifier of Fashion-MNIST on several ranks, each with its own shard of the images.

This is an ordinary Horovod script: `mpiexec -n 2 flowstone run examples/distributed.py`.
Run again, it goes on from the last checkpoint.
The images are Zalando Research's, from Debian's package dataset-fashion-mnist.
"""

import argparse
import os

import horovod.tensorflow as hvd
import numpy as np
import tensorflow as tf
from tensorflow.examples.tutorials.mnist import input_data

BATCH_SIZE = 100


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--logdir", default="logs/distributed")
    parser.add_argument("--steps", type=int, default=2000)
    arguments = parser.parse_args()
    # Given an empty folder, input_data would download the handwritten digits instead.
    if not os.path.isdir(arguments.data) or not os.listdir(arguments.data):
        parser.error(f"no data in {arguments.data}: install dataset-fashion-mnist or pass --data")
    return arguments


def shard(split):
    mine = slice(hvd.rank(), None, hvd.size())
    return split.images[mine], split.labels[mine]


def main():
    arguments = parse_arguments()
    hvd.init()
    tf.set_random_seed(1)
    data = input_data.read_data_sets(arguments.data, validation_size=0)
    train_images, train_labels = shard(data.train)
    test_images, test_labels = shard(data.test)

    images = tf.placeholder(tf.float32, [None, 784])
    labels = tf.placeholder(tf.int64, [None])
    logits = tf.layers.dense(tf.layers.dense(images, 256, tf.nn.relu), 10)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    step = tf.train.get_or_create_global_step()
    # Each step averages the ranks' gradients, so its batch is BATCH_SIZE * hvd.size() images.
    train = hvd.DistributedOptimizer(tf.train.AdamOptimizer(1e-3)).minimize(loss, step)
    hits = tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32)
    accuracy = tf.reduce_mean(hvd.allgather(hits))

    # Only rank 0 has checkpoints. The hook gives what it restored to the others, the step too.
    with tf.train.MonitoredTrainingSession(
        checkpoint_dir=arguments.logdir if hvd.rank() == 0 else None,
        hooks=[hvd.BroadcastGlobalVariablesHook(0)],
        save_checkpoint_steps=500,
    ) as sess:
        first = sess.run(step)
        for number in range(first, arguments.steps):
            batch = np.random.RandomState(number).randint(len(train_images), size=BATCH_SIZE)
            sess.run(train, {images: train_images[batch], labels: train_labels[batch]})
        # Every rank must take part in a collective, even if only one prints its result.
        score = sess.run(accuracy, {images: test_images, labels: test_labels})
    if hvd.rank() == 0:
        print(f"{hvd.size()} ranks began at step {first}: test accuracy {score:.1%}")


if __name__ == "__main__":
    main()
