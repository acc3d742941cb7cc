"""Variables, their initializers and the ops that write to them."""

import numpy as np

from op_table.row import Raises, Row, floats, ints, special


def row(name, function, *inputs, **options):
    return Row(name, function, *inputs, gradients=0, **options)


def counting(tf, *shape, dtype="float32"):
    return tf.Variable(np.arange(1, 1 + int(np.prod(shape)), dtype=dtype).reshape(shape))


def writes(function, *shape, dtype="float32"):
    return lambda tf, *inputs: getattr(tf, function)(counting(tf, *shape, dtype=dtype), *inputs)


def made_in_every_way(tf):
    with tf.name_scope("outer"), tf.variable_scope("scope", regularizer=tf.reduce_sum):
        return [
            tf.Variable(1),
            tf.Variable("text"),
            tf.Variable(lambda: tf.ones([2]), name="late"),
            tf.Variable([1, 2], dtype=tf.float64, name="absolute/"),
            tf.Variable([1.0], validate_shape=False),
            tf.Variable([1.0], caching_device="/cpu:0"),
            tf.get_variable("default", [2, 3]),
            tf.get_variable("integers", [2], tf.int32),
            tf.get_variable("list", initializer=[1, 2]),
            tf.get_variable("typed", initializer=np.ones(2), dtype=tf.float64),
            tf.get_variable("tensor", initializer=tf.ones([2])),
            tf.get_variable("function", initializer=lambda: tf.ones([2])),
            tf.get_local_variable("local", [], initializer=tf.ones_initializer),
        ]


def depending_on_others(tf):
    a = tf.Variable(1.0, name="a")
    b = tf.Variable(a * 2 + a, name="b")
    with tf.name_scope("inner"):
        c = tf.Variable(a.initialized_value() * b, name="c")
    return a, b, c, tf.Variable(a), tf.get_variable("e", initializer=b + tf.random_normal([2]))


def made_in_a_branch(tf):
    return tf.cond(
        tf.constant(True), lambda: tf.Variable(1.0) + tf.get_variable("a", []), lambda: 1.0
    )


def methods(tf, x):
    rows = tf.IndexedSlices(x[:1], tf.constant([1]))
    return [
        counting(tf, 3).assign(x),
        counting(tf, 3).assign_add(x, True),
        counting(tf, 3).assign_sub([1, 2, 3], name="less"),
        counting(tf, 3).read_value(),
        counting(tf, 3).scatter_update(rows),
        counting(tf, 3).scatter_add(rows),
        counting(tf, 3).scatter_sub(rows),
        counting(tf, 3).scatter_nd_update([[1]], [5]),
        counting(tf, 3).scatter_nd_add([[1]], [5]),
        counting(tf, 3).scatter_nd_sub([[1]], [5]),
        tf.Variable(3).count_up_to(4),
    ]


def checks(tf):
    first = tf.Variable(1)
    outside = tf.Variable([2], collections=[], name="outside")
    tf.global_variables_initializer(), tf.local_variables_initializer(), tf.tables_initializer()
    return [
        tf.is_variable_initialized(first),
        tf.report_uninitialized_variables(),
        tf.report_uninitialized_variables([first, outside]),
        tf.report_uninitialized_variables([]),
    ]


def assertions(tf):
    matrix, _ = counting(tf, 2, 2), counting(tf)
    return tf.assert_variables_initialized(), tf.assert_variables_initialized([matrix])


def seeded(function):
    def build(tf):
        tf.set_random_seed(7)
        return function(tf)

    return build


def initializes(name, arguments, shapes=((), (3,), (2, 3), (2, 1, 3, 2), (0, 2)), dtype="float32"):
    def build(tf):
        initializer = getattr(tf.initializers, name)(*arguments)
        return [tf.get_variable(f"v{i}", x, dtype, initializer) for i, x in enumerate(shapes)]

    return row(f"initializers/{name}{list(arguments)}/{dtype}/{len(shapes)}", seeded(build))


def qr(full):
    return lambda tf, x: list(tf.qr(x, full))


COMBINATIONS = ["update", "add", "sub", "mul", "div", "min", "max"]

ROWS = [
    row("variable/kinds", seeded(made_in_every_way)),
    row("variable/dependent", seeded(depending_on_others)),
    row("variable/in a branch", seeded(made_in_a_branch)),
    row("variable/fed", lambda tf, x: tf.Variable(x, validate_shape=False), floats(2, 3)),
    row("variable/methods", methods, floats(3)),
    row("variable/checks", checks),
    row("variable/assertions", assertions, reference=assertions),
    row("variable/uninitialised", lambda tf: tf.Variable(1.0, collections=[]) + 1),
    row("assign/special", writes("assign", 11), special()),
    row("assign/empty", writes("assign", 0, 2), floats(0, 2)),
    row("assign/mismatch", writes("assign", 2), floats(3)),
    row("assign/dtype", writes("assign", 2), ints(2)),
    row("assign/reshape", lambda tf, x: tf.assign(counting(tf, 2), x, False), floats(3, 1)),
    row("assign/string", lambda tf: tf.assign(tf.Variable(["a", "b"]), ["c", ""])),
    row("assign/tensor", lambda tf, x: tf.assign(x, x), floats(2)),
    row("assign/chain", lambda tf, x: tf.assign_add(tf.assign(counting(tf, 2), x), x), floats(2)),
    row("assign_add/odd", writes("assign_add", 5, 7), floats(5, 7)),
    row("assign_add/int64", writes("assign_add", dtype="int64"), ints(dtype="int64")),
    row("assign_add/no broadcast", writes("assign_add", 3), floats()),
    row("assign_add/uninitialised", lambda tf: tf.assign_add(tf.Variable(1, collections=[]), 1)),
    row("assign_sub/special", writes("assign_sub", 11), special()),
    row("assign_sub/half", writes("assign_sub", 3, dtype="float16"), floats(3, dtype="float16")),
    row("count_up_to/limit", lambda tf: tf.count_up_to(tf.Variable(3), 3)),
    row("count_up_to/vector", lambda tf: tf.count_up_to(tf.Variable([0]), 3)),
    *(
        made
        for name in (f"scatter_{how}" for how in COMBINATIONS)
        for made in [
            row(f"{name}/repeats", writes(name, 4, 3), np.int32([[3, 0], [3, 1]]), floats(2, 2, 3)),
            row(f"{name}/scalar", writes(name, 4, 2), np.int64([2, 0]), floats()),
            row(f"{name}/int", writes(name, 4, dtype="int32"), np.int32(3), ints(low=2, high=4)),
        ]
    ),
    row("scatter_add/empty", writes("scatter_add", 4, 3), ints(0), floats(0, 3)),
    row("scatter_add/range", writes("scatter_add", 4), np.int32([1, 4]), floats(2)),
    row("scatter_add/negative", writes("scatter_add", 4), np.int32([-1]), floats(1)),
    row("scatter_add/mismatch", writes("scatter_add", 4, 3), np.int32([1]), floats(1, 2)),
    row(
        "scatter_add/scalar variable",
        writes("scatter_add"),
        np.int32([0]),
        floats(),
        reference=Raises("ValueError", "build"),
    ),
    *(
        made
        for name in ("scatter_nd_update", "scatter_nd_add", "scatter_nd_sub")
        for made in [
            row(
                f"{name}/elements",
                writes(name, 2, 3),
                np.int32([[1, 2], [0, 1], [1, 2]]),
                floats(3),
            ),
            row(f"{name}/rows", writes(name, 3, 2), np.int64([[[2]], [[0]]]), floats(2, 1, 2)),
        ]
    ),
    row("scatter_nd_add/empty", writes("scatter_nd_add", 2, 3), ints(0, 2), floats(0)),
    row("scatter_nd_add/range", writes("scatter_nd_add", 2, 3), np.int32([[0, 3]]), floats(1)),
    row("scatter_nd_add/mismatch", writes("scatter_nd_add", 2, 3), np.int32([[0]]), floats(1, 2)),
    initializes("zeros", []),
    initializes("zeros", [], [(40, 30)], "int64"),
    initializes("ones", []),
    initializes("constant", [0.5]),
    initializes("constant", [[1, 2, 3]], [(3,), (2, 2)]),
    initializes("constant", [[1, 2, 3]], [(2,)]),
    initializes("random_uniform", [-2, 3]),
    initializes("random_uniform", [0, 9, 5], dtype="int32"),
    initializes("random_normal", [1.0, 0.1]),
    initializes("truncated_normal", [1.0, 0.1], dtype="float64"),
    initializes("uniform_unit_scaling", [1.43]),
    initializes("variance_scaling", []),
    initializes("variance_scaling", [2.0, "fan_out", "untruncated_normal"]),
    initializes("variance_scaling", [3.0, "fan_avg", "normal"]),
    initializes("variance_scaling", [1.0, "sideways"]),
    *(
        initializes(f"{author}_{distribution}", [])
        for author in ("glorot", "he", "lecun")
        for distribution in ("normal", "uniform")
    ),
    initializes("orthogonal", [2.0], [(3, 3), (2, 5), (2, 3, 2)]),
    initializes("orthogonal", [], [(5, 4)], "float64"),
    initializes("orthogonal", [], [(5,)]),
    initializes("identity", [3.0], [(2, 2), (2, 3), (3, 2)]),
    row("qr/tall", qr(False), floats(2, 5, 3)),
    row("qr/tall, full", qr(True), floats(5, 3, dtype="float64")),
    row("qr/wide", qr(False), floats(2, 4)),
    row("qr/no matrices", qr(False), floats(0, 2, 2)),
    row("qr/vector", qr(False), floats(3), reference=Raises("ValueError", "build")),
    Row("diag/vector", lambda tf, x: tf.diag(x), floats(3), gradients=2),
    Row("diag/matrix", lambda tf, x: tf.diag(x), floats(2, 3)),
    Row("diag_part/four axes", lambda tf, x: tf.diag_part(x), floats(2, 3, 2, 3)),
    Row("diag_part/oblong", lambda tf, x: tf.diag_part(x), floats(2, 3)),
    Row("diag_part/odd rank", lambda tf, x: tf.diag_part(x), floats(2, 2, 2)),
]
