"""An encoder whose last state starts a decoder. Each returns the decoder's outputs and state."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import flowstone as tf
from flowstone.contrib.legacy_seq2seq._decoders import (
    Decoded,
    check_projection,
    embedding_attention_decoder,
    embedding_rnn_decoder,
    greedy_feedback,
    rnn_decoder,
)
from flowstone.contrib.rnn._wrappers import EmbeddingWrapper, OutputProjectionWrapper
from flowstone.layers._base import Layer

__all__ = [
    "basic_rnn_seq2seq",
    "embedding_attention_seq2seq",
    "embedding_rnn_seq2seq",
    "embedding_tied_rnn_seq2seq",
    "tied_rnn_seq2seq",
]

_encoders: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def basic_rnn_seq2seq(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    cell: Any,
    dtype: Any = tf.float32,
    scope: Any = None,
) -> Decoded:
    """The encoder is a copy of `cell`, with variables of its own."""
    with tf.variable_scope(scope or "basic_rnn_seq2seq"):
        _, state = tf.nn.static_rnn(_encoder_for(cell), encoder_inputs, dtype=dtype)
        return rnn_decoder(decoder_inputs, state, cell)


def tied_rnn_seq2seq(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    cell: Any,
    loop_function: Any = None,
    dtype: Any = tf.float32,
    scope: Any = None,
) -> Decoded:
    """The encoder and the decoder share their variables."""
    scope = scope or "tied_rnn_seq2seq"
    with tf.variable_scope("combined_tied_rnn_seq2seq") as opened:
        _, state = tf.nn.static_rnn(cell, encoder_inputs, dtype=dtype, scope=scope)
        opened.reuse_variables()
        return rnn_decoder(decoder_inputs, state, cell, loop_function, scope)


def embedding_rnn_seq2seq(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> Decoded:
    """Takes ids. The outputs are logits, unless the caller has an `output_projection` for that."""
    with tf.variable_scope(scope or "embedding_rnn_seq2seq", dtype=dtype):
        _, state = _encode(encoder_inputs, cell, num_encoder_symbols, embedding_size)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols)
        return _either_way(
            feed_previous,
            lambda feed, update: embedding_rnn_decoder(
                decoder_inputs,
                state,
                cell,
                num_decoder_symbols,
                embedding_size,
                output_projection,
                feed,
                update,
            ),
        )


def embedding_tied_rnn_seq2seq(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_decoder_symbols: int | None = None,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> Decoded:
    """Like `embedding_rnn_seq2seq`, with one embedding and one cell for both halves."""
    written_symbols = num_decoder_symbols or num_symbols
    with tf.variable_scope(scope or "embedding_tied_rnn_seq2seq", dtype=dtype) as opened:
        check_projection(output_projection, written_symbols)
        embedding = tf.get_variable("embedding", [num_symbols, embedding_size])
        read, written = (
            [tf.nn.embedding_lookup(embedding, ids) for ids in steps]
            for steps in (encoder_inputs, decoder_inputs)
        )
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, written_symbols)

        def decode(feed: bool, update: bool) -> Decoded:
            feedback = greedy_feedback(embedding, output_projection, update) if feed else None
            return tied_rnn_seq2seq(read, written, cell, feedback, opened.dtype)

        return _either_way(feed_previous, decode)


def embedding_attention_seq2seq(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    """Like `embedding_rnn_seq2seq`, with attention to the encoder's outputs."""
    with tf.variable_scope(scope or "embedding_attention_seq2seq", dtype=dtype):
        outputs, state = _encode(encoder_inputs, cell, num_encoder_symbols, embedding_size)
        memory = tf.concat([tf.reshape(step, [-1, 1, cell.output_size]) for step in outputs], 1)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols)
        return _either_way(
            feed_previous,
            lambda feed, update: embedding_attention_decoder(
                decoder_inputs,
                state,
                memory,
                cell,
                num_decoder_symbols,
                embedding_size,
                num_heads,
                output_projection=output_projection,
                feed_previous=feed,
                update_embedding_for_previous=update,
                initial_state_attention=initial_state_attention,
            ),
        )


def _encoder_for(cell: Any) -> Any:
    """A copy from before the cell had variables, which each later bucket gets too."""
    if cell not in _encoders:
        copied: dict[int, Any] = {}
        encoder = copy.deepcopy(cell, copied)
        if any(isinstance(part, Layer) and part.weights for part in copied.values()):
            raise ValueError("The encoder is a copy of the cell, which must have no variables yet.")
        _encoders[cell] = encoder
    return _encoders[cell]


def _encode(ids: Sequence[Any], cell: Any, symbols: int, embedding_size: int) -> Any:
    encoder = EmbeddingWrapper(_encoder_for(cell), symbols, embedding_size)
    return tf.nn.static_rnn(encoder, ids, dtype=tf.get_variable_scope().dtype)


def _either_way(feed_previous: Any, decode: Callable[[bool, bool], Decoded]) -> Decoded:
    """Calls `decode(feed previous, train the embedding by it)`, for both values of a tensor."""
    if isinstance(feed_previous, bool):
        return decode(feed_previous, True)

    def branch(feed: bool) -> Decoded:
        with tf.variable_scope(tf.get_variable_scope(), reuse=None if feed else True):
            return decode(feed, False)

    outputs, state = tf.cond(
        feed_previous, lambda: branch(True), lambda: branch(False), strict=True
    )
    return outputs, state
