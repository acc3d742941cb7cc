"""What a layer requires of its inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from flowstone import nest
from flowstone._framework.dtypes import as_dtype
from flowstone._framework.tensor_shape import as_shape, dimension_value

__all__ = ["InputSpec"]


class InputSpec:
    """The dtype, rank and sizes that one input must have. None allows any."""

    def __init__(
        self,
        dtype: Any = None,
        shape: Any = None,
        ndim: int | None = None,
        max_ndim: int | None = None,
        min_ndim: int | None = None,
        axes: Mapping[int, Any] | None = None,
    ) -> None:
        self.dtype = dtype
        self.shape = shape
        self.ndim = ndim if shape is None else len(shape)
        self.max_ndim = max_ndim
        self.min_ndim = min_ndim
        self.axes = axes or {}

    def __repr__(self) -> str:
        given = (f"{key}={x}" for key, x in vars(self).items() if x is not None and x != {})
        return f"InputSpec({', '.join(given)})"

    def _unmet(self, tensor: Any) -> Iterator[str]:
        if self.dtype is not None and tensor.dtype.base_dtype != as_dtype(self.dtype):
            yield f"dtype {as_dtype(self.dtype).name}"
        rank = tensor.shape.ndims
        if rank is None:
            if (self.ndim, self.min_ndim, self.max_ndim) != (None, None, None):
                yield "a known rank"
            return
        if self.ndim is not None and rank != self.ndim:
            yield f"rank {self.ndim}"
        if self.min_ndim is not None and rank < self.min_ndim:
            yield f"a rank of at least {self.min_ndim}"
        if self.max_ndim is not None and rank > self.max_ndim:
            yield f"a rank of at most {self.max_ndim}"
        if not tensor.shape.is_compatible_with(self.shape):
            yield f"shape {as_shape(self.shape)}"
        for axis, size in self.axes.items():
            if not -rank <= axis < rank or not tensor.shape[axis].is_compatible_with(size):
                yield f"size {dimension_value(size)} along axis {axis}"


def check_inputs(specs: Any, inputs: Any, layer_name: str) -> None:
    if not specs:
        return
    specs, inputs = nest.flatten(specs), nest.flatten(inputs)
    if len(specs) != len(inputs):
        raise ValueError(f"Layer {layer_name} takes {len(specs)} inputs, not {len(inputs)}.")
    for index, (spec, tensor) in enumerate(zip(specs, inputs, strict=True)):
        if spec is not None and (wanted := next(spec._unmet(tensor), None)):
            raise ValueError(
                f"Input {index} of layer {layer_name} must have {wanted}, but is {tensor!r}."
            )
