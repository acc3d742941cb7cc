"""Sparse tensors against the dense NumPy arrays that they stand for."""

import numpy as np
import pytest

import flowstone as tf

SEEDS = range(8)


@pytest.fixture
def run(session):
    return session.run


def scattered(rng, shape):
    return rng.normal(size=shape) * (rng.random(shape) < 0.5)


def sparse_of(rng, dense):
    """With its entries in any order."""
    indices = rng.permutation(np.argwhere(dense))
    return tf.SparseTensor(indices, dense[tuple(indices.T)], dense.shape)


def dense_of(x):
    return tf.sparse.to_dense(tf.sparse.reorder(x)) if isinstance(x, tf.SparseTensor) else x


@pytest.mark.parametrize("seed", SEEDS)
def test_ops_equal_their_dense_forms(run, seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(2, 5, rng.integers(2, 5)))
    a, b = scattered(rng, shape), scattered(rng, shape)
    x, y = sparse_of(rng, a), sparse_of(rng, b)
    axis, perm = int(rng.integers(len(shape))), rng.permutation(len(shape))
    start, size = rng.integers(0, 4, (2, len(shape)))
    factor = rng.normal(size=[n if rng.random() < 0.5 else 1 for n in shape[1:]])
    powers = np.exp(a) * (a != 0)
    greatest = np.where(a != 0, a, -np.inf).max(axis)
    halves = tf.sparse.split(sp_input=x, num_split=2, axis=axis)
    pairs = [
        (tf.sparse.add(x, y), a + b),
        (tf.sparse.add(x, b), a + b),
        (tf.sparse.maximum(x, y), np.maximum(a, b)),
        (tf.sparse.minimum(x, y), np.minimum(a, b)),
        (factor * x, a * factor),
        (x / factor, a / factor),
        (tf.sparse.softmax(x), powers / np.maximum(powers.sum(-1, keepdims=True), 1e-300)),
        (tf.sparse.reduce_sum(x, axis), a.sum(axis)),
        (tf.sparse.reduce_sum_sparse(x, axis, True), a.sum(axis, keepdims=True)),
        (tf.sparse.reduce_max(x, axis), np.where(np.isinf(greatest), 0, greatest)),
        (tf.sparse.transpose(x, perm), a.transpose(perm)),
        (tf.sparse.reshape(x, [-1, shape[0]]), a.reshape(-1, shape[0])),
        (tf.sparse.expand_dims(x, axis), np.expand_dims(a, axis)),
        (tf.sparse.concat(axis, [x, y]), np.concatenate([a, b], axis)),
        (tf.sparse.slice(x, start, size), a[tuple(map(slice, start, start + size))]),
        *zip(halves, np.array_split(a, 2, axis), strict=True),
    ]
    for found, (_, wanted) in zip(run([dense_of(x) for x, _ in pairs]), pairs, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-12, strict=True)


@pytest.mark.parametrize("width", [0, 1, 7, 63, 200])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32"])
def test_products(run, width, dtype):
    rng = np.random.default_rng(width)
    a, b = (rng.integers(-1, 2, shape).astype(dtype) for shape in [(90, 50), (50, width)])
    plain = tf.sparse.matmul(sparse_of(rng, a), b)
    adjoint = tf.sparse.matmul(sparse_of(rng, a.T), b.T, True, True)
    for found in run([plain, adjoint]):
        np.testing.assert_array_equal(found, a @ b, strict=True)


DIFFERENTIABLE = {
    "add": lambda x, d: tf.sparse.add(x, tf.sparse.transpose(x)),
    "add_dense": tf.sparse.add,
    "mul": lambda x, d: x * d[0],
    "div": lambda x, d: x / d[:, :1],
    "matmul": lambda x, d: tf.sparse.matmul(x, d, True, True),
    "softmax": lambda x, d: tf.sparse.softmax(x),
    "sum": lambda x, d: tf.sparse.reduce_sum(x, -2),
    "concat": lambda x, d: tf.sparse.concat(1, [x, x * d]),
    "split": lambda x, d: tf.sparse.split(sp_input=x, num_split=2, axis=1)[0],
    "slice": lambda x, d: tf.sparse.slice(x, [0, 1], [3, 2]),
    "fill": lambda x, d: tf.sparse.fill_empty_rows(x, d[0, 0])[0],
    "default": lambda x, d: tf.sparse.to_dense(x, d[0, 0], validate_indices=False),
    "mean": lambda x, d: tf.sparse.segment_mean(d, [2, 0, 2], [0, 0, 2]),
    "sqrt_n": lambda x, d: tf.sparse.segment_sqrt_n(d, [2, 0, 2], [0, 0, 2], num_segments=4),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_two_derivatives_equal_finite_differences(run, name):
    rng = np.random.default_rng(0)
    point, direction = rng.uniform(1, 2, (2, 13))
    numbers = tf.placeholder(tf.float64, [13])
    x = tf.SparseTensor([[2, 1], [0, 0], [0, 2], [2, 0]], numbers[:4], [3, 3])
    result = dense_of(DIFFERENTIABLE[name](x, tf.reshape(numbers[4:], [3, 3])))
    y = tf.reduce_sum(tf.sin(result + rng.normal(size=run(result, {numbers: point}).shape)))
    for _ in range(2):
        slope = tf.reduce_sum(tf.gradients(y, numbers)[0] * direction)
        after, before = (run(y, {numbers: point + h * direction}) for h in (1e-6, -1e-6))
        assert run(slope, {numbers: point}) == pytest.approx((after - before) / 2e-6, abs=1e-6)
        y = slope


@pytest.mark.parametrize("seed", SEEDS)
def test_sets_equal_pythons(run, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.integers(-3, 4, (5, 4)), rng.integers(-3, 4, (5, 3))
    for name in ("union", "intersection", "difference"):
        found = run(getattr(tf.sets, name)(a, b))
        for row in range(5):
            wanted = sorted(getattr(set(a[row]), name)(b[row]))
            assert found.values[found.indices[:, 0] == row].tolist() == wanted


def test_edit_distance_of_words(run):
    def letters(word):
        return tf.SparseTensor([[0, i] for i in range(len(word))], list(word), [2, len(word)])

    distances = tf.edit_distance(letters("kitten"), letters("sitting"), normalize=False)
    assert run(distances).tolist() == [3, 0]


@pytest.mark.parametrize("index", [7, -7])
@pytest.mark.parametrize("name", [*DIFFERENTIABLE][:-2])
def test_an_index_out_of_range_is_quoted(run, name, index):
    x = tf.sparse_placeholder(tf.float32, [3, 3])
    result = DIFFERENTIABLE[name](x, tf.ones([3, 3]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"= \[?(1,)?{index}\b"):
        run(result, {x: ([[1, index]], [1.0], [3, 3])})


def test_is_fed_and_fetched_through_a_branch(run):
    x, flag = tf.sparse_placeholder(tf.float32), tf.placeholder(tf.bool, [])
    y = tf.cond(flag, lambda: x * 2, lambda: x)
    value = tf.SparseTensorValue([[0, 1]], [3.0], [2, 2])
    found = run(y, {x: value, flag: True})
    assert isinstance(found, tf.SparseTensorValue)
    assert [part.tolist() for part in found] == [[[0, 1]], [6.0], [2, 2]]
    assert y.eval({x: found, flag: False}).values.tolist() == [6.0]


def test_a_fed_shape_replaces_the_declared_one(run):
    x = tf.sparse_placeholder(tf.float32, [2, 2])
    found = run(dense_of(tf.sparse.transpose(x, [1, 0])), {x: ([[0, 2]], [3.0], [1, 3])})
    assert found.tolist() == [[0], [0], [3]]


def test_grows_in_a_loop(run):
    _, grown = tf.while_loop(
        lambda i, x: i < 2,
        lambda i, x: (i + 1, tf.sparse.concat(0, [x, x * 2])),
        (0, tf.SparseTensor([[0]], [1.0], [2])),
    )
    assert run(dense_of(grown)).tolist() == [1, 0, 2, 0, 2, 0, 4, 0]
