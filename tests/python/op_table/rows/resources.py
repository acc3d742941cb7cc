"""Resource variables: reads, writes, gradients and training."""

import numpy as np

from op_table.row import Row, floats, ints
from op_table.rows.training import OPTIMIZERS, START, averages, in_scopes, trajectory


def row(name, function, *inputs, **options):
    """Every variable that `function` makes is a resource variable."""

    def enabled(build):
        def wrapped(tf, *tensors):
            tf.enable_resource_variables()
            try:
                results = build(tf, *tensors)
            finally:
                tf.disable_resource_variables()
            return [tf.convert_to_tensor_or_indexed_slices(x) for x in tf.nest.flatten(results)]

        return wrapped

    options = {key: enabled(build) for key, build in options.items()}
    return Row(name, enabled(function), *inputs, gradients=0, **options)


def table(tf, **options):
    return tf.Variable(START.astype("float32"), **options)


def made_in_every_way(tf):
    with tf.name_scope("outer"), tf.variable_scope("scope", regularizer=tf.reduce_sum):
        return [
            tf.Variable("text"),
            tf.Variable(lambda: tf.ones([2]), name="late"),
            tf.Variable([1.0], validate_shape=False),
            tf.Variable([1.0], shape=tf.TensorShape([None])),
            tf.Variable([1.0], caching_device="/cpu:0"),
            tf.Variable(1, use_resource=False),
            tf.get_variable("default", [2, 3], tf.int32),
            tf.get_variable("list", initializer=[1, 2]),
            tf.Variable(tf.Variable(2.0).initialized_value() * 3),
            tf.Variable(tf.Variable(2.0, use_resource=False) * 3),
        ]


def reads(tf, ids):
    v = table(tf)
    return [
        v + v,
        v.read_value(),
        v[1:, 0],
        tf.shape(v),
        tf.is_variable_initialized(v),
        tf.gather(v, ids),
        tf.gather(v, [0], axis=1),
        tf.gather_nd(v, [[1, 2]]),
        tf.nn.embedding_lookup(v, ids, max_norm=0.5),
    ]


def writes(tf, x):
    return [
        table(tf).assign(START, name="named"),
        tf.assign(table(tf), START * 2, name="set"),
        tf.assign_add(table(tf), START, name="more") + 1,
        table(tf).assign_sub(START, name="less"),
        tf.scatter_update(table(tf), [3, 0], x),
        tf.scatter_add(table(tf), [1, 1], x, name="rows"),
        table(tf).scatter_sub(tf.IndexedSlices(x, [2, 1])),
        tf.scatter_nd_update(table(tf), [[1], [2]], x),
        tf.scatter_nd_add(table(tf), [[1, 2]], [5]),
        table(tf)[1:3].assign(x),
        tf.batch_scatter_update(table(tf), [[0], [2], [1], [0]], np.ones((4, 1), "float32")),
        tf.batch_scatter_update(table(tf, use_resource=False), [3, 1], x),
        tf.Variable(3).count_up_to(4),
    ]


def branch(tf, x):
    v = table(tf)
    return tf.cond(x > 0, lambda: v.assign_add(START), lambda: v * tf.Variable(lambda: 2.0))


def slopes(tf, ids, x):
    v, w, ids, x = table(tf), table(tf), tf.reshape(ids, [2]), tf.reshape(x, [])
    picked = tf.cond(x > 0, lambda: tf.gather(w, ids), lambda: w[:2] * x)
    looped = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.sin(y * w)), [0, w * x])[1]
    return [
        tf.gradients(tf.nn.embedding_lookup(v, ids) ** 2, v),
        tf.convert_to_tensor(tf.gradients(picked**2, w)[0]),
        tf.gradients(looped, w),
    ]


ROWS = [
    row("made in every way", made_in_every_way),
    row("reads", reads, ints(2, high=4)),
    row("writes", writes, floats(2, 3)),
    row("wrong shape", lambda tf: table(tf).assign([1.0])),
    row("row out of range", lambda tf, i: tf.gather(table(tf), i), np.int32([4])),
    *(row(f"branch/{x}", branch, np.float32(x)) for x in (1, -1)),
    *(
        row(f"gradients/{x}", slopes, np.int32([1, 1]), np.float32(x), reference=slopes)
        for x in (1, -1)
    ),
    *(
        made
        for name, make in OPTIMIZERS.items()
        for made in [
            row(f"{name}/dense", trajectory(make), *[floats(4, 3)] * 2),
            row(f"{name}/sparse", trajectory(make, [3, 0, 3]), *[floats(3, 3)] * 2),
        ]
    ),
    row(
        "adam/float64",
        trajectory(OPTIMIZERS["adam"], dtype="float64"),
        floats(4, 3, dtype="float64"),
    ),
    row("adam/scopes", in_scopes, floats(2)),
    row("moving average/plain", averages(), floats(3)),
    row("moving average/debiased", averages(zero_debias=True), floats(3)),
]
