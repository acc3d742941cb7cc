import numpy as np

from op_table.row import Row, floats, ints, special


def loss(function, **options):
    return lambda tf, y, x: getattr(tf.nn, function)(labels=y, logits=x, **options)


def distributions(*shape, dtype="float32"):
    return lambda generator: generator.dirichlet(np.ones(shape[-1]), shape[:-1]).astype(dtype)


def in_top(k):
    return lambda tf, scores, targets: tf.nn.in_top_k(scores, targets, k)


def sparse_by_formula(tf, labels, logits):
    return -tf.reduce_sum(tf.one_hot(labels, 5) * tf.nn.log_softmax(logits), -1)


V1 = loss("softmax_cross_entropy_with_logits")
V2 = loss("softmax_cross_entropy_with_logits_v2")
SPARSE = loss("sparse_softmax_cross_entropy_with_logits")
SIGMOID = loss("sigmoid_cross_entropy_with_logits")
WEIGHTED = loss("weighted_cross_entropy_with_logits", pos_weight=2.5)
EXTREME = np.float32([[900, -900, 0], [-np.inf, 0, 1], [np.nan, 0, 1]])

ROWS = [
    Row("softmax_xent/matrix", V1, distributions(3, 11), floats(3, 11), gradients=2),
    Row("softmax_xent/vector", V1, distributions(4), floats(4)),
    Row("softmax_xent/integer_labels", V1, np.eye(3, dtype="int32"), floats(3, 3)),
    Row("softmax_xent/unnormalized", V1, floats(2, 3), floats(2, 3)),
    Row("softmax_xent/extreme", V1, np.float32([[0, 1, 0]] * 3), EXTREME),
    Row(
        "softmax_xent/dim",
        loss("softmax_cross_entropy_with_logits", dim=0, name="n"),
        floats(2, 3),
        floats(2, 3),
    ),
    Row(
        "softmax_xent/positional",
        lambda tf, x: tf.nn.softmax_cross_entropy_with_logits(x, x),
        floats(2, 3),
    ),
    Row("softmax_xent_v2/rank3", V2, distributions(2, 3, 4), floats(2, 3, 4)),
    Row(
        "softmax_xent_v2/float64",
        V2,
        distributions(2, 3, dtype="float64"),
        floats(2, 3, dtype="float64"),
    ),
    Row(
        "softmax_xent_v2/float16",
        V2,
        distributions(2, 3, dtype="float16"),
        floats(2, 3, dtype="float16"),
    ),
    Row(
        "softmax_xent_v2/axis",
        loss("softmax_cross_entropy_with_logits_v2", axis=1),
        floats(2, 3, 4),
        floats(2, 3, 4),
    ),
    Row("softmax_xent_v2/one_label_row", V2, distributions(1, 4), floats(3, 4), gradients=0),
    Row("softmax_xent_v2/empty", V2, floats(0, 3), floats(0, 3)),
    Row("softmax_xent_v2/mismatch", V2, floats(2, 3), floats(2, 4)),
    Row("sparse_xent/matrix", SPARSE, ints(7, high=5), floats(7, 5)),
    # TensorFlow refuses this second derivative.
    Row(
        "sparse_xent/twice",
        SPARSE,
        ints(3, high=5),
        floats(3, 5),
        gradients=2,
        reference=sparse_by_formula,
    ),
    Row("sparse_xent/rank3", SPARSE, ints(2, 3, high=4, dtype="int64"), floats(2, 3, 4)),
    Row("sparse_xent/vector", SPARSE, ints(high=4), floats(4, dtype="float64")),
    Row("sparse_xent/float16", SPARSE, ints(2, high=4), floats(2, 4, dtype="float16")),
    Row(
        "sparse_xent/named",
        loss("sparse_softmax_cross_entropy_with_logits", name="n"),
        ints(2, high=4),
        floats(2, 4),
    ),
    Row("sparse_xent/extreme", SPARSE, np.int32([1, 1, 1]), EXTREME),
    Row("sparse_xent/unlikely", SPARSE, ints(9, high=5), floats(9, 5, low=-90, high=90)),
    Row("sparse_xent/empty", SPARSE, ints(0), floats(0, 3)),
    Row("sparse_xent/no_classes", SPARSE, ints(2), floats(2, 0)),
    Row("sparse_xent/label_too_large", SPARSE, np.int32([0, 3]), floats(2, 3)),
    Row("sparse_xent/negative_label", SPARSE, np.int64([-1, 0]), floats(2, 3)),
    Row("sparse_xent/one_hot_labels", SPARSE, ints(2, 3, high=2), floats(2, 3)),
    Row("sparse_xent/batch_mismatch", SPARSE, ints(3, high=2), floats(2, 3)),
    Row("sparse_xent/rows_mismatch", SPARSE, ints(3, 2, high=2), floats(2, 3, 4)),
    Row("sparse_xent/float_labels", SPARSE, floats(2), floats(2, 3)),
    Row("sigmoid_xent/odd", SIGMOID, floats(3, 5, low=0, high=1), floats(3, 5), gradients=2),
    Row("sigmoid_xent/special", SIGMOID, floats(11, low=0, high=1), special(), gradients=0),
    Row("sigmoid_xent/zero", SIGMOID, np.float32([0, 1]), np.float32([0, 0])),
    Row("sigmoid_xent/mismatch", SIGMOID, floats(3, 1), floats(3)),
    Row("weighted_xent/odd", WEIGHTED, floats(3, 5, low=0, high=1), floats(3, 5)),
    Row(
        "weighted_xent/targets",
        lambda tf, y, x, w: tf.nn.weighted_cross_entropy_with_logits(
            targets=y, logits=x, pos_weight=w
        ),
        floats(2, 3),
        floats(2, 3),
        floats(3),
    ),
    Row("l2_loss/odd", lambda tf, x: tf.nn.l2_loss(x), floats(3, 7), gradients=2),
    Row("l2_loss/scalar", lambda tf, x: tf.nn.l2_loss(x), floats(dtype="float64")),
    Row("l2_loss/empty", lambda tf, x: tf.nn.l2_loss(x), floats(0, 2)),
    Row("l2_loss/special", lambda tf, x: tf.nn.l2_loss(x), special()),
    Row("in_top_k/odd", in_top(2), floats(9, 5), ints(9, high=5)),
    Row("in_top_k/ties", in_top(1), np.ones((3, 3), "float32"), np.int64([0, 1, 2])),
    Row("in_top_k/none", in_top(0), floats(3, 3), ints(3, high=3)),
    Row("in_top_k/all", in_top(9), floats(3, 3), ints(3, high=3)),
    Row(
        "in_top_k/not_finite",
        in_top(3),
        np.float32([[np.nan, 0], [0, np.nan], [np.inf, 0], [0, -np.inf], [0, np.inf]]),
        np.zeros(5, "int32"),
    ),
    Row("in_top_k/empty", in_top(1), floats(0, 3), ints(0)),
    Row("in_top_k/outside", in_top(3), floats(3, 3), np.int32([0, 3, -1])),
    Row("in_top_k/no_classes", in_top(1), floats(2, 0), ints(2)),
    Row("in_top_k/mismatch", in_top(1), floats(2, 3), ints(3, high=3)),
    Row(
        "in_top_k/v1",
        lambda tf, x, y: tf.raw_ops.InTopK(predictions=x, targets=y, k=2),
        floats(9, 4),
        ints(9, high=4),
    ),
]
