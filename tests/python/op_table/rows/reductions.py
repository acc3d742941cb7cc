"""Reductions, scans, segments, ranges and clipping."""

import numpy as np

from op_table.row import Raises, Row, bools, floats, ints
from op_table.shorthand import calling, every, f32, i32

SIMPLE = ["reduce_sum", "reduce_mean", "reduce_prod", "reduce_min", "reduce_max"]
SORTED = ["segment_sum", "segment_mean", "segment_min", "segment_max"]
UNSORTED = [f"unsorted_segment_{how}" for how in ("sum", "min", "max", "mean", "sqrt_n")]
AXES = {
    "all": {},
    "last": {"axis": -1},
    "outer": {"axis": [2, 0]},
    "kept": {"axis": 1, "keepdims": True},
}


def as_slices(tf, values):
    return tf.IndexedSlices(values, tf.constant([3, 0]), tf.constant([4, 3]))


def zero_gradient(tf, x):
    return tf.squeeze(tf.reduce_sum(x, keepdims=True)) * 0


def prod_of_segments(tf, x):
    """Segments 0, 0, 2, 2, 2. TensorFlow has no gradient for SegmentProd."""
    products = tf.stack([x[0] * x[1], tf.ones_like(x[0]), x[2] * x[3] * x[4]])
    return tf.placeholder_with_default(products, None)


ROWS = [
    *(
        Row(f"{name}/{which}", calling(name, **axes), floats(2, 3, 2), gradients=2)
        for name in SIMPLE
        for which, axes in AXES.items()
    ),
    *(
        Row(name, calling(name, 1), floats(2, 3, 2), gradients=2)
        for name in ["reduce_logsumexp", "reduce_std", "reduce_variance"]
    ),
    Row("reduce/no axes", every(SIMPLE, []), floats(2, 3)),
    Row("reduce/scalar", every(SIMPLE), floats()),
    Row("reduce/axis of size one", every(SIMPLE, 1), floats(3, 1)),
    Row("reduce/fed axes", every(SIMPLE), floats(2, 3, 2), i32(-1, 0)),
    Row("reduce/fed axes kept", every(SIMPLE, keepdims=True), floats(2, 3), i32(1)),
    Row("reduce/int64 axes", every(SIMPLE), ints(2, 3), np.array([1], "int64")),
    Row("reduce/repeated axis", every(SIMPLE, [1, -1]), floats(2, 3), gradients=0),
    Row("reduce/empty axis", every(SIMPLE, 0), floats(0, 3)),
    Row("reduce/empty result", every(SIMPLE, 1), floats(0, 3)),
    Row("reduce/integers", every(SIMPLE, 1), ints(3, 4, low=-9)),
    Row("reduce/no integers", every(["reduce_sum", "reduce_min", "reduce_max"]), ints(0)),
    Row("reduce/float64", every(SIMPLE, 0), floats(37, 2, dtype="float64")),
    Row("reduce/float16", every(SIMPLE, 0), floats(3, 2, dtype="float16"), gradients=0),
    Row(
        "reduce/infinities",
        every(SIMPLE, 1),
        f32([1, np.inf], [-np.inf, np.inf], [0, -np.inf]),
        gradients=0,
    ),
    Row("reduce/old keywords", every(SIMPLE, reduction_indices=[1], keep_dims=True), floats(2, 3)),
    Row("reduce/both keywords", calling("reduce_sum", 0, reduction_indices=0), floats(2)),
    Row("reduce/axis out of range", calling("reduce_sum", 2), floats(2, 3)),
    Row(
        "reduce/lists", lambda tf, x: [tf.reduce_sum([x, x]), tf.reduce_mean([1.0, 2.0])], floats(2)
    ),
    Row("reduce/strings", calling("reduce_sum"), np.array([b"a"], object)),
    Row("reduce_prod/zeros", calling("reduce_prod", 1), f32([0, 2, 3], [0, 0, 3], [1, 2, 3])),
    Row("reduce_max/ties", every(["reduce_max", "reduce_min"], 1), f32([3, 3, 1], [2, 2, 2])),
    Row(
        "reduce_logsumexp/extreme",
        calling("reduce_logsumexp", 1, keepdims=True),
        f32([1000, 1000], [-np.inf, -np.inf], [np.inf, 0]),
        gradients=0,
    ),
    Row(
        "reduce_euclidean_norm",
        calling("reduce_euclidean_norm", 1),
        floats(2, 3),
        gradients=2,
        reference=calling("norm", axis=1),
    ),
    Row("reduce_all", every(["reduce_all", "reduce_any"], 1), bools(9, 2)),
    Row("reduce_all/empty", every(["reduce_all", "reduce_any"]), bools(0)),
    Row("count_nonzero", calling("count_nonzero", 1), f32([0, -0.0, 1], [np.nan, 2, 0])),
    Row(
        "count_nonzero/strings",
        calling("count_nonzero", dtype="int32"),
        np.array([b"a", b""], object),
    ),
    *(
        Row(f"norm/{order}", calling("norm", order, 1), floats(2, 3), gradients=2)
        for order in ["euclidean", 1, 2, 3, np.inf]
    ),
    *(
        Row(f"norm/matrix {order}", calling("norm", order, (0, -1), True), floats(2, 2, 3))
        for order in ["fro", 1, np.inf]
    ),
    Row("norm/all elements", calling("norm"), floats(2, 3)),
    Row("norm/origin", calling("norm"), f32(0, 0), reference=zero_gradient),
    Row("norm/origin of order 3", calling("norm", 3), f32(0, 0), reference=zero_gradient),
    Row("norm/bad order", calling("norm", "fro"), floats(2)),
    Row("norm/bad axis", calling("norm", axis=(1, 1)), floats(2, 2)),
    Row("argmax", every(["argmax", "argmin"]), floats(5, 3)),
    Row(
        "argmax/options",
        every(["argmax", "argmin"], dimension=-1, output_type="int32"),
        ints(2, 9, high=3),
    ),
    Row("argmax/fed axis", every(["arg_max", "arg_min"]), floats(2, 3, 4), np.int32(1)),
    Row("argmax/empty axis", calling("argmax", 0), floats(0, 2)),
    Row("argmax/empty result", calling("argmax", 1), floats(0, 2)),
    Row("argmax/axis out of range", calling("argmax", 2), floats(2, 2)),
    Row("argmax/axis out of a vector's range", calling("argmax", 1), floats(2)),
    *(
        Row(
            f"scan/exclusive={exclusive} reverse={reverse}",
            every(["cumsum", "cumprod"], 1, exclusive, reverse),
            floats(2, 4, low=0.5),
            gradients=2,
        )
        for exclusive in (False, True)
        for reverse in (False, True)
    ),
    Row("scan/integers", every(["cumsum", "cumprod"], -2), ints(3, 2, low=-3)),
    Row("scan/empty", every(["cumsum", "cumprod"]), floats(0, 2)),
    Row("scan/axis out of range", calling("cumsum", 2), floats(2, 2)),
    *(Row(name, calling(name), floats(5, 2), i32(0, 0, 1, 1, 2), gradients=2) for name in SORTED),
    Row("segment/gaps", every(SORTED), floats(5, 2), i32(1, 1, 3, 3, 4)),
    *(Row(name, calling(name, 4), floats(5, 2), i32(3, 0, -1, 3, 0)) for name in UNSORTED),
    Row(
        "segment_prod",
        calling("segment_prod", [0, 0, 2, 2, 2]),
        f32([1, 0], [2, 3], [0, 2], [0, 3], [5, 4]),
        gradients=2,
        reference=prod_of_segments,
    ),
    Row(
        "unsorted_segment_prod",
        calling("unsorted_segment_prod", [0, 0, 2, 2, 2], 3),
        f32(0, 2, 3, 4, 5),
        gradients=2,
        reference=prod_of_segments,
    ),
    Row(
        "segment/integers",
        every([*SORTED, "segment_prod"]),
        ints(4, low=-9),
        np.array([0, 0, 2, 2], "int64"),
    ),
    Row("segment/ties", calling("segment_max", [0, 0, 0]), f32(2, 2, 1)),
    Row("segment/empty", calling("segment_sum"), floats(0, 2), ints(0)),
    Row("segment/unsorted ids", calling("segment_sum"), floats(2), i32(1, 0)),
    Row("segment/negative id", calling("segment_sum"), floats(2), i32(-1, 0)),
    Row(
        "segment/too few ids",
        calling("segment_sum"),
        floats(3),
        i32(0, 1),
        reference=Raises("ValueError", "build"),
    ),
    Row(
        "unsorted_segment/integers",
        every(UNSORTED[:3], 3),
        ints(4, low=-9, dtype="int64"),
        i32(2, 0, 2, 0),
    ),
    Row(
        "unsorted_segment/matrix of ids",
        calling("unsorted_segment_sum", 3),
        floats(2, 2, 2),
        ints(2, 2, high=3),
        gradients=2,
    ),
    Row("unsorted_segment/scalar id", calling("unsorted_segment_sum", 2), floats(3), np.int32(1)),
    Row("unsorted_segment/empty", calling("unsorted_segment_sum", 2), floats(0, 2), ints(0)),
    Row(
        "unsorted_segment/id out of range", calling("unsorted_segment_sum", 2), floats(2), i32(0, 2)
    ),
    Row("unsorted_segment/too few ids", calling("unsorted_segment_sum", 2), floats(3), i32(0, 1)),
    Row("unsorted_segment/negative count", calling("unsorted_segment_sum", -1), floats(1), i32(0)),
    Row(
        "bincount",
        lambda tf, x: [tf.bincount(x), tf.bincount(x, minlength=9), tf.bincount(x, maxlength=2)],
        ints(9, high=5),
    ),
    Row("bincount/weights", calling("bincount"), ints(6, high=3), floats(6)),
    Row("unsorted_segment/no segments", calling("unsorted_segment_sum", 0), floats(0, 2), ints(0)),
    Row("bincount/empty", calling("bincount"), ints(0)),
    Row("bincount/negative", calling("bincount"), i32(-1, 2)),
    Row(
        "range",
        lambda tf: [
            tf.range(3),
            tf.range(9, 0, -4),
            tf.range(1, 2.5, 0.5),
            tf.range(0),
            tf.range(2, dtype=tf.int64),
        ],
    ),
    Row("range/fed", calling("range"), np.float32(0), np.float32(1), np.float32(0.1)),
    Row(
        "range/beyond int32", calling("range"), np.int64(-(2**61)), np.int64(2**61), np.int64(2**60)
    ),
    Row("range/wrong direction", lambda tf: tf.range(3, 1)),
    Row("range/zero step", calling("range", 5, 0), np.int32(1)),
    Row("linspace", lambda tf, x: [tf.linspace(x, 0.7, 7), tf.lin_space(x, 2.0, 1)], floats()),
    Row("linspace/no points", lambda tf: tf.linspace(0.0, 1.0, 0)),
    Row(
        "clip_by_value",
        calling("clip_by_value"),
        floats(3, 3),
        floats(3, high=0),
        floats(low=0),
        gradients=2,
    ),
    Row("clip_by_value/on the bounds", calling("clip_by_value", 1, 2), f32(0, 1, 2, 3)),
    Row(
        "clip_by_value/slices",
        lambda tf, x: tf.clip_by_value(as_slices(tf, x), -1, 1),
        floats(2, 3),
    ),
    Row("clip_by_value/larger bound", lambda tf: tf.clip_by_value([1.0], [[0.0], [0.0]], 1)),
    Row("clip_by_norm", calling("clip_by_norm", 1.5), floats(2, 3), gradients=2),
    Row("clip_by_norm/rows", calling("clip_by_norm", 1, [1]), f32([0, 0], [0.1, 0.2], [3, 4])),
    Row("clip_by_norm/slices", lambda tf, x: tf.clip_by_norm(as_slices(tf, x), 1), floats(2, 3)),
    Row("clip_by_average_norm", calling("clip_by_average_norm", 0.1), floats(2, 3)),
    Row(
        "global_norm",
        lambda tf, x, y: tf.global_norm([x, None, as_slices(tf, y)]),
        floats(2),
        floats(2, 3),
    ),
    Row("global_norm/not a list", calling("global_norm"), floats(2)),
    Row(
        "clip_by_global_norm",
        lambda tf, x, y: tf.clip_by_global_norm((x, None, as_slices(tf, y)), 1),
        floats(2),
        floats(2, 3),
    ),
    Row(
        "clip_by_global_norm/given norm",
        lambda tf, x, n: tf.clip_by_global_norm([x], 5.0, n, "c"),
        floats(2),
        floats(low=6, high=9),
    ),
    Row(
        "clip_by_global_norm/zeros",
        lambda tf, x: tf.clip_by_global_norm([x], 1.0),
        f32(0, 0),
        gradients=0,
    ),
    Row(
        "clip_by_global_norm/infinite",
        lambda tf, x: tf.clip_by_global_norm([x], 1.0),
        f32(np.inf, 1),
        gradients=0,
    ),
]
