"""The message classes of `proto/`, by name: `_messages.ConfigProto`.

They live in a pool of their own. In protobuf's default one they would collide with those of a
real TensorFlow imported later.
"""

import functools
import os
from typing import Any

__all__ = [  # noqa: F822
    "AttrValue",
    "ConfigProto",
    "Event",
    "GPUOptions",
    "GraphDef",
    "GraphOptions",
    "HistogramProto",
    "LogMessage",
    "MetaGraphDef",
    "NameAttrList",
    "NodeDef",
    "OptimizerOptions",
    "RunMetadata",
    "RunOptions",
    "SessionLog",
    "Summary",
    "SummaryMetadata",
    "TensorInfo",
]


@functools.cache
def _pool() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool

    pool = descriptor_pool.DescriptorPool()
    with open(os.path.join(os.path.dirname(__file__), "_messages.binpb"), "rb") as file:
        for schema in descriptor_pb2.FileDescriptorSet.FromString(file.read()).file:
            pool.AddSerializedFile(schema.SerializeToString())
    return pool


@functools.cache
def message_class(name: str) -> Any:
    """The class of a message such as "ConfigProto" or "Summary.Value". KeyError if unknown."""
    from google.protobuf import message_factory

    descriptor = _pool().FindMessageTypeByName(f"tensorflow.{name}")
    cls: Any = message_factory.GetMessageClass(descriptor)
    # Protobuf's own way of pickling looks in the default pool.
    cls.__reduce__ = lambda message: (_parse, (name, message.SerializeToString()))
    for nested in descriptor.nested_types_by_name:
        setattr(cls, nested, message_class(f"{name}.{nested}"))
    return cls


def _parse(name: str, serialized: bytes) -> Any:
    return message_class(name).FromString(serialized)


def __getattr__(name: str) -> Any:
    if name[:1].isupper():
        try:
            return message_class(name)
        except KeyError:
            pass
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
