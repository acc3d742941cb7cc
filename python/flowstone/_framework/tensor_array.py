"""Arrays of tensors that loops fill and read."""

from __future__ import annotations

import copy
from typing import Any

import flowstone as tf
from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike, constant_value, convert_to_tensor
from flowstone._framework.scopes import control_dependencies, name_scope
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape, as_shape

__all__ = ["TensorArray"]


class TensorArray:
    """Each element is written once. A write returns the array to use from then on.

    `handle` names the storage, and `flow` is a scalar that only orders the operations on it.
    """

    def __init__(
        self,
        dtype: Any,
        size: TensorLike = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Tensor | None = None,
        flow: Tensor | None = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        self.dtype = dtypes.as_dtype(dtype).base_dtype
        self.dynamic_size = bool(dynamic_size)
        self._infer_shape = infer_shape or element_shape is not None
        # All versions of the array share this, so that any write informs every later read.
        self._element_shape = [as_shape(element_shape)]
        with name_scope(name, "TensorArray", [handle, size, flow]) as scope:
            if handle is not None:
                settings = (size, dynamic_size, clear_after_read, tensor_array_name, element_shape)
                if not isinstance(handle, Tensor):
                    raise TypeError(f"handle must be a tensor, not {handle!r}")
                if flow is None or any(setting is not None for setting in settings):
                    raise ValueError("An existing handle needs a flow, and takes no other settings")
                self.handle, self.flow = handle, flow
                return
            if size is None:
                raise ValueError("A TensorArray needs a size or a handle")
            self.handle, self.flow = raw.TensorArrayV3(
                size,
                dtype=self.dtype,
                element_shape=element_shape,
                dynamic_size=dynamic_size,
                clear_after_read=clear_after_read,
                identical_element_shapes=bool(infer_shape),
                tensor_array_name=tensor_array_name,
                name=scope,
            )

    @property
    def element_shape(self) -> TensorShape:
        return self._element_shape[0]

    def _with_flow(self, flow: Tensor) -> TensorArray:
        version = copy.copy(self)
        version.flow = flow
        return version

    def _flow_of(self, version: Any, giver: str) -> Tensor:
        """The flow of `version`, which must be this array after some more operations."""
        if not isinstance(version, TensorArray) or version.handle is not self.handle:
            raise ValueError(
                f"{giver} must return the TensorArray '{self.handle.op.name}', or what writing "
                f"to it gave, and not {version!r}"
            )
        return version.flow

    def _learn(self, shape: TensorShape) -> None:
        if not self._infer_shape:
            return
        if not shape.is_compatible_with(self.element_shape):
            raise ValueError(
                f"Inconsistent shapes: an element of shape {shape} does not fit "
                f"{self.element_shape}; with infer_shape=False, elements may differ"
            )
        self._element_shape[0] = self.element_shape.merge_with(shape)

    def _value(self, value: TensorLike) -> Tensor:
        return convert_to_tensor(value, name="value", preferred_dtype=self.dtype)

    def identity(self) -> TensorArray:
        """The same array, once the open control dependencies have run."""
        return self._with_flow(raw.Identity(self.flow))

    def grad(self, source: str, flow: Tensor | None = None, name: str | None = None) -> TensorArray:
        """The array in which the gradients called `source` add up."""
        flow = self.flow if flow is None else flow
        with name_scope(name, "TensorArrayGrad", [self.handle]):
            handle, _ = raw.TensorArrayGradV3(self.handle, flow, source=source)
            with control_dependencies([handle]):
                gradients = self._with_flow(raw.Identity(flow, name="gradient_flow"))
        gradients.handle = handle
        return gradients

    def read(self, index: TensorLike, name: str | None = None) -> Tensor:
        value: Tensor = raw.TensorArrayReadV3(
            self.handle, index, self.flow, dtype=self.dtype, name=name
        )
        value.set_shape(self.element_shape)
        return value

    def write(self, index: TensorLike, value: TensorLike, name: str | None = None) -> TensorArray:
        with name_scope(name, "TensorArrayWrite", [self.handle, index, value]):
            value = self._value(value)
            self._learn(value.shape)
            flow = raw.TensorArrayWriteV3(self.handle, index, value, self.flow, name=name)
        return self._with_flow(flow)

    def stack(self, name: str | None = None) -> Tensor:
        with name_scope(name, "TensorArrayStack", [self.handle]):
            return self.gather(tf.range(0, self.size()), name=name)

    def gather(self, indices: TensorLike, name: str | None = None) -> Tensor:
        value: Tensor = raw.TensorArrayGatherV3(
            self.handle,
            indices,
            self.flow,
            dtype=self.dtype,
            element_shape=self.element_shape,
            name=name,
        )
        return value

    def concat(self, name: str | None = None) -> Tensor:
        """The elements, joined along their first axis."""
        value: Tensor = raw.TensorArrayConcatV3(
            self.handle,
            self.flow,
            dtype=self.dtype,
            element_shape_except0=self.element_shape[1:],
            name=name,
        )[0]
        return value

    def unstack(self, value: TensorLike, name: str | None = None) -> TensorArray:
        with name_scope(name, "TensorArrayUnstack", [self.handle, value]):
            count = tf.shape(value)[0]
            return self.scatter(tf.range(0, count), value, name=name)

    def scatter(
        self, indices: TensorLike, value: TensorLike, name: str | None = None
    ) -> TensorArray:
        with name_scope(name, "TensorArrayScatter", [self.handle, value, indices]):
            value = self._value(value)
            self._learn(value.shape[1:])
            flow = raw.TensorArrayScatterV3(self.handle, indices, value, self.flow, name=name)
        return self._with_flow(flow)

    def split(self, value: TensorLike, lengths: TensorLike, name: str | None = None) -> TensorArray:
        """Writes consecutive runs of the rows of `value` as the elements."""
        with name_scope(name, "TensorArraySplit", [self.handle, value, lengths]):
            value = self._value(value)
            lengths = tf.cast(lengths, dtypes.int64)
            known = constant_value(lengths)
            if known is not None and len(distinct := set(known.flat)) == 1:
                self._learn(TensorShape(list(distinct)).concatenate(value.shape[1:]))
            flow = raw.TensorArraySplitV3(self.handle, value, lengths, self.flow, name=name)
        return self._with_flow(flow)

    def size(self, name: str | None = None) -> Tensor:
        size: Tensor = raw.TensorArraySizeV3(self.handle, self.flow, name=name)
        return size

    def close(self, name: str | None = None) -> Any:
        return raw.TensorArrayCloseV3(self.handle, name=name)

    def __repr__(self) -> str:
        return f"<tf.TensorArray '{self.handle.op.name}' dtype={self.dtype.name}>"
