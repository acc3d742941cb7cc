"""Functions of one and two operands, comparisons, logic, selection and casts."""

import numpy as np

from op_table.row import Row, bools, floats, ints, special
from op_table.shorthand import calling, every, f32, i32

# The name, and an interval on which the function is tame.
UNARY = {
    **dict.fromkeys(
        ["negative", "abs", "sign", "square", "floor", "ceil", "round", "rint", "exp", "expm1"],
        (-2, 2),
    ),
    **dict.fromkeys(
        ["tanh", "sigmoid", "log_sigmoid", "sin", "cos", "atan", "sinh", "cosh", "asinh"], (-2, 2)
    ),
    **dict.fromkeys(["erf", "erfc", "bessel_i0", "bessel_i1", "bessel_i0e", "bessel_i1e"], (-2, 2)),
    **dict.fromkeys(["sqrt", "rsqrt", "reciprocal", "log", "log1p", "lgamma", "digamma"], (0.3, 4)),
    **dict.fromkeys(["tan", "asin", "acos", "atanh"], (-0.9, 0.9)),
    "acosh": (1.2, 4),
}
BINARY = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "div",
    "truediv",
    "realdiv",
    "floordiv",
    "floor_div",
    "floormod",
    "pow",
    "squared_difference",
    "maximum",
    "minimum",
    "div_no_nan",
    "multiply_no_nan",
    "xlogy",
    "xdivy",
]
ON_INTEGERS = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "div",
    "floordiv",
    "truncatediv",
    "floormod",
    "truncatemod",
    "squared_difference",
    "maximum",
    "minimum",
]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
SPECIAL_COLUMN = special()[:, None]
WORDS = np.array([[b"a", b"", b"bc"], [b"bc", b"a", b"\xff"]], object)


def keeping_nan(name):
    """TensorFlow 1.14 loses a NaN in these functions. Flowstone passes it on."""

    def reference(tf, *inputs):
        is_nan = tf.reduce_any([tf.is_nan(x) & tf.ones_like(sum(inputs), bool) for x in inputs], 0)
        return tf.where_v2(is_nan, np.float32("nan"), calling(name)(tf, *inputs))

    return reference


SPECIAL_REFERENCES = {
    "maximum": keeping_nan("maximum"),
    "minimum": keeping_nan("minimum"),
    # TensorFlow's approximation gives +inf for -0.
    "rsqrt": lambda tf, x: tf.where(tf.equal(x, 0), 1 / x, tf.rsqrt(x)),
}


def special_row(name, *inputs):
    reference = SPECIAL_REFERENCES.get(name)
    return Row(f"{name}/special", calling(name), *inputs, gradients=0, reference=reference)


def raw(op_type, *keywords):
    """For the ops that only imported graphs use."""
    return lambda tf, *inputs: getattr(tf.raw_ops, op_type)(**dict(zip(keywords, inputs)))


ROWS = [
    *(
        Row(name, calling(name), floats(2, 5, low=low, high=high), gradients=2)
        for name, (low, high) in UNARY.items()
    ),
    *(special_row(name, special()) for name in UNARY if not name.startswith("bessel")),
    Row(
        "unary/float64",
        every(["exp", "tanh", "sigmoid", "sqrt", "log", "erf", "sin", "lgamma"]),
        floats(3, low=0.3, dtype="float64"),
        gradients=2,
    ),
    Row(
        "unary/float16",
        every(["exp", "tanh", "sigmoid", "sqrt", "log", "square"]),
        floats(3, low=0.3, dtype="float16"),
        gradients=0,
    ),
    Row(
        "unary/integers",
        every(["negative", "abs", "sign", "square", "round"]),
        ints(7, low=-4, high=4, dtype="int64"),
    ),
    Row("unary/empty", every(["exp", "sqrt", "abs", "erf"]), floats(0, 3)),
    Row("unary/constant", lambda tf: [tf.sqrt(4.0, name="root"), tf.round(2.5), tf.abs(-3)]),
    Row("sqrt/integer", calling("sqrt"), ints(2)),
    Row("unary/slope at zero", lambda tf, x: tf.abs(x) + tf.math.bessel_i1e(x), f32(0)),
    Row("sqrt/slope at zero", calling("sqrt"), f32(0, 1)),
    Row("tests for special values", every(["is_nan", "is_inf", "is_finite"]), special()),
    Row("check_numerics", calling("check_numerics", "bad"), floats(2, 2)),
    Row("check_numerics/special", calling("check_numerics", "bad"), special()),
    Row("verify_tensor_all_finite", calling("verify_tensor_all_finite", "bad"), floats(3)),
    *(
        Row(name, calling(name), floats(2, 1, 3, low=0.3), floats(2, 1, low=0.3), gradients=2)
        for name in BINARY
    ),
    *(
        special_row(name, SPECIAL_COLUMN, special())
        for name in [
            "add",
            "multiply",
            "realdiv",
            "pow",
            "atan2",
            "maximum",
            "minimum",
            "div_no_nan",
            "multiply_no_nan",
            "xlogy",
            "xdivy",
        ]
    ),
    Row("binary/int32", every(ON_INTEGERS), i32(-7, -6, 0, 6, 7), i32([-3], [2])),
    Row(
        "binary/int64",
        every(ON_INTEGERS),
        ints(3, low=-(2**30), high=2**30, dtype="int64"),
        ints(low=1, dtype="int64"),
    ),
    Row(
        "binary/uint8",
        every(["add", "subtract", "multiply", "truediv"]),
        ints(5, high=256, dtype="uint8"),
        ints(5, low=1, high=256, dtype="uint8"),
    ),
    Row(
        "binary/empty", every(["add", "multiply", "realdiv", "maximum"]), floats(0, 3), floats(1, 3)
    ),
    Row(
        "binary/scalar",
        every(["subtract", "multiply", "minimum"]),
        floats(),
        floats(3),
        gradients=2,
    ),
    Row("binary/twice the same", lambda tf, x: tf.multiply(x, x), floats(3), gradients=2),
    Row(
        "binary/python operands",
        lambda tf, x: [
            tf.pow(x, 2),
            tf.divide(2, x),
            tf.div(x, 2, name="half"),
            tf.divide(1, 2, name="d"),
        ],
        floats(3, low=1),
    ),
    Row("atan2", calling("atan2"), floats(2, 3), floats(2, 3), gradients=2),
    # TensorFlow's gradient of Atan2 does not broadcast.
    Row(
        "atan2/broadcast",
        calling("atan2"),
        floats(2, 3),
        floats(3),
        reference=lambda tf, y, x: tf.atan2(y, x + 0 * y),
    ),
    Row("add/mismatch", calling("add"), floats(2, 3), floats(2)),
    Row("add/mixed types", calling("add"), floats(2), ints(2)),
    Row("add/strings", calling("add"), WORDS, WORDS[:, :1]),
    Row("truediv/mixed types", calling("truediv", 2), floats(2)),
    Row("truediv/bools", calling("truediv"), bools(2), bools(2)),
    Row("floordiv/zero divisor", calling("floordiv"), i32(1, 2), i32(1, 0)),
    Row("floormod/signs", every(["floormod", "floordiv"]), f32(-5.5, 5.5), f32([-2], [2])),
    Row("truncatemod/floats", calling("truncatemod"), f32(-5.5, 5.5), f32([-2], [2]), gradients=0),
    Row("pow/integers", calling("pow"), i32(-2, 0, 3), i32([0], [3])),
    Row("pow/negative integer exponent", calling("pow"), i32(2), i32(-1)),
    Row("pow/bases without logarithm", calling("pow"), f32(0, 0, -2), f32(1, 2, 2)),
    Row("maximum/ties", every(["maximum", "minimum"]), f32(1, 2, 3), f32(2, 2, 2)),
    Row("div_no_nan/zeros", calling("div_no_nan"), f32(0, 1, 2), f32(0, 0, 4), gradients=2),
    Row("xlogy/zeros", every(["xlogy", "xdivy"]), f32(0, 0, 1), f32(0, 2, 2)),
    Row(
        "igamma",
        every(["igamma", "igammac"]),
        floats(3, low=0.5, high=4),
        floats(2, 1, low=0.5, high=4),
    ),
    Row("zeta", calling("zeta"), floats(3, low=2, high=4), floats(2, 1, low=0.5), gradients=2),
    Row("polygamma", calling("polygamma"), f32([0], [1], [2]), floats(3, low=0.5), gradients=2),
    Row(
        "betainc",
        calling("betainc"),
        floats(3, low=0.5),
        floats(low=0.5),
        floats(3, low=0.1, high=0.9),
    ),
    Row(
        "igamma/outside its domain",
        every(["igamma", "igammac"]),
        f32(0, 1, -1, 1, np.nan),
        f32(1, 0, 1, -1, 1),
        gradients=0,
    ),
    Row("lbeta", calling("lbeta"), floats(2, 3, low=0.5)),
    Row(
        "nextafter",
        lambda tf, x, y: tf.math.nextafter(x, y) - x,
        f32(1, 1, 1),
        f32(0, 1, 2),
        gradients=0,
    ),
    Row(
        "nextafter/gradient",
        calling("nextafter"),
        floats(3, dtype="float64"),
        floats(dtype="float64"),
    ),
    Row(
        "polyval",
        lambda tf, a, x: [tf.math.polyval([1.0, a, 2.0], x), tf.math.polyval([], x)],
        floats(),
        floats(3),
        gradients=2,
    ),
    Row(
        "add_n",
        lambda tf, x, y: [tf.add_n([x, y, x]), tf.add_n([x]), tf.add_n([y], "only")],
        floats(2, 3),
        floats(2, 3),
        gradients=2,
    ),
    Row("add_n/many", lambda tf, x, y: tf.add_n([x, y] * 40), ints(3), ints(3)),
    Row("add_n/does not broadcast", lambda tf, x, y: tf.add_n([x, y]), floats(3), floats(1)),
    Row("add_n/nothing", lambda tf: tf.add_n([])),
    Row(
        "accumulate_n",
        lambda tf, x, y: tf.accumulate_n([x, y], [3], tf.float32),
        floats(3),
        floats(3),
    ),
    Row(
        "accumulate_n/wrong dtype",
        lambda tf, x: tf.accumulate_n([x, x], tensor_dtype=tf.int32),
        floats(3),
    ),
    Row(
        "scalar_mul",
        lambda tf, x, i: [tf.scalar_mul(2, x), tf.scalar_mul(3, tf.IndexedSlices(x, i))],
        floats(2, 3),
        ints(2),
    ),
    Row("scalar_mul/vector", calling("scalar_mul"), floats(3), floats(3)),
    Row("compare/special", every(COMPARISONS), SPECIAL_COLUMN, special()),
    Row(
        "compare/integers",
        every(COMPARISONS),
        ints(2, 1, high=3, dtype="int64"),
        ints(5, high=3, dtype="int64"),
    ),
    Row("equal/strings", every(["equal", "not_equal"]), WORDS, WORDS[0]),
    Row("less/strings", calling("less"), WORDS, WORDS),
    Row(
        "logic",
        every(["logical_and", "logical_or", "logical_xor", "equal"]),
        np.array([[True], [False]]),
        bools(5),
    ),
    Row("logical_not/floats", calling("logical_not"), floats(2)),
    Row("select", calling("where"), bools(2, 3), floats(2, 3), floats(2, 3), gradients=2),
    Row(
        "select/rows",
        calling("where"),
        np.array([True, False, True]),
        floats(3, 3),
        floats(3, 3),
        gradients=2,
    ),
    Row("select/scalar", calling("where"), bools(), floats(2, 3), floats(2, 3)),
    Row("select/empty", calling("where"), bools(0), floats(0, 3), floats(0, 3)),
    Row("select/strings", calling("where"), np.array([True, False]), WORDS, WORDS[::-1]),
    Row("select/wrong row count", calling("where"), bools(3), floats(2, 3), floats(2, 3)),
    Row("select/does not broadcast", calling("where"), bools(3), floats(3), floats()),
    Row("select_v2", calling("where_v2"), bools(3), floats(2, 1), floats(), gradients=2),
    Row(
        "select_v2/strings", calling("where_v2"), np.array([True, False, True]), WORDS, WORDS[:, :1]
    ),
    Row(
        "cast/floats",
        lambda tf, x: [
            tf.cast(x, to) for to in ("float16", "float32", "float64", "int8", "int64", "bool")
        ],
        floats(5, low=-9, high=9),
        gradients=0,
    ),
    Row("cast/widening", calling("to_double"), floats(3), gradients=2),
    Row("cast/through integers", lambda tf, x: tf.to_float(tf.to_int64(x)), floats(3)),
    Row(
        "cast/wraps",
        lambda tf, x: [tf.cast(x, tf.uint8), tf.cast(x, tf.bool)],
        i32(-1, 0, 256, 300),
    ),
    Row(
        "cast/python values",
        lambda tf: [tf.cast(1, tf.float32), tf.cast(1.0, tf.float32), tf.to_int32([True])],
    ),
    Row(
        "cast/slices",
        lambda tf, x, i: tf.cast(tf.IndexedSlices(x, i), tf.float64),
        floats(2, 3),
        ints(2),
    ),
    Row("cast/strings", calling("cast", "int32"), WORDS),
    Row(
        "saturate_cast",
        lambda tf, x: [tf.saturate_cast(x, to) for to in ("uint8", "int16", "float16", "float64")],
        f32(-1e6, -3.5, 100, 1e6),
        gradients=0,
    ),
    Row("saturate_cast/integers", calling("saturate_cast", "int8"), i32(-300, 5, 300)),
    # TensorFlow rounds the bound up to 2**31, which then wraps around.
    Row(
        "saturate_cast/int32",
        calling("saturate_cast", "int32"),
        f32(-3e9, 3e9),
        reference=lambda tf, x: tf.to_int32(tf.clip_by_value(x, -(2**31), 2**31 - 128)),
    ),
    Row("Div", raw("Div", "x", "y"), floats(2, 3), floats(3, low=1), gradients=2),
    # TensorFlow 1.14 has no gradient for it.
    Row("AddV2", raw("AddV2", "x", "y"), floats(2, 3), floats(3), reference=calling("add")),
    # TensorFlow's series gives up before it converges. This is the normal approximation.
    Row(
        "igamma/huge",
        calling("igamma"),
        f32(2**40),
        f32(2**40 - 2**20, 2**40, 2**40 + 2**21),
        reference=lambda tf, a, x: 0.5 * tf.erfc((a - x) / tf.sqrt(2 * a)),
        gradients=0,
    ),
    *(
        Row(f"{op}/integers", raw(op, "x", "y"), i32(-7, 7), i32([-2], [2]))
        for op in ["Div", "Mod"]
    ),
    Row("Inv", raw("Inv", "x"), floats(3, low=0.5), gradients=2),
    Row("BatchMatMul", raw("BatchMatMul", "x", "y"), floats(2, 1, 3), floats(2, 3, 2), gradients=2),
    Row("ApproximateEqual", raw("ApproximateEqual", "x", "y"), f32(1, 1, 0), f32(1, 1.1, 1e-6)),
    Row(
        "ClipByValue",
        raw("ClipByValue", "t", "clip_value_min", "clip_value_max"),
        f32(0, 1, 2, 3, 4),
        f32(1, 1, 1, 1, 5),
        np.float32(2),
        gradients=2,
        reference=calling("clip_by_value"),
    ),
    *(
        Row(
            f"BroadcastGradientArgs/{a} {b}",
            raw("BroadcastGradientArgs", "s0", "s1"),
            i32(*a),
            i32(*b),
        )
        for a, b in [([1, 2], [1, 2]), ([1, 2, 1], [1, 3]), ([], [0]), ([2], [3])]
    ),
]
