"""What a dataset's elements look like, and how they become the flat tensors that kernels pass.

A structure is a `Spec`, or tuples and dicts of them. A list is never structure, but a tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import flowstone as tf
from flowstone import nest
from flowstone._framework import dtypes, raw
from flowstone._framework.convert import convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.sparse_tensor import SparseTensor, SparseTensorValue
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape, as_shape

Structure: TypeAlias = Any


def _is_nested(value: Any) -> bool:
    return isinstance(value, (tuple, Mapping)) and not isinstance(value, SparseTensorValue)


def flatten(value: Any) -> list[Any]:
    if not _is_nested(value):
        return [value]
    return [leaf for child in nest.children(value) for leaf in flatten(child)]


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if not _is_nested(value):
        return function(value)
    return nest.with_children(value, [map_leaves(function, c) for c in nest.children(value)])


def pack(structure: Structure, leaves: Iterable[Any]) -> Any:
    remaining = iter(leaves)
    return map_leaves(lambda _: next(remaining), structure)


def flatten_like(structure: Structure, value: Any, what: str) -> list[Any]:
    """The parts of `value` at the places of the leaves of `structure`."""
    if not _is_nested(structure):
        return [value]
    kind = Mapping if isinstance(structure, Mapping) else tuple
    if not isinstance(value, kind):
        raise TypeError(f"{what} must be nested like {structure!r}, but is {value!r}")
    if len(value) != len(structure) or (kind is Mapping and set(value) != set(structure)):
        raise ValueError(f"{what} must have the parts of {structure!r}, but is {value!r}")
    pairs = zip(nest.children(structure), nest.children(value), strict=True)
    return [leaf for pair in pairs for leaf in flatten_like(*pair, what)]


class Spec:
    """One dense component."""

    def __init__(self, dtype: Any, shape: Any) -> None:
        self.dtype = dtype
        self.shape = shape

    @property
    def value_class(self) -> Any:
        return Tensor

    @property
    def carrier(self) -> tuple[dtypes.DType, TensorShape]:
        """The type and shape of the tensor that stands for it in kernels."""
        return self.dtype, self.shape

    def encode(self, value: Any) -> Any:
        return value

    def encode_rows(self, value: Any) -> Any:
        """A tensor whose rows stand for the rows of `value`."""
        return value

    def decode(self, tensor: Tensor) -> Any:
        tensor.set_shape(self.shape)
        return tensor

    def with_shape(self, shape: TensorShape) -> Spec:
        return type(self)(self.dtype, shape)

    def batched(self, size: int | None) -> Spec:
        return self.with_shape(TensorShape([size]).concatenate(self.shape))

    def unbatched(self) -> Spec:
        if self.shape.ndims == 0:
            raise ValueError("A scalar has no first dimension to slice along")
        return self.with_shape(self.shape[1:])

    def __repr__(self) -> str:
        return f"{self.dtype.name}{self.shape}"


class SparseSpec(Spec):
    @property
    def value_class(self) -> Any:
        return SparseTensor

    @property
    def carrier(self) -> tuple[dtypes.DType, TensorShape]:
        return dtypes.variant, TensorShape(None)  # [3], after the dimensions of any batches

    def encode(self, value: Any) -> Any:
        return raw.SerializeSparse(*value._components, out_type=dtypes.variant)

    def encode_rows(self, value: Any) -> Any:
        return raw.SerializeManySparse(*value._components, out_type=dtypes.variant)

    def decode(self, tensor: Tensor) -> Any:
        indices, values, dense_shape = raw.DeserializeSparse(tensor, dtype=self.dtype)
        indices.set_shape([None, self.shape.ndims])
        dense_shape.set_shape([self.shape.ndims])
        return SparseTensor(indices, values, dense_shape)


class DatasetSpec(Spec):
    """A component that is itself a dataset. It stands for its own type, shape and class."""

    def __init__(self, element: Structure) -> None:
        super().__init__(self, self)
        self.element = element

    @property
    def value_class(self) -> Any:
        return self

    @property
    def carrier(self) -> tuple[dtypes.DType, TensorShape]:
        return dtypes.variant, TensorShape([])

    def encode(self, value: Any) -> Any:
        return value._variant_tensor

    def decode(self, tensor: Tensor) -> Any:
        return tf.data.Dataset(tensor, self.element)

    def with_shape(self, shape: TensorShape) -> Spec:
        return self

    def batched(self, size: int | None) -> Spec:
        raise TypeError("Datasets cannot be batched; use flat_map to batch what is in each")

    def unbatched(self) -> Spec:
        raise TypeError("A dataset cannot be sliced; use flat_map to reach what is in it")

    def __repr__(self) -> str:
        return f"Dataset({self.element!r})"


def spec_of(value: Any) -> Spec:
    if isinstance(value, SparseTensor):
        return SparseSpec(value.dtype, value.shape)
    if isinstance(value, tf.data.Dataset):
        return DatasetSpec(value._structure)
    return Spec(value.dtype.base_dtype, value.shape)


def as_component(value: Any, name: str | None = None) -> Any:
    if isinstance(value, SparseTensorValue):
        return SparseTensor.from_value(value)
    if isinstance(value, (SparseTensor, tf.data.Dataset)):
        return value
    return convert_to_tensor(value, name=name)


def normalize(value: Any) -> Any:
    """`value` with each leaf as a tensor, a sparse tensor or a dataset."""
    with name_scope("normalize_tensors"):
        leaves = enumerate(flatten(value))
        return pack(value, [as_component(leaf, f"component_{i}") for i, leaf in leaves])


def encode(value: Any) -> list[Tensor]:
    return [spec_of(leaf).encode(leaf) for leaf in flatten(value)]


def encode_rows(value: Any) -> list[Tensor]:
    return [spec_of(leaf).encode_rows(leaf) for leaf in flatten(value)]


def decode(structure: Structure, tensors: Sequence[Tensor]) -> Any:
    pairs = zip(flatten(structure), tensors, strict=True)
    return pack(structure, [spec.decode(tensor) for spec, tensor in pairs])


def flat_attrs(structure: Structure) -> dict[str, list[Any]]:
    carriers = [spec.carrier for spec in flatten(structure)]
    return {"output_types": [c[0] for c in carriers], "output_shapes": [c[1] for c in carriers]}


def from_parts(types: Any, shapes: Any = None, classes: Any = None) -> Structure:
    """The structure that has these `output_types`, `output_shapes` and `output_classes`."""

    def leaves(value: Any, what: str) -> list[Any]:
        return [None] * len(flatten(types)) if value is None else flatten_like(types, value, what)

    def spec(dtype: Any, shape: Any, kind: Any) -> Spec:
        if isinstance(dtype, DatasetSpec):
            return dtype
        if isinstance(dtype, list):
            raise TypeError(f"output_types must be nested in tuples, not in the list {dtype!r}")
        make = SparseSpec if kind is SparseTensor else Spec
        return make(dtypes.as_dtype(dtype), as_shape(shape))

    parts = flatten(types), leaves(shapes, "output_shapes"), leaves(classes, "output_classes")
    return pack(types, map(spec, *parts))


def matching_specs(ours: Structure, theirs: Structure, what: str) -> list[tuple[Spec, Spec]]:
    """Pairs the components of two structures that may differ only in their shapes."""
    pairs = list(zip(flatten(ours), flatten_like(ours, theirs, what), strict=True))
    for a, b in pairs:
        if type(a) is not type(b) or a.carrier[0] != b.carrier[0]:
            raise TypeError(f"{what} must have the types and classes of {ours!r}, not {theirs!r}")
        if isinstance(a, DatasetSpec):
            matching_specs(a.element, b.element, what)
        elif a.dtype != b.dtype:
            raise TypeError(f"{what} must have the types of {ours!r}, not {theirs!r}")
    return pairs


def common_structure(ours: Structure, theirs: Structure, what: str) -> Structure:
    """The most specific structure that covers both."""

    def common(a: Spec, b: Spec) -> Spec:
        if isinstance(a, DatasetSpec) and isinstance(b, DatasetSpec):
            return DatasetSpec(common_structure(a.element, b.element, what))
        return a.with_shape(a.shape.most_specific_compatible_shape(b.shape))

    return pack(ours, [common(a, b) for a, b in matching_specs(ours, theirs, what)])


class Structured:
    """A dataset or an iterator."""

    _structure: Structure

    @property
    def output_types(self) -> Any:
        return map_leaves(lambda spec: spec.dtype, self._structure)

    @property
    def output_shapes(self) -> Any:
        return map_leaves(lambda spec: spec.shape, self._structure)

    @property
    def output_classes(self) -> Any:
        return map_leaves(lambda spec: spec.value_class, self._structure)
