"""Decoders unrolled over a list of inputs. Each returns its outputs and its last state."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import flowstone as tf
from flowstone import nest
from flowstone._framework.tensor import Tensor
from flowstone.contrib.rnn._parts import affine, attend, known_size

__all__ = [
    "attention_decoder",
    "embedding_attention_decoder",
    "embedding_rnn_decoder",
    "rnn_decoder",
]

Decoded = tuple[list[Any], Any]


def _step_inputs(given: Iterable[Any], outputs: list[Any], loop_function: Any) -> Iterator[Any]:
    """Each step's input, which may come from the last of `outputs`. Later steps reuse variables."""
    for index, inputs in enumerate(given):
        if index > 0:
            if loop_function is not None:
                with tf.variable_scope("loop_function", reuse=True):
                    inputs = loop_function(outputs[-1], index)
            tf.get_variable_scope().reuse_variables()
        yield inputs


def rnn_decoder(
    decoder_inputs: Iterable[Any],
    initial_state: Any,
    cell: Any,
    loop_function: Any = None,
    scope: Any = None,
) -> Decoded:
    """With `loop_function(last output, step)`, only the first of the inputs is used."""
    outputs: list[Any] = []
    state = initial_state
    with tf.variable_scope(scope or "rnn_decoder"):
        for inputs in _step_inputs(decoder_inputs, outputs, loop_function):
            output, state = cell(inputs, state)
            outputs.append(output)
    return outputs, state


def attention_decoder(
    decoder_inputs: Sequence[Any],
    initial_state: Any,
    attention_states: Tensor,
    cell: Any,
    output_size: int | None = None,
    num_heads: int = 1,
    loop_function: Any = None,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    """Reads `attention_states`, [batch, length, depth], after each step (Vinyals et al., 2015)."""
    if not decoder_inputs:
        raise ValueError("decoder_inputs must have at least one step.")
    if num_heads < 1:
        raise ValueError(f"num_heads must be positive, but is {num_heads}.")
    depth = known_size(attention_states, 2, "attention_states")
    with tf.variable_scope(scope or "attention_decoder", dtype=dtype) as opened:
        batch_size = tf.shape(decoder_inputs[0])[0]
        length = attention_states.shape[1].value or tf.shape(attention_states)[1]
        values = tf.reshape(attention_states, [-1, length, 1, depth])
        heads = []
        for head in range(num_heads):
            kernel = tf.get_variable(f"AttnW_{head}", [1, 1, depth, depth])
            keys = tf.nn.conv2d(values, kernel, [1, 1, 1, 1], "SAME")
            heads.append((keys, tf.get_variable(f"AttnV_{head}", [depth])))

        def read_all(state: Any, reuse: bool = False) -> list[Tensor]:
            query = tf.concat(nest.flatten(state), 1) if nest.is_nested(state) else state
            reads = []
            for head, (keys, weights) in enumerate(heads):
                with tf.variable_scope(f"Attention_{head}", reuse=reuse):
                    reads.append(attend(query, keys, values, weights, length))
            return reads

        shape = tf.stack([batch_size, depth])
        reads = [tf.zeros(shape, opened.dtype) for _ in heads]
        for read in reads:
            read.set_shape([None, depth])
        if initial_state_attention:
            reads = read_all(initial_state)
        outputs: list[Any] = []
        state = initial_state
        for inputs in _step_inputs(decoder_inputs, outputs, loop_function):
            inputs = affine([inputs, *reads], known_size(inputs, 1, "A decoder's input"))
            output, state = cell(inputs, state)
            reads = read_all(state, reuse=initial_state_attention)
            with tf.variable_scope("AttnOutputProjection"):
                outputs.append(affine([output, *reads], output_size or cell.output_size))
    return outputs, state


def greedy_feedback(embedding: Any, output_projection: Any, update: bool = True) -> Any:
    """A loop function that embeds the likeliest symbol."""

    def embed_best(output: Tensor, _step: int) -> Any:
        if output_projection is not None:
            output = tf.nn.xw_plus_b(output, *output_projection)
        embedded = tf.nn.embedding_lookup(embedding, tf.argmax(output, 1))
        return embedded if update else tf.stop_gradient(embedded)

    return embed_best


def check_projection(output_projection: Any, symbols: int) -> None:
    if output_projection is not None:
        weights, biases = (tf.convert_to_tensor(part).shape for part in output_projection)
        if not (
            weights.is_compatible_with([None, symbols]) and biases.is_compatible_with([symbols])
        ):
            raise ValueError(
                f"output_projection has shapes {weights} and {biases}, for {symbols} symbols."
            )


def embedding_rnn_decoder(
    decoder_inputs: Sequence[Any],
    initial_state: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    scope: Any = None,
) -> Decoded:
    """`rnn_decoder` over ids. With `feed_previous`, it decodes greedily from the first."""
    with tf.variable_scope(scope or "embedding_rnn_decoder"):
        check_projection(output_projection, num_symbols)
        embedding = tf.get_variable("embedding", [num_symbols, embedding_size])
        feedback = greedy_feedback(embedding, output_projection, update_embedding_for_previous)
        inputs = (tf.nn.embedding_lookup(embedding, ids) for ids in decoder_inputs)
        return rnn_decoder(inputs, initial_state, cell, feedback if feed_previous else None)


def embedding_attention_decoder(
    decoder_inputs: Sequence[Any],
    initial_state: Any,
    attention_states: Tensor,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_size: int | None = None,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    """`attention_decoder` over ids. With `feed_previous`, it decodes greedily from the first."""
    check_projection(output_projection, num_symbols)
    with tf.variable_scope(scope or "embedding_attention_decoder", dtype=dtype):
        embedding = tf.get_variable("embedding", [num_symbols, embedding_size])
        feedback = greedy_feedback(embedding, output_projection, update_embedding_for_previous)
        inputs = [tf.nn.embedding_lookup(embedding, ids) for ids in decoder_inputs]
        return attention_decoder(
            inputs,
            initial_state,
            attention_states,
            cell,
            output_size,
            num_heads,
            feedback if feed_previous else None,
            initial_state_attention=initial_state_attention,
        )
