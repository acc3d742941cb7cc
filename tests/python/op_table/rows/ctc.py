"""Connectionist temporal classification."""

import numpy as np

from op_table.row import Row, floats
from op_table.shorthand import i32

LOGITS = floats(6, 3, 4)


def loss(name, labels, lengths=(6, 4, 5), logits=LOGITS, **options):
    indices = np.int64([[i, j] for i, row in enumerate(labels) for j in range(len(row))])

    def build(tf, x, values, sizes):
        sparse = tf.SparseTensor(indices, values, [len(labels), 9])
        return tf.nn.ctc_loss(sparse, x, sizes, **options)

    inputs = logits, i32(*np.concatenate(labels)), i32(*lengths)
    return Row(f"loss/{name}", build, *inputs)


def decode(name, function, lengths=(6, 1, 5), logits=LOGITS, **options):
    def build(tf, x, sizes):
        paths, scores = getattr(tf.nn, function)(x, sizes, **options)
        return [[[path.indices, path.values, path.dense_shape] for path in paths], scores]

    return Row(f"{function}/{name}", build, logits, i32(*lengths), gradients=0)


def without_labels(tf, x):
    """TensorFlow refuses this."""
    nothing = tf.SparseTensor(np.zeros([0, 2], "int64"), i32(), [1, 0])
    return tf.nn.ctc_loss(nothing, x, [4])


def all_blank(tf, x):
    return -tf.reduce_sum(tf.reshape(tf.nn.log_softmax(x), [4, 1, 3])[:, :, 2], 0)


LABELS = [[0, 1, 1, 2], [2], [1, 1, 0]]
ROWS = [
    loss("plain", LABELS),
    loss("collapsed", LABELS, preprocess_collapse_repeated=True),
    loss("unmerged", LABELS, ctc_merge_repeated=False),
    loss("batch major", LABELS, logits=floats(3, 6, 4), time_major=False),
    Row("loss/no labels", without_labels, floats(4, 1, 3), reference=all_blank),
    loss("no steps", LABELS, (6, 0, 5)),
    loss("no alignment", LABELS, (4, 4, 3)),
    loss("too long", LABELS, (3, 4, 5)),
    loss("too long, ignored", LABELS, (3, 4, 5), ignore_longer_outputs_than_inputs=True),
    loss("padded", [[0, 3, 3], [1], [2, 3]]),
    loss("label after padding", [[0, 3, 1], [1], [2]]),
    loss("negative label", [[0, -1], [1], [2]]),
    loss("beyond the steps", LABELS, (7, 4, 5)),
    loss("other batch", LABELS, (6, 4)),
    decode("plain", "ctc_greedy_decoder", (6, 0, 5)),
    decode("unmerged", "ctc_greedy_decoder", merge_repeated=False),
    decode("plain", "ctc_beam_search_decoder", top_paths=3),
    decode("narrow", "ctc_beam_search_decoder", beam_width=3, top_paths=2),
    decode("long", "ctc_beam_search_decoder_v2", (20, 17), floats(20, 2, 6), beam_width=8),
    decode("no steps", "ctc_beam_search_decoder", (6, 0, 5)),
    decode("too many paths", "ctc_beam_search_decoder", beam_width=2, top_paths=3),
]
