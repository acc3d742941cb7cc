"""What the steps share. NumPy draws their numbers, the same for every runtime.

BENCH_SHAPES=1 times batches whose shape keeps changing against the fixed one.
BENCH_EXPORT=FILE writes the initial weights and the batches for the scripts in ../peers instead.
"""

from __future__ import annotations

import os
import pickle
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from timeit import timeit
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from _timing import await_turn, measure_steps, report, time_calls, turns

tf.disable_v2_behavior()

random = np.random.RandomState(0)

SHAPES_CHANGE = "BENCH_SHAPES" in os.environ
SHAPES = 32


def weights(*shape: int) -> tf.Variable:
    scale = np.sqrt(2 / np.prod(shape[:-1]))
    return tf.Variable(random.normal(scale=scale, size=shape).astype(np.float32))


def biases(size: int) -> tf.Variable:
    return tf.Variable(tf.zeros([size]))


def static(size: int) -> int | None:
    """What a placeholder says of the dimension that BENCH_SHAPES changes."""
    return None if SHAPES_CHANGE else size


def new_session() -> tf.Session:
    sess = tf.Session()
    sess.run(tf.global_variables_initializer())
    return sess


def export(path: str, feeds: list[Any]) -> None:
    with new_session() as sess, open(path, "wb") as file:
        batches = [list(feed.values()) for feed in feeds]
        pickle.dump((sess.run(tf.trainable_variables()), batches), file)


def measure_shapes(step: Any, draw: Callable[[int], Any], size: int) -> None:
    """Reports means, because a median would hide the steps that have to plan."""
    spacing = max(1, size // 64)
    reach = SHAPES // 2
    offsets = random.permutation([i for i in range(-reach, reach + 1) if i])
    changing = [draw(size + spacing * offset) for offset in offsets]
    fixed = [draw(size) for _ in changing]
    others = [draw(size + spacing * offset) for offset in (0, reach + 1, -reach - 1)]

    def run_all(sess: tf.Session, feeds: list[Any]) -> None:
        for feed in feeds:
            sess.run(step, feed)

    def mean_time(sess: tf.Session, feeds: list[Any]) -> float:
        times = time_calls(partial(sess.run, step), feeds, least=SHAPES)
        return statistics.mean(times[: len(times) // SHAPES * SHAPES])

    with new_session() as steady, new_session() as cycling:
        run_all(steady, fixed[:5])
        run_all(cycling, changing * 2)
        for _ in turns():
            with new_session() as fresh:
                run_all(fresh, others)
                unseen = timeit(partial(run_all, fresh, changing), number=1) / SHAPES
            seconds, cycle = mean_time(steady, fixed), mean_time(cycling, changing)
            report(seconds=seconds, cycling=cycle / seconds, unseen=unseen / seconds)


def measure(
    step: Any, loss: tf.Tensor, draw: Callable[[int], Any], size: int, target: float, flops: int
) -> None:
    """Times `step` on the feeds that `draw(size)` makes, where `size` is a batch size or a length.

    `target` is how many times faster than its fastest peer flowstone is meant to be. `flops` counts
    the multiplications and additions of the step's matmuls and convolutions, by the direct method.
    """
    if SHAPES_CHANGE:
        measure_shapes(step, draw, size)
        return
    feeds = [draw(size) for _ in range(20)]
    if "BENCH_EXPORT" in os.environ:
        export(os.environ["BENCH_EXPORT"], feeds)
        return
    with new_session() as sess:
        # The first step is timed too, so the other runtimes must have finished starting.
        if await_turn():
            run, evaluate = partial(sess.run, step), partial(sess.run, loss)
            # Reading a variable waits for the steps that write it.
            smallest = min(tf.trainable_variables(), key=lambda each: each.shape.num_elements())
            wait = partial(sess.run, smallest)
            measure_steps(run, evaluate, feeds, wait, target=target, flops=flops)


def training_flops(first_layer: int, other_layers: int) -> int:
    """From the forward multiply-adds. Layers have two gradients, but the first has only one."""
    return 2 * (2 * first_layer + 3 * other_layers)


def measure_classifier(
    network: Callable[[tf.Tensor], tf.Tensor],
    input_shape: Sequence[int],
    optimizer: tf.train.Optimizer,
    batch: int,
    target: float,
    sample_flops: int,
) -> None:
    """Trains `network(inputs) -> logits` on ten classes."""
    x = tf.placeholder(tf.float32, [None, *input_shape])
    y = tf.placeholder(tf.int64, [None])
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=network(x))
    loss = tf.reduce_mean(losses)
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        train = optimizer.minimize(loss)

    def draw(size: int) -> Any:
        inputs = random.rand(size, *input_shape).astype(np.float32)
        return {x: inputs, y: random.randint(10, size=size)}

    measure(train, loss, draw, batch, target, batch * sample_flops)
