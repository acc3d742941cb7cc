"""Sorting, searching, positions and bits."""

import numpy as np

from op_table.row import Raises, Row, floats, ints
from op_table.shorthand import by_value, calling, every, f32, i32

AT_RUN = Raises("InvalidArgumentError", "run")


def raw(name, *arguments, **attrs):
    return lambda tf, *inputs: getattr(tf.raw_ops, name)(**dict(zip(arguments, inputs)), **attrs)


def bitwise(tf, x, y):
    names = ["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"]
    return [tf.bitwise.invert(x), *(getattr(tf.bitwise, name)(x, y) for name in names)]


def ranked(function):
    def with_rank(tf, x):
        x.set_shape([None] * 3)
        return function(tf, x)

    return with_rank


ROWS = [
    Row("top_k/batch", calling("top_k", 3), floats(2, 2, 40), gradients=2),
    Row("top_k/ties", calling("top_k", 4), ints(3, 30, high=4)),
    Row("top_k/half", calling("top_k", 2), floats(5, dtype="float16"), gradients=0),
    Row("top_k/none", calling("top_k", 0), floats(2, 3), gradients=0),
    Row("top_k/no rows", calling("top_k", 2), floats(0, 3), gradients=0),
    Row("top_k/too many", calling("top_k", 4), floats(2, 3)),
    Row("top_k/fed", calling("top_k"), floats(2, 5), np.int32(2)),
    Row("sort/last", every(["sort", "argsort"]), floats(2, 7)),
    Row("sort/middle", ranked(every(["sort", "argsort"], 1, "DESCENDING")), floats(2, 4, 3)),
    by_value("sort/first", every(["sort", "argsort"], 0), ints(4, 3, low=-5)),
    Row("sort/direction", calling("sort", 0, "UP"), floats(2)),
    Row("nth_element", raw("NthElement", "input", n=1), f32([3, 1, 1, 2], [4, 3, 2, 1])),
    Row("nth_element/reverse", raw("NthElement", "input", n=0, reverse=True), floats(5)),
    Row("nth_element/outside", raw("NthElement", "input", n=5), floats(5)),
    *(
        Row(
            f"searchsorted/{side}",
            calling("searchsorted", side),
            f32([1, 2, 2], [0, 3, 5]),
            f32([2, 0, np.nan], [3, 9, 4]),
            gradients=0,
        )
        for side in ("left", "right")
    ),
    Row("bucketize", raw("Bucketize", "input", boundaries=[0.0, 1.0]), f32(-1, 0, 0.5, 1, np.nan)),
    Row("bucketize/unsorted", raw("Bucketize", "input", boundaries=[1.0, 0.0]), ints(2)),
    Row("setdiff1d", calling("setdiff1d"), ints(12), ints(5)),
    Row(
        "setdiff1d/strings",
        calling("setdiff1d"),
        np.array([b"a", b"b"], object),
        np.array([b"a"], object),
    ),
    Row("histogram", calling("histogram_fixed_width", [-1.0, 1.0], 5), floats(6, 7)),
    Row("histogram/integer", calling("histogram_fixed_width", [0, 9], 4), ints(30)),
    Row(
        "histogram/nan", calling("histogram_fixed_width", [0.0, 1.0]), f32(np.nan), reference=AT_RUN
    ),
    Row("histogram/bins", calling("histogram_fixed_width_bins", [-1.0, 1.0], 5), floats(2, 7)),
    *(
        by_value(f"monotonic/{x}", every(["is_non_decreasing", "is_strictly_increasing"]), f32(*x))
        for x in [(), (1,), (1, 1, 2), (1, 2, 3), (2, 1)]
    ),
    Row("roll", calling("roll", [1, -7, 2], [0, 1, 0]), floats(4, 5)),
    Row("roll/manip", lambda tf, x: tf.manip.roll(x, 2, -1), ints(2, 3)),
    Row("roll/axis", calling("roll", 1, 2), floats(2, 3)),
    Row("unravel_index", calling("unravel_index", [2, 3, 4]), ints(5, high=24)),
    Row("unravel_index/scalar", calling("unravel_index", [2, 3]), np.int32(4)),
    Row("unravel_index/outside", calling("unravel_index", [2, 3]), i32(6), reference=AT_RUN),
    *(
        Row(
            f"tensor_scatter/{how}",
            calling(f"tensor_scatter_nd_{how}"),
            floats(3, 2, 2),
            i32([2, 0], [0, 1]),
            floats(2, 2),
        )
        for how in ("update", "add", "sub")
    ),
    Row("tensor_scatter/outside", calling("tensor_scatter_nd_add"), floats(3), i32([3]), floats(1)),
    Row("parallel_stack", lambda tf: tf.parallel_stack([tf.constant([1, 2]), tf.constant([3, 4])])),
    Row("real parts", every(["real", "imag", "conj", "angle"]), floats(3)),
    *(
        Row(
            f"bitwise/{dtype}",
            bitwise,
            ints(6, 1, low=-100, high=100, dtype=dtype),
            np.array([0, 1, 7, 31, 63, 100, -1]).astype(dtype),
        )
        for dtype in ("int8", "uint8", "int16", "int32", "uint32", "int64", "uint64")
    ),
]
