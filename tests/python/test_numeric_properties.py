"""einsum and sorting against NumPy, and the linear algebra that TensorFlow 1.14 cannot check."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import flowstone as tf
from flowstone._framework import raw

examples = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def evaluate(function, *values, known=True):
    with tf.Graph().as_default(), tf.Session() as session:
        inputs = [tf.placeholder(x.dtype, x.shape if known else [None] * x.ndim) for x in values]
        return session.run(function(*inputs), dict(zip(inputs, values)))


@examples
@given(st.data(), st.lists(st.text("abcD", max_size=3), min_size=1, max_size=4), st.booleans())
def test_einsum_agrees_with_numpy(data, terms, known):
    sizes = {label: data.draw(st.integers(0, 3)) for label in "abcD"}
    batches = [data.draw(st.sampled_from([(), (2,), (1,), (3, 1), (1, 2)])) for _ in terms]
    generator = np.random.default_rng(0)
    operands = [
        generator.normal(size=(*batch, *map(sizes.get, term)))
        for batch, term in zip(batches, terms)
    ]
    equation = ",".join("..." * bool(batch) + term for batch, term in zip(batches, terms))
    if data.draw(st.booleans()):
        labels = data.draw(st.permutations(sorted(set("".join(terms)))))
        equation += "->" + "".join(labels[: data.draw(st.integers(0, 4))]) + "..."
    actual = evaluate(lambda *inputs: tf.einsum(equation, *inputs), *operands, known=known)
    np.testing.assert_allclose(actual, np.einsum(equation, *operands), atol=1e-12, strict=True)


@pytest.mark.parametrize("equation", ["ij->ii", "ij->k", "i1", "...i->i", "ii", "ij,jk"])
def test_einsum_refuses(equation):
    with tf.Graph().as_default(), pytest.raises(ValueError):
        tf.einsum(equation, tf.ones([2, 3]))


@examples
@given(st.data(), st.sampled_from(["int8", "uint8", "int32", "int64", "float32", "float64"]))
def test_sorting_agrees_with_numpy(data, dtype):
    shapes = arrays.array_shapes(max_dims=3, min_side=0, max_side=6)
    options = {"allow_nan": False, "allow_subnormal": False}
    x = data.draw(arrays.arrays(dtype, shapes, elements=options))
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    up, down, order = evaluate(
        lambda x: (tf.sort(x, axis), tf.sort(x, axis, "DESCENDING"), tf.argsort(x, axis)), x
    )
    np.testing.assert_array_equal(up, np.sort(x, axis), strict=True)
    np.testing.assert_array_equal(down, np.flip(up, axis))
    np.testing.assert_array_equal(order, np.argsort(x, axis, kind="stable"))


@pytest.mark.parametrize("k", [1, 7, 400, 1000])
def test_top_k_of_long_rows_puts_nan_first(k):
    x = np.random.default_rng(k).integers(0, 200, (20, 1000)).astype("float32")
    x[0], x[1, ::90] = np.arange(1000), np.nan
    expected = np.argsort(-np.nan_to_num(x, nan=np.inf), kind="stable")[:, :k]
    np.testing.assert_array_equal(evaluate(lambda x: tf.nn.top_k(x, k), x).indices, expected)


def signless_svd(x):
    return tf.concat([tf.reshape(tf.square(part), [-1]) for part in tf.svd(x)], 0)


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: tf.concat(list(tf.qr(x)), -1), (2, 4)),
        (lambda x: tf.qr(x).q, (4, 2)),
        (signless_svd, (5, 2)),
        (signless_svd, (2, 5)),
        (lambda x: tf.gradients(tf.linalg.det(x), x)[0], (3, 3)),
        (lambda x: tf.linalg.slogdet(x)[1], (3, 3)),
        (lambda x: tf.norm(x, 2, [2, 0]), (3, 2, 4)),
        (lambda x: tf.linalg.lstsq(x, x[:, :1] ** 2), (2, 4)),
        (lambda x: tf.linalg.lstsq(x, x[:, :1] ** 2, x[0, 0] ** 2, fast=False), (4, 2)),
        (lambda x: tf.linalg.lstsq(x, x[:, :1] ** 2, x[0, 0] ** 2), (2, 4)),
        (lambda x: tf.linalg.expm(x), (2, 3, 3)),
    ],
)
def test_gradients_match_differences_under_unknown_sizes(function, shape):
    x, direction = np.random.default_rng(1).normal(size=(2, *shape))

    def slopes(x):
        def loss(x):
            return tf.reduce_sum(tf.sin(function(x)))

        difference = (loss(x + 1e-6 * direction) - loss(x - 1e-6 * direction)) / 2e-6
        return tf.reduce_sum(tf.gradients(loss(x), x)[0] * direction), difference

    np.testing.assert_allclose(*evaluate(slopes, x, known=False), rtol=1e-6)


def test_gather_tree_follows_parents_and_pads_after_the_end_token():
    ids = np.int32([[1, 2, 3], [4, 9, 6], [7, 8, 5], [3, 2, 1]])[:, None]
    parents = np.int32([[0, 0, 0], [0, 1, 1], [2, 1, 0], [0, 1, 2]])[:, None]

    def beams(ids, parents):
        return raw.GatherTree(ids, parents, [3], 9)[:, 0]

    assert evaluate(beams, ids, parents).tolist() == [[2, 2, 1], [6, 9, 4], [7, 9, 5], [9, 9, 9]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="parent id 7"):
        evaluate(beams, ids, parents + 5)


def test_nearest_neighbors_gives_squared_distances():
    points, centers = np.float32([[0, 0], [3, 3]]), np.float32([[3, 4], [1, 1], [1, 1]])
    indices, distances = evaluate(lambda *x: raw.NearestNeighbors(*x, 5), points, centers)
    assert indices.tolist() == [[1, 2, 0], [0, 1, 2]]
    assert distances.tolist() == [[2, 2, 25], [1, 8, 8]]


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 3), (6, 4), (4, 7), (24, 24)])
def test_svd_of_deficient_and_badly_scaled_matrices(shape):
    generator = np.random.default_rng(2)
    dense = generator.normal(size=(40, *shape))
    sparse = np.round(dense / 2)
    graded = dense * 10.0 ** generator.integers(-20, 1, dense.shape)
    plain = [np.zeros(shape), np.ones(shape), np.eye(*shape), np.eye(*shape, k=1)]
    x = np.concatenate([dense, sparse, np.triu(sparse), graded, dense * 1e200, plain])
    (s, u, v), alone = evaluate(lambda x: (tf.svd(x), tf.svd(x, compute_uv=False)), x)
    bound = 1e-13 * np.abs(x).max((1, 2), keepdims=True)
    assert (np.abs(u * s[:, None] @ v.mT - x) <= bound).all()
    assert (np.abs(s - np.linalg.svd(x, compute_uv=False)) <= bound[:, 0]).all()
    np.testing.assert_array_equal(alone, s)
    for vectors in (u, v):
        assert np.abs(vectors.mT @ vectors - np.eye(min(shape))).max() < 1e-13
