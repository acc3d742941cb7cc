"""Queues, which carry tensors from one run to another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike, constant_value, convert_to_tensor
from flowstone._framework.dtypes import DType, as_dtype
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor_shape import TensorShape, as_shape
from flowstone._ops.keywords import as_list
from flowstone._ops.random import get_seed

__all__ = ["FIFOQueue", "PaddingFIFOQueue", "QueueBase", "RandomShuffleQueue"]


def _as_shapes(shapes: Any, pads: bool) -> list[TensorShape] | None:
    """One shape for each component, from a list of shapes or from a single one."""
    if shapes is None and not pads:
        return None
    if isinstance(shapes, TensorShape):
        shapes = [shapes]
    if not isinstance(shapes, (list, tuple)):
        raise TypeError(f"shapes must be a TensorShape or a list of them, not {shapes!r}")
    if all(size is None or isinstance(size, int) for size in shapes):
        shapes = [shapes]
    result = [as_shape(shape) for shape in shapes]
    if pads and any(shape.ndims is None for shape in result):
        raise ValueError(f"All shapes must have a known rank: {result}")
    if not pads and not all(shape.is_fully_defined() for shape in result):
        raise ValueError(f"All shapes must be fully defined: {result}")
    return result


class QueueBase:
    """A queue of elements, each a tuple of tensors, or a dict of them if there are `names`."""

    def __init__(self, dtypes: Any, shapes: Any, names: Any, queue_ref: Any) -> None:
        for what, items in (("shapes", shapes), ("names", names)):
            if items is not None and len(items) != len(dtypes):
                raise ValueError(f"A queue of {len(dtypes)} dtypes cannot have {len(items)} {what}")
        self._dtypes: list[DType] = dtypes
        self._shapes = [TensorShape(shape) for shape in shapes or [None] * len(dtypes)]
        self._names: list[str] | None = names
        self._queue_ref = queue_ref
        self._name: str = queue_ref.op.name.rpartition("/")[2]

    def _create(self, op: Any, dtypes: Any, shapes: Any, names: Any, **attrs: Any) -> None:
        dtypes = [as_dtype(dtype) for dtype in as_list(dtypes)]
        names = None if names is None else as_list(names)
        handle = op(component_types=dtypes, shapes=shapes, **attrs)
        QueueBase.__init__(self, dtypes, shapes, names, handle)

    @staticmethod
    def from_list(index: TensorLike, queues: Sequence[QueueBase]) -> QueueBase:
        """The queue that `index` picks at run time."""
        if not isinstance(queues, list) or not queues:
            raise TypeError("Expected a list of queues")
        if not all(isinstance(queue, QueueBase) for queue in queues):
            raise TypeError("Expected a list of queues")
        first = queues[0]
        if any((q.dtypes, q.names) != (first.dtypes, first.names) for q in queues):
            raise TypeError("The queues must have the same dtypes and names")
        shapes = first.shapes
        for queue in queues:
            pairs = zip(shapes, queue.shapes, strict=True)
            shapes = [a.most_specific_compatible_shape(b) for a, b in pairs]
        handle = tf.gather(tf.stack([queue.queue_ref for queue in queues]), index)
        return QueueBase(first.dtypes, shapes, first.names, handle)

    @property
    def queue_ref(self) -> Any:
        return self._queue_ref

    @property
    def name(self) -> str:
        return str(self._queue_ref.op.name)

    @property
    def dtypes(self) -> list[DType]:
        return self._dtypes

    @property
    def shapes(self) -> list[TensorShape]:
        return self._shapes

    @property
    def names(self) -> list[str] | None:
        return self._names

    def _listed(self, vals: Any) -> list[Any]:
        if isinstance(vals, dict) != bool(self._names):
            raise ValueError("A queue takes a dict if it has names, and only then")
        if self._names:
            if sorted(vals) != sorted(self._names):
                raise ValueError(f"The keys {sorted(vals)} are not the names {sorted(self._names)}")
            return [vals[name] for name in self._names]
        values = as_list(vals)
        if len(values) != len(self._dtypes):
            raise ValueError(
                f"The queue has {len(self._dtypes)} components, but got {len(values)} values; "
                "a list stands for the components, so write one vector as [[1, 2, 3]]"
            )
        return values

    def _converted(self, values: list[Any]) -> list[Any]:
        return [
            convert_to_tensor(value, dtype, name=f"component_{i}")
            for i, (value, dtype) in enumerate(zip(values, self._dtypes, strict=True))
        ]

    def enqueue(self, vals: Any, name: str | None = None) -> Any:
        """Adds one element, and waits while the queue is full."""
        values = self._listed(vals)
        with name_scope(name, f"{self._name}_enqueue", [self._queue_ref, *values]) as scope:
            values = self._converted(values)
            for value, shape in zip(values, self._shapes, strict=True):
                value.shape.assert_is_compatible_with(shape)
            return raw.QueueEnqueueV2(self._queue_ref, values, name=scope)

    def enqueue_many(self, vals: Any, name: str | None = None) -> Any:
        """Adds one element for each row. There may be more of them than the queue holds."""
        values = self._listed(vals)
        with name_scope(name, f"{self._name}_EnqueueMany", [self._queue_ref, *values]) as scope:
            values = self._converted(values)
            rows = TensorShape([None])
            for value, shape in zip(values, self._shapes, strict=True):
                rows = rows.merge_with(value.shape.with_rank_at_least(1)[:1])
                value.shape[1:].assert_is_compatible_with(shape)
            return raw.QueueEnqueueManyV2(self._queue_ref, values, name=scope)

    def _element(self, tensors: list[Any], batch: list[Any]) -> Any:
        for tensor, shape in zip(tensors, self._shapes, strict=True):
            tensor.set_shape(TensorShape(batch).concatenate(shape))
        if self._names:
            return dict(zip(self._names, tensors, strict=True))
        return tensors[0] if len(tensors) == 1 else tensors

    def dequeue(self, name: str | None = None) -> Any:
        """Waits for one element. A closed and empty queue raises OutOfRangeError."""
        name = name or f"{self._name}_Dequeue"
        tensors = raw.QueueDequeueV2(self._queue_ref, component_types=self._dtypes, name=name)
        return self._element(tensors, [])

    def dequeue_many(self, n: TensorLike, name: str | None = None) -> Any:
        """Waits for `n` elements and stacks them."""
        name = name or f"{self._name}_DequeueMany"
        tensors = raw.QueueDequeueManyV2(
            self._queue_ref, n, component_types=self._dtypes, name=name
        )
        count = constant_value(tensors[0].op.inputs[1])
        return self._element(tensors, [None if count is None else int(count)])

    def dequeue_up_to(self, n: TensorLike, name: str | None = None) -> Any:
        """As `dequeue_many`, but a closed queue gives its last elements even if they are fewer."""
        name = name or f"{self._name}_DequeueUpTo"
        tensors = raw.QueueDequeueUpToV2(
            self._queue_ref, n, component_types=self._dtypes, name=name
        )
        return self._element(tensors, [None])

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Any:
        """Refuses further enqueues. Those that are waiting go on unless they are cancelled."""
        return raw.QueueCloseV2(
            self._queue_ref,
            cancel_pending_enqueues=cancel_pending_enqueues,
            name=name or f"{self._name}_Close",
        )

    def is_closed(self, name: str | None = None) -> Any:
        return raw.QueueIsClosedV2(self._queue_ref, name=name or f"{self._name}_Is_Closed")

    def size(self, name: str | None = None) -> Any:
        return raw.QueueSizeV2(self._queue_ref, name=name or f"{self._name}_Size")


class FIFOQueue(QueueBase):
    """Gives its elements in the order in which they came."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str | None = "fifo_queue",
    ) -> None:
        self._create(
            raw.FIFOQueueV2,
            dtypes,
            _as_shapes(shapes, pads=False),
            names,
            capacity=capacity,
            shared_name=shared_name,
            name=name,
        )


class PaddingFIFOQueue(QueueBase):
    """A FIFOQueue whose shapes may have unknown sizes, which batches pad with zeros."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "padding_fifo_queue",
    ) -> None:
        self._create(
            raw.PaddingFIFOQueueV2,
            dtypes,
            _as_shapes(shapes, pads=True),
            names,
            capacity=capacity,
            shared_name=shared_name,
            name=name,
        )


class RandomShuffleQueue(QueueBase):
    """Gives its elements in random order, and keeps `min_after_dequeue` until it is closed."""

    def __init__(
        self,
        capacity: int,
        min_after_dequeue: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        seed: int | None = None,
        shared_name: str | None = None,
        name: str = "random_shuffle_queue",
    ) -> None:
        first, second = get_seed(seed)
        if first is not None and seed is None and shared_name is not None:
            import hashlib

            # Nodes that share a queue must agree on its seed, wherever they are in the graph.
            digest = hashlib.md5(f"{first}{shared_name}".encode(), usedforsecurity=False)
            second = int(digest.hexdigest()[:8], 16) & 0x7FFFFFFF
        self._create(
            raw.RandomShuffleQueueV2,
            dtypes,
            _as_shapes(shapes, pads=False),
            names,
            capacity=capacity,
            min_after_dequeue=min_after_dequeue,
            seed=first,
            seed2=second,
            shared_name=shared_name,
            name=name,
        )
