"""`tf.contrib.crf`: linear-chain conditional random fields.

Scores are [batch, time, tags]; `transition_params[i, j]` scores tag j coming after tag i.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import flowstone as tf
from flowstone._framework.convert import TensorLike
from flowstone._framework.tensor import Tensor
from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(__name__)


def _masked_sum(scores: Tensor, lengths: TensorLike) -> Any:
    inside = tf.sequence_mask(lengths, tf.shape(scores)[1])
    return tf.reduce_sum(tf.where(inside, scores, tf.zeros_like(scores)), 1)


def _prefix_scores(
    inputs: TensorLike, lengths: TensorLike, transitions: TensorLike, combine: Callable[..., Any]
) -> Any:
    """[time, batch, tags]: the paths that end in each tag, combined. A finished row stays put."""
    steps = tf.transpose(inputs, [1, 0, 2])
    lengths = tf.cast(lengths, tf.int32)

    def advance(previous: Tensor, step: tuple[Tensor, Tensor]) -> Any:
        time, scores = step
        extended = scores + combine(tf.expand_dims(previous, 2) + transitions, 1)
        chosen = tf.where((time > 0) & (time < lengths), extended, previous)
        chosen.set_shape(previous.shape)
        return chosen

    return tf.scan(advance, (tf.range(tf.shape(steps)[0]), steps), steps[0])


def crf_unary_score(
    tag_indices: TensorLike, sequence_lengths: TensorLike, inputs: TensorLike
) -> Any:
    tags = tf.cast(tag_indices, tf.int32)
    shape = tf.shape(inputs)
    starts = tf.reshape(tf.range(shape[0] * shape[1]) * shape[2], shape[:2])
    return _masked_sum(tf.gather(tf.reshape(inputs, [-1]), starts + tags), sequence_lengths)


def crf_binary_score(
    tag_indices: TensorLike, sequence_lengths: TensorLike, transition_params: TensorLike
) -> Any:
    tags = tf.cast(tag_indices, tf.int32)
    pairs = tags[:, :-1] * tf.shape(transition_params)[0] + tags[:, 1:]
    scores = tf.gather(tf.reshape(transition_params, [-1]), pairs)
    return _masked_sum(scores, tf.cast(sequence_lengths, tf.int32) - 1)


def crf_sequence_score(
    inputs: TensorLike,
    tag_indices: TensorLike,
    sequence_lengths: TensorLike,
    transition_params: TensorLike,
) -> Any:
    unary = crf_unary_score(tag_indices, sequence_lengths, inputs)
    return unary + crf_binary_score(tag_indices, sequence_lengths, transition_params)


def crf_log_norm(
    inputs: TensorLike, sequence_lengths: TensorLike, transition_params: TensorLike
) -> Any:
    scores = _prefix_scores(inputs, sequence_lengths, transition_params, tf.reduce_logsumexp)
    total = tf.reduce_logsumexp(scores[-1], 1)
    return tf.where(tf.greater(sequence_lengths, 0), total, tf.zeros_like(total))


def crf_multitag_sequence_score(
    inputs: TensorLike,
    tag_bitmap: TensorLike,
    sequence_lengths: TensorLike,
    transition_params: TensorLike,
) -> Any:
    """The scores of all the paths that `tag_bitmap` allows, summed as probabilities."""
    allowed = tf.where(tag_bitmap, inputs, tf.zeros_like(inputs) - np.inf)
    return crf_log_norm(allowed, sequence_lengths, transition_params)


def crf_log_likelihood(
    inputs: TensorLike,
    tag_indices: TensorLike,
    sequence_lengths: TensorLike,
    transition_params: TensorLike = None,
) -> tuple[Any, Any]:
    """Returns each sequence's log likelihood, and the transitions: by default, a new variable."""
    if transition_params is None:
        count = tf.convert_to_tensor(inputs).shape[2].value
        transition_params = tf.get_variable("transitions", [count, count])
    score = crf_sequence_score(inputs, tag_indices, sequence_lengths, transition_params)
    return score - crf_log_norm(inputs, sequence_lengths, transition_params), transition_params


def crf_decode(
    potentials: TensorLike, transition_params: TensorLike, sequence_length: TensorLike
) -> tuple[Any, Any]:
    """Returns each sequence's best tags, padded with zeros, and their score."""
    lengths = tf.maximum(tf.cast(sequence_length, tf.int32), 1)
    best = _prefix_scores(potentials, lengths, transition_params, tf.reduce_max)
    into = tf.transpose(transition_params)

    def retreat(following: Tensor, step: tuple[Tensor, Tensor]) -> Any:
        time, scores = step
        scores = tf.where(time + 1 < lengths, scores + tf.gather(into, following), scores)
        tags = tf.argmax(scores, 1, output_type=tf.int32) * tf.cast(time < lengths, tf.int32)
        tags.set_shape(following.shape)
        return tags

    times = tf.range(tf.shape(best)[0])
    tags = tf.scan(retreat, (times, best), tf.zeros_like(lengths), back_prop=False, reverse=True)
    return tf.transpose(tags, [1, 0]), tf.reduce_max(best[-1], 1)


def viterbi_decode(score: Any, transition_params: Any) -> tuple[list[Any], Any]:
    """`crf_decode` for the [time, tags] array of one sequence that a program has fetched."""
    best = [np.asarray(score[0])]
    for scores in score[1:]:
        extended = scores + (best[-1][:, None] + transition_params).max(0)
        best.append(extended.astype(best[0].dtype))
    tags = [best[-1].argmax()]
    for scores in reversed(best[:-1]):
        tags.append((scores + np.asarray(transition_params)[:, tags[-1]]).argmax())
    return tags[::-1], best[-1].max()
