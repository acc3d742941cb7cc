"""Beam search, with the length and coverage penalties of Wu et al. (2016)."""

from __future__ import annotations

import math
from collections import namedtuple
from collections.abc import Callable
from typing import Any

import flowstone as tf
from flowstone import nest
from flowstone._framework import raw
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape
from flowstone.contrib.seq2seq._attention_wrapper import AttentionWrapperState
from flowstone.contrib.seq2seq._decoder import Decoder, check_decoder_parts
from flowstone.contrib.seq2seq._helpers import embedder, of_rank

__all__ = [
    "BeamSearchDecoder",
    "BeamSearchDecoderOutput",
    "BeamSearchDecoderState",
    "FinalBeamSearchDecoderOutput",
    "gather_tree",
    "tile_batch",
]

BeamSearchDecoderOutput = namedtuple("BeamSearchDecoderOutput", "scores predicted_ids parent_ids")
BeamSearchDecoderState = namedtuple(
    "BeamSearchDecoderState", "cell_state log_probs finished lengths accumulated_attention_probs"
)
FinalBeamSearchDecoderOutput = namedtuple(
    "FinalBeamSearchDecoderOutput", "predicted_ids beam_search_decoder_output"
)


def gather_tree(
    step_ids: Any,
    parent_ids: Any,
    max_sequence_lengths: Any,
    end_token: Any,
    name: str | None = None,
) -> Any:
    """Follows each last beam back through its parents. The ids are [time, batch, beam]."""
    return raw.GatherTree(step_ids, parent_ids, max_sequence_lengths, end_token, name=name)


def tile_batch(t: Any, multiplier: int, name: str | None = None) -> Any:
    """Repeats each row, of each tensor in `t`, `multiplier` times in a row."""

    def tile(x: Any) -> Any:
        x = tf.convert_to_tensor(x, name="t")
        if not x.shape.ndims:
            raise ValueError(f"tile_batch needs a known rank of at least 1, but got {x!r}.")
        tiled = tf.tile(tf.expand_dims(x, 1), [1, multiplier] + [1] * (x.shape.ndims - 1))
        return _reshape_front(tiled, 2, [tf.shape(x)[0] * multiplier], [x.shape[0] * multiplier])

    with tf.name_scope(name, "tile_batch", nest.flatten(t)):
        return nest.map_structure(tile, t)


def _reshape_front(x: Tensor, axes: int, sizes: list[Any], known_sizes: list[Any]) -> Any:
    """Puts `sizes` in place of the first `axes` axes."""
    reshaped = tf.reshape(x, tf.concat([sizes, tf.shape(x)[axes:]], 0))
    reshaped.set_shape(TensorShape(known_sizes).concatenate(x.shape[axes:]))
    return reshaped


def _map_rows(function: Callable[[Tensor], Tensor], structure: Any) -> Any:
    """Scalars and TensorArrays have no row for each beam, and stay as they are."""

    def apply(x: Any) -> Any:
        if isinstance(x, tf.TensorArray):
            return x
        x = tf.convert_to_tensor(x)
        if x.shape.ndims is None:
            raise ValueError(f"Beam search needs to know the rank of {x!r}.")
        return function(x) if x.shape.ndims else x

    return nest.map_structure(apply, structure)


def _alignments(state: Any) -> Any:
    """The mean of the alignments that a cell's state holds, or None."""
    if isinstance(state, AttentionWrapperState):
        found = nest.flatten(state.alignments)
    elif isinstance(state, tuple):
        found = [part for part in map(_alignments, state) if part is not None]
    else:
        found = []
    return tf.add_n(found) / len(found) if found else None


class BeamSearchDecoder(Decoder):
    """Keeps the `beam_width` best sequences for each example.

    `initial_state`, and any memory that the cell attends to, must have gone through `tile_batch`.
    Between steps, the cell's state is [batch, beam, ...].
    """

    def __init__(
        self,
        cell: Any,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        initial_state: Any,
        beam_width: int,
        output_layer: Any = None,
        length_penalty_weight: Any = 0.0,
        coverage_penalty_weight: Any = 0.0,
        reorder_tensor_arrays: bool = True,
    ) -> None:
        check_decoder_parts(cell, output_layer)
        self._cell = cell
        self._output_layer = output_layer
        self._embedding_fn = embedder(embedding)
        self._end_token = of_rank(end_token, 0, "end_token", tf.int32)
        self._beam_width = beam_width
        self._length_penalty_weight = length_penalty_weight
        self._coverage_penalty_weight = coverage_penalty_weight
        self._reorder_tensor_arrays = reorder_tensor_arrays
        start_tokens = of_rank(start_tokens, 1, "start_tokens", tf.int32)
        self._batch_size = tf.size(start_tokens)
        self._known_batch_size = start_tokens.shape[0]
        self._initial_cell_state = _map_rows(self._split, initial_state)
        self._dtype = nest.flatten(self._initial_cell_state)[0].dtype
        self._start_tokens = tf.tile(tf.expand_dims(start_tokens, 1), [1, beam_width])
        self._start_inputs = self._embedding_fn(self._start_tokens)

    @property
    def batch_size(self) -> Any:
        return self._batch_size

    @property
    def output_size(self) -> Any:
        return BeamSearchDecoderOutput(*[TensorShape([self._beam_width])] * 3)

    @property
    def output_dtype(self) -> Any:
        return BeamSearchDecoderOutput(self._dtype, tf.int32, tf.int32)

    @property
    def tracks_own_finished(self) -> bool:
        """Beams change places, so one that had finished may give way to one that has not."""
        return True

    def initialize(self, name: str | None = None) -> Any:
        # The beams start out alike, so only the first may grow.
        first = tf.zeros_like(self._start_tokens[:, 0])
        finished = tf.one_hot(first, self._beam_width, False, True, dtype=tf.bool)
        log_probs = tf.one_hot(
            first,
            self._beam_width,
            tf.constant(0, self._dtype),
            tf.constant(-math.inf, self._dtype),
        )
        lengths = tf.zeros_like(self._start_tokens, tf.int64)
        covered = ()
        if _may_count(self._coverage_penalty_weight):
            covered = _alignments(self._initial_cell_state)
            if covered is None:
                raise ValueError("A coverage_penalty_weight needs a cell with attention.")
        state = BeamSearchDecoderState(
            self._initial_cell_state, log_probs, finished, lengths, covered
        )
        return finished, self._start_inputs, state

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> Any:
        with tf.name_scope(name, "BeamSearchDecoderStep"):
            results = self._cell(*_map_rows(self._merge, (inputs, state.cell_state)))
            logits, cell_state = _map_rows(self._split, tuple(results))
            if self._output_layer is not None:
                logits = self._output_layer(logits)
            outputs, state = self._grow(logits, state._replace(cell_state=cell_state))
            inputs = tf.cond(
                tf.reduce_all(state.finished),
                lambda: self._start_inputs,
                lambda: self._embedding_fn(outputs.predicted_ids),
            )
        return outputs, state, inputs, state.finished

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> Any:
        longest = tf.cast(tf.reduce_max(final_state.lengths, 1), tf.int32)
        ids = gather_tree(outputs.predicted_ids, outputs.parent_ids, longest, self._end_token)
        if self._reorder_tensor_arrays:

            def reorder(x: Any) -> Any:
                if not isinstance(x, tf.TensorArray):
                    return x
                steps = self._histories(x.stack(), outputs.parent_ids, final_state.lengths, longest)
                if not steps.shape[1:].is_fully_defined():
                    return steps
                # In this case TensorFlow gives a TensorArray, and programs stack it.
                array = tf.TensorArray(
                    steps.dtype, tf.shape(steps)[0], element_shape=steps.shape[1:]
                )
                return array.unstack(steps)

            final_state = final_state._replace(
                cell_state=nest.map_structure(reorder, final_state.cell_state)
            )
        return FinalBeamSearchDecoderOutput(ids, outputs), final_state

    def _split(self, x: Tensor) -> Any:
        width = self._beam_width
        if not x.shape[0].is_compatible_with(self._known_batch_size * width):
            raise ValueError(f"{x!r} must have a row for each beam. Use tile_batch.")
        return _reshape_front(x, 1, [self._batch_size, width], [self._known_batch_size, width])

    def _merge(self, x: Tensor) -> Any:
        width = self._beam_width
        return _reshape_front(x, 2, [self._batch_size * width], [self._known_batch_size * width])

    def _grow(self, logits: Tensor, state: Any) -> tuple[Any, Any]:
        """Scores each symbol after each beam, and keeps the best of these."""
        symbols, dtype = logits.shape[-1].value or tf.shape(logits)[-1], logits.dtype
        alive = tf.expand_dims(tf.logical_not(state.finished), 2)
        # A beam that has finished goes on, at no cost, with end tokens only.
        is_end = tf.equal(tf.range(symbols), self._end_token)
        only_end = tf.where_v2(is_end, tf.constant(0, dtype), tf.constant(dtype.min, dtype))
        log_probs = tf.expand_dims(state.log_probs, 2) + tf.where_v2(
            alive, tf.nn.log_softmax(logits), only_end
        )
        lengths = tf.expand_dims(state.lengths, 2) + tf.cast(alive & ~is_end, tf.int64)
        scores = log_probs
        if _may_count(self._length_penalty_weight):
            weight = tf.cast(self._length_penalty_weight, dtype)
            scores /= (5 + tf.cast(lengths, dtype)) ** weight / 6**weight
        if _may_count(self._coverage_penalty_weight):
            attended = _alignments(state.cell_state) * tf.cast(alive, dtype)
            covered = state.accumulated_attention_probs + attended
            state = state._replace(accumulated_attention_probs=covered)
            # Padding gets no attention at all, and is not held against a beam.
            shares = tf.where(tf.equal(covered, 0), tf.ones_like(covered), tf.minimum(covered, 1))
            penalty = tf.reduce_sum(tf.log(shares), 2, keepdims=True) * tf.cast(~alive, dtype)
            scores += penalty * tf.cast(self._coverage_penalty_weight, dtype)

        flat_shape = [self._batch_size, self._beam_width * symbols]
        scores, best = tf.nn.top_k(tf.reshape(scores, flat_shape), self._beam_width)
        ids, parents = best % symbols, best // symbols
        rows = parents + tf.expand_dims(tf.range(self._batch_size) * self._beam_width, 1)
        grown = _map_rows(lambda x: tf.gather(self._merge(x), rows), state)
        grown = grown._replace(
            log_probs=tf.batch_gather(tf.reshape(log_probs, flat_shape), best),
            finished=grown.finished | tf.equal(ids, self._end_token),
            lengths=grown.lengths + tf.cast(~grown.finished, tf.int64),
        )
        for before, after in zip(nest.flatten(state), nest.flatten(grown), strict=True):
            if isinstance(after, Tensor):
                after.set_shape(before.shape)
        return BeamSearchDecoderOutput(scores, ids, parents), grown

    def _histories(self, steps: Tensor, parents: Tensor, lengths: Tensor, longest: Tensor) -> Any:
        """Gives each last beam the rows of its ancestors in `steps`, [time, batch * beam, ...]."""
        width, count = self._beam_width, tf.shape(parents)[0]
        own = tf.zeros_like(parents) + tf.range(width)
        running = tf.reshape(tf.range(count), [-1, 1, 1]) < tf.cast(lengths, tf.int32)
        beams = tf.where(running, gather_tree(own, parents, longest, width), own)
        firsts = tf.reshape(
            tf.range(count * self._batch_size) * width, [count, self._batch_size, 1]
        )
        rows = _reshape_front(steps, 2, [count * self._batch_size * width], [None])
        reordered = tf.reshape(tf.gather(rows, beams + firsts), tf.shape(steps))
        reordered.set_shape(steps.shape)
        return reordered


def _may_count(weight: Any) -> bool:
    return bool(tf.is_tensor(weight) or weight != 0)
