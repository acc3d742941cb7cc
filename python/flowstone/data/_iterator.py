"""A position in a dataset, which each session keeps."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.function_graph import FunctionGraph
from flowstone._framework.graph import get_default_graph
from flowstone._framework.operation import Operation
from flowstone._framework.scopes import colocate_with, name_scope
from flowstone._framework.tensor import Tensor
from flowstone.data._structure import (
    DatasetSpec,
    Structured,
    decode,
    flat_attrs,
    from_parts,
    matching_specs,
)
from flowstone.data._tracing import copy_into

if TYPE_CHECKING:
    from flowstone.data._dataset import Dataset

__all__ = [
    "Iterator",
    "get_output_classes",
    "get_output_shapes",
    "get_output_types",
    "make_initializable_iterator",
    "make_one_shot_iterator",
]


class Iterator(Structured):
    """Made by a dataset's `make_*_iterator`, by `from_structure` or by `from_string_handle`."""

    def __init__(
        self,
        iterator_resource: Tensor,
        initializer: Operation | None,
        output_types: Any,
        output_shapes: Any,
        output_classes: Any,
    ) -> None:
        self._iterator_resource = iterator_resource
        self._initializer = initializer
        self._structure = from_parts(output_types, output_shapes, output_classes)
        self._string_handle: Tensor = raw.IteratorToStringHandle(iterator_resource)
        iterator_resource.graph.add_to_collection("iterators", iterator_resource)

    @staticmethod
    def from_structure(
        output_types: Any,
        output_shapes: Any = None,
        shared_name: str | None = None,
        output_classes: Any = None,
    ) -> Iterator:
        """An iterator that `make_initializer` can point at any dataset of such elements."""
        parts = output_types, output_shapes, output_classes
        attrs = flat_attrs(from_parts(*parts))
        return Iterator(raw.IteratorV2(shared_name=shared_name or "", **attrs), None, *parts)

    @staticmethod
    def from_string_handle(
        string_handle: TensorLike,
        output_types: Any,
        output_shapes: Any = None,
        output_classes: Any = None,
    ) -> Iterator:
        """In each run, the iterator whose `string_handle()` has the value of `string_handle`."""
        parts = output_types, output_shapes, output_classes
        handle = convert_to_tensor(string_handle, dtypes.string)
        resource = raw.IteratorFromStringHandleV2(handle, **flat_attrs(from_parts(*parts)))
        return Iterator(resource, None, *parts)

    @property
    def initializer(self) -> Operation:
        if self._initializer is None:
            raise ValueError(
                "This iterator has no initializer: only make_initializable_iterator() gives one"
            )
        return self._initializer

    def make_initializer(self, dataset: Dataset, name: str | None = None) -> Operation:
        """An operation that starts a pass over `dataset`."""
        for ours, theirs in matching_specs(self._structure, dataset._structure, "The dataset"):
            if not isinstance(ours, DatasetSpec) and not ours.shape.is_compatible_with(
                theirs.shape
            ):
                raise TypeError(
                    f"The dataset must have shapes compatible with {self._structure!r}, "
                    f"not {dataset._structure!r}"
                )
        resource = self._iterator_resource
        with name_scope(name, "make_initializer", [resource]) as scope, colocate_with(resource):
            op: Operation = raw.MakeIterator(dataset._variant_tensor, resource, name=scope)
        return op

    def get_next(self, name: str | None = None) -> Any:
        """The next element. After the last, a run raises OutOfRangeError."""
        attrs = flat_attrs(self._structure)
        tensors = raw.IteratorGetNext(self._iterator_resource, name=name, **attrs)
        return decode(self._structure, tensors)

    def string_handle(self, name: str | None = None) -> Tensor:
        if name is None:
            return self._string_handle
        handle: Tensor = raw.IteratorToStringHandle(self._iterator_resource, name=name)
        return handle


def _iterator_over(dataset: Dataset, resource: Tensor, initializer: Operation | None) -> Iterator:
    parts = dataset.output_types, dataset.output_shapes, dataset.output_classes
    return Iterator(resource, initializer, *parts)


def _check_graph(dataset: Dataset) -> None:
    if not get_default_graph()._sees(dataset._variant_tensor.graph):
        raise ValueError("An iterator must be made in the same graph as its dataset")


def make_one_shot_iterator(dataset: Dataset) -> Iterator:
    """An iterator that needs no initializer, and makes one pass in each session."""
    from flowstone.data._dataset import Dataset

    graph = FunctionGraph(get_default_graph())
    with graph.as_default():
        variant = copy_into(graph, dataset._variant_tensor)
        copy = Dataset(variant, dataset._structure, dataset._options)._with_options_applied()
    # The copy may call Python functions that only its original's graph keeps alive.
    if dataset._variant_tensor.graph._py_funcs is not graph._py_funcs:
        graph._py_funcs.append(dataset._variant_tensor.graph._py_funcs)
    factory = graph.finish("make_dataset", [copy._variant_tensor])
    resource = raw.OneShotIterator(dataset_factory=factory, **flat_attrs(dataset._structure))
    return _iterator_over(dataset, resource, None)


def make_initializable_iterator(dataset: Dataset, shared_name: str | None = None) -> Iterator:
    """An iterator that starts a pass whenever its `initializer` runs."""
    _check_graph(dataset)
    variant = dataset._with_options_applied()._variant_tensor
    resource = raw.IteratorV2(shared_name=shared_name or "", **flat_attrs(dataset._structure))
    with colocate_with(resource):
        initializer = raw.MakeIterator(variant, resource)
    return _iterator_over(dataset, resource, initializer)


def get_output_types(dataset_or_iterator: Structured) -> Any:
    return dataset_or_iterator.output_types


def get_output_shapes(dataset_or_iterator: Structured) -> Any:
    return dataset_or_iterator.output_shapes


def get_output_classes(dataset_or_iterator: Structured) -> Any:
    return dataset_or_iterator.output_classes
