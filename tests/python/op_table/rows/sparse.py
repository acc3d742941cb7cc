"""Sparse tensors, sets and edit distances."""

import numpy as np

from op_table.row import Raises, Row, floats, special
from op_table.shorthand import f32, i32

A = [[0, 0], [0, 2], [2, 1], [2, 3], [3, 0]]
B = [[0, 2], [1, 1], [2, 3]]
CUBE = [[0, 0, 1], [0, 2, 0], [1, 0, 0], [1, 0, 1]]
SHUFFLED = [A[i] for i in (3, 0, 4, 2, 1)]


def sparse(indices, values=None, shape=(5, 4)):
    """The three inputs of a sparse tensor."""
    matrix = np.array(indices, "int64").reshape(len(indices), len(shape))
    return matrix, floats(len(indices)) if values is None else values, np.array(shape, "int64")


def on_sparse(function, count):
    """`function` takes `count` sparse tensors and then dense ones, and may return sparse ones."""

    def parts(tf, result):
        if isinstance(result, (list, tuple)):
            return [parts(tf, item) for item in result]
        if isinstance(result, tf.SparseTensor):
            return [result.indices, result.values, result.dense_shape]
        return result

    def build(tf, *inputs):
        operands = [tf.SparseTensor(*inputs[3 * i : 3 * i + 3]) for i in range(count)]
        return parts(tf, function(tf, *operands, *inputs[3 * count :]))

    return build


def one(name, function, x, *dense, **options):
    return Row(name, on_sparse(function, 1), *x, *dense, **options)


def two(name, function, x, y, **options):
    return Row(name, on_sparse(function, 2), *x, *y, **options)


def values_only(name, function, *inputs, count=1):
    """For a function whose checks are made by other nodes than TensorFlow's."""
    build = on_sparse(function, count)
    return Row(name, build, *inputs, reference=build, gradients=0)


def named(function, *rest, **options):
    return lambda tf, *inputs: getattr(tf.sparse, function)(*inputs, *rest, **options)


def sized(function):
    """`function` of a sparse tensor whose dense shape is a constant."""
    return lambda tf, x: function(tf, tf.SparseTensor(x.indices, x.values, [5, 4]))


def reversed_axes(tf, x):
    """TensorFlow loses the rank here, and flowstone does not."""
    y = tf.sparse.transpose(x)
    y.indices.set_shape([None, 2])
    y.dense_shape.set_shape([2])
    return y


def set_operations(tf, a, b):
    return [
        tf.sets.union(a, b),
        tf.sets.intersection(a, b),
        tf.sets.difference(a, b),
        tf.sets.difference(a, b, aminusb=False),
    ]


def lookup(combiner, weighted, function="embedding_lookup_sparse", **options):
    return lambda tf, ids, weights, table: getattr(tf.nn, function)(
        table, ids, ids_with(tf, ids, weights) if weighted else None, combiner=combiner, **options
    )


def ids_with(tf, ids, values):
    return tf.SparseTensor(ids.indices, values, ids.dense_shape)


X, Y, EMPTY, SOLID = sparse(A), sparse(B), sparse([]), sparse(CUBE, shape=(2, 3, 2))
OUTSIDE = sparse([[0, 0], [1, 4]])
IDS, OTHER_IDS = sparse(A, i32(3, 1, 1, 1, 0)), sparse(B, i32(1, 2, 4))
WORDS = sparse(B, np.array([b"b", b"", b"a"], object))
REFUSED = Raises("InvalidArgumentError", "run")

ROWS = [
    one("to_dense/matrix", named("to_dense"), X),
    one("to_dense/default", named("to_dense"), SOLID, floats()),
    one("to_dense/empty", named("to_dense"), EMPTY),
    one("to_dense/strings", named("to_dense", "-"), WORDS),
    one("to_dense/unordered", named("to_dense"), sparse(SHUFFLED)),
    one("to_dense/unchecked", named("to_dense", validate_indices=False), sparse(SHUFFLED)),
    one("to_dense/outside", named("to_dense"), OUTSIDE),
    Row("to_dense/vector", lambda tf, i: tf.sparse_to_dense(i, [6], 1.0, -1.0), i32(1, 4)),
    one("to_indicator", named("to_indicator", 5), IDS),
    two("merge", named("merge", 5), sparse(A, i32(3, 1, 2, 1, 0)), X),
    one("reorder", named("reorder"), sparse(SHUFFLED)),
    one("reorder/sized", sized(named("reorder")), sparse(SHUFFLED)),
    one("reshape", named("reshape", [2, -1, 5]), X),
    one("reshape/sized", sized(named("reshape", [-1, 10])), X),
    one("reshape/mismatch", named("reshape", [3, -1]), X),
    one("reset_shape/tight", named("reset_shape"), Y),
    one("reset_shape/sized", sized(named("reset_shape", [6, 4])), X),
    values_only("reset_shape/larger", named("reset_shape", [6, 4]), *X),
    values_only("reset_shape/smaller", named("reset_shape", [6, 3]), *X),
    one("retain", named("retain"), Y, np.array([True, False, True])),
    one("transpose", reversed_axes, X),
    one("transpose/perm", named("transpose", [2, 0, 1]), SOLID),
    one("transpose/sized", sized(named("transpose", [1, 0])), X),
    one("slice", named("slice", [1, 1], [9, 2]), X),
    one("slice/beyond", named("slice", [5, 0], [2, 2]), X, gradients=0),
    one("split", lambda tf, x: tf.sparse_split(sp_input=x, num_split=3, axis=1), X, gradients=0),
    two("concat/rows", lambda tf, *xs: tf.sparse_concat(0, [*xs]), X, EMPTY, gradients=0),
    two("concat/columns", lambda tf, *xs: tf.sparse_concat(-1, [*xs]), X, Y, gradients=0),
    two(
        "concat/expanded",
        lambda tf, *xs: tf.sparse_concat(1, [*xs], expand_nonconcat_dim=True),
        X,
        sparse(B, shape=(3, 6)),
        gradients=0,
    ),
    two(
        "concat/expanded_last",
        lambda tf, *xs: tf.sparse_concat(-1, [*xs], expand_nonconcat_dim=True),
        X,
        sparse(B, shape=(3, 6)),
        gradients=0,
    ),
    one("fill_empty_rows", named("fill_empty_rows"), X, floats()),
    one("fill_empty_rows/empty", named("fill_empty_rows", 2), EMPTY, gradients=0),
    one("expand_dims", sized(named("expand_dims", -2)), X),
    Row("eye", on_sparse(named("eye"), 0), np.int32(3), np.int32(2)),
    one("queries", lambda tf, x: [tf.shape(x), tf.size(x), tf.rank(x)], X),
    one("unary", lambda tf, x: [tf.abs(x), tf.square(x), tf.negative(x), tf.tanh(x)], X),
    one("cast", lambda tf, x: tf.cast(x, tf.float64), X),
    two("add", named("add"), X, Y),
    two("add/empty", named("add"), EMPTY, Y),
    two(
        "add/threshold", named("add", 1.5), sparse(A, f32(1, 1, 1, 1, 2)), sparse(B, f32(-1, 0, 1))
    ),
    two("add/mismatch", named("add"), X, sparse(B, shape=(5, 5))),
    one("add/dense", named("add"), X, floats(5, 4)),
    one("add/outside", named("add"), OUTSIDE, floats(5, 4)),
    two("maximum", named("maximum"), X, Y, gradients=0),
    two("minimum", named("minimum"), X, Y, gradients=0),
    one("mul/column", lambda tf, x, y: x * y, X, floats(5, 1)),
    one("mul/row", lambda tf, x, y: y * x, X, floats(4)),
    one("mul/special", lambda tf, x: x * 2, sparse(range(11), special(), [11]), gradients=0),
    one("mul/outside", lambda tf, x, y: x * y, OUTSIDE, floats(5, 4)),
    one("div", lambda tf, x, y: x / y, X, floats(5, 4, low=1)),
    one("div/integers", lambda tf, x: x / 2, IDS),
    one("softmax", named("softmax"), X),
    one("softmax/solid", named("softmax"), SOLID),
    one("reduce_sum/all", named("reduce_sum"), X),
    one("reduce_sum/kept", named("reduce_sum", [0, -1], keepdims=True), SOLID),
    one("reduce_sum/sized", sized(named("reduce_sum", 1)), X),
    one("reduce_sum/bad_axis", named("reduce_sum", 2), X),
    one("reduce_sum/sparse", named("reduce_sum_sparse", 0), X, gradients=0),
    one("reduce_max", named("reduce_max", 1), sparse(A, floats(5, high=0)), gradients=0),
    one("reduce_max/sparse", named("reduce_max_sparse", 1, keepdims=True), X, gradients=0),
    one("matmul", named("matmul"), X, floats(4, 7), gradients=2),
    one("matmul/adjoint_a", named("matmul", adjoint_a=True), sparse(SHUFFLED), floats(5, 2)),
    one("matmul/adjoint_b", named("matmul", adjoint_b=True), X, floats(3, 4)),
    one("matmul/integers", named("matmul"), IDS, np.arange(8, dtype="int32").reshape(4, 2)),
    one("matmul/empty", named("matmul"), EMPTY, floats(4, 2)),
    one("matmul/mismatch", named("matmul"), X, floats(3, 2)),
    one("matmul/outside", named("matmul"), OUTSIDE, floats(4, 2)),
    one("reorder/outside", named("reorder"), OUTSIDE, reference=REFUSED),
    two("sets/sparse", set_operations, IDS, OTHER_IDS),
    two("sets/strings", set_operations, WORDS, sparse(A[:2], np.array([b"b", b"a"], object))),
    one("sets/mixed", set_operations, IDS, np.arange(10, dtype="int32").reshape(5, 2) % 4),
    Row(
        "sets/dense", on_sparse(set_operations, 0), i32([[3, 1, 3]], [[0, 2, 5]]), i32([[1]], [[4]])
    ),
    one("sets/size", lambda tf, x: tf.sets.size(x), IDS),
    two("edit_distance", lambda tf, a, b: tf.edit_distance(a, b), IDS, OTHER_IDS),
    Row(
        "edit_distance/longer_than_shape",
        lambda tf, a, b: tf.edit_distance(
            *(tf.SparseTensor([[0, 0], [0, 1], [0, 2]], x, [1, 1]) for x in (a, b))
        ),
        i32(1, 2, 3),
        i32(1, 3, 3),
    ),
    two("edit_distance/plain", lambda tf, a, b: tf.edit_distance(a, b, False), OTHER_IDS, IDS),
    values_only(
        "confusion_matrix",
        lambda tf, *x: tf.confusion_matrix(*x),
        i32(1, 2, 1),
        i32(0, 2, 0),
        count=0,
    ),
    values_only(
        "confusion_matrix/weighted",
        lambda tf, a, b, w: tf.confusion_matrix(a, b, 4, tf.float32, weights=w),
        i32(1, 2, 1),
        i32(0, 2, 0),
        floats(3),
        count=0,
    ),
    values_only(
        "confusion_matrix/outside", lambda tf, a: tf.confusion_matrix(a, a, 2), i32(1, 2), count=0
    ),
    Row(
        "mask",
        lambda tf, x, i: tf.sparse_mask(tf.IndexedSlices(x, i), [4]).values,
        floats(3, 2),
        i32(7, 4, 1),
    ),
]

for how in ("sum", "mean", "sqrt_n"):
    segment = f"segment_{how}"
    ROWS += [
        Row(segment, named(segment), floats(4, 3), i32(3, 0, 3, 1), i32(0, 0, 2, 2)),
        Row(f"{segment}/counted", named(segment, num_segments=4), floats(4), i32(3, 0), i32(1, 1)),
        Row(f"{segment}/outside", named(segment), floats(4, 3), i32(4), i32(0)),
        Row(f"{segment}/unsorted", named(segment), floats(4, 3), i32(0, 1, 2), i32(1, 0, 1)),
    ]

for how in ("sum", "mean", "sqrtn"):
    for weighted in (False, True):
        suffix = f"{how}/{'weighted' if weighted else 'plain'}"
        full = sparse([[0, 0], [0, 2], [1, 1], [2, 0], [2, 3]], i32(3, 1, 1, 1, 0))
        safe = lookup(how, weighted, "safe_embedding_lookup_sparse", default_id={"sum": 1}.get(how))
        ROWS += [
            one(f"lookup/{suffix}", lookup(how, weighted), full, floats(5, low=1), floats(4, 2)),
            one(
                f"safe_lookup/{suffix}",
                safe,
                sparse(A, i32(3, 1, -1, 1, 0)),
                f32(1, 2, 1, 3, -1),
                floats(4, 2),
            ),
        ]
