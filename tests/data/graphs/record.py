"""Writes the graphs of this folder, with TensorFlow's answers for them.

Run it once with TensorFlow 1.14 and once with TensorFlow 2. Each graph maps `x` to `y`; the answers
are y and, where it is recorded, the gradient of its sum for each of INPUTS.
"""

import json
import os

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
INPUTS = [[0.5, -1.0, 2.0], [-0.5, -1.5, 0.25]]
GRAPHS = {}


def graph(version, gradient=True):
    def register(build):
        if tf.__version__.startswith(str(version)):
            GRAPHS[build.__name__] = build, gradient

    return register


def branches(x):
    def inner():
        return tf.cond(x[0] > 0, lambda: tf.tanh(x) * x, lambda: x)

    return tf.cond(tf.reduce_sum(x) > 0, inner, lambda: tf.constant([1.0, 2.0, 3.0]) * x * x)


def loops(x):
    def body(i, h):
        _, h = tf.while_loop(lambda j, g: j < i, lambda j, g: (j + 1, tf.sin(g) + x), (0, h))
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: h * h * x, lambda: tf.tanh(h))

    return tf.while_loop(lambda i, h: i < 4, body, (0, x))[1]


@graph(1)
def tf1_branches(x):
    return branches(x)


@graph(1)
def tf1_loops(x):
    return loops(x)


@graph(1)
def tf1_loop_in_branch(x):
    return tf.cond(x[0] > 0, lambda: loops(x), lambda: -x)


@graph(1)
def tf1_scan(x):
    return tf.scan(lambda a, b: tf.tanh(a) * b + b, x)


@graph(1, gradient=False)
def tf1_backward_loop(x):
    return tf.gradients(loops(x), x)[0]


@graph(2)
def tf2_branches(x):
    return tf.function(branches)(x)


@graph(2)
def tf2_loops(x):
    return tf.function(loops)(x)


@graph(2)
def tf2_case(x):
    index = tf.cast(x[0] * 4, tf.int32) - 1
    return tf.switch_case(index, [lambda: x, lambda: x * x, lambda: tf.exp(x)])


@graph(2)
def tf2_growing_array(x):
    @tf.function
    def collect(x):
        array = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[])
        for i in tf.range(3):
            array = array.write(i, x[i] * x[0])
            if x[i] > 0:
                array = array.write(i, tf.sin(array.read(i)))
        return array.stack()

    return collect(x)


@graph(2)
def tf2_scan(x):
    return tf.function(lambda x: tf.scan(lambda a, b: tf.tanh(a) * b + b, x))(x)


@graph(2)
def tf2_wide_segment_ids(x):
    return tf.sparse.segment_sum(x, [0, 2, 1], tf.constant([0, 0, 2], tf.int64))


@graph(2, gradient=False)
def tf2_side_effects(x):
    total = v1.Variable([0.0] * 3, use_resource=True)

    @tf.function
    def accumulate(x):
        total.assign(x)
        for i in tf.range(5):
            if i > 1:
                total.assign_add(x * tf.cast(i, tf.float32))
        return total.read_value()

    return accumulate(x)


def main():
    folder = os.path.dirname(os.path.abspath(__file__))
    for name, (build, has_gradient) in GRAPHS.items():
        with tf.Graph().as_default() as built, v1.Session() as session:
            x = v1.placeholder(tf.float32, [3], name="x")
            fetches = [tf.identity(build(x), name="y")]
            with open(os.path.join(folder, name + ".pb"), "wb") as file:
                file.write(built.as_graph_def().SerializeToString())
            if has_gradient:
                fetches.append(tf.convert_to_tensor(tf.gradients(fetches[0], x)[0]))
            answers = [np.array(session.run(fetches, {x: value})).tolist() for value in INPUTS]
        with open(os.path.join(folder, name + ".json"), "w") as file:
            json.dump({"inputs": INPUTS, "answers": answers}, file)


if __name__ == "__main__":
    main()
