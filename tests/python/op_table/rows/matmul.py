"""Products of matrices."""

from op_table.row import Row, floats, ints
from op_table.shorthand import calling

FLAGS = [(a, b) for a in (False, True) for b in (False, True)]


def operands(flip_a, flip_b, batch_a=(), batch_b=()):
    a, b = (3, 2) if flip_a else (2, 3), (4, 3) if flip_b else (3, 4)
    return floats(*batch_a, *a), floats(*batch_b, *b)


ROWS = [
    *(
        Row(f"transposed {flags}", calling("matmul", *flags), *operands(*flags), gradients=2)
        for flags in FLAGS
    ),
    *(
        Row(
            f"batch {flags}",
            calling("matmul", *flags),
            *operands(*flags, (2, 1), (2,)),
            gradients=2,
        )
        for flags in FLAGS
    ),
    Row("batch by matrix", calling("matmul"), floats(2, 2, 3), floats(3, 2)),
    Row("matrix by batch", calling("matmul", adjoint_a=True), floats(3, 2), floats(2, 3, 2)),
    Row("adjoint", calling("matmul", adjoint_b=True, name="product"), floats(2, 3), floats(1, 3)),
    Row("odd sizes", calling("matmul"), floats(7, 5), floats(5, 17), gradients=0),
    Row("empty inner axis", calling("matmul"), floats(2, 0), floats(0, 3)),
    Row("empty result", calling("matmul"), floats(0, 2), floats(2, 3)),
    Row("empty batch", calling("matmul"), floats(0, 2, 2), floats(1, 2, 2)),
    *(
        Row(dtype, calling("matmul"), floats(2, 3, dtype=dtype), floats(3, 2, dtype=dtype))
        for dtype in ("float16", "float64")
    ),
    Row("int32", calling("matmul"), ints(2, 3, low=-9), ints(3, 2)),
    Row(
        "sparse hint",
        calling("matmul", a_is_sparse=True, transpose_b=True),
        floats(2, 3),
        floats(2, 3),
        gradients=2,
    ),
    Row("lists", lambda tf: tf.matmul([[1.0, 2.0]], [[3.0], [4.0]])),
    Row("matvec", lambda tf, a, b: tf.linalg.matvec(a, b), floats(2, 2, 3), floats(3), gradients=2),
    Row("trace", calling("trace"), floats(2, 3, 3)),
    Row("inner mismatch", calling("matmul"), floats(2, 3), floats(4, 5)),
    Row("batch mismatch", calling("matmul"), floats(2, 1, 1), floats(3, 1, 1)),
    Row("vector", calling("matmul"), floats(2, 3), floats(3)),
    Row("mixed types", calling("matmul"), floats(1, 1), ints(1, 1)),
    Row(
        "transposed and adjoint",
        calling("matmul", transpose_a=True, adjoint_a=True),
        floats(1, 1),
        floats(1, 1),
    ),
]
