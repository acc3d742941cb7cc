"""Connectionist temporal classification. Logits are [time, batch, class]; the last is the blank."""

from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike
from flowstone._ops.keywords import renamed

__all__ = [
    "ctc_beam_search_decoder",
    "ctc_beam_search_decoder_v2",
    "ctc_greedy_decoder",
    "ctc_loss",
]


def ctc_loss(
    labels: Any,
    inputs: TensorLike = None,
    sequence_length: TensorLike = None,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
    logits: TensorLike = None,
) -> Any:
    """The negative log likelihood of each row of the sparse `labels`."""
    if not isinstance(labels, tf.SparseTensor):
        raise TypeError(f"labels must be a SparseTensor, not {labels!r}")
    inputs = renamed("logits", logits, "inputs", inputs)
    return raw.CTCLoss(
        inputs if time_major else tf.transpose(inputs, [1, 0, 2]),
        labels.indices,
        labels.values,
        sequence_length,
        preprocess_collapse_repeated=preprocess_collapse_repeated,
        ctc_merge_repeated=ctc_merge_repeated,
        ignore_longer_outputs_than_inputs=ignore_longer_outputs_than_inputs,
    ).loss


def ctc_greedy_decoder(
    inputs: TensorLike, sequence_length: TensorLike, merge_repeated: bool = True
) -> tuple[list[Any], Any]:
    """The labels along the best class of each step, and the negated sum of those logits."""
    *parts, scores = raw.CTCGreedyDecoder(inputs, sequence_length, merge_repeated=merge_repeated)
    return [tf.SparseTensor(*parts)], scores


def ctc_beam_search_decoder(
    inputs: TensorLike,
    sequence_length: TensorLike,
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
) -> tuple[list[Any], Any]:
    """The likeliest labellings, and their log probabilities.

    `merge_repeated` also merges equal labels that a blank kept apart.
    """
    options = {"beam_width": beam_width, "top_paths": top_paths, "merge_repeated": merge_repeated}
    *parts, scores = raw.CTCBeamSearchDecoder(inputs, sequence_length, **options)
    return [tf.SparseTensor(*path) for path in zip(*parts)], scores


def ctc_beam_search_decoder_v2(
    inputs: TensorLike, sequence_length: TensorLike, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[Any], Any]:
    return ctc_beam_search_decoder(inputs, sequence_length, beam_width, top_paths, False)
