"""contrib.crf, and the causal masks of attention layers."""

from op_table.row import Row, bools, floats, ints
from op_table.shorthand import i32


def row(name, function, *inputs, **options):
    """Compares values alone: the graphs differ, and TensorFlow's static shapes are vaguer."""

    def run(tf, *tensors):
        for tensor, array in zip(tensors, made.arrays()):
            tensor.set_shape([None] * (array.ndim - 1) + list(array.shape[-1:]))
        results = tf.nest.flatten(function(tf, tf.contrib.crf, *tensors))
        return [tf.placeholder_with_default(x, None) for x in results]

    made = Row(name, run, *inputs, reference=run, **options)
    return made


def likelihood(tf, crf, scores, tags, lengths):
    tf.get_variable_scope().set_initializer(tf.random_uniform_initializer(-1, 1, seed=7))
    result, transitions = crf.crf_log_likelihood(scores, tags, lengths)
    return result, tf.identity(transitions), tf.constant(transitions.op.name)


def viterbi(tf, crf, scores, transitions):
    return tf.py_func(
        crf.viterbi_decode,
        [scores, transitions],
        [tf.int64, tf.float32],
    )


def triangle(tf, x):
    return tf.linalg.LinearOperatorLowerTriangular(x).to_dense()


ROWS = [
    Row("triangle/one", triangle, floats(3, 3)),
    Row("triangle/batch", triangle, floats(2, 2, 3)),
]
for steps, lengths in [(1, i32(1, 0, 1, 1)), (5, i32(5, 0, 1, 3))]:
    scores, tags, transitions = floats(4, steps, 3), ints(4, steps, high=3), floats(3, 3)
    ROWS += [
        row(f"crf/likelihood/{steps}", likelihood, scores, tags, lengths),
        row(
            f"crf/decode/{steps}",
            lambda tf, crf, *args: crf.crf_decode(*args),
            *(scores, transitions, lengths),
            gradients=0,
        ),
        row(f"crf/viterbi/{steps}", viterbi, floats(steps, 3), transitions, gradients=0),
    ]
ROWS += [
    row(
        "crf/given_transitions",
        lambda tf, crf, *args: crf.crf_log_likelihood(*args)[0],
        *(floats(3, 4, 2), ints(3, 4, high=2), i32(4, 1, 2), floats(2, 2)),
    ),
    row(
        "crf/multitag",
        lambda tf, crf, x, allowed, *rest: crf.crf_multitag_sequence_score(
            x, allowed | [True, False, False], *rest
        ),
        *(floats(3, 4, 3), bools(3, 4, 3), i32(4, 1, 2), floats(3, 3)),
    ),
]
