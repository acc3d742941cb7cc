"""Layers, cells and recurrent networks."""

from op_table.row import Row, floats
from op_table.shorthand import i32

LENGTHS = i32(3, 1)


def seeded(function):
    def run(tf, *inputs):
        # A graph seed counts nodes, and their number depends on which shapes are known.
        tf.get_variable_scope().set_initializer(tf.glorot_uniform_initializer(seed=7))
        return tf.nest.flatten(function(tf, tf.nn.rnn_cell, *inputs))

    return run


def row(name, function, *inputs, **options):
    return Row(name, seeded(function), *inputs, **options)


def sized(x, *shape):
    """Cells need to know the size of their features."""
    x.set_shape(shape)
    return x


def old_style(tf, cells):
    class Leaky(cells.RNNCell):
        state_size = output_size = 2

        def __init__(self):
            pass

        def __call__(self, inputs, state, scope=None):
            with tf.variable_scope(scope or "leaky"):
                state = 0.5 * state + tf.matmul(inputs, tf.get_variable("w", [2, 2]))
            return state, state

    return Leaky()


def new_style(tf, cells):
    class TwoSpeedCell(cells.RNNCell):
        state_size = (2, tf.TensorShape([2]))
        output_size = 2

        def build(self, shape):
            self.w = self.add_variable("w", [shape[-1], 2])

        def call(self, inputs, state):
            fast = tf.tanh(tf.matmul(inputs, self.w) + state[1] * tf.get_variable("gain", []))
            return fast, (fast, state[0] + state[1])

    return TwoSpeedCell()


CELLS = {
    "basic": lambda tf, c: c.BasicRNNCell(3, activation=tf.nn.relu),
    "basic_lstm": lambda tf, c: c.BasicLSTMCell(3, forget_bias=0.5),
    "basic_lstm_joined": lambda tf, c: c.BasicLSTMCell(2, state_is_tuple=False, name="joined"),
    "lstm": lambda tf, c: c.LSTMCell(2, state_is_tuple=False, activation="sigmoid"),
    "lstm_with_everything": lambda tf, c: c.LSTMCell(
        3, True, 0.3, tf.random_normal_initializer(seed=2), num_proj=2, proj_clip=0.2
    ),
    "gru": lambda tf, c: c.GRUCell(3),
    "gru_initialized": lambda tf, c: c.GRUCell(
        2,
        kernel_initializer=tf.ones_initializer(),
        bias_initializer=tf.random_normal_initializer(seed=2),
    ),
    "stack": lambda tf, c: c.MultiRNNCell([c.GRUCell(2), c.BasicLSTMCell(3)]),
    "stack_joined": lambda tf, c: c.MultiRNNCell([c.BasicRNNCell(2), c.BasicRNNCell(3)], False),
    "stack_of_one_cell_twice": lambda tf, c: c.MultiRNNCell([c.BasicRNNCell(2)] * 2),
    "wrapped": lambda tf, c: c.DeviceWrapper(c.ResidualWrapper(c.BasicRNNCell(2)), "/cpu:0"),
    "old_style": old_style,
    "new_style": new_style,
    "stack_of_own": lambda tf, c: c.MultiRNNCell([old_style(tf, c), new_style(tf, c)]),
    "dropout": lambda tf, c: c.DropoutWrapper(c.BasicLSTMCell(3), 0.8, 0.7, 0.6, seed=3),
    "dropout_fed": lambda tf, c: c.DropoutWrapper(
        c.BasicLSTMCell(3), state_keep_prob=tf.placeholder_with_default(0.5, []), seed=1
    ),
    "dropout_variational": lambda tf, c: c.DropoutWrapper(
        c.BasicLSTMCell(3), 0.8, 0.7, 0.6, True, 2, tf.float32, seed=1
    ),
}


def static(make):
    def build(tf, cells, x, y, *lengths):
        inputs = [sized(x, None, 2), sized(y, None, 2)]
        return tf.nn.static_rnn(make(tf, cells), inputs, None, tf.float32, *lengths)

    return build


def dynamic(make, **options):
    def build(tf, cells, x, *lengths):
        x = sized(x, None, None, 2)
        return tf.nn.dynamic_rnn(make(tf, cells), x, *lengths, dtype=tf.float32, **options)

    return build


def static_both_ways(tf, cells, x, y, *lengths):
    inputs = [sized(x, None, 2), sized(y, None, 2)]
    pair = cells.BasicRNNCell(2), cells.BasicRNNCell(3)
    return tf.nn.static_bidirectional_rnn(*pair, inputs, None, None, tf.float32, *lengths)


def dynamic_both_ways(**options):
    def build(tf, cells, x, *lengths):
        pair = cells.BasicRNNCell(2), cells.BasicRNNCell(3)
        x = sized(x, None, None, 2)
        return tf.nn.bidirectional_dynamic_rnn(*pair, x, *lengths, dtype=tf.float32, **options)

    return build


def from_a_state(tf, cells, x, c, h):
    state = cells.LSTMStateTuple(sized(c, None, 2), sized(h, None, 2))
    x = sized(x, None, None, 2)
    return tf.nn.dynamic_rnn(cells.LSTMCell(2), x, initial_state=state, scope="decoder")


def nested(tf, cells, x, y, lengths):
    class Pairs(cells.RNNCell):
        state_size = 2
        output_size = (2, tf.TensorShape([1, 2]))

        def call(self, inputs, state):
            state = tf.tanh(state + inputs["a"] * inputs["b"][:, 0])
            return (state, inputs["b"]), state

    inputs = {"a": sized(x, None, None, 2), "b": sized(y, None, None, 1, 2)}
    return tf.nn.dynamic_rnn(Pairs(), inputs, lengths, dtype=tf.float32)


def feeding_back(emits_sums):
    def build(tf, cells, x, lengths):
        cell = cells.BasicRNNCell(2)
        sized(x, None, 2)

        def loop(time, output, state, total):
            if output is None:
                sample, total = (tf.zeros([]), 0.0) if emits_sums else (None, None)
                return time >= lengths, x, x, sample, total
            if emits_sums:
                total += tf.reduce_sum(output)
            emitted = tf.reduce_sum(output, 1) if emits_sums else output
            return time >= lengths, output, state, emitted, total

        emitted, state, total = tf.nn.raw_rnn(cell, loop)
        return [emitted.stack(), state] + ([total] if emits_sums else [])

    return build


def own_layer(tf, _, x):
    class ScaleBy2D(tf.layers.Layer):
        def build(self, shape):
            self.scale = self.add_weight("scale", [2], regularizer=tf.nn.l2_loss)

        def call(self, inputs):
            return inputs * self.scale

    first = ScaleBy2D(activity_regularizer=tf.nn.l2_loss)
    outputs = [first(first(x)), ScaleBy2D()(x), ScaleBy2D(name="named")(x)]
    with tf.variable_scope("outer", initializer=tf.ones_initializer(), regularizer=tf.reduce_sum):
        outputs += [ScaleBy2D(_scope="exact").apply(x), ScaleBy2D()(x, scope="given")]
    with tf.variable_scope("outer"):
        outputs.append(ScaleBy2D(_scope="exact", _reuse=True)(x))
    outputs.append(ScaleBy2D(name="named", _reuse=True)(x))
    return outputs + tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)


def twice(tf, cells, x):
    return [dynamic(CELLS["basic"])(tf, cells, x) for _ in range(2)]


def with_resources(build):
    def in_scope(tf, *arguments):
        with tf.variable_scope("model", use_resource=True):
            return build(tf, *arguments)

    return in_scope


def graph_seed(tf):
    tf.set_random_seed(7)
    cells, x = tf.nn.rnn_cell, tf.ones([2, 2, 2])
    stack = [cells.LSTMCell(3, True, num_proj=2), cells.DropoutWrapper(cells.GRUCell(2), 0.5)]
    looped, _ = tf.nn.dynamic_rnn(
        cells.MultiRNNCell(stack), x, [2, 1], dtype=tf.float32, parallel_iterations=1
    )
    steps = tf.unstack(x)
    unrolled, _ = tf.nn.static_rnn(cells.BasicLSTMCell(2), steps, None, tf.float32, [2, 1])
    return [looped, unrolled, tf.random_uniform([2])]


STEPS = floats(2, 2), floats(2, 2)
SEQUENCES = floats(2, 4, 2)
basic = CELLS["basic"]

ROWS = [
    Row("graph_seed", graph_seed),
    row("layer", own_layer, floats(3, 2)),
    *(row(f"static/{name}", static(make), *STEPS) for name, make in CELLS.items()),
    row("static/second_order", static(CELLS["gru"]), *STEPS, gradients=2),
    row("static/lengths", static(CELLS["basic_lstm"]), *STEPS, i32(2, 1)),
    row("static/all_end_early", static(basic), *STEPS, i32(0, 1)),
    row("static/both_ways", static_both_ways, *STEPS),
    row("static/both_ways_lengths", static_both_ways, *STEPS, i32(1, 2)),
    row("static/no_steps", lambda tf, c: tf.nn.static_rnn(basic(tf, c), [], dtype=tf.float32)),
    row("static/no_list", lambda tf, c, x: tf.nn.static_rnn(basic(tf, c), x), SEQUENCES),
    row("static/no_dtype", lambda tf, c, x: tf.nn.static_rnn(basic(tf, c), [x]), floats(2, 2)),
    *(
        row(f"dynamic/{name}", dynamic(CELLS[name]), SEQUENCES)
        for name in ["lstm_with_everything", "stack", "stack_of_own"]
    ),
    # TensorFlow's parallel iterations race for random numbers.
    row("dynamic/dropout", dynamic(CELLS["dropout"], parallel_iterations=1), SEQUENCES),
    row("dynamic/lengths", dynamic(CELLS["basic_lstm"]), SEQUENCES, LENGTHS),
    row("dynamic/lengths_of_zero", dynamic(basic), SEQUENCES, i32(0, 0)),
    row("dynamic/lengths_too_long", dynamic(basic), SEQUENCES, i32(9, 2).astype("int64")),
    row("dynamic/too_few_lengths", dynamic(basic), SEQUENCES, i32(2, 2, 2)),
    row("dynamic/time_major", dynamic(basic, time_major=True), floats(4, 2, 2), LENGTHS),
    row("dynamic/empty_batch", dynamic(basic), floats(0, 3, 2)),
    row("dynamic/from_a_state", from_a_state, SEQUENCES, *STEPS),
    row("dynamic/nested", nested, SEQUENCES, floats(2, 4, 1, 2), LENGTHS),
    row("dynamic/both_ways", dynamic_both_ways(time_major=True), SEQUENCES),
    row("dynamic/both_ways_lengths", dynamic_both_ways(), SEQUENCES, LENGTHS),
    row("dynamic/same_scope_twice", twice, SEQUENCES),
    row("dynamic/no_cell", lambda tf, c, x: tf.nn.dynamic_rnn(3, x, dtype=tf.float32), SEQUENCES),
    row("static/resources", with_resources(static(basic)), *STEPS),
    row("dynamic/resources", with_resources(dynamic(basic)), SEQUENCES),
    row("raw/outputs", feeding_back(False), floats(2, 2), LENGTHS),
    row("raw/loop_state", feeding_back(True), floats(2, 2), LENGTHS),
    row("cells/none", lambda tf, c: c.MultiRNNCell([])),
    row("cells/bad_probability", lambda tf, c: c.DropoutWrapper(basic(tf, c), 1.5)),
]
