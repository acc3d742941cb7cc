from collections import namedtuple

import numpy as np

from op_table.row import Raises, Row, floats, ints
from op_table.shorthand import i32

Pair = namedtuple("Pair", ["left", "right"])


def power(tf, x, n, **options):
    return tf.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, y * x), (0, x), **options)


def nested_values(tf, x):
    def body(i, pair, named):
        return i + 1, Pair(pair.right * x, named["a"]), {"a": tf.sin(pair.left)}

    _, pair, named = tf.while_loop(lambda i, *_: i < 3, body, (0, Pair(x, -x), {"a": x}))
    return [pair.left, pair.right, named["a"]]


def nested_loops(tf, x):
    def body(i, y):
        return i + 1, tf.cond(i < 2, lambda: power(tf, y, i)[1], lambda: tf.sin(y) * x)

    return tf.while_loop(lambda i, _: i < 4, body, [0, x])


def inner_start(tf, x):
    return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y + power(tf, x, i)[1]), [0, x])


def growing(tf, x, *shapes):
    return tf.while_loop(
        lambda i, _: i < 2,
        lambda i, y: (i + 1, tf.concat([y, y * y], 0)),
        [0, x],
        [tf.TensorShape(shape) for shape in shapes] or None,
    )


def slices(tf, x):
    def body(i, rows):
        return i + 1, tf.IndexedSlices(rows.values * x, rows.indices, rows.dense_shape)

    rows = tf.IndexedSlices(x, tf.constant([0, 3]), tf.constant([4, 3]))
    return tf.while_loop(lambda i, _: i < 2, body, [0, rows])[1].values


def waiting(tf, x):
    with tf.control_dependencies([tf.no_op()]):
        return tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y * y), [0, x])[1] + x


def single(tf, x, **options):
    result = tf.while_loop(lambda y: tf.reduce_sum(y) < 9, lambda y: y * 2, [x], **options)
    return [result, tf.constant(isinstance(result, list))]


def embedding(tf, table, indices):
    def body(i, y):
        return i + 1, y * tf.gather(table, indices[i])

    return tf.while_loop(lambda i, _: i < 3, body, [0, tf.gather(table, 0)])[1]


def array(tf, size=3, **options):
    return tf.TensorArray(tf.float32, size, **options)


def filled(tf, x, **options):
    def body(i, rows):
        return i + 1, rows.write(i, x * tf.cast(i, tf.float32))

    return tf.while_loop(lambda i, _: i < 3, body, [0, array(tf, **options)])[1]


def branching_write(tf, x):
    rows = array(tf, 1)
    return tf.cond(x[0] > 0, lambda: rows.write(0, x), lambda: rows.write(0, x * x)).stack()


def read_twice(tf, x, **options):
    rows = array(tf, **options).unstack(x)
    return rows.read(1) * rows.read(1)


def summed_gradients(tf, x):
    gradients = array(tf).unstack(x).grad("source")
    return gradients.write(0, x[1]).write(0, x[2]).stack()


def product(a, b):
    return a * b


ROWS = [
    Row("while/power", power, floats(2, 3), np.int32(3)),
    Row("while/no_iterations", power, floats(3), np.int32(0)),
    Row("while/empty_tensor", power, floats(0, 3), np.int32(2)),
    Row("while/limit", lambda tf, x: power(tf, x, 9, maximum_iterations=2), floats(3)),
    Row(
        "while/fed_limit",
        lambda tf, x, n: power(tf, x, 9, maximum_iterations=n),
        floats(3),
        np.int64(3),
    ),
    Row("while/vector_limit", lambda tf, x: power(tf, x, 9, maximum_iterations=[2]), floats(3)),
    Row("while/no_back_prop", lambda tf, x: power(tf, x, 2, back_prop=False)[1] * x, floats(3)),
    Row("while/named", lambda tf, x: power(tf, x, 2, name="loop", parallel_iterations=1), floats()),
    Row("while/nested_values", nested_values, floats(3)),
    Row("while/nested_loops", nested_loops, floats(3, low=-1, high=1)),
    Row("while/inner_start", inner_start, floats(3, low=-1, high=1)),
    Row("while/growing", lambda tf, x: growing(tf, x, [], [None, 2]), floats(1, 2), gradients=0),
    Row("while/growing_undeclared", lambda tf, x: growing(tf, tf.reshape(x, [2])), floats(2)),
    Row("while/wrong_invariant", lambda tf, x: growing(tf, x, [], [3]), floats(2)),
    Row("while/slices", slices, floats(2, 3)),
    Row("while/control_dependency", waiting, floats(3)),
    Row("while/single", single, floats(2, low=1)),
    Row(
        "while/single_kept",
        lambda tf, x: single(tf, x, return_same_structure=True),
        floats(2, low=1),
    ),
    Row(
        "while/single_limited", lambda tf, x: single(tf, x, maximum_iterations=1), floats(2, low=1)
    ),
    Row(
        "while/single_limited_kept",
        lambda tf, x: single(tf, x, maximum_iterations=1, return_same_structure=True),
        floats(2, low=1),
    ),
    Row("while/embedding", embedding, floats(4, 2), i32(3, 1, 3)),
    Row("while/no_variables", lambda tf, x: tf.while_loop(lambda: True, lambda: x, []), floats()),
    Row(
        "while/too_many_results",
        lambda tf, x: tf.while_loop(lambda y: y < 0, lambda y: (y, y), [x]),
        floats(),
    ),
    Row(
        "while/changed_type",
        lambda tf, x: tf.while_loop(lambda y: y < 0, lambda y: tf.cast(y, tf.int32), [x]),
        floats(),
        reference=Raises("TypeError", "build"),
    ),
    Row("array/stack", lambda tf, x: filled(tf, x).stack(), floats(2)),
    Row("array/concat", lambda tf, x: filled(tf, x).concat(), floats(2, 3)),
    Row("array/gather", lambda tf, x: filled(tf, x).gather([2, 0]), floats(2)),
    Row(
        "array/gather_nothing",
        lambda tf, x, i: filled(tf, x).gather(i),
        floats(2),
        i32(),
        gradients=0,
    ),
    Row("array/dynamic", lambda tf, x: filled(tf, x, size=0, dynamic_size=True).stack(), floats(2)),
    Row("array/size", lambda tf, x: filled(tf, x, size=1, dynamic_size=True).size(), floats(2)),
    Row("array/too_small", lambda tf, x: filled(tf, x, size=2).stack(), floats(2)),
    Row("array/gaps_are_zeros", lambda tf, x: filled(tf, x, size=4).stack(), floats(2)),
    Row("array/identity", lambda tf, x: filled(tf, x).identity().read(2), floats(2)),
    Row("array/cond", branching_write, floats(2)),
    Row(
        "array/scatter", lambda tf, x: tf.sin(array(tf).scatter([2, 0, 1], x).stack()), floats(3, 2)
    ),
    Row(
        "array/scatter_mismatch",
        lambda tf, x, i: array(tf).scatter(i, x).stack(),
        floats(3, 2),
        i32(0, 1),
    ),
    Row(
        "array/split",
        lambda tf, x: array(tf, infer_shape=False).split(x, [1, 0, 3]).read(2),
        floats(4, 2),
    ),
    Row(
        "array/split_concat",
        lambda tf, x: tf.sin(array(tf, 2).split(x, [2, 2]).concat()),
        floats(4, 2),
    ),
    Row("array/split_mismatch", lambda tf, x: array(tf, 2).split(x, [2, 2]).concat(), floats(5, 2)),
    Row("array/read_twice", read_twice, floats(3, 2)),
    Row(
        "array/read_twice_kept",
        lambda tf, x: read_twice(tf, x, clear_after_read=False),
        floats(3, 2),
    ),
    Row("array/read_outside", lambda tf, x: array(tf).unstack(x).read(3), floats(3)),
    Row("array/read_negative", lambda tf, x: array(tf).unstack(x).read(-1), floats(3)),
    Row("array/read_unwritten", lambda tf, x: array(tf).read(0) + x, floats(3)),
    Row("array/declared_zeros", lambda tf, x: array(tf, element_shape=[3]).read(0) + x, floats(3)),
    Row("array/write_twice", lambda tf, x: array(tf).write(0, x).write(0, x).read(0), floats(2)),
    Row("array/wrong_type", lambda tf, x: array(tf).write(0, x).read(0), ints(2)),
    Row(
        "array/inconsistent",
        lambda tf, x, y: array(tf, 2).write(0, x).write(1, y).concat(),
        floats(2),
        floats(3),
    ),
    Row(
        "array/ragged",
        lambda tf, x, y: array(tf, 2, infer_shape=False).write(0, x).write(1, y).concat(),
        floats(2),
        floats(3),
    ),
    Row(
        "array/ragged_stack",
        lambda tf, x, y: array(tf, 2, infer_shape=False).write(0, x).write(1, y).stack(),
        floats(2),
        floats(3),
    ),
    Row("array/empty_stack", lambda tf, x: array(tf, 0, element_shape=[2]).stack() + x, floats(2)),
    Row("array/empty_stack_unknown", lambda tf, x: array(tf, 0).stack() + x, floats(2)),
    Row("array/grad", summed_gradients, floats(3, 2), gradients=0),
    Row("map/square", lambda tf, x: tf.map_fn(lambda row: row * row, x), floats(3, 2)),
    Row("map/empty", lambda tf, x: tf.map_fn(lambda row: row * row, x), floats(0, 2), gradients=0),
    Row("map/scalar", lambda tf, x: tf.map_fn(tf.sin, tf.reshape(x, [])), floats()),
    Row(
        "map/pairs",
        lambda tf, x, y: tf.map_fn(lambda p: p[0] * p[1], (x, y), tf.float32),
        floats(3, 2),
        floats(3),
    ),
    Row(
        "map/lengths_differ", lambda tf, x, y: tf.map_fn(lambda p: p, (x, y)), floats(3), floats(2)
    ),
    Row(
        "map/two_results",
        lambda tf, x: tf.map_fn(lambda r: [-r, r > 0], x, [tf.float32, tf.bool]),
        floats(3),
    ),
    Row("map/undeclared_results", lambda tf, x: tf.map_fn(lambda r: [r, r], x), floats(3)),
    Row(
        "map/strings",
        lambda tf, x: tf.map_fn(tf.identity, tf.gather([["a"], ["bc"]], x)),
        i32(1, 0, 1),
    ),
    Row("map/nested", lambda tf, x: tf.map_fn(lambda row: tf.scan(product, row), x), floats(2, 3)),
    Row("scan/product", lambda tf, x: tf.scan(product, x), floats(4, 2)),
    Row("scan/reverse", lambda tf, x: tf.scan(product, x, reverse=True), floats(4, 2)),
    Row("scan/initializer", lambda tf, x, y: tf.scan(product, x, y), floats(4), floats(2)),
    Row(
        "scan/reverse_initializer",
        lambda tf, x, y: tf.scan(product, x, y, reverse=True),
        floats(4),
        floats(2),
    ),
    Row(
        "scan/pair",
        lambda tf, x: tf.scan(lambda p, r: (p[1], p[0] + p[1] * r), x, (0.0, 1.0)),
        floats(4),
    ),
    Row("foldl/product", lambda tf, x: tf.foldl(lambda a, b: a * b + a, x), floats(4, 2)),
    Row(
        "foldl/initializer",
        lambda tf, x, y: tf.foldl(lambda a, b: a * b + b, x, y),
        floats(4),
        floats(2),
    ),
    Row("foldl/empty", lambda tf, x, y: tf.foldl(product, x, y), floats(0), floats(2), gradients=0),
    Row("foldr/product", lambda tf, x: tf.foldr(lambda a, b: a * b + a, x), floats(4, 2)),
    Row(
        "foldr/initializer",
        lambda tf, x, y: tf.foldr(lambda a, b: a * b + b, x, y),
        floats(4),
        floats(2),
    ),
]
