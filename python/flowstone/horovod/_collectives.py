"""Builds the collective ops.

They run on the host wherever their inputs are, so the `device` arguments have nothing to choose.
"""

import enum
import pickle
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import flowstone as tf
from flowstone._framework import raw
from flowstone.horovod import _job
from flowstone.horovod._compression import Compression
from flowstone.horovod._refusals import global_process_set, require_all_ranks


class ReduceOp(enum.Enum):
    Average = enum.auto()
    Sum = enum.auto()
    Adasum = enum.auto()
    Min = enum.auto()
    Max = enum.auto()
    Product = enum.auto()


Average, Sum, Adasum, Min, Max, Product = ReduceOp


def is_average(op: Any, average: bool | None = None) -> bool:
    if op is None:
        return average is None or bool(average)
    if average is not None:
        raise ValueError("Give op or average, not both.")
    if not isinstance(op, ReduceOp):
        raise ValueError(f"op must be hvd.Average or hvd.Sum, not {op!r}")
    if op not in (Average, Sum):
        raise NotImplementedError(f"hvd.{op.name} is refused: flowstone has Average and Sum.")
    return op is Average


def _node_name(kind: str, name: str | None, default: str) -> str:
    """What the ranks must agree on."""
    _job.place()  # a rank that has not joined the job would take itself for all of it
    return re.sub(r"[^A-Za-z0-9_./-]", "_", name or f"Horovod{kind}_{default}")


def _scaled(tensor: Any, factor: Any) -> Any:
    if isinstance(factor, (int, float)) and factor == 1:
        return tensor
    if not tensor.dtype.is_floating:
        raise TypeError(f"A scale factor needs floats, but {tensor.name} is {tensor.dtype.name}")
    return tensor * factor


def reduce_all(
    tensors: Sequence[Any],
    labels: Sequence[str],
    name: str | None,
    average: bool,
    compression: Any,
    prescale: float,
    postscale: float,
) -> list[Any]:
    """The dense tensors go through one op. Slices are gathered, which adds them up too."""
    results = list(tensors)
    dense = {}
    for i, tensor in enumerate(tensors):
        if not isinstance(tensor, tf.IndexedSlices):
            dense[i] = compression.compress(_scaled(tensor, prescale))
            continue
        prefix = _node_name("Allgather", name, labels[i])
        values, _, ranks = raw.MpiAllgather(
            _scaled(tensor.values, prescale), name=f"{prefix}_values"
        )
        indices = raw.MpiAllgather(tensor.indices, name=f"{prefix}_indices").output
        if average:
            values = values / tf.cast(ranks, values.dtype)
        results[i] = tf.IndexedSlices(_scaled(values, postscale), indices, tensor.dense_shape)
    if dense:
        sums = raw.MpiAllreduce(
            [small for small, _ in dense.values()],
            average=average,
            labels=[labels[i] for i in dense],
            name=_node_name("Allreduce", name, labels[min(dense)]),
        )
        for (i, (_, context)), total in zip(dense.items(), sums, strict=True):
            results[i] = _scaled(compression.decompress(total, context), postscale)
    return results


def grouped_allreduce(
    tensors: Iterable[Any],
    average: bool | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    op: Any = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: object = global_process_set,
    name: str | None = None,
) -> list[Any]:
    """`allreduce` of each of `tensors`, which travel together."""
    require_all_ranks(process_set)
    inputs = [tf.convert_to_tensor_or_indexed_slices(tensor) for tensor in tensors]
    labels = [f"tensor {i}" if name else tensor.name for i, tensor in enumerate(inputs)]
    averages = is_average(op, average)
    return reduce_all(
        inputs, labels, name, averages, compression, prescale_factor, postscale_factor
    )


def allreduce(
    tensor: Any,
    average: bool | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    op: Any = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    name: str | None = None,
    process_set: object = global_process_set,
) -> Any:
    """The average, or the sum, of a tensor or of IndexedSlices over the ranks."""
    return grouped_allreduce(
        [tensor],
        average,
        compression=compression,
        op=op,
        prescale_factor=prescale_factor,
        postscale_factor=postscale_factor,
        process_set=process_set,
        name=name,
    )[0]


def allgather(
    tensor: Any,
    name: str | None = None,
    ignore_name_scope: bool = False,
    process_set: object = global_process_set,
) -> Any:
    """The ranks' tensors, joined along the first axis, in which alone they may differ."""
    require_all_ranks(process_set)
    tensor = tf.convert_to_tensor(tensor)
    name = _node_name("Allgather", name, tensor.name)
    if tensor.shape.ndims == 0:
        tensor = tf.reshape(tensor, [1])
    with _scope(ignore_name_scope):
        return raw.MpiAllgather(tensor, name=name).output


def broadcast(
    tensor: Any,
    root_rank: int,
    name: str | None = None,
    ignore_name_scope: bool = False,
    process_set: object = global_process_set,
) -> Any:
    """The value that the tensor has on `root_rank`. Its type and shape are the same on all."""
    require_all_ranks(process_set)
    tensor = tf.convert_to_tensor(tensor)
    name = _node_name("Broadcast", name, tensor.name)
    with _scope(ignore_name_scope):
        return raw.MpiBroadcast(tensor, root_rank=root_rank, name=name).output


def _scope(is_ignored: bool) -> Any:
    graph = tf.get_default_graph()
    current = graph.get_name_scope()
    return graph.name_scope(f"{current}/" if current and not is_ignored else None)


def broadcast_variables(
    variables: Iterable[Any], root_rank: int, process_set: object = global_process_set
) -> Any:
    """An op that gives each of the variables the value that it has on `root_rank`."""
    require_all_ranks(process_set)
    assignments = [
        tf.assign(v, broadcast(v, root_rank, f"HorovodBroadcast_{v.op.name}"))
        for v in sorted(variables, key=lambda variable: variable.name)
    ]
    return tf.group(*assignments)


def broadcast_global_variables(root_rank: int) -> Any:
    return broadcast_variables(tf.global_variables(), root_rank)


def _pickled(obj: Any) -> Any:
    return np.frombuffer(pickle.dumps(obj), np.uint8)


def broadcast_object(
    obj: Any,
    root_rank: int = 0,
    session: Any = None,
    name: str | None = None,
    process_set: object = global_process_set,
) -> Any:
    """A copy of `root_rank`'s object. It needs no session, and adds nothing to the graph."""
    require_all_ranks(process_set)
    if not 0 <= root_rank < _job.size():
        raise ValueError(f"root_rank is {root_rank}, but the ranks are 0 to {_job.size() - 1}")
    data = _pickled(obj) if _job.rank() == root_rank else np.zeros(0, np.uint8)
    (data,) = _gather_now(f"{name or 'broadcast_object'}_from_{root_rank}", data)
    return pickle.loads(data)


def allgather_object(
    obj: Any, session: Any = None, name: str | None = None, process_set: object = global_process_set
) -> list[Any]:
    """A copy of each rank's object. It needs no session, and adds nothing to the graph."""
    require_all_ranks(process_set)
    data = _pickled(obj)
    data, sizes = _gather_now(name or "allgather_object", data, np.array([len(data)]))
    return [pickle.loads(part.tobytes()) for part in np.split(data, np.cumsum(sizes)[:-1])]


def _gather_now(name: str, *arrays: Any) -> Any:
    with tf.Graph().as_default(), tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as s:
        feeds = {tf.placeholder(array.dtype, [None]): array for array in arrays}
        return s.run([allgather(fed, name) for fed in feeds], feeds)
