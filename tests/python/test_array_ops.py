"""What the op table cannot say of the array ops: messages, aliasing and legacy spellings."""

import numpy as np
import pytest

import flowstone as tf
from flowstone._framework import raw

GRID = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize(
    "build",
    [
        lambda x, i: x[i],
        lambda x, i: x[:, i],
        lambda x, i: tf.slice(x, [i, 0], [1, 1]),
        lambda x, i: tf.gather(x, [0, i]),
        lambda x, i: tf.gather(x, [i], axis=1),
        lambda x, i: tf.gather_nd(x, [[0, i]]),
        lambda x, i: tf.scatter_nd([[0], [i]], x, [4, 3]),
        lambda x, i: tf.transpose(x, [i, 0]),
        lambda x, i: tf.reverse(x, [i]),
        lambda x, i: tf.reverse_sequence(x, [1, i], 1),
        lambda x, i: tf.dynamic_partition(x, [0, i], 2),
    ],
)
@pytest.mark.parametrize("index", [7331, -7331, 2**31 - 1, -(2**31)])
def test_an_index_out_of_range_is_quoted(session, build, index):
    i = tf.placeholder(tf.int32, [])
    result = build(tf.constant(GRID), i)
    with pytest.raises(tf.errors.InvalidArgumentError, match=str(index)):
        session.run(result, {i: index})
    session.run(result, {i: 1})


@pytest.mark.parametrize("step", [1, -1, 2**63 - 1, -(2**63)])
def test_extreme_bounds_are_clamped(session, step):
    bounds = tf.placeholder(tf.int64, [3])
    part = tf.constant(GRID)[:, bounds[0] : bounds[1] : bounds[2]]
    for start, stop in [(-(2**63), 2**63 - 1), (2**63 - 1, -(2**63)), (-(2**31), 2)]:
        actual = session.run(part, {bounds: [start, stop, step]})
        np.testing.assert_array_equal(actual, GRID[:, start:stop:step], strict=True)


def test_a_slice_keeps_its_values_when_the_variable_changes(session):
    v = tf.Variable(GRID)
    row = v[1]
    with tf.control_dependencies([row]):
        write = v[1].assign([7, 8, 9])
    session.run(v.initializer)
    before, after = session.run([row, write])
    assert before.tolist() == [3, 4, 5]
    assert after.tolist() == [[0, 1, 2], [7, 8, 9]]


def test_a_fetched_slice_does_not_alias_the_feed(session):
    x = tf.placeholder(tf.float32)
    fed = GRID.copy()
    row = session.run(x[1], {x: fed})
    fed[:] = 0
    assert row.tolist() == [3, 4, 5]


def test_assigning_overlapping_parts_reads_the_old_values(session):
    v = tf.Variable([1, 2, 3, 4])
    session.run(v.initializer)
    assert session.run(v[1:].assign(v[:-1])).tolist() == [1, 1, 2, 3]
    assert session.run(v[::-1].assign(v)).tolist() == [3, 2, 1, 1]


def test_sizes_known_in_part_reach_static_shapes(session):
    x = tf.placeholder(tf.float32, [None, 4, 5])
    shape = tf.shape(x)
    assert tf.zeros(tf.concat([shape[:2], [7]], 0)).shape.as_list() == [None, 4, 7]
    assert tf.reshape(x, [shape[0], shape[2], 4]).shape.as_list() == [None, 5, 4]
    assert tf.fill(tf.gather(shape, [2, 0]), 1).shape.as_list() == [5, None]


def test_where_takes_any_nonzero_byte_as_true(session):
    mask = tf.placeholder(tf.bool)
    fed = np.array([0, 255, 0, 2], np.uint8).view(bool)
    assert session.run(tf.where(mask), {mask: fed}).tolist() == [[1], [3]]


def test_any_numpy_integer_is_an_index(session):
    assert session.run(tf.constant(GRID)[np.uint8(1), np.int16(-1)]) == 5


def test_broadcast_static_shape():
    def broadcast(a, b):
        return tf.broadcast_static_shape(tf.TensorShape(a), tf.TensorShape(b))

    assert broadcast([None, 1, None, 0], [3, 1, None, 2, 1]).as_list() == [3, None, None, 2, 0]
    assert broadcast([], []).as_list() == []
    assert broadcast(None, [2]).ndims is None
    with pytest.raises(ValueError, match="do not broadcast"):
        broadcast([2], [3])


def test_ops_of_older_graphs(session):
    x = tf.constant(GRID)
    y = raw.Gather(raw.Reverse(raw.Concat(0, [x, 2 * x]), [True, False]), [0, 3])
    value, (gradient,) = session.run([y, tf.gradients(y, x)])
    assert value.tolist() == [[6, 8, 10], [0, 1, 2]]
    assert gradient.tolist() == [[1, 1, 1], [2, 2, 2]]


def test_resource_variables_are_sliced_and_gathered(session):
    handle = raw.VarHandleOp(shared_name="v", dtype=tf.float32, shape=[2, 3])
    session.run(raw.AssignVariableOp(handle, GRID))
    session.run(raw.ResourceStridedSliceAssign(handle, [0], [1], [1], [[7.0, 8.0, 9.0]]))
    rows = raw.ResourceGather(handle, [1, 0], dtype=tf.float32)
    element = raw.ResourceGatherNd(handle, [0, 2], dtype=tf.float32)
    assert session.run(rows).tolist() == [[3, 4, 5], [7, 8, 9]]
    assert session.run(element) == 9
