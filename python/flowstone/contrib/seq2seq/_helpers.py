"""How a `BasicDecoder` samples its outputs and chooses its next inputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import flowstone as tf
from flowstone import nest
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape, as_shape
from flowstone.nn._rnn_dynamic import swap_batch_and_time

__all__ = [
    "CustomHelper",
    "GreedyEmbeddingHelper",
    "Helper",
    "InferenceHelper",
    "SampleEmbeddingHelper",
    "ScheduledEmbeddingTrainingHelper",
    "ScheduledOutputTrainingHelper",
    "TrainingHelper",
]


class Helper:
    """A subclass gives these properties and three methods.

    They are `initialize() -> (finished, inputs)`, `sample(time, outputs, state) -> sample_ids` and
    `next_inputs(time, outputs, state, sample_ids) -> (finished, inputs, state)`.
    """

    _batch_size: Any = None
    _sample_ids_shape: Any = ()
    _sample_ids_dtype: Any = tf.int32

    @property
    def batch_size(self) -> Any:
        if self._batch_size is None:
            raise ValueError(f"This {type(self).__name__} does not know its batch_size yet.")
        return self._batch_size

    @property
    def sample_ids_shape(self) -> TensorShape:
        return as_shape(self._sample_ids_shape)

    @property
    def sample_ids_dtype(self) -> Any:
        return self._sample_ids_dtype


def embedder(embedding: Any) -> Any:
    return embedding if callable(embedding) else lambda ids: tf.nn.embedding_lookup(embedding, ids)


def of_rank(value: Any, rank: int, name: str, dtype: Any = None) -> Tensor:
    tensor: Tensor = tf.convert_to_tensor(value, dtype, name)
    if tensor.shape.ndims not in (None, rank):
        raise ValueError(f"{name} must have rank {rank}, but has shape {tensor.shape}.")
    return tensor


class CustomHelper(Helper):
    """A helper made of three functions."""

    def __init__(
        self,
        initialize_fn: Any,
        sample_fn: Any,
        next_inputs_fn: Any,
        sample_ids_shape: Any = None,
        sample_ids_dtype: Any = None,
    ) -> None:
        self._initialize_fn = initialize_fn
        self._sample_fn = sample_fn
        self._next_inputs_fn = next_inputs_fn
        self._sample_ids_shape = sample_ids_shape or ()
        self._sample_ids_dtype = sample_ids_dtype or tf.int32

    def initialize(self, name: str | None = None) -> Any:
        with tf.name_scope(name, f"{type(self).__name__}Initialize"):
            finished, inputs = self._initialize_fn()
            self._batch_size = tf.size(finished)
        return finished, inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        with tf.name_scope(name, f"{type(self).__name__}Sample"):
            return self._sample_fn(time=time, outputs=outputs, state=state)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> Any:
        with tf.name_scope(name, f"{type(self).__name__}NextInputs"):
            return self._next_inputs_fn(
                time=time, outputs=outputs, state=state, sample_ids=sample_ids
            )


def _steps(inputs: Any) -> Any:
    def unstack(part: Tensor) -> Any:
        array = tf.TensorArray(part.dtype, tf.shape(part)[0], element_shape=part.shape[1:])
        return array.unstack(part)

    return nest.map_structure(unstack, inputs)


class TrainingHelper(Helper):
    """Feeds the given inputs, whatever the outputs are. Its samples are the likeliest ids."""

    def __init__(
        self, inputs: Any, sequence_length: Any, time_major: bool = False, name: str | None = None
    ) -> None:
        with tf.name_scope(name, "TrainingHelper", [inputs, sequence_length]):
            self._inputs = inputs = tf.convert_to_tensor(inputs, name="inputs")
            if not time_major:
                inputs = swap_batch_and_time(inputs)
            self._input_tas = _steps(inputs)
            self._sequence_length = of_rank(sequence_length, 1, "sequence_length")
            self._zero_inputs = tf.zeros_like(inputs[0, :])
            self._batch_size = tf.size(sequence_length)

    @property
    def inputs(self) -> Any:
        return self._inputs

    @property
    def sequence_length(self) -> Tensor:
        return self._sequence_length

    def initialize(self, name: str | None = None) -> Any:
        with tf.name_scope(name, "TrainingHelperInitialize"):
            finished = tf.equal(0, self._sequence_length)
            return finished, self._read(0, finished)

    def sample(self, time: Any, outputs: Any, state: Any = None, name: str | None = None) -> Any:
        with tf.name_scope(name, "TrainingHelperSample"):
            return tf.cast(tf.argmax(outputs, -1), tf.int32)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None
    ) -> Any:
        with tf.name_scope(name, "TrainingHelperNextInputs"):
            time += 1
            finished = time >= self._sequence_length
            return finished, self._read(time, finished), state

    def _read(self, time: Any, finished: Tensor) -> Any:
        return tf.cond(
            tf.reduce_all(finished), lambda: self._zero_inputs, lambda: self._input_tas.read(time)
        )


class _ScheduledHelper(TrainingHelper):
    """Scheduled sampling (Bengio et al., 2015): by chance, an output becomes the next input."""

    def __init__(
        self, inputs: Any, lengths: Any, probability: Any, time_major: bool, name: str | None
    ) -> None:
        super().__init__(inputs, lengths, time_major, name)
        self._sampling_probability = tf.convert_to_tensor(probability, name="sampling_probability")
        if self._sampling_probability.shape.ndims not in (None, 0, 1):
            raise ValueError(f"sampling_probability must be a scalar or a vector: {probability!r}.")

    def _chosen(self, seed: int | None) -> Any:
        draws = tf.random_uniform(
            [self.batch_size], dtype=self._sampling_probability.dtype, seed=seed
        )
        return draws < self._sampling_probability

    def _mixed(self, time: Any, state: Any, chosen: Any, own: Callable[[Any], Any]) -> Any:
        """The given inputs, but `own(rows)` for the rows that are chosen."""
        finished, given, state = TrainingHelper.next_inputs(self, time, None, state)

        def mix() -> Any:
            others, rows = tf.dynamic_partition(
                tf.range(self.batch_size), tf.cast(chosen, tf.int32), 2
            )
            mixed = tf.dynamic_stitch([others, rows], [tf.gather(given, others), own(rows)])
            mixed.set_shape(given.shape)
            return mixed

        return finished, tf.cond(tf.reduce_all(finished), lambda: given, mix), state


class ScheduledEmbeddingTrainingHelper(_ScheduledHelper):
    """Sometimes feeds the embedding of a sampled id. The sample is -1 where it does not."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Any,
        embedding: Any,
        sampling_probability: Any,
        time_major: bool = False,
        seed: int | None = None,
        scheduling_seed: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(inputs, sequence_length, sampling_probability, time_major, name)
        self._embedding_fn = embedder(embedding)
        self._seed = seed
        self._scheduling_seed = scheduling_seed

    def sample(self, time: Any, outputs: Any, state: Any = None, name: str | None = None) -> Any:
        with tf.name_scope(name, "ScheduledEmbeddingTrainingHelperSample"):
            chosen = self._chosen(self._scheduling_seed)
            return tf.where(chosen, _draw(outputs, self._seed), tf.fill([self.batch_size], -1))

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None
    ) -> Any:
        with tf.name_scope(name, "ScheduledEmbeddingTrainingHelperNextInputs"):
            return self._mixed(
                time,
                state,
                sample_ids >= 0,
                lambda rows: self._embedding_fn(tf.gather(sample_ids, rows)),
            )


class ScheduledOutputTrainingHelper(_ScheduledHelper):
    """Sometimes feeds the output itself. The sample is 1 where it does, and else 0."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Any,
        sampling_probability: Any,
        time_major: bool = False,
        seed: int | None = None,
        next_inputs_fn: Any = None,
        auxiliary_inputs: Any = None,
        name: str | None = None,
    ) -> None:
        if auxiliary_inputs is not None:
            inputs = tf.concat([inputs, auxiliary_inputs], -1)
        super().__init__(inputs, sequence_length, sampling_probability, time_major, name)
        self._auxiliary_tas = None
        if auxiliary_inputs is not None:
            auxiliary = tf.convert_to_tensor(auxiliary_inputs)
            self._auxiliary_tas = _steps(
                auxiliary if time_major else swap_batch_and_time(auxiliary)
            )
        self._next_inputs_fn = next_inputs_fn
        self._seed = seed

    def sample(self, time: Any, outputs: Any, state: Any = None, name: str | None = None) -> Any:
        with tf.name_scope(name, "ScheduledOutputTrainingHelperSample"):
            return tf.cast(self._chosen(self._seed), tf.int32)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None
    ) -> Any:
        def own(rows: Tensor) -> Any:
            fed = tf.gather(outputs, rows)
            if self._next_inputs_fn is not None:
                fed = self._next_inputs_fn(fed)
            if self._auxiliary_tas is None:
                return fed
            return tf.concat([fed, tf.gather(self._auxiliary_tas.read(time + 1), rows)], -1)

        with tf.name_scope(name, "ScheduledOutputTrainingHelperNextInputs"):
            return self._mixed(time, state, sample_ids > 0, own)


def _draw(logits: Tensor, seed: int | None) -> Any:
    return tf.multinomial(logits, 1, seed, output_dtype=tf.int32)[:, 0]


class GreedyEmbeddingHelper(Helper):
    """Feeds the embedding of the likeliest id, until that is `end_token`."""

    def __init__(self, embedding: Any, start_tokens: Any, end_token: Any) -> None:
        self._embedding_fn = embedder(embedding)
        self._start_tokens = of_rank(start_tokens, 1, "start_tokens", tf.int32)
        self._end_token = of_rank(end_token, 0, "end_token", tf.int32)
        self._batch_size = tf.size(self._start_tokens)
        self._start_inputs = self._embedding_fn(self._start_tokens)

    def initialize(self, name: str | None = None) -> Any:
        return tf.tile([False], [self._batch_size]), self._start_inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        return tf.argmax(outputs, -1, output_type=tf.int32)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> Any:
        finished = tf.equal(sample_ids, self._end_token)
        inputs = tf.cond(
            tf.reduce_all(finished),
            lambda: self._start_inputs,
            lambda: self._embedding_fn(sample_ids),
        )
        return finished, inputs, state


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    """Feeds the embedding of an id drawn from the softmax of the outputs."""

    def __init__(
        self,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        softmax_temperature: Any = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(embedding, start_tokens, end_token)
        self._softmax_temperature = softmax_temperature
        self._seed = seed

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        if self._softmax_temperature is not None:
            outputs /= self._softmax_temperature
        return _draw(outputs, self._seed)


class InferenceHelper(Helper):
    """Feeds `next_inputs_fn(sample)`, or the sample itself, until `end_fn(sample)`."""

    def __init__(
        self,
        sample_fn: Any,
        sample_shape: Any,
        sample_dtype: Any,
        start_inputs: Any,
        end_fn: Any,
        next_inputs_fn: Any = None,
    ) -> None:
        self._sample_fn = sample_fn
        self._sample_ids_shape = sample_shape
        self._sample_ids_dtype = sample_dtype
        self._start_inputs = tf.convert_to_tensor(start_inputs, name="start_inputs")
        self._batch_size = tf.shape(self._start_inputs)[0]
        self._end_fn = end_fn
        self._next_inputs_fn = next_inputs_fn

    def initialize(self, name: str | None = None) -> Any:
        return tf.tile([False], [self._batch_size]), self._start_inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        return self._sample_fn(outputs)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> Any:
        inputs = sample_ids if self._next_inputs_fn is None else self._next_inputs_fn(sample_ids)
        return self._end_fn(sample_ids), inputs, state
