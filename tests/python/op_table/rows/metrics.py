"""`tf.metrics` and `contrib.metrics`: what one update gives, and the variables' names."""

import importlib

import numpy as np

from op_table.row import Row, bools, floats, ints
from op_table.shorthand import f32

UNIT, TRUTH = floats(6, 3, low=0, high=1), bools(6, 3)
WEIGHTS, CLASSES = floats(6, 1, low=0), ints(6, high=3)
SETS, SCORES = ints(6, 2, low=-1, high=5, dtype="int64"), floats(6, 5)
COUNTS = ["true_positives", "false_negatives", "true_negatives", "false_positives"]
METHODS = ["trapezoidal", "careful_interpolation", "minoring", "majoring"]


def row(label, *inputs, same_nodes=False, prepare=None, **options):
    """The inputs go by position, but for a last one that `weighted` makes the weights."""
    name, weighted = label.split("/")[0], "weighted" in label

    def function(tf, *inputs):
        root = importlib.import_module(tf.__name__.split(".")[0])
        metric = getattr(root.contrib.metrics if "contrib" in label else tf.metrics, name)
        inputs = list(prepare(tf, *inputs) if prepare else inputs)
        weights = inputs.pop() if weighted else None
        value, update = metric(*inputs, weights=weights, metrics_collections=["m"], **options)
        assert tf.get_collection("m") == [value]
        names = [variable.op.name for variable in tf.get_collection("metric_variables")]
        if same_nodes:
            return update, tf.constant(names)
        return tf.cast(update, tf.float32) + 0, tf.constant(names)

    return Row(label, function, *inputs, gradients=0, reference=None if same_nodes else function)


def sparse_labels(tf, scores):
    indices = [[0, 0], [0, 1], [0, 2], [1, 0], [2, 0], [2, 1]]
    return tf.SparseTensor(indices, np.array([0, 3, 4, 1, 2, 7], "int64"), [3, 3]), scores


ROWS = [
    row("mean", UNIT, same_nodes=True),
    row("mean/weighted", UNIT, WEIGHTS, same_nodes=True),
    row("mean/weighted/vector", UNIT, floats(6, low=0), same_nodes=True),
    row("mean/weighted/mismatch", UNIT, floats(2, 3)),
    row("mean/empty", floats(0)),
    row("accuracy", CLASSES, ints(6, high=3, dtype="int64"), same_nodes=True),
    row("accuracy/weighted", ints(6, 1, high=3), CLASSES, WEIGHTS, same_nodes=True),
    row("accuracy/mismatch", CLASSES, ints(5)),
    row("mean_tensor/weighted", WEIGHTS, prepare=lambda tf, w: (tf.ones([6, 3]) * 2, w)),
    row("mean_absolute_error/weighted", UNIT, UNIT, WEIGHTS),
    row("mean_squared_error", UNIT, UNIT),
    row("root_mean_squared_error", UNIT, UNIT),
    row("mean_relative_error", floats(3), floats(3), f32(0, 2, 3)),
    row("mean_cosine_distance/weighted", UNIT, UNIT, WEIGHTS, dim=1),
    row("percentage_below", UNIT, threshold=0.4),
    row("mean_iou/weighted", CLASSES, CLASSES, floats(6, low=0), num_classes=4),
    row("mean_per_class_accuracy/weighted", CLASSES, CLASSES, floats(6, low=0), num_classes=4),
    *(
        row(f"{name}/weighted", TRUTH, ints(6, 3, high=3), WEIGHTS)
        for name in [*COUNTS, "precision", "recall"]
    ),
    *(
        row(f"{name}_at_thresholds/weighted", TRUTH, UNIT, WEIGHTS, thresholds=[0.6, 0.2])
        for name in [*COUNTS, "precision", "recall"]
    ),
    *(
        row(
            f"auc/{curve}/{method}",
            TRUTH,
            UNIT,
            curve=curve,
            summation_method=method,
            num_thresholds=7,
        )
        for curve in ("ROC", "PR")
        for method in METHODS
    ),
    row("auc/weighted", TRUTH, UNIT, WEIGHTS),
    row("auc/thresholds", TRUTH, UNIT, thresholds=[0.7, 0.2]),
    row("auc/outside", ints(2, high=2), f32(0.5, 1.5)),
    row("auc/outside/unchecked", bools(2), f32(0.5, 1.5)),
    row("auc/curve", TRUTH, UNIT, curve="DET"),
    row("sensitivity_at_specificity", TRUTH, UNIT, specificity=0.6),
    row("specificity_at_sensitivity", TRUTH, UNIT, sensitivity=0.6),
    row("specificity_at_sensitivity/certain", np.array([True, False]), f32(1, 1), sensitivity=0),
    *(
        case
        for name in ("precision_at_k", "recall_at_k", "average_precision_at_k")
        for case in (
            row(
                f"{name}/weighted",
                np.abs(np.arange(-4, 8).reshape(6, 2)),
                SCORES,
                floats(6, low=0),
                k=3,
            ),
            row(f"{name}/vector", ints(6, high=5, dtype="int64"), SCORES, k=2),
            row(f"{name}/padded", np.array([[1, -1], [2, 3], [0, -1]]), floats(3, 5), k=4),
            row(f"{name}/sparse", floats(3, 5), prepare=sparse_labels, k=2),
        )
    ),
    row("precision_at_k/class", SETS, SCORES, k=3, class_id=1),
    row("recall_at_k/class", SETS, SCORES, k=3, class_id=2),
    row("recall_at_top_k", SETS, ints(6, 3, high=5)),
    row("streaming_precision/contrib", TRUTH, TRUTH),
    row("streaming_auc/contrib", UNIT, TRUTH),
    row("streaming_recall_at_k/contrib", SCORES, CLASSES, k=2),
    row("streaming_false_negative_rate/contrib", TRUTH, TRUTH),
    row("streaming_false_positive_rate_at_thresholds/contrib", UNIT, TRUTH, thresholds=[0.4]),
    row("f1_score/contrib", TRUTH, UNIT),
]
