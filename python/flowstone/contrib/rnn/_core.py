"""What `tf.contrib.rnn` shares with `tf.nn`."""

from flowstone.nn._rnn_dynamic import swap_batch_and_time as transpose_batch_time
from flowstone.nn._rnn_static import static_bidirectional_rnn, static_rnn
from flowstone.nn.rnn_cell._base import LayerRNNCell, LSTMStateTuple, RNNCell
from flowstone.nn.rnn_cell._cells import BasicLSTMCell, BasicRNNCell, GRUCell, LSTMCell
from flowstone.nn.rnn_cell._dropout import DropoutWrapper
from flowstone.nn.rnn_cell._wrappers import DeviceWrapper, MultiRNNCell, ResidualWrapper

__all__ = [
    "BasicLSTMCell",
    "BasicRNNCell",
    "DeviceWrapper",
    "DropoutWrapper",
    "GRUCell",
    "LSTMCell",
    "LSTMStateTuple",
    "LayerRNNCell",
    "MultiRNNCell",
    "RNNCell",
    "ResidualWrapper",
    "static_bidirectional_rnn",
    "static_rnn",
    "transpose_batch_time",
]
