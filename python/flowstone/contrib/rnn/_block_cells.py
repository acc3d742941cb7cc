"""The cells that TensorFlow runs as single ops, as fronts for the ordinary ones."""

from __future__ import annotations

from typing import Any

import flowstone as tf
from flowstone._framework.tensor import Tensor
from flowstone.layers._base import Layer
from flowstone.nn.rnn_cell._base import (
    LSTMStateTuple,
)
from flowstone.nn.rnn_cell._cells import GRUCell, LSTMCell

__all__ = ["GRUBlockCell", "GRUBlockCellV2", "LSTMBlockCell", "LSTMBlockFusedCell"]


class LSTMBlockCell(LSTMCell):
    """An `LSTMCell`, with the same variables. A `cell_clip` that is not positive clips nothing."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: Any = None,
        reuse: Any = None,
        name: Any = "lstm_cell",
    ) -> None:
        clip = cell_clip if cell_clip and cell_clip > 0 else None
        super().__init__(
            num_units,
            use_peephole,
            clip,
            forget_bias=forget_bias,
            reuse=reuse,
            name=name,
            dtype=dtype,
        )


class LSTMBlockFusedCell(LSTMBlockCell):
    """An LSTM over all steps of [time, batch, depth] inputs, or of a list of steps."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        reuse: Any = None,
        dtype: Any = None,
        name: Any = "lstm_fused_cell",
    ) -> None:
        super().__init__(num_units, forget_bias, cell_clip, use_peephole, dtype, reuse, name)
        self.input_spec = None
        self.num_units = num_units

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(inputs, list):
            return Layer.__call__(self, inputs, *args, **kwargs)
        outputs, state = Layer.__call__(self, tf.stack(inputs), *args, **kwargs)
        return tf.unstack(outputs), state

    def call(
        self,
        inputs: Tensor,
        initial_state: Any = None,
        dtype: Any = None,
        sequence_length: Any = None,
    ) -> Any:
        state = None if initial_state is None else LSTMStateTuple(*initial_state)
        outputs, state = tf.nn.dynamic_rnn(
            _Step(self), inputs, sequence_length, state, dtype, time_major=True
        )
        if isinstance(sequence_length, Tensor):
            for part in state:
                part.set_shape([sequence_length.shape[0], self.num_units])
        return outputs, state


class _Step:
    """One step of a fused cell, whose variables exist already."""

    def __init__(self, cell: LSTMBlockFusedCell) -> None:
        self._cell = cell
        self.state_size, self.output_size = cell.state_size, cell.output_size
        self.zero_state = cell.zero_state

    def __call__(self, inputs: Tensor, state: Any) -> Any:
        return LSTMCell.call(self._cell, inputs, state)


class GRUBlockCellV2(GRUCell):
    """A `GRUCell`, with the same variables. `cell_size` is an old name for `num_units`."""

    def __init__(
        self,
        num_units: int | None = None,
        cell_size: int | None = None,
        reuse: Any = None,
        name: Any = "gru_cell",
    ) -> None:
        units = num_units or cell_size
        if units is None or (num_units and cell_size):
            raise ValueError("Give exactly one of num_units and cell_size.")
        super().__init__(units, reuse=reuse, name=name)


_OLD_GRU_NAMES = {
    "gates/kernel": "w_ru",
    "gates/bias": "b_ru",
    "candidate/kernel": "w_c",
    "candidate/bias": "b_c",
}


class GRUBlockCell(GRUBlockCellV2):
    """A `GRUCell` whose variables have older names."""

    def add_weight(self, name: str, *args: Any, **kwargs: Any) -> Any:
        return super().add_weight(_OLD_GRU_NAMES.get(name, name), *args, **kwargs)
