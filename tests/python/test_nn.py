"""What the op table cannot see of tf.nn: messages, lean gradients, and ops TensorFlow lacks."""

import numpy as np
import pytest

import flowstone as tf

pytestmark = pytest.mark.usefixtures("session")


def test_a_bad_label_is_quoted_and_the_session_goes_on():
    labels = tf.placeholder(tf.int32, [None])
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=tf.zeros([2, 4]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"17 in row 1.*\[0, 4\)"):
        loss.eval({labels: [0, 17]})
    np.testing.assert_allclose(loss.eval({labels: [0, 3]}), [np.log(4)] * 2, rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "labels"),
    [
        ("softmax_cross_entropy_with_logits_v2", [[0.0, 1.0]]),
        ("sparse_softmax_cross_entropy_with_logits", [1]),
    ],
)
def test_a_cross_entropy_computes_its_softmax_once(function, labels):
    logits = tf.placeholder(tf.float32, [None, 2])
    loss = getattr(tf.nn, function)(labels=labels, logits=logits)
    [gradient] = tf.gradients(loss, logits)
    types = [op.type for op in logits.graph.get_operations()]
    assert sum("Softmax" in name for name in types) == 1
    np.testing.assert_allclose(gradient.eval({logits: [[0, 0]]}), [[0.5, -0.5]])


def test_second_derivative_of_cross_entropy_reaches_the_labels():
    labels, logits = tf.constant([[0.25, 0.75]]), tf.constant([[1.0, -1.0]])
    loss = tf.nn.softmax_cross_entropy_with_logits_v2(labels, logits)
    [mixed] = tf.gradients(tf.gradients(loss, logits), labels, [[[2.0, 3.0]]])
    np.testing.assert_array_equal(mixed.eval(), [[-2, -3]])


def test_an_embedding_variable_gets_a_sparse_gradient():
    table = tf.Variable(np.eye(4, dtype="float32"))
    [gradient] = tf.gradients(tf.nn.embedding_lookup(table, [3, 1]), table)
    table.initializer.run()
    assert gradient.indices.eval().tolist() == [3, 1]


def test_pooling_over_channels_has_a_gradient():
    x = tf.constant([[[[1.0, 5.0, 4.0, 2.0]]]])
    y = tf.nn.max_pool(x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID")
    assert tf.gradients(y, x)[0].eval().ravel().tolist() == [0, 1, 1, 0]


def test_a_transposed_convolution_names_the_shapes_that_disagree():
    y = tf.nn.conv2d_transpose(tf.ones([1, 2, 2, 1]), tf.ones([3, 3, 1, 1]), [1, 9, 4, 1], 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[1,5,2,1\].*\[1,2,2,1\]"):
        y.eval()


def test_huge_steps_and_windows_stay_within_the_image():
    huge = 2**31 - 1
    x = tf.reshape(tf.range(9.0), [1, 3, 3, 1])
    assert tf.nn.max_pool(x, huge, huge, "SAME").eval().tolist() == [[[[8]]]]
    assert tf.nn.avg_pool(x, huge, 1, "SAME").eval().ravel().tolist() == [4] * 9
    y = tf.nn.conv2d(x, tf.ones([3, 3, 1, 1]), 1, "SAME", dilations=huge)
    np.testing.assert_array_equal(y.eval(), x.eval())
    np.testing.assert_array_equal(tf.gradients(y, x)[0].eval(), np.ones((1, 3, 3, 1)))
    with pytest.raises(ValueError, match="strides must lie between"):
        tf.nn.max_pool(x, 1, huge + 1, "SAME")
