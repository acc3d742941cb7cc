"""What plans look like, so that a lost optimisation shows, and that none changes a result."""

import textwrap

import numpy as np
import pytest

import flowstone as tf


def assert_plan(fetches, feeds, expected):
    assert tf.Session().explain(fetches, feeds) == textwrap.dedent(expected).lstrip()


def test_a_regression_step_is_one_map_and_two_updates():
    x, y = tf.placeholder("float"), tf.placeholder("float")
    w, b = tf.Variable(0.0, name="w"), tf.Variable(0.0, name="b")
    step = tf.train.GradientDescentOptimizer(0.5).minimize(tf.reduce_sum(tf.square(x * w + b - y)))
    assert_plan(
        [step],
        {x: 1, y: 2},
        """
        feed %0: float32[], %1: float32[]
        %2: float32[] = read w
        %3: float32[] = read b
        %4: float32[], %5: float32[] = map[Mul Add Sub Mul Mul Mul](%0, %2, %3, %1, 2, 1)
        %6: float32[] = ApplyGradientDescent(&w, 0.5, %4)
        %7: float32[] = ApplyGradientDescent(&b, 0.5, %5)
        """,
    )


def test_a_classifier_step_keeps_no_shape_arithmetic():
    x, labels = tf.placeholder(tf.float32, [None, 6]), tf.placeholder(tf.int32, [None])
    w, b = tf.Variable(tf.ones([6, 3]), name="w"), tf.Variable(tf.ones([3]), name="b")
    logits = tf.nn.relu(tf.matmul(x, w) + b)
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    gradients = tf.gradients(tf.reduce_mean(losses), [w, b])
    assert_plan(
        gradients,
        {x: np.ones((4, 6)), labels: [0] * 4},
        """
        feed %0: float32[4,6], %1: int32[4]
        %2: float32[6,3] = read w
        %3: float32[3] = read b
        %4: float32[4,3] = MatMul[Add Relu](%0, %2, %3)
        %5: float32[4], %6: float32[4,3] = SparseSoftmaxCrossEntropyWithLogits(%4, %1)
        %7: float32[4,3] = map[Mul ReluGrad](0.25, %6, %4)
        %8: float32[3] = Sum(%7, [0])
        %9: float32[6,3] = MatMul(%0, %7)
        fetch %9
        fetch %8
        """,
    )


def test_duplicates_merge_and_constants_fold():
    x = tf.placeholder(tf.float32, [3])
    assert_plan(
        [tf.exp(x) * (tf.constant(2.0) + 3) + tf.exp(x)],
        {x: [1, 2, 3]},
        """
        feed %0: float32[3]
        %1: float32[3] = map[Exp Mul Add](%0, 5)
        fetch %1
        """,
    )


def test_a_constant_predicate_leaves_one_branch():
    x = tf.placeholder(tf.float32, [])
    y = tf.cond(tf.constant(1) < 2, lambda: tf.sin(x), lambda: tf.cos(x))
    assert_plan(
        [y],
        {x: 1},
        """
        feed %0: float32[]
        %1: float32[] = map[Sin](%0)
        fetch %1
        """,
    )


def test_a_small_operand_is_not_recomputed_for_every_row():
    x, scale = tf.placeholder(tf.float32, [100, 3]), tf.placeholder(tf.float32, [3])
    assert_plan(
        [x * tf.sqrt(scale)],
        {x: np.ones((100, 3)), scale: [1, 2, 3]},
        """
        feed %0: float32[100,3], %1: float32[3]
        %2: float32[3] = map[Sqrt](%1)
        %3: float32[100,3] = map[Mul](%0, %2)
        fetch %3
        """,
    )


def test_random_ops_are_never_merged():
    a, b = tf.Session().run([tf.random_uniform([8]), tf.random_uniform([8])])
    assert not np.array_equal(a, b)


def test_nothing_is_folded_through_a_fed_constant():
    sizes = tf.constant([2, 3])
    ones = tf.reshape(tf.ones([6]), sizes)
    fetches = [tf.reduce_sum(ones, 0), sizes * 2]
    session = tf.Session()
    assert [value.tolist() for value in session.run(fetches)] == [[2, 2, 2], [4, 6]]
    assert [value.tolist() for value in session.run(fetches, {sizes: [3, 2]})] == [[3, 3], [6, 4]]


def test_a_wrong_set_shape_changes_no_result():
    x = tf.placeholder(tf.float32)
    y = x + 1
    y.set_shape([2])
    assert tf.Session().run(tf.reduce_sum(y * y), {x: [1, 1, 1]}) == 12


def test_generic_and_specialised_plans_agree_to_the_bit():
    x = tf.placeholder(tf.float32, [None, 5])
    w = tf.constant(np.random.RandomState(0).randn(5, 7), tf.float32)
    y = tf.reduce_mean(tf.tanh(tf.matmul(x, w) / 3) ** 2)
    fetches = [y, *tf.gradients(y, [x, w])]
    session = tf.Session()
    session.run(fetches, {x: np.ones((1, 5))})
    feed = {x: np.random.RandomState(1).randn(9, 5)}
    assert "[?,5]" in session.explain(fetches, feed)
    generic = session.run(fetches, feed)
    for _ in range(200):
        specialised = session.run(fetches, feed)
    assert "[9,5]" in session.explain(fetches, feed)
    assert [a.tobytes() for a in generic] == [b.tobytes() for b in specialised]


def test_a_shape_that_only_an_untaken_branch_refuses_is_no_error():
    x, flag = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.bool, [])
    y = tf.cond(flag, lambda: tf.reduce_sum(tf.reshape(x, [2, 2])), lambda: tf.reduce_sum(x))
    session = tf.Session()
    assert session.run(y, {x: [1, 2, 3], flag: False}) == 6
    with pytest.raises(tf.errors.InvalidArgumentError, match="Reshape"):
        session.run(y, {x: [1, 2, 3], flag: True})


def test_a_target_runs_although_nothing_uses_its_value():
    index = tf.placeholder(tf.int32, [])
    with pytest.raises(tf.errors.InvalidArgumentError, match="7"):
        tf.Session().run(tf.identity(tf.gather([1, 2], index)).op, {index: 7})


def test_an_error_in_a_fused_map_names_the_node_at_fault():
    x = tf.placeholder(tf.int32, [None])
    y = tf.placeholder(tf.int32, [None])
    result = tf.floordiv(tf.add(x, y, name="sum"), x, name="ratio") + 1
    session = tf.Session()
    with pytest.raises(tf.errors.InvalidArgumentError, match="'ratio'"):
        session.run(result, {x: [0, 1], y: [1, 1]})
    with pytest.raises(tf.errors.InvalidArgumentError, match="'sum'"):
        session.run(result, {x: [1, 1], y: [1, 1, 1]})


def test_plans_follow_a_variable_that_changes_shape():
    v = tf.Variable([1.0, 2.0])
    mean = tf.reduce_sum(v) / tf.cast(tf.raw_ops.Size(input=v), tf.float32)
    session = tf.Session()
    session.run(v.initializer)
    assert session.run(mean) == 1.5
    session.run(tf.assign(v, [1.0, 2.0, 6.0], validate_shape=False))
    assert session.run(mean) == 3


def test_gradient_gates_are_in_the_graph_but_not_in_the_plan():
    x = tf.placeholder(tf.float32, [2, 2])
    a, b = tf.Variable(tf.ones([2, 2])), tf.Variable(tf.ones([2, 2]))
    loss = tf.matmul(tf.matmul(x, a), b)
    plain, gated = (tf.gradients(loss, [a, b], gate_gradients=on)[1] for on in (False, True))
    (gate,) = gated.op.control_inputs
    assert [op.type for op in gate.control_inputs] == ["MatMul", "MatMul"]
    session, feed = tf.Session(), {x: np.ones((2, 2))}
    assert session.explain([gated], feed) == session.explain([plain], feed)
