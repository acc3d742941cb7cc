"""Decompositions, solvers and contractions."""

import numpy as np

from op_table.row import Raises, Row, floats, ints
from op_table.shorthand import by_value, calling, f32

AT_RUN = Raises("InvalidArgumentError", "run")
SINGULAR = f32([1, 2], [2, 4])


def doubles(*shape):
    return floats(*shape, dtype="float64")


def regular(*shape, dtype="float64"):
    """Well conditioned, also when only one triangle is read."""
    noise = floats(*shape, low=-1, high=1, dtype=dtype)
    return lambda generator: noise(generator) + 4 * np.eye(*shape[-2:], dtype=dtype)


def linalg(name, *rest, **options):
    return lambda tf, *inputs: getattr(tf.linalg, name)(*inputs, *rest, **options)


def eigh(tf, x):
    values, vectors = tf.linalg.eigh(x)
    return values, tf.square(vectors)


def svd(full):
    def signless(tf, x):
        s, u, v = tf.svd(x, full)
        return s, tf.square(u), tf.square(v)

    return signless


def lstsq(name, rows, columns, ridge):
    def normal_equations(tf, a, b):
        gram = tf.matmul(a, a, transpose_a=True) + ridge * tf.eye(tf.shape(a)[-1], dtype=a.dtype)
        return tf.matrix_solve(gram, tf.matmul(a, b, transpose_a=True))

    inputs = regular(2, rows, columns), doubles(2, rows, 2)
    return Row(name, linalg("lstsq", ridge), *inputs, reference=normal_equations)


def einsum(equation, *shapes, same_graph=True):
    def function(tf, *inputs):
        for x, shape in zip(inputs, shapes):
            x.set_shape([None] * len(shape))
        return tf.einsum(equation, *inputs)

    make = Row if same_graph else by_value
    return make(f"einsum/{equation}", function, *(floats(*shape) for shape in shapes))


def shaped(function, *shapes):
    """For what TensorFlow does only with known shapes."""

    def with_shapes(tf, *inputs):
        for x, shape in zip(inputs, shapes):
            x.set_shape(shape)
        return function(tf, *inputs)

    return with_shapes


ROWS = [
    Row("cholesky/batch", linalg("cholesky"), regular(2, 3, 3), gradients=2),
    Row("cholesky/float32", linalg("cholesky"), regular(5, 5, dtype="float32")),
    Row("cholesky/empty", linalg("cholesky"), floats(2, 0, 0), gradients=0),
    Row("cholesky/indefinite", linalg("cholesky"), f32([1, 2], [2, 1])),
    Row("cholesky/not square", linalg("cholesky"), floats(2, 3)),
    Row("cholesky_solve", linalg("cholesky_solve"), regular(2, 3, 3), doubles(2, 3, 2)),
    *(
        Row(f"solve/{flip}", linalg("solve", flip), regular(2, 3, 3), doubles(2, 3, 2), gradients=2)
        for flip in (False, True)
    ),
    Row("solve/singular", linalg("solve"), SINGULAR, floats(2, 1)),
    Row(
        "solve/mismatch",
        linalg("solve"),
        floats(2, 2),
        floats(3, 1),
        reference=Raises("ValueError", "build"),
    ),
    Row("solve/no columns", linalg("solve"), regular(2, 2), doubles(2, 0), gradients=0),
    *(
        Row(
            f"triangular_solve/{lower}, {flip}",
            linalg("triangular_solve", lower, flip),
            regular(2, 3, 3),
            doubles(2, 3, 2),
        )
        for lower in (False, True)
        for flip in (False, True)
    ),
    Row("triangular_solve/singular", linalg("triangular_solve"), f32([0, 0], [1, 2]), floats(2, 1)),
    lstsq("lstsq/tall", 5, 3, 0.0),
    lstsq("lstsq/tall, ridge", 5, 3, 0.5),
    lstsq("lstsq/wide, ridge", 2, 4, 0.5),
    Row("lstsq/deficient", linalg("lstsq", fast=False), SINGULAR, floats(2, 1), gradients=0),
    Row(
        "lstsq/deficient, fast",
        linalg("lstsq"),
        f32([1, 0], [2, 0]),
        floats(2, 1),
        reference=AT_RUN,
    ),
    Row("inv/batch", linalg("inv"), regular(2, 3, 3), gradients=2),
    # TensorFlow's own gradient ignores `adjoint`, which also spoils its second one of det.
    Row(
        "inv/adjoint",
        linalg("inv", True),
        regular(3, 3),
        reference=lambda tf, x: tf.linalg.inv(tf.transpose(x)),
    ),
    Row("inv/singular", linalg("inv"), SINGULAR),
    Row("det/batch", linalg("det"), doubles(2, 3, 3)),
    Row("det/singular", linalg("det"), SINGULAR),
    Row("det/empty", linalg("det"), floats(2, 0, 0), gradients=0),
    Row("slogdet/batch", linalg("slogdet"), doubles(4, 3, 3), gradients=0),
    Row("slogdet/singular", linalg("slogdet"), SINGULAR, gradients=0),
    Row("logdet", linalg("logdet"), regular(2, 3, 3)),
    Row("lu/batch", linalg("lu"), doubles(3, 4, 4), gradients=0),
    Row("lu/singular", linalg("lu"), SINGULAR),
    Row("eigh/batch", eigh, doubles(2, 4, 4)),
    Row("eigh/nan", eigh, f32([np.nan, 1], [1, 2])),
    Row("eigvalsh", linalg("eigvalsh"), floats(2, 3, 3)),
    *(
        Row(f"svd/{shape}, {full}", shaped(svd(full), shape), doubles(*shape))
        for shape in [(2, 3, 3), (4, 3), (2, 2, 3)]
        for full in (False, True)
    ),
    Row("svd/values", shaped(linalg("svd", compute_uv=False), (2, 5, 2)), floats(2, 5, 2)),
    Row("svd/nan", svd(False), f32([np.nan, 1], [1, 2]), gradients=0),
    Row("qr/gradient", shaped(linalg("qr"), (2, 4, 3)), doubles(2, 4, 3)),
    Row("sqrtm", shaped(linalg("sqrtm"), (3, 5, 5)), regular(3, 5, 5)),
    by_value("expm", linalg("expm"), doubles(2, 3, 3), gradients=0),
    Row("adjoint", shaped(linalg("adjoint"), (2, 3)), floats(2, 3)),
    Row(
        "tridiagonal_solve",
        shaped(linalg("tridiagonal_solve"), (2, 3, 5), (2, 5, 2)),
        doubles(2, 3, 5),
        doubles(2, 5, 2),
    ),
    by_value(
        "tridiagonal_solve/matrix",
        shaped(linalg("tridiagonal_solve", "matrix"), (4, 4), (4,)),
        regular(4, 4),
        doubles(4),
        gradients=0,
    ),
    by_value(
        "tridiagonal_matmul",
        shaped(linalg("tridiagonal_matmul"), (3, 4), (4, 2)),
        floats(3, 4),
        floats(4, 2),
        gradients=0,
    ),
    *(
        Row(f"band_part/{band}", linalg("band_part", *band), floats(2, 3, 4))
        for band in [(0, -1), (-1, 0), (1, 2), (0, 0), (4, 0)]
    ),
    Row("band_part/bool", linalg("band_part", 1, 0), np.ones((3, 3), bool)),
    Row("cross", calling("cross"), floats(2, 3), floats(2, 3), gradients=2),
    Row("cross/integer", calling("cross"), ints(3), ints(3)),
    Row("cross/wrong size", calling("cross"), floats(2), floats(2)),
    by_value(
        "norm/spectral",
        shaped(calling("norm", 2, [-2, -1]), (2, 3, 4)),
        floats(2, 3, 4),
        gradients=0,
    ),
    einsum("ij,jk->ik", (2, 3), (3, 4)),
    einsum("bij,jk->kbi", (5, 2, 3), (3, 4)),
    einsum("bij,bjk->bik", (5, 2, 3), (5, 3, 4)),
    einsum("i,j->ij", (2,), (3,)),
    einsum("i,i", (2,), (2,)),
    einsum("ijl,jk->k", (2, 3, 5), (3, 4)),
    einsum("ij,jk,kl->il", (2, 3), (3, 4), (4, 2)),
    einsum("ij->i", (2, 3)),
    einsum("ii", (3, 3), same_graph=False),
    Row("einsum/wrong rank", lambda tf: tf.einsum("ij,jk", tf.ones([2]), tf.ones([2, 2]))),
    *(
        Row(f"tensordot/{axes}", calling("tensordot", axes), floats(2, 3, 3), floats(3, 3, 2))
        for axes in [0, 1, 2, [[0, -1], [2, 0]], [1, 0]]
    ),
    Row("tensordot/mismatch", calling("tensordot", 1), floats(2, 3), floats(2, 3)),
]
