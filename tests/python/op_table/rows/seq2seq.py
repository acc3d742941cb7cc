"""contrib.rnn, contrib.seq2seq and contrib.legacy_seq2seq."""

from functools import partial

from op_table.row import Raises, Row, floats, ints
from op_table.shorthand import f32, i32

LENGTHS = i32(3, 2)


def row(name, function, *inputs, nodes=False, theirs=None, **options):
    """Compares the variables' names too. Only the batch size and the length may be unknown."""

    def run(function, tf, *tensors):
        tf.get_variable_scope().set_initializer(tf.random_uniform_initializer(-1, 1, seed=7))
        for tensor, array in zip(tensors, made.arrays()):
            tensor.set_shape([None] * (array.ndim - 1) + list(array.shape[-1:]))
        results = tf.nest.flatten(function(tf, *tensors))
        results = [x.stack() if isinstance(x, tf.TensorArray) else x for x in results]
        names = sorted(variable.op.name for variable in tf.global_variables())
        return [*results, tf.constant(" ".join(names))]

    options.setdefault("reference", None if nodes else partial(run, theirs or function))
    made = Row(name, partial(run, function), *inputs, **options)
    return made


CELLS = {
    "layer_norm": lambda tf, r: r.LayerNormBasicLSTMCell(3, norm_gain=0.5, norm_shift=0.1),
    "layer_norm_off": lambda tf, r: r.LayerNormBasicLSTMCell(
        3, layer_norm=False, dropout_keep_prob=0.7, dropout_prob_seed=1
    ),
    "nas": lambda tf, r: r.NASCell(3),
    "nas_projected": lambda tf, r: r.NASCell(3, 2, True),
    "projections": lambda tf, r: r.OutputProjectionWrapper(
        r.InputProjectionWrapper(r.GRUCell(2), 3, tf.tanh), 4, tf.sigmoid
    ),
    "attention": lambda tf, r: r.AttentionCellWrapper(r.BasicLSTMCell(2), 2, 3, 4, 5),
    "attention_joined": lambda tf, r: r.AttentionCellWrapper(r.GRUCell(2), 2, state_is_tuple=False),
}
BLOCK_CELLS = {
    "lstm_block": lambda tf, r: r.LSTMBlockCell(3, 0.5),
    "gru_block": lambda tf, r: r.GRUBlockCell(cell_size=3),
    "gru_block_v2": lambda tf, r: r.GRUBlockCellV2(3),
}


def two_steps(make):
    return lambda tf, *steps: tf.contrib.rnn.static_rnn(
        make(tf, tf.contrib.rnn), steps, dtype=tf.float32
    )


def stacked(dynamic):
    def build(tf, x, lengths):
        r = tf.contrib.rnn
        cells = [[r.BasicRNNCell(2), r.BasicRNNCell(1)] for _ in range(2)]
        run = r.stack_bidirectional_dynamic_rnn if dynamic else r.stack_bidirectional_rnn
        return run(
            *cells, x if dynamic else tf.unstack(x, 3, 1), dtype=tf.float32, sequence_length=lengths
        )

    return build


PAIR = floats(2, 2), floats(2, 2)
ROWS = [
    *(row(f"cell/{k}", two_steps(v), *PAIR, nodes=True) for k, v in CELLS.items()),
    *(row(f"cell/{k}", two_steps(v), *PAIR) for k, v in BLOCK_CELLS.items()),
    row(
        "cell/lstm_block_clipped",
        two_steps(lambda tf, r: r.LSTMBlockCell(3, 0.5, 0.2, True)),
        *PAIR,
        gradients=0,
    ),
    row(
        "cell/embedding",
        two_steps(lambda tf, r: r.EmbeddingWrapper(r.GRUCell(2), 10, 3)),
        ints(2, 1),
        ints(2, 1),
        nodes=True,
    ),
    row(
        "cell/lstm_fused",
        lambda tf, x, n: tf.contrib.rnn.LSTMBlockFusedCell(3, use_peephole=True)(
            x, dtype=tf.float32, sequence_length=n
        ),
        floats(4, 2, 2),
        LENGTHS,
    ),
    row(
        "cell/lstm_fused_from_state",
        lambda tf, x, *state: tf.contrib.rnn.LSTMBlockFusedCell(2)(x, state),
        floats(3, 2, 2),
        *PAIR,
    ),
    row("stack/static", stacked(False), floats(2, 3, 2), LENGTHS),
    row("stack/dynamic", stacked(True), floats(2, 3, 2), LENGTHS),
]


def legacy(name, *rest, feed=None, **options):
    def build(tf, a, b, c, d):
        if feed is not None:
            options["feed_previous"] = tf.placeholder_with_default(feed, [])
        model = getattr(tf.contrib.legacy_seq2seq, name)
        return model([a, b], [c, d], tf.contrib.rnn.BasicLSTMCell(2), *rest, **options)

    return build


def buckets(per_example, one_cell=False):
    def build(tf, a, b, weights):
        s, r = tf.contrib.legacy_seq2seq, tf.contrib.rnn
        first = r.MultiRNNCell([r.GRUCell(2)])
        projection = tf.get_variable("w", [2, 5]), tf.get_variable("b", [5])

        def loss(labels, logits):
            logits = tf.nn.xw_plus_b(logits, *projection)
            return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)

        def model(x, y):
            cell = first if one_cell else r.MultiRNNCell([r.GRUCell(2)])
            return s.embedding_attention_seq2seq(x, y, cell, 5, 5, 2, 1, projection, True)

        return s.model_with_buckets(
            [a, b],
            [b, a],
            [a, b],
            [weights, weights * weights],
            [(1, 1), (2, 2)],
            model,
            loss,
            per_example,
        )

    return build


def attention_decoder(tf, x, y, state, memory):
    cell = tf.contrib.rnn.GRUCell(2)
    return tf.contrib.legacy_seq2seq.attention_decoder(
        [x, y], state, memory, cell, 3, 2, initial_state_attention=True
    )


IDS = [ints(2, high=4)] * 4
ROWS += [
    row("legacy/basic", legacy("basic_rnn_seq2seq"), *PAIR, *PAIR, nodes=True),
    row(
        "legacy/tied",
        legacy("tied_rnn_seq2seq", lambda output, i: output * i),
        *PAIR,
        *PAIR,
        nodes=True,
    ),
    row("legacy/embedding", legacy("embedding_rnn_seq2seq", 4, 5, 3), *IDS, nodes=True),
    row("legacy/embedding_fed", legacy("embedding_rnn_seq2seq", 4, 5, 3, feed=True), *IDS),
    row(
        "legacy/embedding_tied",
        legacy("embedding_tied_rnn_seq2seq", 5, 3, 4, None, True),
        *IDS,
        nodes=True,
    ),
    row("legacy/embedding_tied_fed", legacy("embedding_tied_rnn_seq2seq", 5, 3, feed=False), *IDS),
    row("legacy/attention", legacy("embedding_attention_seq2seq", 4, 5, 3, 2), *IDS, nodes=True),
    row("legacy/attention_fed", legacy("embedding_attention_seq2seq", 4, 5, 3, feed=False), *IDS),
    row("legacy/attention_decoder", attention_decoder, *PAIR, floats(2, 2), floats(2, 3, 2)),
    row("legacy/buckets", buckets(False), *IDS[:2], f32(1, 0.5)),
    # TensorFlow fails to copy a cell that an earlier bucket has used.
    row(
        "legacy/buckets_of_one_cell",
        buckets(False, True),
        *IDS[:2],
        f32(1, 0.5),
        theirs=buckets(False),
    ),
    row("legacy/buckets_by_example", buckets(True), *IDS[:2], f32(2, 0)),
    row(
        "legacy/loss",
        lambda tf, x, y, w: tf.contrib.legacy_seq2seq.sequence_loss([x, -x], [y, y], [w, w * w]),
        floats(2, 4),
        IDS[0],
        f32(1, 0.5),
        nodes=True,
    ),
    row(
        "legacy/loss_mismatch",
        lambda tf, x: tf.contrib.legacy_seq2seq.sequence_loss([x], [], []),
        floats(2, 4),
    ),
]


def losses(tf, *inputs):
    flags = ["1100", "1000", "0100", "0000", "0011", "0010", "0001"]
    return [tf.contrib.seq2seq.sequence_loss(*inputs, *(c == "1" for c in f)) for f in flags]


MECHANISMS = {
    "luong": lambda s, *memory: s.LuongAttention(3, *memory),
    "scaled_luong": lambda s, *memory: s.LuongAttention(3, *memory, True, score_mask_value=-1.0),
    "bahdanau": lambda s, *memory: s.BahdanauAttention(2, *memory),
    "normed_bahdanau": lambda s, *memory: s.BahdanauAttention(2, *memory, True),
    "several": lambda s, *memory: [
        s.LuongAttention(3, *memory, True, s.hardmax),
        s.BahdanauAttention(2, memory[0]),
    ],
}


def attending(tf, kind, memory, lengths, **options):
    mechanism = MECHANISMS[kind](tf.contrib.seq2seq, memory, lengths)
    sizes = {"luong": None, "several": [2, 1]}.get(kind, 4)
    return tf.contrib.seq2seq.AttentionWrapper(
        tf.contrib.rnn.GRUCell(3), mechanism, sizes, True, **options
    )


def trained(kind, impute=False, **options):
    def build(tf, x, memory, lengths):
        s = tf.contrib.seq2seq
        cell = attending(tf, kind, memory, lengths, **options)
        state = cell.zero_state(tf.shape(x)[0], tf.float32)
        state = state.clone(cell_state=state.cell_state + 0.5)
        decoder = s.BasicDecoder(cell, s.TrainingHelper(x, lengths), state, tf.layers.Dense(4))
        return s.dynamic_decode(decoder, impute_finished=impute)

    return build


HELPERS = {
    "greedy": lambda tf, s, x, table: s.GreedyEmbeddingHelper(table, [0, 1], 2),
    "sample": lambda tf, s, x, table: s.SampleEmbeddingHelper(table, [0, 1], 2, 0.7, seed=3),
    "scheduled_embedding": lambda tf, s, x, table: s.ScheduledEmbeddingTrainingHelper(
        x, LENGTHS, table, 0.5, seed=1, scheduling_seed=2
    ),
    "scheduled_output": lambda tf, s, x, table: s.ScheduledOutputTrainingHelper(
        x, LENGTHS, 0.5, seed=2
    ),
    "scheduled_auxiliary": lambda tf, s, x, table: s.ScheduledOutputTrainingHelper(
        x, LENGTHS, 0.5, seed=2, next_inputs_fn=tf.sin, auxiliary_inputs=-x
    ),
    "inference": lambda tf, s, x, table: s.InferenceHelper(
        tf.tanh, [4], tf.float32, table[:2], lambda y: y[:, 0] > 0.2, tf.negative
    ),
    "custom": lambda tf, s, x, table: s.CustomHelper(
        lambda: (tf.constant([False, True]), table[:2]),
        lambda time, outputs, state: tf.fill([2], time),
        lambda time, outputs, state, sample_ids: (sample_ids > 1, outputs, state),
    ),
}


def helped(make, limit=4):
    def build(tf, x, table):
        s = tf.contrib.seq2seq
        x.set_shape([2, 3, 4])
        table.set_shape([4, 4])
        cell = tf.contrib.rnn.BasicRNNCell(4)
        decoder = s.BasicDecoder(cell, make(tf, s, x, table), cell.zero_state(2, tf.float32))
        return s.dynamic_decode(decoder, True, maximum_iterations=limit)

    return build


def searched(kind, **options):
    def build(tf, table, memory, lengths):
        s = tf.contrib.seq2seq
        # With known sizes, TensorFlow leaves the alignment history out of order.
        memory = tf.placeholder_with_default(memory, [None, None, 2])
        batch_size = tf.shape(memory)[0]
        cell = tf.contrib.rnn.BasicLSTMCell(3)
        if kind:
            cell = attending(tf, kind, *s.tile_batch((memory, lengths), 3))
        state = cell.zero_state(batch_size * 3, tf.float32)
        decoder = s.BeamSearchDecoder(
            cell, table, tf.range(batch_size), 2, state, 3, tf.layers.Dense(5), **options
        )
        return s.dynamic_decode(decoder, maximum_iterations=6)

    return build


def graph_seeded(kind, shape):
    """A graph seed counts nodes, so these weights and this draw need TensorFlow's number."""

    def build(tf):
        s = tf.contrib.seq2seq
        tf.set_random_seed(5)
        x = tf.placeholder_with_default(tf.random_normal([2, 3, 2]), shape)
        cell = attending(tf, kind, x, LENGTHS)
        state = cell.zero_state(shape[0] or tf.shape(x)[0], tf.float32)
        state = state.clone(cell_state=state.cell_state + 0.5)
        decoder = s.BasicDecoder(cell, s.TrainingHelper(x, LENGTHS), state, tf.layers.Dense(4))
        logits = s.dynamic_decode(decoder)[0].rnn_output
        loss = s.sequence_loss(logits, tf.ones([2, 3], tf.int32), tf.ones([2, 3]))
        return loss, tf.random_uniform([2])

    return Row(f"graph_seed/{kind}", build, reference=build)


MEMORY = floats(2, 3, 2), LENGTHS
SEARCH = floats(5, 2), *MEMORY
DECODED = floats(2, 3, 4), floats(4, 4)
WEIGHTS = f32([1, 0.5, 0], [2, 0, 0])
ROWS += [
    graph_seeded("scaled_luong", [None, None, 2]),
    graph_seeded("normed_bahdanau", [2, 3, 2]),
    row("loss", losses, floats(2, 3, 4), ints(2, 3, high=4), WEIGHTS),
    row(
        "loss/average_and_sum",
        lambda tf, *x: tf.contrib.seq2seq.sequence_loss(*x, False, True, True),
        floats(2, 3, 4),
        ints(2, 3, high=4),
        WEIGHTS,
        reference=Raises("ValueError", "build"),
    ),
    row("tile_batch", lambda tf, *x: tf.contrib.seq2seq.tile_batch(x, 2), floats(2, 3), ints(0)),
    *(row(f"attention/{k}", trained(k), floats(2, 3, 2), *MEMORY) for k in MECHANISMS),
    row(
        "attention/imputed",
        trained("bahdanau", True, output_attention=False, name="reader"),
        floats(2, 3, 2),
        *MEMORY,
    ),
    row("attention/empty_memory", trained("luong"), floats(2, 3, 2), floats(2, 3, 2), i32(2, 0)),
    *(row(f"helper/{k}", helped(v), *DECODED, gradients=0) for k, v in HELPERS.items()),
    row("helper/no_steps", helped(HELPERS["greedy"], 0), *DECODED, gradients=0),
    row("beam/plain", searched(None), *SEARCH, gradients=0),
    row("beam/length", searched("scaled_luong", length_penalty_weight=0.8), *SEARCH, gradients=0),
    row(
        "beam/coverage",
        searched("bahdanau", length_penalty_weight=1.0, coverage_penalty_weight=0.3),
        *SEARCH,
        gradients=0,
    ),
    row("beam/several", searched("several", coverage_penalty_weight=0.3), *SEARCH, gradients=0),
    row("beam/unordered", searched("luong", reorder_tensor_arrays=False), *SEARCH, gradients=0),
    row(
        "beam/coverage_needs_attention",
        searched(None, coverage_penalty_weight=0.3),
        *SEARCH,
        gradients=0,
    ),
]
