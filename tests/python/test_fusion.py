"""What epilogues, expansions, fusion and the loop passes make of plans. None changes a bit."""

import re

import numpy as np
import pytest

import flowstone as tf

random = np.random.RandomState(0)


def numbers(*shape):
    return random.normal(size=shape).astype(np.float32)


def fed(feeds, *shape):
    placeholder = tf.placeholder(tf.float32, shape)
    feeds[placeholder] = numbers(*shape)
    return placeholder


@pytest.fixture
def checked(monkeypatch):
    """Compares each run with that of a plain plan, and gives the actions of the first plan."""

    def check(fetches, *runs):
        optimised = tf.Session()
        monkeypatch.setenv("FLOWSTONE_OPTIMIZE", "0")
        plain = tf.Session()
        monkeypatch.delenv("FLOWSTONE_OPTIMIZE")
        listing = optimised.explain(fetches, runs[0])
        assert listing != plain.explain(fetches, runs[0])
        for session in optimised, plain:
            session.run(tf.global_variables_initializer())
        for feeds in runs:
            results = zip(optimised.run(fetches, feeds), plain.run(fetches, feeds), strict=True)
            for ours, theirs in results:
                assert (ours.shape, ours.tobytes()) == (theirs.shape, theirs.tobytes())
        return re.findall(r"(\w+(?:\[[\w ]+\])?)\(", listing)

    return check


def test_a_dense_layer_is_one_instruction(checked):
    feeds = {}
    x, w, b = fed(feeds, 7, 5), fed(feeds, 5, 19), fed(feeds, 19)
    y = tf.nn.relu(fed(feeds, 7, 19) + tf.nn.bias_add((tf.matmul(x, w) - b) * 0.3, b))
    assert checked([y], feeds) == ["MatMul[Sub Mul BiasAdd Add Relu]"]


def test_steps_out_of_order_or_on_a_shared_product_stay_maps(checked):
    feeds = {}
    x, w, b = fed(feeds, 7, 5), fed(feeds, 5, 7), fed(feeds, 7)
    shared = tf.matmul(w, x)
    fetches = [tf.nn.relu(tf.matmul(x, w)) + b, shared, tf.nn.relu(shared)]
    fetches.append(tf.matmul(x, x, transpose_b=True) + fed(feeds, 7, 1))
    assert [action for action in checked(fetches, feeds) if "MatMul[" in action] == ["MatMul[Relu]"]


def test_an_epilogue_reaches_across_a_reshape(checked):
    feeds = {}
    product = tf.reshape(tf.matmul(fed(feeds, 6, 5), fed(feeds, 5, 4)), [2, 3, 4])
    y = product + fed(feeds, 4) + tf.exp(fed(feeds, 2, 3, 4))
    assert checked([y], feeds) == ["map[Exp]", "MatMul[Reshape Add Add]"]


def test_an_addend_of_unknown_size_may_broadcast_either_way(checked):
    x, other = tf.placeholder(tf.float32, [None, 5]), tf.placeholder(tf.float32, [None, 3])
    y = tf.nn.relu(tf.matmul(x, numbers(5, 3)) + numbers(3) + tf.sin(other))
    sizes = [(2, 2), (3, 3), (4, 1), (1, 5), (0, 1), (1, 0), (6, 6)]
    checked([y], *({x: numbers(a, 5), other: numbers(b, 3)} for a, b in sizes))


def test_an_error_in_an_epilogue_names_its_node():
    x, other = tf.placeholder(tf.float32, [None, 5]), tf.placeholder(tf.float32, [None, 3])
    w, b = tf.Variable(numbers(5, 3)), tf.Variable(numbers(3))
    y = tf.add(tf.nn.bias_add(tf.matmul(x, w, name="product"), b, name="bias"), other, name="sum")
    session = tf.Session()
    for variable, culprit in (w, "product"), (b, "bias"):
        with pytest.raises(tf.errors.FailedPreconditionError) as raised:
            session.run(y, {x: numbers(2, 5), other: numbers(2, 3)})
        assert raised.value.op.name == culprit
        session.run(variable.initializer)
    with pytest.raises(tf.errors.InvalidArgumentError) as raised:
        session.run(y, {x: numbers(4, 5), other: numbers(3, 3)})
    assert raised.value.op.name == "sum"


def test_products_are_added_to_their_sum_as_they_are_made(checked):
    feeds = {}
    total = tf.add_n([tf.matmul(fed(feeds, 3, 5), fed(feeds, 5, 4)) for _ in range(4)])
    assert checked([total], feeds) == ["MatMul"] + ["MatMul[AddN]"] * 3


@pytest.mark.parametrize("channels", [1, 3, 16, 300])
def test_batch_norm_is_a_sum_and_a_map_each_way(checked, channels):
    feeds = {}
    x, scale = fed(feeds, 3, 7, 5, channels), fed(feeds, channels)
    y, mean, variance = tf.nn.fused_batch_norm(x, scale, fed(feeds, channels))
    y = tf.nn.relu(y + x)
    gradients = tf.gradients(y, [x, scale], fed(feeds, 3, 7, 5, channels))
    actions = checked([y, mean, variance, *gradients], feeds)
    assert actions[-1] == "map[Sub Mul Sub Sub Mul AddN]"
    assert len(actions) == 4


def test_the_gradient_of_a_pooled_relu_is_masked_as_it_is_spread(checked):
    feeds = {}
    x = fed(feeds, 2, 7, 7, 5)
    y = tf.nn.max_pool(tf.nn.relu(x), [1, 3, 3, 1], [1, 2, 2, 1], "SAME")
    assert checked(tf.gradients(y, x, fed(feeds, 2, 4, 4, 5)), feeds)[-1] == "MaxPoolGrad[ReluGrad]"


def test_batch_norm_for_inference_is_an_epilogue(checked):
    feeds = {}
    x = tf.nn.conv2d(fed(feeds, 2, 5, 5, 3), fed(feeds, 3, 3, 3, 4), [1] * 4, "SAME")
    statistics = [fed(feeds, 4), fed(feeds, 4), fed(feeds, 4), np.ones(4, np.float32)]
    y = tf.nn.relu(tf.nn.fused_batch_norm(x, *statistics, is_training=False)[0])
    assert checked([y], feeds) == ["map[Mul]", "Conv2D[Sub Mul Add Relu]"]


@pytest.mark.parametrize("shape", [(9, 31, 17, 3), (8, 32, 32, 16), (2, 9, 11, 260)])
def test_moments_are_accurate_far_from_zero(shape):
    values = numbers(*shape) + np.float32(1e4)
    values[0, 0, 0] += 50
    x, ones = tf.placeholder(tf.float32, shape), np.ones(shape[-1], np.float32)
    mean, variance = tf.Session().run(tf.nn.fused_batch_norm(x, ones, ones)[1:], {x: values})
    rows = values.reshape(-1, shape[-1]).astype(np.float64)
    np.testing.assert_allclose(mean, rows.mean(0), rtol=1e-7)
    np.testing.assert_allclose(variance, rows.var(0, ddof=1), rtol=1e-5)


def test_the_gradient_of_a_mean_is_never_spread_out(checked):
    feeds = {}
    x = fed(feeds, 6, 9)
    gradients = tf.gradients(tf.reduce_mean(tf.tanh(x), 1, keepdims=True), x, fed(feeds, 6, 1))
    assert checked(gradients, feeds) == ["map[RealDiv]", "map[Tanh TanhGrad]"]


def test_a_repeated_tensor_is_made_only_for_those_who_need_it_whole(checked):
    feeds = {}
    x, column = fed(feeds, 200, 100), fed(feeds, 200, 1)
    y = tf.exp(tf.tile(column, [1, 100])) * x + tf.zeros_like(x) + tf.fill([200, 100], x[0, 0])
    assert not {"Tile", "ZerosLike", "Fill"} & set(checked([y], feeds))
    checked([y, tf.exp(tf.tile(column, [1, 100])), tf.tile(x[:100], [2, 1]) + x], feeds)


def test_maps_over_one_tensor_join(checked):
    feeds = {}
    x = fed(feeds, 6, 9)
    assert checked([tf.sin(x), tf.cos(x)], feeds) == ["map[Sin Cos]"]


def test_a_cheap_value_is_computed_again_rather_than_stored(checked):
    feeds = {}
    doubled = fed(feeds, 6, 6) * 2
    y = tf.nn.softmax(tf.sin(doubled)) / doubled
    assert checked([y], feeds) == ["map[Mul Sin]", "Softmax", "map[Mul RealDiv]"]


def test_an_invariant_runs_once_and_only_if_the_loop_does(checked):
    feeds = {}
    table, steps, row = (
        fed(feeds, 3, 20),
        tf.placeholder(tf.int32, []),
        tf.placeholder(tf.int32, []),
    )

    def inner(total):
        body = lambda i, x: (i + 1, tf.sin(x) + tf.gather(table, row) * tf.exp(total))  # noqa: E731
        return tf.while_loop(lambda i, _: i < steps, body, [0, total])[1]

    y = tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, inner(x)), [0, tf.zeros(20)])[1]
    runs = [{**feeds, steps: n, row: i} for n, i in [(3, 1), (0, 99), (1, 2), (4, 0)]]
    checked([y], *runs)
    listing = tf.Session().explain([y], runs[0])
    guards = [re.search(rf"if (f\d+):.*{op}", listing)[1] for op in ("Gather", "Exp", "Sin")]
    assert guards[0] == guards[1] != guards[2]


def test_a_recurrent_step_and_its_gradient_are_unbroken_stretches(checked):
    feeds = {}
    x = fed(feeds, 4, 3, 5)
    tf.set_random_seed(0)
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.BasicLSTMCell(6), x, dtype=tf.float32)
    actions = checked(tf.gradients(outputs, [x, *tf.trainable_variables()]), feeds)
    text = " ".join(re.sub(r"\[.*", "", action) for action in actions)
    assert "ConcatV2 MatMul Split map TensorArrayWriteV3" in text
    assert "map ConcatV2 BiasAddGrad MatMul Slice Slice" in text


def test_gradients_taken_apart_are_differentiated_together():
    feeds = {}
    x, t, w = fed(feeds, 5, 1), fed(feeds, 5, 1), fed(feeds, 2, 3)
    u = tf.matmul(tf.tanh(tf.matmul(tf.concat([x, t], 1), w)), w, transpose_b=True)
    apart, together = tf.gradients(u, x) + tf.gradients(u, t), tf.gradients(u, [x, t])
    gradients = [tf.gradients(u_x * u_x + u_t, w)[0] for u_x, u_t in (apart, together)]
    session = tf.Session()
    assert len({session.explain([g], feeds).count("MatMul") for g in gradients}) == 1
    np.testing.assert_allclose(*session.run(gradients, feeds), rtol=1e-5)
    # A tensor that the request names keeps its own gradient.
    first, second = tf.gradients(u, x)[0], tf.gradients(u, x)[0]
    of_both = session.run(tf.gradients(2 * first + 3 * second, [first, second, w]), feeds)
    assert (of_both[0] == 2).all()
    assert (of_both[1] == 3).all()


def test_a_reshape_does_not_break_a_chain(checked):
    feeds = {}
    x, row = fed(feeds, 6, 4), fed(feeds, 4)
    mask = tf.placeholder(tf.bool, [6, 4])
    feeds[mask] = numbers(6, 4) > 0
    y = tf.exp(tf.reshape(tf.where(mask, tf.nn.bias_add(tf.sin(x), row), x), [2, 3, 4]))
    assert checked([y], feeds) == ["Reshape", "Reshape", "map[Sin BiasAdd Select Exp]"]
    twice = tf.sin(tf.reshape(tf.cos(tf.reshape(x * x, [3, 8])), [24]))
    checked(
        [y, twice, tf.exp(tf.reshape(x + row, [4, 6])), tf.cos(tf.reshape(x + x[0], [24]))], feeds
    )


def test_weights_packed_for_a_loop_do_not_outlast_their_values():
    feeds = {}
    x, w = fed(feeds, 20, 96), fed(feeds, 96, 96)

    def inner(i, y):
        weights = w * tf.cast(i + 1, tf.float32) / 30
        step = lambda j, z: (j + 1, tf.tanh(z @ weights) @ tf.transpose(weights))  # noqa: E731
        return i + 1, tf.while_loop(lambda j, _: j < 4, step, [0, y])[1]

    result = tf.while_loop(lambda i, _: i < 3, inner, [0, x])[1]
    expected = feeds[x].astype(np.float64)
    for i in np.repeat([1, 2, 3], 4):
        weights = feeds[w] * i / 30
        expected = np.tanh(expected @ weights) @ weights.T
    np.testing.assert_allclose(tf.Session().run(result, feeds), expected, atol=1e-3)


def test_a_choice_of_rows_fuses(checked):
    feeds = {}
    x, rows = fed(feeds, 5, 5), tf.placeholder(tf.bool, [5])
    feeds[rows] = [True, False, False, True, False]
    y = tf.where(rows, tf.zeros_like(x), tf.tanh(x))
    assert checked([y], feeds) == ["Reshape", "map[Tanh SelectV2]"]
