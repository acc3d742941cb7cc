"""`tf.losses` and `contrib.losses`."""

import importlib

from op_table.row import Row, floats, ints
from op_table.shorthand import f32

X, UNIT = floats(2, 3), floats(2, 3, low=0.1, high=0.9)
REDUCTIONS = ["NONE", "SUM", "MEAN", "SUM_OVER_BATCH_SIZE", "SUM_BY_NONZERO_WEIGHTS"]
SHARED = {
    "absolute_difference": {},
    "mean_squared_error": {},
    "cosine_distance": {"dim": 1},
    "hinge_loss": {},
    "log_loss": {"epsilon": 0.01},
    "mean_pairwise_squared_error": {},
    "sigmoid_cross_entropy": {"label_smoothing": 0.2},
    "softmax_cross_entropy": {"label_smoothing": 0.2},
}


def new(name, **options):
    return lambda tf, *inputs: getattr(tf.losses, name)(*inputs, **options)


def old(name, **options):
    def function(tf, *inputs):
        root = importlib.import_module(tf.__name__.split(".")[0])
        return getattr(root.contrib.losses, name)(*inputs, **options)

    return function


def reduced(reduction):
    return lambda tf, x, weights: tf.losses.compute_weighted_loss(
        x, weights, reduction=getattr(tf.losses.Reduction, reduction)
    )


def collected(tf, x, y):
    nothing = tf.losses.get_regularization_loss()
    tf.losses.mean_squared_error(x, y, scope="fit")
    tf.losses.absolute_difference(x, y, loss_collection=None)
    tf.losses.hinge_loss(x, y, loss_collection="other")
    tf.losses.add_loss(tf.reduce_max(x))
    tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, tf.reduce_sum(y))
    return [
        nothing,
        tf.losses.get_losses("fit"),
        tf.losses.get_losses(loss_collection="other"),
        tf.losses.get_regularization_loss(),
        tf.losses.get_total_loss(),
        tf.losses.get_total_loss(False),
    ]


WEIGH, SPARSE = "compute_weighted_loss", "sparse_softmax_cross_entropy"
ROWS = [
    *(Row(name, new(name, **options), UNIT, UNIT) for name, options in SHARED.items()),
    *(Row(f"contrib/{name}", old(name, **options), UNIT, UNIT) for name, options in SHARED.items()),
    *(Row(f"reduction/{name}", reduced(name), X, f32([0], [3])) for name in REDUCTIONS),
    Row("reduction/unknown", new(WEIGH, reduction="mean"), X),
    Row("huber_loss", new("huber_loss", delta=0.7), X, X),
    Row("integer_labels", new("mean_squared_error"), ints(2, 3), floats(2, 3, dtype="float64")),
    Row("mismatch", new("mean_squared_error"), X, floats(2, 2)),
    Row("pairwise/weights", new("mean_pairwise_squared_error"), X, X, f32([0], [3])),
    Row("weights/scalar", new(WEIGH), floats(2, 3, dtype="float32"), floats()),
    Row("weights/full", new(WEIGH), X, f32([0, 1, 2], [3, 0, 0])),
    Row("weights/zero", new(WEIGH), X, f32([0], [0])),
    Row("weights/lower_rank", new(WEIGH), X, floats(3)),
    Row("weights/larger", new(WEIGH), floats(2, 1), X),
    Row("empty", new(WEIGH), floats(0, 3)),
    Row("sparse", new(SPARSE), ints(2, high=3), X),
    Row("sparse/columns", new(SPARSE), ints(2, 1, high=3), X, floats(2, 1)),
    Row("collections", collected, X, X),
    Row("contrib/sparse", old(SPARSE), X, ints(2, 1, high=3), floats(2, 1)),
    Row("contrib/weights", old(WEIGH), X, f32(0, 3)),
    Row("contrib/pairwise/weights", old("mean_pairwise_squared_error"), X, X, f32(2, 3)),
]
