"""Shows how time and memory grow at ten times the nodes, variables or records.

Each case runs at two sizes, each in a process of its own. Times are CPU seconds, so a busy machine
matters little. It fails if a stage or the memory grows more than twice as fast as the size.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import flowstone as tf

FACTOR = 10
MOST_GROWTH = 2 * FACTOR
# Below these, growth is mostly that of caches and of noise.
LEAST_SECONDS = 0.2
LEAST_MIB = 20
FEED = {"x:0": np.full((32, 8), 0.5, np.float32)}

CASES: dict[str, tuple[Callable[[int], None], int]] = {}
figures: dict[str, float] = {}


@contextlib.contextmanager
def stage(name: str) -> Iterator[None]:
    start = time.process_time()
    yield
    figures[name] = time.process_time() - start


def case(size: int) -> Callable[[Callable[[int], None]], None]:
    return lambda function: CASES.__setitem__(function.__name__, (function, size))


def model(size: int) -> Callable[[Callable[[Any, int], Any]], None]:
    """A case that takes `build(x, size)` through every stage of a graph's life."""

    def register(build: Callable[[Any, int], Any]) -> None:
        def measure(size: int) -> None:
            x = tf.placeholder(tf.float32, [None, 8], name="x")
            with stage("build"):
                outputs = tf.nest.flatten(build(x, size))
            with stage("gradients"):
                gradients = tf.gradients(outputs, [x, *tf.trainable_variables()])
            fetches = outputs + gradients
            with tf.Session() as sess:
                with stage("plan"):
                    sess.run(tf.global_variables_initializer())
                    sess.run(fetches, FEED)
                with stage("run"):
                    for _ in range(5):
                        sess.run(fetches, FEED)
                with stage("replan"):
                    sess.run(fetches, {"x:0": FEED["x:0"][:5]})
            with stage("export"):
                exported = tf.train.export_meta_graph()
            with tf.Graph().as_default(), stage("import"):
                tf.train.import_meta_graph(exported)

        CASES[build.__name__] = (measure, size)

    return register


@model(2000)
def chain(x: Any, size: int) -> Any:
    for _ in range(size):
        x = tf.tanh(x)
    return x


@model(1000)
def wide_sum(x: Any, size: int) -> Any:
    return tf.add_n([x * float(i) for i in range(size)])


@model(500)
def sum_of_products(x: Any, size: int) -> Any:
    weights = tf.Variable(tf.eye(8))
    return tf.add_n([tf.matmul(x + float(i), weights) for i in range(size)])


@model(1000)
def wide_concat(x: Any, size: int) -> Any:
    joined = tf.concat([x + float(i) for i in range(size)], 1)
    return tf.stack([tf.tanh(part) for part in tf.split(joined, size, 1)])


@model(1000)
def fetches(x: Any, size: int) -> Any:
    return [tf.tanh(x + float(i)) for i in range(size)]


@model(200)
def residual_layers(x: Any, size: int) -> Any:
    for _ in range(size):
        hidden = tf.layers.dense(x, 8, tf.nn.relu)
        x = x + tf.reshape(tf.nn.softmax(tf.reshape(hidden, [-1, 4])), tf.shape(x))
    return x


@model(100)
def unrolled_lstm(x: Any, size: int) -> Any:
    steps = tf.unstack(tf.tile(x[None], [size, 1, 1]))
    return tf.stack(tf.nn.static_rnn(tf.nn.rnn_cell.LSTMCell(8), steps, dtype=tf.float32)[0])


@model(200)
def branches(x: Any, size: int) -> Any:
    for _ in range(size):
        x = tf.cond(x[0, 0] > 0, lambda x=x: tf.tanh(x), lambda x=x: -x)
    return x


@model(100)
def loops(x: Any, size: int) -> Any:
    for _ in range(size):
        x = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, tf.tanh(y)), (0, x))[1]
    return x


@model(300)
def long_loop_body(x: Any, size: int) -> Any:
    def body(i: Any, y: Any) -> Any:
        for k in range(size):
            y = tf.tanh(y + x * float(k))
        return i + 1, y

    return tf.while_loop(lambda i, _: i < 2, body, (0, x))[1]


@model(200)
def loop_variables(x: Any, size: int) -> Any:
    def body(i: Any, values: Any) -> Any:
        return i + 1, [tf.tanh(value) for value in values]

    return tf.while_loop(lambda i, _: i < 2, body, (0, [x + float(i) for i in range(size)]))[1]


@model(2000)
def iterations(x: Any, size: int) -> Any:
    return tf.scan(lambda y, step: tf.tanh(y + step), tf.tile(x[None], [size, 1, 1]))


@case(200)
def variables(size: int) -> None:
    with stage("build"):
        weights = [tf.get_variable(f"w{i}", [8]) for i in range(size)]
        loss = tf.add_n([tf.nn.l2_loss(each) for each in weights])
        saver = tf.train.Saver()
    with stage("gradients"):
        step = tf.train.AdamOptimizer().minimize(loss)
    with tf.Session() as sess:
        with stage("plan"):
            sess.run(tf.global_variables_initializer())
            sess.run(step)
        with stage("run"):
            for _ in range(5):
                sess.run(step)
        with stage("export"):
            saver.save(sess, "model")
    with tf.Graph().as_default(), tf.Session() as sess, stage("import"):
        tf.train.import_meta_graph("model.meta").restore(sess, "model")


@case(300)
def slices(size: int) -> None:
    with stage("build"):
        tf.get_variable("table", [size, 8], partitioner=tf.fixed_size_partitioner(size))
        saver = tf.train.Saver()
    with tf.Session() as sess:
        with stage("plan"):
            sess.run(tf.global_variables_initializer())
        with stage("export"):
            saver.save(sess, "model", write_meta_graph=False)
        with stage("import"):
            saver.restore(sess, "model")


@case(1000)
def feeds(size: int) -> None:
    with stage("build"):
        inputs = [tf.placeholder(tf.float32, [None, 8]) for _ in range(size)]
        total = tf.add_n([tf.reduce_mean(each) for each in inputs])
    with stage("gradients"):
        gradients = tf.gradients(total, inputs)
    with tf.Session() as sess:
        for name, rows in (("plan", 32), ("run", 32), ("replan", 5)):
            with stage(name):
                sess.run(gradients, dict.fromkeys(inputs, FEED["x:0"][:rows]))


@case(1000)
def growing_graph(size: int) -> None:
    x = tf.placeholder(tf.float32, [None, 8], name="x")
    first = tf.tanh(x)
    with tf.Session() as sess, stage("run"):
        for i in range(size):
            sess.run(x + float(i), FEED)
            sess.run(first, FEED)


@case(50_000)
def records(size: int) -> None:
    example = tf.train.Example()
    example.features.feature["x"].float_list.value.extend(range(8))
    record = example.SerializeToString()
    with stage("export"), tf.python_io.TFRecordWriter("records", "GZIP") as writer:
        for _ in range(size):
            writer.write(record)
    batches = tf.data.TFRecordDataset("records", "GZIP").shuffle(size).batch(100)
    batch = tf.data.make_one_shot_iterator(batches).get_next()
    parsed = tf.parse_example(batch, {"x": tf.FixedLenFeature([8], tf.float32)})
    with tf.Session() as sess, stage("import"):
        for _ in range(size // 100):
            sess.run(parsed)


def measure_here(name: str, size: int) -> None:
    measure = CASES[name][0]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        with tf.Graph().as_default():
            measure(2)  # loads the modules
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        measure(size)
    figures["MiB"] = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    print(json.dumps(figures))


def measure_apart(name: str, size: int) -> Any:
    return json.loads(subprocess.check_output([sys.executable, __file__, name, f"--at={size}"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--at", type=int, help="measure one case at this size only")
    options = parser.parse_args()
    if options.at:
        measure_here(options.cases[0], options.at)
        return
    too_steep = []
    for name in options.cases:
        size = CASES[name][1]
        small, large = measure_apart(name, size), measure_apart(name, size * FACTOR)
        cells = []
        for key, figure in large.items():
            growth = figure / max(small[key], 1 if key == "MiB" else 1e-4)
            cells.append(f"{key} {figure:.2f} ({growth:.0f}x)")
            if growth > MOST_GROWTH and figure > (LEAST_MIB if key == "MiB" else LEAST_SECONDS):
                too_steep.append(f"{name}: {key}")
        print(f"{name} at {size * FACTOR}: {', '.join(cells)}", flush=True)
    if too_steep:
        sys.exit(f"Out of proportion: {'; '.join(too_steep)}")


if __name__ == "__main__":
    main()
