"""Broadcasting, reductions and matrix products of arbitrary shapes, against NumPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import flowstone as tf

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
dtypes = st.sampled_from(["float32", "float64", "int32", "int64"])
seeds = st.integers(0, 2**32 - 1)


def small_integers(seed, dtype, *shapes):
    """Their sums and products are exact in every dtype, so results can be compared for equality."""
    generator = np.random.default_rng(seed)
    return [generator.integers(-4, 5, shape).astype(dtype) for shape in shapes]


def run(function, values, knows_shapes):
    with tf.Graph().as_default(), tf.Session() as session:
        inputs = [tf.placeholder(x.dtype, x.shape if knows_shapes else None) for x in values]
        return session.run(function(*inputs), dict(zip(inputs, values)))


def assert_same(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), np.asarray(expected), strict=True)


def summed_to(shape, x):
    x = x.sum(tuple(range(x.ndim - len(shape))))
    return x.sum(tuple(axis for axis, size in enumerate(shape) if size == 1), keepdims=True)


def broadcastable(count, **limits):
    return arrays.mutually_broadcastable_shapes(num_shapes=count, min_side=0, **limits)


@seeded
@given(broadcastable(3, max_dims=5, max_side=5), dtypes, seeds, st.booleans())
def test_a_chain_of_elementwise_ops_broadcasts(shapes, dtype, seed, knows_shapes):
    def chain(library, where, x, y, z):
        return where(x < z, library.maximum(x * y, z), (x - y) // (abs(z) + 1) + y % 3)

    values = small_integers(seed, dtype, *shapes.input_shapes)
    actual = run(lambda *inputs: chain(tf, tf.where_v2, *inputs), values, knows_shapes)
    assert_same(actual, chain(np, np.where, *values))


@seeded
@given(broadcastable(2, max_dims=4, max_side=4), seeds, st.booleans())
def test_gradients_sum_over_the_broadcast_axes(shapes, seed, knows_shapes):
    x, y, dz = values = small_integers(seed, "float32", *shapes.input_shapes, shapes.result_shape)
    dx, dy = run(lambda x, y, dz: tf.gradients(x * y - y, [x, y], dz), values, knows_shapes)
    assert_same(dx, summed_to(x.shape, dz * y))
    assert_same(dy, summed_to(y.shape, dz * (x - 1)))


@st.composite
def reductions(draw, min_side, max_side=7):
    shape = draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=min_side, max_side=max_side))
    return shape, draw(arrays.valid_tuple_axes(len(shape))), draw(st.booleans())


@seeded
@given(reductions(min_side=0), dtypes, seeds, st.booleans())
def test_sums(reduction, dtype, seed, knows_shapes):
    shape, axes, keepdims = reduction
    (x,) = small_integers(seed, dtype, shape)
    actual = run(lambda x: tf.reduce_sum(x, list(axes), keepdims), [x], knows_shapes)
    assert_same(actual, x.sum(axes, dtype, keepdims=keepdims))


@seeded
@given(reductions(min_side=1), dtypes, seeds, st.booleans())
def test_extremes(reduction, dtype, seed, knows_shapes):
    shape, axes, keepdims = reduction
    (x,) = small_integers(seed, dtype, shape)

    def extremes(x):
        pairs = [(tf.reduce_min, x), (tf.reduce_max, x), (tf.reduce_any, x > 3)]
        return [reduce(operand, list(axes), keepdims) for reduce, operand in pairs]

    least, greatest, found = run(extremes, [x], knows_shapes)
    assert_same(least, x.min(axes, keepdims=keepdims))
    assert_same(greatest, x.max(axes, keepdims=keepdims))
    assert_same(found, (x > 3).any(axes, keepdims=keepdims))


@seeded
@given(reductions(min_side=1, max_side=3), seeds, st.booleans())
def test_gradients_of_means_and_products(reduction, seed, knows_shapes):
    shape, axes, keepdims = reduction
    x = np.asarray(np.random.default_rng(seed).uniform(0.5, 2, shape))

    def gradients(x):
        return [
            tf.gradients(f(x, list(axes), keepdims), x)[0] for f in (tf.reduce_mean, tf.reduce_prod)
        ]

    of_mean, of_product = run(gradients, [x], knows_shapes)
    np.testing.assert_allclose(of_mean, np.full(shape, x.sum(axes).size / x.size), strict=True)
    np.testing.assert_allclose(of_product, x.prod(axes, keepdims=True) / x, strict=True)


@seeded
@given(arrays.array_shapes(max_dims=3, max_side=20), st.data(), dtypes, seeds)
def test_scans_and_positions_of_extremes(shape, data, dtype, seed):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    (x,) = small_integers(seed, dtype, shape)
    sums, least, greatest = run(
        lambda x: [f(x, axis) for f in (tf.cumsum, tf.argmin, tf.argmax)], [x], True
    )
    assert_same(sums, x.cumsum(axis, dtype))
    assert_same(least, x.argmin(axis))
    assert_same(greatest, x.argmax(axis))


@seeded
@given(
    broadcastable(2, max_dims=2, max_side=3),
    st.tuples(*[st.integers(0, 40)] * 3),
    st.tuples(st.booleans(), st.booleans()),
    dtypes,
    seeds,
    st.booleans(),
)
def test_matmul_and_its_gradients(batches, sizes, flips, dtype, seed, knows_shapes):
    m, k, n = sizes
    batch_a, batch_b = batches.input_shapes
    a, b, dc = small_integers(
        seed, dtype, (*batch_a, m, k), (*batch_b, k, n), (*batches.result_shape, m, n)
    )

    def as_given(*pair):
        return [x.swapaxes(-1, -2) if flip else x for x, flip in zip(pair, flips)]

    def product(a, b, dc):
        c = tf.matmul(a, b, *flips)
        return c, tf.gradients(c, [a, b], dc) if c.dtype.is_floating else []

    c, gradients = run(product, [*as_given(a, b), dc], knows_shapes)
    assert_same(c, a @ b)
    da, db = (
        summed_to(a.shape, dc @ b.swapaxes(-1, -2)),
        summed_to(b.shape, a.swapaxes(-1, -2) @ dc),
    )
    for actual, expected in zip(gradients, as_given(da, db)):
        assert_same(actual, expected)
