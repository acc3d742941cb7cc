"""Tensors as signatures describe them."""

from typing import Any

import flowstone as tf
from flowstone import _messages
from flowstone._meta_graph.names import with_scope

__all__ = ["build_tensor_info", "get_tensor_from_tensor_info"]

_SPARSE_PARTS = ("indices", "values", "dense_shape")


def build_tensor_info(tensor: Any) -> Any:
    """The TensorInfo of a tensor, a variable or a SparseTensor."""
    info = _messages.TensorInfo(
        dtype=tensor.dtype.as_datatype_enum, tensor_shape=tensor.get_shape().as_proto()
    )
    if isinstance(tensor, tf.SparseTensor):
        for part in _SPARSE_PARTS:
            setattr(info.coo_sparse, f"{part}_tensor_name", getattr(tensor, part).name)
    else:
        # The name of a resource variable is its handle's, which cannot be served.
        info.name = tensor.graph.as_graph_element(tensor, allow_operation=False).name
    return info


def get_tensor_from_tensor_info(
    tensor_info: Any, graph: Any = None, import_scope: str | None = None
) -> Any:
    def find(name: str) -> Any:
        return (graph or tf.get_default_graph()).get_tensor_by_name(with_scope(name, import_scope))

    encoding = tensor_info.WhichOneof("encoding")
    if encoding == "name":
        return find(tensor_info.name)
    if encoding == "coo_sparse":
        names = (getattr(tensor_info.coo_sparse, f"{part}_tensor_name") for part in _SPARSE_PARTS)
        return tf.SparseTensor(*map(find, names))
    raise ValueError(f"A TensorInfo must have a name or a coo_sparse, but this has {encoding}.")
