"""Learns a text character by character with two LSTM layers, and then writes some of its own."""

import argparse
from pathlib import Path

import numpy as np
import tensorflow as tf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--text", type=Path, default=__file__, help="a UTF-8 file; by default this one")
parser.add_argument("--steps", type=int, default=500)
parser.add_argument("--units", type=int, default=128)
arguments = parser.parse_args()

BATCH, LENGTH = 50, 50
alphabet, text = np.unique(list(arguments.text.read_text("utf-8")), return_inverse=True)
if len(text) <= LENGTH:
    parser.error(f"the text needs more than {LENGTH} characters")

tf.set_random_seed(0)
x = tf.placeholder(tf.int32, [None, None])
y = tf.placeholder(tf.int32, [None, None])
embedding = tf.get_variable("embedding", [len(alphabet), arguments.units])
cell = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.LSTMCell(arguments.units) for _ in range(2)])
first_state = cell.zero_state(tf.shape(x)[0], tf.float32)
outputs, last_state = tf.nn.dynamic_rnn(
    cell, tf.nn.embedding_lookup(embedding, x), initial_state=first_state
)
logits = tf.nn.xw_plus_b(
    tf.reshape(outputs, [-1, arguments.units]),
    tf.get_variable("weights", [arguments.units, len(alphabet)]),
    tf.get_variable("biases", [len(alphabet)], initializer=tf.zeros_initializer()),
)
labels = tf.reshape(y, [-1])
loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))
train = tf.train.AdamOptimizer(0.01).minimize(loss)
choice = tf.multinomial(2 * logits, 1, seed=0)

random = np.random.RandomState(0)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for step in range(1, arguments.steps + 1):
        batch = text[random.randint(len(text) - LENGTH, size=(BATCH, 1)) + np.arange(LENGTH + 1)]
        _, value = sess.run([train, loss], {x: batch[:, :-1], y: batch[:, 1:]})
        if step % 50 == 0:
            print(f"step {step}: loss {value:.3f}")

    # One character at a time, feeding each step's state to the next.
    written = [text[0]]
    state = sess.run(first_state, {x: [written]})
    for _ in range(200):
        chosen, state = sess.run([choice, last_state], {x: [written[-1:]], first_state: state})
        written.append(chosen[0, 0])
    print("".join(alphabet[written]))
