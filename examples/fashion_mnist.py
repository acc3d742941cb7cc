"""Trains a convolutional network on Fashion-MNIST and logs the run for TensorBoard.

This is an ordinary TensorFlow 1.x script: `flowstone run examples/fashion_mnist.py`.
The images are Zalando Research's, from Debian's package dataset-fashion-mnist.
"""

import argparse
import os
import sys
import time

import numpy as np
import tensorflow as tf
from tensorflow.examples.tutorials.mnist import input_data

BATCH_SIZE = 100


def parameters(*shape):
    weights = tf.get_variable("weights", shape, initializer=tf.variance_scaling_initializer(2.0))
    biases = tf.get_variable("biases", shape[-1:], initializer=tf.zeros_initializer())
    tf.summary.histogram("weight_values", weights)
    return weights, biases


def convolve_and_pool(x, channels, name):
    with tf.variable_scope(name):
        weights, biases = parameters(5, 5, x.shape[-1].value, channels)
        x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, weights, [1, 1, 1, 1], "SAME"), biases))
        return tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")


def dense(x, units, name):
    with tf.variable_scope(name):
        weights, biases = parameters(x.shape[-1].value, units)
        return tf.matmul(x, weights) + biases


def network(images):
    x = convolve_and_pool(images, 32, "conv1")
    x = convolve_and_pool(x, 64, "conv2")
    x = tf.nn.relu(dense(tf.reshape(x, [-1, 7 * 7 * 64]), 512, "hidden"))
    return dense(x, 10, "logits")


def show_progress(step, steps, loss, seconds):
    # A log file gets ten lines where a terminal gets one that changes.
    if sys.stdout.isatty() or step % max(steps // 10, 1) == 0:
        bar = "#" * (30 * step // steps)
        line = f"[{bar:30}] step {step}/{steps}  loss {loss:.3f}  {seconds:.0f} s"
        print(line, end="\r" if sys.stdout.isatty() and step < steps else "\n", flush=True)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--logdir", default="logs/fashion_mnist")
    parser.add_argument("--steps", type=int, default=800)
    arguments = parser.parse_args()
    # Given an empty folder, input_data would download the handwritten digits instead.
    if not os.path.isdir(arguments.data) or not os.listdir(arguments.data):
        parser.error(f"no data in {arguments.data}: install dataset-fashion-mnist or pass --data")
    return arguments


def main():
    arguments = parse_arguments()
    tf.set_random_seed(1)
    data = input_data.read_data_sets(arguments.data, reshape=False, validation_size=0)

    images = tf.placeholder(tf.float32, [None, 28, 28, 1], name="images")
    labels = tf.placeholder(tf.int64, [None], name="labels")
    logits = network(images)
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    loss = tf.reduce_mean(losses)
    accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32))
    train = tf.train.AdamOptimizer(1e-3).minimize(loss)
    histograms = tf.summary.merge_all()
    scalars = tf.summary.merge(
        [tf.summary.scalar("loss", loss), tf.summary.scalar("accuracy", accuracy)]
    )

    with tf.Session() as sess, tf.summary.FileWriter(arguments.logdir, sess.graph) as writer:
        sess.run(tf.global_variables_initializer())
        start = time.perf_counter()
        for step in range(1, arguments.steps + 1):
            x, y = data.train.next_batch(BATCH_SIZE)
            _, value, summary = sess.run([train, loss, scalars], {images: x, labels: y})
            writer.add_summary(summary, step)
            if step % 50 == 1:
                writer.add_summary(sess.run(histograms), step)
            show_progress(step, arguments.steps, value, time.perf_counter() - start)

        scores = []
        for _ in range(data.test.num_examples // BATCH_SIZE):
            x, y = data.test.next_batch(BATCH_SIZE, shuffle=False)
            scores.append(sess.run(accuracy, {images: x, labels: y}))
        print(f"test accuracy {np.mean(scores):.1%}")


if __name__ == "__main__":
    main()
