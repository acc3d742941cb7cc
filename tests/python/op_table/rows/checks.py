"""Assertions and printing."""

from op_table.row import Row, floats
from op_table.shorthand import calling, f32


def row(name, check, *inputs, **options):
    def build(tf, *tensors):
        with tf.control_dependencies([check(tf, *tensors)]):
            return tf.constant(1)

    return Row(name, build, *inputs, gradients=0, **options)


def ordered(tf, x):
    return tf.is_non_decreasing(x), tf.is_strictly_increasing(x)


COMPARISONS = ["equal", "none_equal", "less", "less_equal", "greater", "greater_equal", "near"]
SIGNS = ["positive", "non_negative", "negative", "non_positive"]

ROWS = [
    *(
        row(f"assert_{name}/{y}", calling(f"assert_{name}", message="m"), f32(1, 1), f32(y))
        for name in COMPARISONS
        for y in (0, 1, 2)
    ),
    *(
        row(f"assert_{name}/{x}", calling(f"assert_{name}"), f32(x))
        for name in SIGNS
        for x in (-1, 0, 1)
    ),
    *(
        row(f"assert_{name}/{rank}", calling(f"assert_{name}", rank), floats(2, 1))
        for name, ranks in [("rank", [1, 2]), ("rank_at_least", [1, 3]), ("rank_in", [[0, 2], [1]])]
        for rank in ranks
    ),
    row("assert_equal/constants", calling("assert_equal", 1, 2)),
    row("assert_less/data", lambda tf, x: tf.assert_less(x, 5.0, ["x", x], 1), floats(2)),
    row("assert_rank/vector", calling("assert_rank", [1]), floats(2)),
    row("assert_type/right", calling("assert_type", "float32"), floats(2)),
    row("assert_type/wrong", calling("assert_type", "int32"), floats(2)),
    row("assert_integer/right", calling("assert_integer", 1)),
    row("assert_integer/wrong", calling("assert_integer"), floats(2)),
    row("assert_scalar", calling("assert_scalar"), floats()),
    *(
        row(
            f"add_check_numerics_ops/{x}",
            lambda tf, x: [1 / x, tf.add_check_numerics_ops()][1],
            f32(x),
        )
        for x in (0, 1)
    ),
    *(
        Row(f"ordered/{x}", ordered, f32(*x), gradients=0, reference=ordered)
        for x in [(), (1,), (1, 1, 2), (1, 2), (2, 1)]
    ),
    Row("Print", lambda tf, x: tf.Print(x, [x, "text"], "m", first_n=0), floats(2)),
    row("print", lambda tf, x: tf.print("x:", x, {"b": x, "a": [1, "s"]}, name="p"), floats(2)),
    Row(
        "StringFormat",
        lambda tf, *xs: tf.raw_ops.StringFormat(inputs=xs, template="%s, %s: %s", summarize=2),
        floats(5, 1, 6),
        floats(4, dtype="float64"),
        f32(1e-9, 1e12, float("inf"), float("nan")),
        gradients=0,
    ),
]
