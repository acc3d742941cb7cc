"""Graphs for the fuzzer. A placeholder's attr "value" holds what it is fed.

Most are single nodes from the op table's rows and their gradients: they run quickly, and no node
before them turns a bad input away.
"""

import contextlib
import sys
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "python"))

import flowstone as tf
from op_table.row import families, rows_of

SEEDS_PER_OP = 3
MOST_BYTES = 12000
REFUSALS = (tf.errors.OpError, ValueError, TypeError, LookupError, NotImplementedError)


def set_value(node, array, dtype):
    node.attr["dtype"].type = dtype.as_datatype_enum
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(array, dtype))


def whole(graph, feeds):
    message = graph.as_graph_def()
    nodes = {node.name: node for node in message.node}
    for tensor, array in feeds.items():
        set_value(nodes[tensor.op.name], array, tensor.dtype)
        nodes[tensor.op.name].attr.pop("shape", None)
    return message.SerializeToString()


def alone(op, arrays):
    message = tf.GraphDef()
    for i, array in enumerate(arrays):
        set_value(message.node.add(name=f"x{i}", op="Placeholder"), array, op.inputs[i].dtype)
    inputs = [node.name for node in message.node]
    message.node.add(name="y", op=op.type, input=inputs, attr=op.node_def.attr)
    return message.SerializeToString()


def stands_alone(op):
    dtypes = [tensor.dtype for tensor in [*op.inputs, *op.outputs]]
    return op.type not in ("Enter", "Exit", "Merge", "NextIteration", "Switch") and all(
        dtype == dtype.base_dtype and dtype not in (tf.resource, tf.variant) for dtype in dtypes
    )


def seeds_of(row, seen):
    """`seen` has, for each op, the ranks of the inputs that it has had in a seed."""
    graph = tf.get_default_graph()
    feeds = {}
    for array in row.arrays():
        dtype = tf.string if array.dtype.kind in "OSU" else array.dtype
        feeds[tf.placeholder(dtype, array.shape)] = array
    outputs = tf.nest.flatten(row.function(tf, *feeds))
    ys = [y for y in outputs if isinstance(y, tf.Tensor) and y.dtype.is_floating]
    with contextlib.suppress(*REFUSALS):
        tf.gradients(ys, list(feeds))
    new = []
    for op in graph.get_operations():
        ranks = tuple(tensor.shape.ndims for tensor in op.inputs)
        if ranks not in seen[op.type] and len(seen[op.type]) < SEEDS_PER_OP:
            seen[op.type].add(ranks)
            new.append(op)
    if new:
        yield whole(graph, feeds)
    with tf.Session() as session:
        for op in filter(stands_alone, new):
            with contextlib.suppress(*REFUSALS):
                yield alone(op, session.run(list(op.inputs), feeds))


def pipelines():
    """What the op table does not have."""
    numbers = tf.data.Dataset.range
    steps = [
        lambda d: d.map(lambda x: tf.fill([x], x)).padded_batch(2, [None]),
        lambda d: d.shuffle(3).repeat(2).batch(2).prefetch(1),
        lambda d: d.filter(lambda x: x > 0).skip(1).take(3).shard(2, 1),
        lambda d: d.interleave(numbers, 2, 2, num_parallel_calls=2),
        lambda d: d.window(2, 1).flat_map(lambda window: window.batch(2)),
        lambda d: tf.data.Dataset.zip((d, d.concatenate(d))).map(tf.add, 2),
        lambda d: d.flat_map(lambda x: tf.data.Dataset.from_tensor_slices([[x, 1]])),
        lambda d: d.batch(2).apply(tf.data.experimental.unbatch()),
    ]
    for step in steps:
        with tf.Graph().as_default() as graph:
            step(numbers(5)).make_initializable_iterator().get_next()
        yield whole(graph, {})
    queues = [
        lambda: tf.FIFOQueue(4, tf.int32, [[2]]),
        lambda: tf.PaddingFIFOQueue(4, tf.int32, [[None]]),
        lambda: tf.RandomShuffleQueue(4, 0, tf.int32, [[2]]),
    ]
    for make in queues:
        with tf.Graph().as_default() as graph:
            queue = make()
            queue.enqueue_many([[[1, 2], [3, 4]]])
            queue.enqueue([[5, 6]])
            queue.dequeue_many(2)
            queue.close()
            queue.dequeue_up_to(2)
        yield whole(graph, {})


def graph_seeds():
    seen = defaultdict(set)
    seeds = list(pipelines())
    for family in families():
        for row in rows_of(family):
            # Some rows are mistakes on purpose.
            with tf.Graph().as_default(), contextlib.suppress(Exception):
                seeds.extend(seeds_of(row, seen))
    return [seed for seed in seeds if len(seed) <= MOST_BYTES]
