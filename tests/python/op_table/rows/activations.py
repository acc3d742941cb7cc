import numpy as np

from op_table.row import Row, floats, ints, special

ROWS = []
for name in ["relu", "relu6", "leaky_relu", "elu", "selu", "softplus", "softsign", "crelu"]:

    def apply(tf, x, name=name):
        return getattr(tf.nn, name)(x)

    ROWS += [
        Row(
            f"{name}/odd",
            apply,
            floats(3, 7, low=-8, high=8),
            gradients=2,
            # TensorFlow cannot differentiate its own softsign twice.
            reference=(lambda tf, x: x / (1 + tf.abs(x))) if name == "softsign" else None,
        ),
        Row(f"{name}/float64", apply, floats(5, dtype="float64")),
        Row(f"{name}/float16", apply, floats(5, dtype="float16")),
        Row(f"{name}/int32", apply, ints(7, low=-9)),
        Row(f"{name}/empty", apply, floats(0, 3)),
        Row(f"{name}/special", apply, special()[:-1]),
        Row(f"{name}/large", apply, np.float32([-200, -30, 6, 30, 200])),
        Row(f"{name}/named", lambda tf, name=name: getattr(tf.nn, name)([-1.0, 2.0], name="n")),
        Row(f"{name}/nan", apply, np.float32([np.nan]), gradients=0),
    ]

ROWS += [
    Row("relu/scalar", lambda tf, x: tf.nn.relu(x), floats()),
    Row("relu/uint8", lambda tf, x: tf.nn.relu6(x), ints(9, dtype="uint8")),
    Row("leaky_relu/alpha", lambda tf, x: tf.nn.leaky_relu(x, 0.01), floats(9)),
    # Above 1, TensorFlow 1.14 scales the positive side, against its own gradient.
    Row(
        "leaky_relu/steep",
        lambda tf, x: tf.nn.leaky_relu(x, 3.0),
        floats(9),
        reference=lambda tf, x: tf.where(x > 0, x, 3 * x),
    ),
    Row("leaky_relu/negative", lambda tf, x: tf.nn.leaky_relu(x, -0.5), floats(9)),
    Row("crelu/axis", lambda tf, x: tf.nn.crelu(x, axis=0), floats(2, 3)),
    Row(
        "softplus/tiny", lambda tf, x: tf.nn.softplus(x), floats(5, low=-40, high=-30), gradients=0
    ),
]
for name in ["softmax", "log_softmax"]:

    def along(axis, name=name, **options):
        return lambda tf, x: getattr(tf.nn, name)(x, axis, **options)

    ROWS += [
        Row(f"{name}/matrix", along(None), floats(3, 19), gradients=2),
        Row(f"{name}/vector", along(None), floats(5, dtype="float64")),
        Row(f"{name}/float16", along(None), floats(2, 5, dtype="float16"), gradients=0),
        Row(f"{name}/last", along(2), floats(2, 3, 4)),
        Row(f"{name}/first", along(0), floats(2, 3, 4)),
        Row(f"{name}/negative_axis", along(-2, name), floats(2, 3, 4)),
        Row(f"{name}/dim", along(None, dim=1), floats(2, 3, 4)),
        Row(f"{name}/axis_and_dim", along(1, dim=1), floats(2, 3, 4)),
        Row(f"{name}/bad_axis", along(3), floats(2, 3, 4)),
        Row(f"{name}/large", along(None), floats(2, 5, low=-900, high=900), gradients=0),
        Row(f"{name}/masked", along(None), np.float32([[0, -np.inf, 1]]), gradients=0),
        Row(
            f"{name}/nan", along(None), np.float32([[0, np.nan], [np.inf, 1], [1, 2]]), gradients=0
        ),
        Row(f"{name}/no_rows", along(None), floats(0, 3)),
        Row(f"{name}/no_classes", along(None), floats(3, 0)),
        Row(f"{name}/scalar", along(None), floats()),
    ]
ROWS += [
    Row(
        "softmax/fed_axis",
        lambda tf, x, axis: tf.nn.softmax(x, axis, name="n"),
        floats(2, 3, 4),
        np.int32(-2),
    ),
]
