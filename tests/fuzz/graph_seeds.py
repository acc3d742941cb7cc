"""Graphs for the fuzzer. A placeholder's attr "value" holds what it is fed.

Most are single nodes from the op table's rows and their gradients: they run quickly, and no node
before them turns a bad input away.
"""

import contextlib
import sys
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "python"))

from file_graphs import file_graphs
from small_graphs import small_graphs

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


def built(build):
    with tf.Graph().as_default() as graph:
        build()
    return whole(graph, {})


def graph_seeds():
    seen = defaultdict(set)
    seeds = [built(build) for build in [*small_graphs(), *file_graphs()]]
    for family in families():
        for row in rows_of(family):
            # Some rows are mistakes on purpose.
            with tf.Graph().as_default(), contextlib.suppress(Exception):
                seeds.extend(seeds_of(row, seen))
    return [seed for seed in seeds if len(seed) <= MOST_BYTES]
