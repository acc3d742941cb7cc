"""A builder for every registered op: `raw.MatMul(a=a, b=b, transpose_a=True, name=None)`."""

import importlib
import typing  # not `Any` itself, which is the name of an op


def __getattr__(op_type: str) -> typing.Any:
    if op_type.startswith("__"):
        raise AttributeError(op_type)
    # Loaded late, because converting an op's inputs builds ops in turn.
    builder = importlib.import_module("flowstone._framework.op_builder").OpBuilder(op_type)
    return globals().setdefault(op_type, builder.build)
