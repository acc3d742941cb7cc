"""The ops that move elements, against NumPy.

Each is applied to x and, in NumPy, to the numbers of x's elements. Those say where every element of
the result came from, which gives both the expected value and the expected gradient.
"""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import flowstone as tf
from flowstone._framework import raw

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)


def shapes(min_dims=1, min_side=0):
    return arrays.array_shapes(min_dims=min_dims, max_dims=4, min_side=min_side, max_side=4)


def axes(shape, extra=0):
    return st.integers(-len(shape) - extra, len(shape) + extra - 1)


def vectors(elements, length):
    return st.lists(elements, min_size=length, max_size=length)


def check(data, shape, ours, numpys, static=True):
    """`numpys` gives 0 where the result has no source."""
    size = int(np.prod(shape))
    sources = np.asarray(numpys(np.arange(1, size + 1).reshape(shape)))
    dtype = data.draw(st.sampled_from(["float32", "float64", "uint8", "int16", "bool", "string"]))
    if dtype == "string":
        elements = np.array([b"element %d" % i * min(i, 3) for i in range(size + 1)], object)
    else:
        elements = (np.arange(size + 1) % (2 if dtype == "bool" else 251)).astype(dtype)
    hidden = data.draw(vectors(st.booleans(), len(shape))) if data.draw(st.booleans()) else None
    declared = shape if hidden is None else np.where(hidden, None, shape).tolist()

    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(dtype, declared)
        y = ours(x)
        feeds = {x: elements[1:].reshape(shape)}
        assert y.shape.is_compatible_with(sources.shape)
        if static and hidden is None:
            assert y.shape.as_list() == list(sources.shape)
        expected = elements[sources.ravel()].reshape(sources.shape)
        actual = np.asarray(session.run(y, feeds), expected.dtype)
        np.testing.assert_array_equal(actual, expected, strict=True)
        if dtype.startswith("float"):
            weights = (np.arange(sources.size) % 7 + 1).astype(dtype)
            (gradient,) = tf.gradients(y, x, tf.constant(weights.reshape(sources.shape)))
            sums = np.bincount(sources.ravel(), weights, size + 1)[1:].reshape(shape)
            actual = session.run(tf.convert_to_tensor(gradient), feeds)
            np.testing.assert_array_equal(actual, sums.astype(dtype), strict=True)


@st.composite
def keys(draw, shape):
    """Any basic index, with bounds beyond the ends too."""
    bound = st.none() | st.integers(-6, 6)
    step = st.sampled_from([None, 1, 2, 3, -1, -2, -5])
    ranges = st.builds(slice, bound, bound, step)
    key = [draw(ranges | st.integers(-n, n - 1) if n else ranges) for n in shape]
    first = draw(st.integers(0, len(key)))
    if draw(st.booleans()):
        key[first : draw(st.integers(first, len(key)))] = [Ellipsis]
    elif draw(st.booleans()):
        del key[first:]
    for _ in range(draw(st.integers(0, 2))):
        key.insert(draw(st.integers(0, len(key))), None)
    return tuple(key)


@settings(seeded, max_examples=200)
@given(st.data(), shapes(min_dims=0))
def test_getitem(data, shape):
    key = data.draw(keys(shape))
    check(data, shape, lambda x: x[key], lambda x: x[key])


@seeded
@given(st.data(), shapes())
def test_getitem_with_bounds_known_only_at_run_time(data, shape):
    def hide(item):
        if isinstance(item, slice):
            return slice(hide(item.start), hide(item.stop), hide(item.step))
        return tf.placeholder_with_default(item, []) if isinstance(item, int) else item

    key = data.draw(keys(shape))
    check(data, shape, lambda x: x[tuple(map(hide, key))], lambda x: x[key], static=False)


@seeded
@given(st.data(), shapes())
def test_assigning_to_a_slice(data, shape):
    key = data.draw(keys(shape))
    expected = np.arange(np.prod(shape)).reshape(shape)
    with tf.Graph().as_default(), tf.Session() as session:
        variable = tf.Variable(expected)
        session.run(variable.initializer)
        session.run(variable[key].assign(-1 - variable[key]))
        expected[key] = -1 - expected[key]
        np.testing.assert_array_equal(session.run(variable), expected, strict=True)


@seeded
@given(st.data(), shapes())
def test_slice(data, shape):
    begin = [data.draw(st.integers(0, n)) for n in shape]
    size = [data.draw(st.integers(-1, n - b)) for n, b in zip(shape, begin, strict=True)]
    key = tuple(slice(b, None if n < 0 else b + n) for b, n in zip(begin, size, strict=True))
    check(data, shape, lambda x: tf.slice(x, begin, size), lambda x: x[key])


@seeded
@given(st.data(), shapes())
def test_transpose(data, shape):
    order = data.draw(st.permutations(range(len(shape))))
    check(data, shape, lambda x: tf.transpose(x, order), lambda x: x.transpose(order))


@seeded
@given(st.data(), shapes())
def test_reverse(data, shape):
    chosen = data.draw(st.lists(axes(shape), min_size=1, unique_by=lambda a: a % len(shape)))
    check(data, shape, lambda x: tf.reverse(x, chosen), lambda x: np.flip(x, chosen))


@seeded
@given(st.data(), shapes())
def test_tile(data, shape):
    multiples = data.draw(vectors(st.integers(0, 2), len(shape)))
    check(data, shape, lambda x: tf.tile(x, multiples), lambda x: np.tile(x, multiples))


@seeded
@given(st.data(), shapes())
def test_broadcast_to(data, target):
    first = data.draw(st.integers(0, len(target)))
    shape = tuple(data.draw(st.sampled_from([1, n])) for n in target[first:])
    check(data, shape, lambda x: tf.broadcast_to(x, target), lambda x: np.broadcast_to(x, target))


@settings(seeded, max_examples=80)
@given(st.data(), shapes(min_side=1), st.sampled_from(["constant", "reflect", "symmetric"]))
def test_pad(data, shape, mode):
    pairs = [data.draw(vectors(st.integers(0, n - (mode == "reflect")), 2)) for n in shape]
    check(data, shape, lambda x: tf.pad(x, pairs, mode), lambda x: np.pad(x, pairs, mode))


@seeded
@given(st.data(), shapes())
def test_split_and_concat(data, shape):
    axis = data.draw(axes(shape))
    cuts = sorted(data.draw(st.lists(st.integers(0, shape[axis]), max_size=3)))
    sizes = np.diff([0, *cuts, shape[axis]]).tolist()
    picks = data.draw(st.lists(st.integers(0, len(cuts)), min_size=1, max_size=4))

    def pick(parts):
        return [parts[i] for i in picks]

    check(
        data,
        shape,
        lambda x: tf.concat(pick(tf.split(x, sizes, axis)), axis),
        lambda x: np.concatenate(pick(np.split(x, cuts, axis)), axis),
    )


@seeded
@given(st.data(), shapes(min_side=1))
def test_unstack_and_stack(data, shape):
    old, new = data.draw(axes(shape)), data.draw(axes(shape))
    check(
        data,
        shape,
        lambda x: tf.stack(tf.unstack(x, shape[old], old)[::-1], new),
        lambda x: np.stack(list(np.moveaxis(x, old, 0))[::-1], new),
    )


def indices(size, shape):
    return arrays.arrays(np.int64, shape, elements=st.integers(0, size - 1))


@seeded
@given(st.data(), shapes(min_side=1), arrays.array_shapes(min_dims=0, max_dims=2, min_side=0))
def test_gather(data, shape, picked):
    axis = data.draw(axes(shape))
    where = data.draw(indices(shape[axis], picked))
    check(data, shape, lambda x: tf.gather(x, where, axis=axis), lambda x: x.take(where, axis))


@seeded
@given(st.data(), shapes(min_dims=2, min_side=1), st.booleans())
def test_gather_with_batch_axes(data, shape, as_one_node):
    batch = data.draw(st.integers(1, len(shape) - 1))
    axis = data.draw(st.integers(batch, len(shape) - 1))
    where = data.draw(indices(shape[axis], (*shape[:batch], 2)))
    gather = raw.GatherV2 if as_one_node else tf.gather

    def numpys(x):
        parts = [x[entry].take(where[entry], axis - batch) for entry in np.ndindex(shape[:batch])]
        return np.reshape(parts, shape[:batch] + parts[0].shape)

    check(data, shape, lambda x: gather(x, where, axis=axis, batch_dims=batch), numpys)


@seeded
@given(st.data(), shapes(min_side=1), arrays.array_shapes(min_dims=0, max_dims=2, min_side=0))
def test_gather_nd(data, shape, picked):
    depth = data.draw(st.integers(1, len(shape)))
    where = tuple(data.draw(indices(n, picked)) for n in shape[:depth])
    check(data, shape, lambda x: tf.gather_nd(x, np.stack(where, -1)), lambda x: x[where])


@seeded
@given(st.data(), shapes())
def test_boolean_mask(data, shape):
    mask = data.draw(arrays.arrays(bool, shape[: data.draw(st.integers(1, len(shape)))]))
    check(data, shape, lambda x: x[mask], lambda x: x[mask], static=False)


@seeded
@given(arrays.arrays(bool, shapes(min_dims=0)))
def test_where(mask):
    with tf.Graph().as_default(), tf.Session() as session:
        np.testing.assert_array_equal(session.run(tf.where(mask)), np.argwhere(mask), strict=True)


@seeded
@given(st.data(), shapes())
def test_dynamic_partition(data, shape):
    labels = data.draw(indices(3, shape[: data.draw(st.integers(1, len(shape)))]))
    check(
        data,
        shape,
        lambda x: tf.concat(tf.dynamic_partition(x, labels.astype(np.int32), 3), 0),
        lambda x: np.concatenate([x[labels == i] for i in range(3)]),
        static=False,
    )


@seeded
@given(st.lists(st.integers(-20, 20) | st.integers(-(2**63), 2**63 - 1), max_size=100))
def test_unique(values):
    with tf.Graph().as_default(), tf.Session() as session:
        y, idx, count = session.run(tf.unique_with_counts(np.array(values, np.int64)))
    assert y.tolist() == list(dict.fromkeys(values))
    assert y[idx].tolist() == values
    assert count.tolist() == [values.count(value) for value in y.tolist()]
