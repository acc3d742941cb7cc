"""Convolution layers: plain, transposed and separable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import flowstone as tf
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape, as_shape
from flowstone._ops.keywords import arguments
from flowstone.layers import utils
from flowstone.layers._core import ZEROS, Affine, known_size
from flowstone.layers._input_spec import InputSpec
from flowstone.nn._dilated import dilation, spatial_axes, strides_and_rates

__all__ = [
    "Conv1D",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "Conv3DTranspose",
    "SeparableConv1D",
    "SeparableConv2D",
]

_GEOMETRY = "filters", "kernel_size", "strides", "padding", "data_format", "dilation_rate"


class _Conv(Affine):
    rank: ClassVar[int]

    def __init__(
        self,
        filters: Any,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        dilation_rate: Any = 1,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = ZEROS,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**arguments(locals(), *_GEOMETRY))
        self.filters = int(filters)
        self.kernel_size = utils.normalize_tuple(kernel_size, self.rank, "kernel_size")
        self.strides = utils.normalize_tuple(strides, self.rank, "strides")
        self.dilation_rate = utils.normalize_tuple(dilation_rate, self.rank, "dilation_rate")
        self.padding = utils.normalize_padding(padding, *["causal"] * (self.rank == 1))
        self.data_format = utils.normalize_data_format(data_format)
        self.input_spec = InputSpec(ndim=self.rank + 2)
        self._layout = utils.convert_data_format(self.data_format, self.rank + 2)
        self._bias_layout = utils.convert_data_format(self.data_format, 4)
        self._op_padding = "SAME" if self.padding == "same" else "VALID"

    def build(self, input_shape: Any) -> None:
        shape = [*self.kernel_size, self._channels(input_shape), self.filters]
        self.kernel = self._add("kernel", shape)
        self._add_bias(self.filters)
        _, rates = strides_and_rates(self.rank, self.strides, self.dilation_rate)
        self._dilated = dilation(rates, self._op_padding, self.kernel.shape, None, self._layout)
        self.built = True

    def call(self, inputs: Any) -> Any:
        function = (tf.nn.conv1d, tf.nn.conv2d, tf.nn.conv3d)[self.rank - 1]

        def convolved(x: Tensor, _: int, padding: str) -> Any:
            strides = self._laid_out(1, self.strides, 1)
            return function(x, self.kernel, strides, padding, data_format=self._layout)

        outputs = self._dilated(self._padded(inputs), convolved)
        if self.use_bias and self._layout == "NCW":
            return self._activated(outputs + tf.reshape(self.bias, (1, self.filters, 1)))
        return self._activated(self._biased(outputs, self._bias_layout))

    def compute_output_shape(self, input_shape: Any) -> TensorShape:
        shape = as_shape(input_shape).with_rank(self.rank + 2).as_list()
        sizes = [self._length(shape[axis], i) for i, axis in enumerate(spatial_axes(self._layout))]
        return TensorShape(self._laid_out(shape[0], sizes, self.filters))

    def _length(self, size: Any, i: int) -> Any:
        """The size of the output's spatial axis `i`, from the input's."""
        return utils.conv_output_length(
            size, self.kernel_size[i], self.padding, self.strides[i], self.dilation_rate[i]
        )

    def _channels(self, input_shape: Any) -> int:
        axis = self._layout.index("C")
        channels = known_size(self, input_shape, axis)
        self.input_spec = InputSpec(ndim=self.rank + 2, axes={axis: channels})
        return channels

    def _laid_out(self, batch: Any, spatial: Sequence[Any], channels: Any) -> list[Any]:
        first = self.data_format == "channels_first"
        return [batch, channels, *spatial] if first else [batch, *spatial, channels]

    def _padded(self, inputs: Any) -> Any:
        if self.padding != "causal":
            return inputs
        past = self.dilation_rate[0] * (self.kernel_size[0] - 1)
        return tf.pad(inputs, self._laid_out([0, 0], [[past, 0]], [0, 0]))


class Conv1D(_Conv):
    """Correlates sequences with a kernel. "causal" padding lets an output see only the past."""

    rank = 1


class Conv2D(_Conv):
    """Correlates images with a kernel."""

    rank = 2


class Conv3D(_Conv):
    """Correlates volumes with a kernel."""

    rank = 3


class _ConvTranspose(_Conv):
    def __init__(
        self,
        filters: Any,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = ZEROS,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**arguments(locals()))
        if max(self.dilation_rate) > 1:
            raise NotImplementedError("flowstone's transposed convolution layers do not dilate.")

    def build(self, input_shape: Any) -> None:
        shape = [*self.kernel_size, self.filters, self._channels(input_shape)]
        self.kernel = self._add("kernel", shape)
        self._add_bias(self.filters)
        self.built = True

    def call(self, inputs: Any) -> Any:
        given = tf.shape(inputs)
        batch, *sizes = (given[axis] for axis in [0, *spatial_axes(self._layout)])
        sizes = [self._length(size, i) for i, size in enumerate(sizes)]
        shape = tf.stack(self._laid_out(batch, sizes, self.filters))
        if self.rank == 2:
            shape[0]  # Unused, but the seeds of later random ops follow the count of nodes.
        function = tf.nn.conv2d_transpose if self.rank == 2 else tf.nn.conv3d_transpose
        strides = self._laid_out(1, self.strides, 1)
        outputs = function(inputs, self.kernel, shape, strides, self._op_padding, self._layout)
        outputs.set_shape(self.compute_output_shape(inputs.shape))
        return self._activated(self._biased(outputs, self._bias_layout))

    def _length(self, size: Any, i: int) -> Any:
        if size is None:
            return None
        length = size * self.strides[i]
        overhang = max(self.kernel_size[i] - self.strides[i], 0)
        return length if self.padding == "same" else length + overhang


class Conv2DTranspose(_ConvTranspose):
    """The transpose of a Conv2D, so that strides enlarge the images."""

    rank = 2


class Conv3DTranspose(_ConvTranspose):
    """The transpose of a Conv3D."""

    rank = 3


class _SeparableConv(_Conv):
    def __init__(
        self,
        filters: Any,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        dilation_rate: Any = 1,
        depth_multiplier: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        depthwise_initializer: Any = None,
        pointwise_initializer: Any = None,
        bias_initializer: Any = ZEROS,
        depthwise_regularizer: Any = None,
        pointwise_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        depthwise_constraint: Any = None,
        pointwise_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**arguments(locals(), "depth_multiplier"))
        self.depth_multiplier = depth_multiplier

    def build(self, input_shape: Any) -> None:
        channels, copies = self._channels(input_shape), self.depth_multiplier
        self.depthwise_kernel = self._add("depthwise_kernel", [*self.kernel_size, channels, copies])
        self.pointwise_kernel = self._add(
            "pointwise_kernel", [*[1] * self.rank, channels * copies, self.filters]
        )
        self._add_bias(self.filters)
        self.built = True

    def _separable(self, images: Any, kernels: Any, strides: Any, rates: Any) -> Any:
        strides, layout = self._laid_out(1, strides, 1), self._bias_layout
        outputs = tf.nn.separable_conv2d(
            images, *kernels, strides, self._op_padding, rates, data_format=layout
        )
        return self._biased(outputs, layout)


class SeparableConv1D(_SeparableConv):
    """Filters each channel of sequences by itself, then mixes the channels."""

    rank = 1

    def call(self, inputs: Any) -> Any:
        axis = self._layout.index("W")
        images = tf.expand_dims(self._padded(inputs), axis)
        kernels = [tf.expand_dims(x, 0) for x in (self.depthwise_kernel, self.pointwise_kernel)]
        outputs = self._separable(images, kernels, self.strides * 2, (1, *self.dilation_rate))
        return self._activated(tf.squeeze(outputs, [axis]))


class SeparableConv2D(_SeparableConv):
    """Filters each channel of images by itself, then mixes the channels."""

    rank = 2

    def call(self, inputs: Any) -> Any:
        kernels = self.depthwise_kernel, self.pointwise_kernel
        return self._activated(self._separable(inputs, kernels, self.strides, self.dilation_rate))
