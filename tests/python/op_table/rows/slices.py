import numpy as np

from op_table.row import Raises, Row, bools, floats, ints, special


def i32(value):
    return np.array(value, np.int32)


def assign(key, value):
    def build(tf, x):
        return tf.Variable(np.arange(6, dtype=np.float32).reshape(2, 3))[key].assign(value(x))

    return build


X = floats(3, 4)
CUBE = floats(2, 3, 2)
WORDS = np.array([b"a", b"", b"long enough to live on the heap"], object)


def checked(name, function, *inputs):
    """Has more nodes than in TensorFlow, which does not check these indices."""
    return Row(name, function, *inputs, reference=function)


ROWS = [
    Row("slice", lambda tf, x: tf.slice(x, [1, 1], [-1, 2]), X, gradients=2),
    Row("slice/all", lambda tf, x: tf.slice(x, [0, 0], [-1, -1]), X),
    Row("slice/empty", lambda tf, x: tf.slice(x, [3, 0], [0, 2]), X),
    Row("slice/fed", lambda tf, x, b, n: tf.slice(x, b, [n, 2]), X, i32([1, 2]), i32(2)),
    Row("slice/outside", lambda tf, x, b: tf.slice(x, b, [2, 2]), X, i32([2, 0])),
    Row("slice/too_few", lambda tf, x: tf.slice(x, [0], [1]), X),
    Row("getitem/index", lambda tf, x: [x[1], x[-1, 2], x[np.int64(0)], x[[0, 1]]], X),
    Row("getitem/ranges", lambda tf, x: [x[1:, :-1], x[::2, 1:99], x[-99:2]], X, gradients=2),
    Row("getitem/backwards", lambda tf, x: [x[::-1], x[2:0:-1, -1::-3]], X, gradients=2),
    Row("getitem/everything", lambda tf, x: [x[:], x[...], x[()], x[0:3, :]], X),
    Row("getitem/nothing", lambda tf, x: [x[2:1], x[:, 9:], x[0:2:-1]], X),
    Row("getitem/new_axes", lambda tf, x: [x[tf.newaxis, ..., 1], x[:, None, 1:, ..., None]], CUBE),
    Row("getitem/scalar", lambda tf, x: x[None], floats()),
    Row("getitem/tensors", lambda tf, x, i: [x[i], x[i : i + 1, 2], x[:, ::i]], X, i32(2)),
    Row("getitem/int64", lambda tf, x, i: [x[i], x[:i], x[: 2**40]], X, np.int64(-1)),
    Row("getitem/dimension", lambda tf, x: x[: tf.Dimension(2), 0], X),
    Row("getitem/strings", lambda tf, x: [x[2], x[::-1]], WORDS),
    Row("getitem/shape", lambda tf, x: tf.ones(tf.shape(x)[1:]), X),
    Row("getitem/mask", lambda tf, x: x[x > 0], X),
    Row("getitem/array_mask", lambda tf, x: x[np.array([True, False, True])], X),
    Row("getitem/outside", lambda tf, x: x[3], X),
    Row("getitem/fed_outside", lambda tf, x, i: x[:, i], X, i32(-5)),
    Row("getitem/too_many", lambda tf, x: x[0, 0, 0], X),
    Row("getitem/zero_step", lambda tf, x: x[::0], X),
    Row("getitem/two_ellipses", lambda tf, x: x[..., 0, ...], X),
    Row("getitem/float", lambda tf, x: x[1.0], X),
    Row("getitem/vector", lambda tf, x: x[tf.constant([0, 1])], X),
    Row("strided_slice", lambda tf, x: tf.strided_slice(x, [0, 1], [2, 3]), X),
    Row(
        "strided_slice/masks",
        lambda tf, x: tf.strided_slice(
            x, [1, 5, 2], [0, 5, 0], [1, 1, -1], end_mask=4, new_axis_mask=2, shrink_axis_mask=1
        ),
        CUBE,
    ),
    Row("assign/row", assign(1, lambda x: x), floats(3), gradients=0),
    Row("assign/backwards", assign(np.s_[:, ::-2], lambda x: x), floats(2, 2), gradients=0),
    Row("assign/list", assign(np.s_[0, None, 1:], lambda _: [[7, 8]]), floats(), gradients=0),
    Row("assign/mismatch", assign(1, lambda x: x), floats(2), gradients=0),
    Row("gather", lambda tf, x, i: tf.gather(x, i), X, i32([2, 0, 2]), gradients=2),
    Row("gather/matrix", lambda tf, x, i: tf.gather(x, i), X, ints(2, 2, high=3, dtype="int64")),
    Row("gather/scalar", lambda tf, x: [tf.gather(x, 1), tf.gather(x, 1, axis=1)], X),
    Row(
        "gather/middle",
        lambda tf, x, i: tf.gather(x, i, axis=1),
        CUBE,
        ints(2, 2, high=3),
        gradients=2,
    ),
    Row("gather/last", lambda tf, x: tf.gather(x, [3, 3, 0], axis=-1), X),
    Row("gather/fed_axis", lambda tf, x, a: tf.gather(x, [1], axis=a), X, i32(1)),
    Row("gather/empty", lambda tf, x, i: tf.gather(x, i), X, ints(0)),
    Row("gather/strings", lambda tf, x: tf.gather(x, [2, 2, 1]), WORDS),
    Row("gather/outside", lambda tf, x, i: tf.gather(x, i), X, i32([0, 3])),
    Row("gather/negative", lambda tf, x, i: tf.gather(x, i), X, i32([-1])),
    Row("gather/bad_axis", lambda tf, x: tf.gather(x, [0], axis=2), X),
    checked("gather/batch", lambda tf, x, i: tf.gather(x, i, batch_dims=1), X, ints(3, 2, high=4)),
    checked(
        "gather/batch_axis",
        lambda tf, x, i: tf.gather(x, i, axis=2, batch_dims=1),
        CUBE,
        ints(2, 3, high=2),
    ),
    checked("batch_gather", lambda tf, x, i: tf.batch_gather(x, i), CUBE, ints(2, 3, 1, high=2)),
    Row("gather_nd", lambda tf, x, i: tf.gather_nd(x, i), CUBE, ints(3, 2, high=2), gradients=2),
    Row("gather_nd/rows", lambda tf, x: tf.gather_nd(x, [[2], [0], [2]]), X),
    Row("gather_nd/element", lambda tf, x: tf.gather_nd(x, [2, 3]), X, gradients=0),
    Row(
        "gather_nd/batch",
        lambda tf, x, i: tf.gather_nd(x, i, batch_dims=1),
        CUBE,
        ints(2, 2, 1, high=3),
    ),
    Row("gather_nd/outside", lambda tf, x, i: tf.gather_nd(x, i), X, i32([[0, 4]])),
    Row("gather_nd/too_deep", lambda tf, x: tf.gather_nd(x, [[0, 0, 0]]), X),
    Row(
        "scatter_nd",
        lambda tf, i, u: tf.scatter_nd(i, u, [3, 2]),
        i32([[2], [0], [2]]),
        floats(3, 2),
        gradients=2,
    ),
    Row(
        "scatter_nd/elements",
        lambda tf, i, u, s: tf.scatter_nd(i, u, s),
        ints(4, 2, high=2),
        ints(4),
        i32([2, 2]),
    ),
    Row("scatter_nd/outside", lambda tf, i, u: tf.scatter_nd(i, u, [3]), i32([[3]]), floats(1)),
    Row(
        "scatter_nd/mismatch",
        lambda tf, i, u: tf.scatter_nd(i, u, [3, 2]),
        i32([[1]]),
        floats(1, 3),
    ),
    Row("where/coordinates", lambda tf, c: tf.where(c), bools(2, 3, 2)),
    Row("where/numbers", lambda tf, x: tf.where(x), special()),
    Row("where/nowhere", lambda tf: tf.where([False])),
    Row("where/select", lambda tf, c, x, y: tf.where(c, x, y), bools(3), X, X),
    Row("where/broadcast", lambda tf, c, x: tf.where_v2(c, x, 0.0), bools(4), X, gradients=0),
    Row("where/only_x", lambda tf, c, x: tf.where(c, x), bools(3), X),
    Row("boolean_mask", lambda tf, x, m: tf.boolean_mask(x, m), CUBE, bools(2, 3), gradients=2),
    Row("boolean_mask/axis", lambda tf, x: tf.boolean_mask(x, [True, False, True], axis=1), CUBE),
    Row("boolean_mask/scalar", lambda tf, x: tf.boolean_mask(x, True), X),
    Row("unique", lambda tf, x: tf.unique(x), ints(12, low=-3, high=3)),
    Row(
        "unique/special", lambda tf, x: tf.unique(tf.tile(x, [2]), tf.int64), special(), gradients=0
    ),
    Row("unique/empty", lambda tf, x: tf.unique(x), ints(0, dtype="int64")),
    Row(
        "unique/matrix",
        lambda tf, x: tf.unique(x),
        ints(2, 2),
        reference=Raises("ValueError", "build"),
    ),
    Row("unique_with_counts", lambda tf, x: tf.unique_with_counts(tf.tile(x, [2])[1:]), WORDS),
    Row(
        "dynamic_stitch",
        lambda tf, x, y: tf.dynamic_stitch([[2, 0], 1], [x, y]),
        floats(2, 2),
        floats(2),
        gradients=2,
    ),
    Row(
        "dynamic_stitch/repeated",
        lambda tf, i, x, y: tf.dynamic_stitch([i, [0]], [x, y]),
        i32([[1, 0]]),
        floats(1, 2),
        floats(1),
    ),
    Row(
        "dynamic_stitch/negative",
        lambda tf, i, x: tf.dynamic_stitch([i], [x]),
        i32([-1, 0]),
        floats(2),
    ),
    Row("dynamic_stitch/mismatch", lambda tf, x: tf.dynamic_stitch([[0, 1]], [x]), X),
    Row(
        "dynamic_partition",
        lambda tf, x, p: tf.dynamic_partition(x, p, 3),
        X,
        i32([2, 0, 2]),
        gradients=2,
    ),
    Row(
        "dynamic_partition/matrix",
        lambda tf, x, p: tf.dynamic_partition(x, p, 2),
        CUBE,
        ints(2, 3, high=2),
    ),
    Row(
        "dynamic_partition/outside",
        lambda tf, x, p: tf.dynamic_partition(x, p, 2),
        X,
        i32([0, 2, 1]),
    ),
]
