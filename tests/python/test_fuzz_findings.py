"""Graphs that once crashed, hung or raised the wrong error. `make fuzz` looks for more."""

import math

import numpy as np
import pytest

import flowstone as tf
from flowstone._framework import raw

VAST = 2**40
ALL = [0.0, 0, 1, 1]


def fed(value, dtype=None):
    """Keeps a value from being folded while the graph is built."""
    return tf.placeholder_with_default(tf.constant(value, dtype), None)


def empty(*shape, dtype=tf.float32):
    return tf.reshape(tf.zeros([0], dtype), fed(shape, tf.int64))


def no_sizes():
    return tf.zeros([0], tf.int64)


def test_a_fused_map_with_several_suspects_blames_one(session):
    x = tf.placeholder(tf.int32, [2])
    with pytest.raises(tf.errors.InvalidArgumentError, match="zero") as caught:
        session.run((7 // x + 1) % x // x, {x: [0, 1]})
    assert caught.value.op.type == "FloorDiv"


@pytest.mark.parametrize(
    "build",
    [
        lambda: tf.image.draw_bounding_boxes(empty(1, 0, VAST, 3), tf.ones([1, 999, 4]) * ALL),
        lambda: raw.Mfcc(empty(0, 3, VAST), 16000),
        lambda: raw.SparseReshape(empty(VAST, 0, dtype=tf.int64), no_sizes(), no_sizes())[0],
    ],
)
def test_no_kernel_loops_over_a_vast_empty_tensor(session, build):
    assert session.run(build()).size == 0


@pytest.mark.parametrize(
    "build",
    [
        lambda rows: tf.FIFOQueue(-1, tf.float32).enqueue_many([rows]),
        lambda rows: raw.TensorListFromTensor(rows, [0]).op,
    ],
)
def test_a_vast_empty_tensor_is_not_taken_apart(session, build):
    with pytest.raises(tf.errors.InvalidArgumentError, match="too many empty rows"):
        session.run(build(empty(VAST, 0)))


def test_vast_empty_sparse_indices_are_refused(session):
    dense = raw.SparseToDense(empty(VAST, 0, dtype=tf.int64), no_sizes(), 1.0, 0.0)
    with pytest.raises(tf.errors.InvalidArgumentError, match="indices cannot have the shape"):
        session.run(dense)


def test_a_shared_variable_keeps_its_type(session):
    wide, narrow = (raw.VariableV2(shape=[2], dtype=t, shared_name="v") for t in ("double", "int8"))
    session.run(tf.assign(wide, [1.0, 2.0]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="holds float64"):
        session.run(tf.assign(narrow, [1, 2], validate_shape=False))
    assert session.run(wide).tolist() == [1, 2]


def test_a_variable_of_handles_is_not_taken_for_a_handle(session):
    size = raw.Size(raw.VariableV2(shape=[], dtype=tf.resource))
    with pytest.raises(tf.errors.UnimplementedError, match="cannot hold resource handles"):
        session.run(size)


def test_a_search_for_a_crop_obeys_the_timeout(session):
    box = tf.image.sample_distorted_bounding_box(
        [9, 9, 1], [[[0, 0, 1, 1]]], aspect_ratio_range=[1e-37, 1e-37], max_attempts=2**50
    )
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(box, options=tf.RunOptions(timeout_in_ms=20))


def test_zeta_and_polygamma_far_below_zero(session):
    # Over all half-integers, the inverse squares add up to pi^2.
    far = np.float64(-(2**50) - 0.5)
    assert session.run(tf.math.zeta(np.float64(2), far)) == pytest.approx(math.pi**2)
    assert session.run(tf.math.polygamma(np.float64(1), far)) == pytest.approx(math.pi**2)
    terms = (np.arange(10**5) - 1500.25) ** -3
    assert session.run(tf.math.zeta(np.float64(3), -1500.25)) == pytest.approx(terms.sum(), 1e-10)
    assert session.run(tf.math.zeta(np.inf, -1.0)) == np.inf


def test_singular_values_alone(session):
    """Eigen once formed pointers into an empty Q."""
    matrix = np.arange(12.0).reshape(4, 3) ** 2
    values = session.run(tf.linalg.svd(fed(matrix), compute_uv=False))
    np.testing.assert_allclose(values, np.linalg.svd(matrix, compute_uv=False))


def test_scatter_nd_into_more_rows_than_can_be_counted(session):
    shape = fed([2**62, 2**63 - 1], tf.int64)
    with pytest.raises(tf.errors.InvalidArgumentError, match="too many elements"):
        session.run(tf.scatter_nd(np.int64([[1, 2]]), [1.0], shape))
