import numpy as np

from op_table.row import Row, bools, floats, ints


def scoped(tf, x):
    with tf.name_scope("outer"):
        tf.summary.scalar("/a b:0", x)
        tf.summary.scalar("a", x, family="f")
        tf.summary.histogram("a", x, family="f")
        return tf.summary.merge_all(name="all of them")


def scalar(tf, x):
    return tf.summary.scalar("x", x)


def histogram(tf, x):
    return tf.summary.histogram("x", x)


ROWS = [
    Row("summary/scoped", scoped, floats(), gradients=0),
    Row("scalar/float32", scalar, floats()),
    Row("scalar/float64", scalar, floats(dtype="float64")),
    Row("scalar/int64", scalar, ints(dtype="int64")),
    Row("scalar/zero", scalar, np.float32(0)),
    Row("scalar/infinite", scalar, np.float32(-np.inf)),
    Row("scalar/vector", scalar, floats(2)),
    Row("scalar/bool", scalar, bools()),
    Row("histogram/float32", histogram, floats(7, 9)),
    Row("histogram/uint8", histogram, ints(33, high=256, dtype="uint8")),
    Row("histogram/extremes", histogram, np.array([-1e30, -1e-12, -1e-13, 0, 1e-12, 1e19, 1e30])),
    Row("histogram/empty", histogram, floats(0, 3)),
    Row("histogram/nan", histogram, np.float32([1, np.nan])),
    Row("histogram/infinite", histogram, np.float32([1, np.inf])),
    Row("merge/duplicate", lambda tf, x: tf.summary.merge([scalar(tf, x)] * 2), floats()),
    Row("merge/garbage", lambda tf: tf.summary.merge([tf.constant("zz")])),
    Row("merge/nothing", lambda tf: tf.summary.merge([])),
]
