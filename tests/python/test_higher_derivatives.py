"""Derivatives of derivatives, and gradients that users define."""

import numpy as np
import pytest

import flowstone as tf

ELEMENTWISE = [
    "tanh",
    "sigmoid",
    "exp",
    "log",
    "sqrt",
    "rsqrt",
    "reciprocal",
    "sin",
    "tan",
    "erf",
    "log1p",
    "atan",
]
ACTIVATIONS = [
    "relu",
    "elu",
    "selu",
    "softplus",
    "softsign",
    "leaky_relu",
    "softmax",
    "log_softmax",
]
WINDOW = [1, 2, 2, 1]
LABELS = np.array([[0.2, 0.3, 0.5], [1.0, 0.0, 0.0]])


def batch_norm(x, scale):
    # tf.nn.moments stops the gradient of the mean in the variance, which shows at second order.
    mean = tf.reduce_mean(x, 0)
    variance = tf.reduce_mean(tf.square(x - mean), 0)
    return tf.nn.batch_normalization(x, mean, variance, scale, scale, 0.1)


FUNCTIONS = {
    **{name: (getattr(tf, name), [(3,)]) for name in ELEMENTWISE},
    **{name: (lambda x, name=name: getattr(tf.nn, name)(x - 1), [(2, 3)]) for name in ACTIVATIONS},
    "pow and divide": (lambda x, y: x**y / (x + y), [(2, 3), (3,)]),
    "matmul": (lambda a, b: tf.matmul(a, b, transpose_b=True), [(2, 3), (4, 3)]),
    "conv2d": (lambda x, f: tf.nn.conv2d(x, f, WINDOW, "SAME"), [(1, 3, 4, 2), (2, 3, 2, 2)]),
    "max_pool": (lambda x: tf.nn.max_pool(x, WINDOW, [1] * 4, "SAME"), [(1, 3, 3, 2)]),
    "avg_pool": (lambda x: tf.nn.avg_pool(x, WINDOW, WINDOW, "SAME"), [(1, 3, 3, 2)]),
    "batch norm": (batch_norm, [(4, 2), (2,)]),
    "softmax loss": (
        lambda x, y: tf.nn.softmax_cross_entropy_with_logits_v2(tf.nn.softmax(y), x),
        [(2, 3), (2, 3)],
    ),
    "sparse loss": (
        lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=[2, 0], logits=x),
        [(2, 3)],
    ),
    "sigmoid loss": (
        lambda x: tf.nn.sigmoid_cross_entropy_with_logits(labels=LABELS, logits=x - 1),
        [(2, 3)],
    ),
    "cond": (
        lambda x, y: tf.cond(
            x[0] > 0, lambda: tf.cond(y[0] < 0, lambda: x, lambda: x * y), lambda: tf.exp(y)
        ),
        [(2,), (2,)],
    ),
    "norms": (lambda x: tf.norm(x) * tf.norm(x, 3) * tf.norm(x, 0.5), [(3,)]),
    "segments": (lambda x: tf.unsorted_segment_sum(x, [1, -1, 1], 2), [(3, 2)]),
}


def check_three_orders(function, shapes, dtype, step, tolerance):
    """Each order against central differences of the one before, along a random direction."""
    random = np.random.RandomState(0)
    feeds = {tf.placeholder(dtype, shape): random.uniform(0.5, 1.4, shape) for shape in shapes}
    ys, session = [tf.sin(function(*feeds))], tf.Session()
    for _ in range(3):
        # Weights are fed too, so the next order is also taken with respect to grad_ys.
        xs, direction = list(feeds), [random.uniform(-1, 1, x.shape) for x in feeds.values()]
        values = [random.uniform(-1, 1, np.shape(y)) for y in session.run(ys, feeds)]
        weights = [tf.placeholder(dtype, value.shape) for value in values]
        feeds.update(zip(weights, values, strict=True))
        sums = []
        for sign in (1, -1):
            moved = {x: feeds[x] + sign * step * d for x, d in zip(xs, direction, strict=True)}
            outputs = session.run(ys, feeds | moved)
            sums.append(sum(np.vdot(y, w) for y, w in zip(outputs, values, strict=True)))
        ys = [tf.convert_to_tensor(g) for g in tf.gradients(ys, xs, weights)]
        slope = sum(map(np.vdot, session.run(ys, feeds), direction))
        assert slope == pytest.approx((sums[0] - sums[1]) / (2 * step), rel=tolerance)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_three_orders_match_finite_differences(name):
    check_three_orders(*FUNCTIONS[name], tf.float64, 1e-6, 1e-5)


def test_fused_batch_norm_matches_the_composed_one_for_three_orders():
    random = np.random.RandomState(0)
    x, scale = (tf.constant(random.uniform(-1, 1, s), tf.float32) for s in [(4, 1, 1, 2), (2,)])
    orders = []
    for y in tf.nn.fused_batch_norm(x, scale, scale, epsilon=0.1)[0], batch_norm(x, scale):
        ys = [y]
        for _ in range(3):
            ys = tf.gradients([tf.sin(y) for y in ys], [x, scale])
            orders += ys
    values = tf.Session().run(orders)
    for fused, composed in zip(values[:6], values[6:], strict=True):
        np.testing.assert_allclose(fused, composed, atol=1e-4 * np.abs(composed).max())


@pytest.mark.parametrize("order", [2, 0.5, 1.5, 3])
def test_a_norm_has_zero_derivatives_at_the_origin_only(order):
    x = tf.constant([[0.0, 0.0], [3.0, 4.0]])
    (first,) = tf.gradients(tf.norm(x, order, axis=1), x)
    (second,) = tf.gradients(first[:, 0], x)
    first, second = tf.Session().run([first, second])
    assert not first[0].any() and not second[0].any()
    row = np.array([3.0, 4.0])
    np.testing.assert_allclose(first[1], (row / np.linalg.norm(row, order)) ** (order - 1), 1e-5)


def test_other_powers_of_a_sum_are_not_taken_for_norms():
    total = tf.reduce_sum(tf.abs(tf.zeros([2])) ** 2.0, keepdims=True)
    assert tf.Session().run(tf.gradients(total**1.0, total)[0]) == [1]


def test_hessians_of_variables_and_of_linear_functions():
    for resource in (False, True):
        v = tf.Variable([1.0, 2.0], use_resource=resource)
        session = tf.Session()
        session.run(v.initializer)
        cubic, linear = session.run(tf.hessians(v[0] * v[1] ** 2, v) + tf.hessians(v * 2, v))
        assert cubic.tolist() == [[0, 4], [4, 2]] and not linear.any()
    with pytest.raises(ValueError, match="do not depend"):
        tf.hessians(tf.constant(1.0), v)


@tf.RegisterGradient("TimesInput")
def times_input(op, grad):
    return grad * op.inputs[0]


def overridden(function, op_type, rule):
    def apply(x):
        with tf.get_default_graph().gradient_override_map({op_type: rule}):
            return function(x)

    return apply


@tf.custom_gradient
def doubled(x):
    y = 2 * x
    return y, lambda dy: dy * y


@pytest.mark.parametrize(
    ("step", "slopes"),
    [
        (overridden(tf.square, "Square", "TimesInput"), [2, 4]),
        (overridden(tf.square, "Square", "Exp"), [4, 16]),
        (overridden(tf.square, "Square", "Identity"), [1, 1]),
        (doubled, [4, 8]),
    ],
)
def test_own_gradients_in_branches_and_loops(step, slopes):
    x, taken = tf.placeholder_with_default(2.0, []), tf.placeholder(tf.bool, [])

    def branch(y):
        return tf.cond(taken, lambda: step(y), lambda: 3 * y)

    def twice(body):
        return tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, body(y)), [0, x])[1]

    found = [tf.gradients(y, x)[0] for y in (branch(x), twice(step), twice(branch))]
    both = slopes[0] * slopes[1]
    assert tf.Session().run(found, {taken: True}) == [slopes[0], both, both]
    assert tf.Session().run(found, {taken: False}) == [3, both, 9]


@pytest.mark.parametrize("resource", [False, True])
def test_a_custom_gradient_gets_the_variables_that_it_uses(resource):
    w, outer = (tf.Variable(value, use_resource=resource) for value in (3.0, 2.0))

    @tf.custom_gradient
    def scaled(x):
        def grad(dy, variables):
            assert variables == [w]
            return dy * 10, [dy * 100]

        return x * w, grad

    y = tf.cond(outer > 0, lambda: scaled(outer * w), lambda: 0.0)
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    assert session.run(tf.gradients(y, [outer, w])) == [30, 120]


def test_a_custom_gradient_must_account_for_its_variables():
    with pytest.raises(TypeError, match="variables"):
        tf.custom_gradient(lambda x: (x * tf.get_variable("w", []), lambda dy: dy))(1.0)


def test_an_op_without_a_gradient_raises_wherever_it_is():
    x = tf.constant([1.0])

    opaque = tf.random_shuffle

    for y in (
        opaque(x),
        tf.raw_ops.Bincount(arr=[0], size=1, weights=x),
        tf.raw_ops.PreventGradient(input=x),
        tf.cond(x[0] > 0, lambda: opaque(x), lambda: x),
        tf.while_loop(lambda y: y[0] < 0, opaque, [x]),
    ):
        with pytest.raises(LookupError):
            tf.gradients(y, x, unconnected_gradients="zero")


def test_dropped_rows_have_zero_gradients_even_without_segments():
    x = tf.ones([2, 3])
    (slope,) = tf.gradients(tf.unsorted_segment_sum(x, [-1, -2], 0), x)
    assert tf.Session().run(slope).tolist() == [[0] * 3] * 2
