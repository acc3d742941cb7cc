"""Ops' signatures and attrs as messages."""

from __future__ import annotations

from typing import Any

from flowstone import _engine, _messages
from flowstone._framework.tensor_shape import TensorShape
from flowstone._tensor_proto import make_tensor_proto

_FIELDS = {"int": "i", "float": "f", "bool": "b", "string": "s"}


def _plain(field: str, value: Any) -> Any:
    if field == "shape":
        return TensorShape(value)._sizes
    return _engine.parse_tensor(value.SerializeToString()) if field == "tensor" else value


def attr_from_proto(name: str, attr: Any) -> Any:
    """An AttrValue in the form that the engine takes."""
    if not isinstance(attr, _messages.AttrValue):
        raise TypeError(f"The attr '{name}' must be an AttrValue, not {attr!r}")
    field = attr.WhichOneof("value")
    if field in (None, "list"):
        return [_plain(kind.name, item) for kind, items in attr.list.ListFields() for item in items]
    return _plain(field, getattr(attr, field))


def _as_attr(kind: str, value: Any, is_list: bool) -> dict[str, Any]:
    items = list(value) if is_list else [value]
    if kind == "shape":
        items = [TensorShape(item).as_proto() for item in items]
    if kind == "tensor":
        items = [make_tensor_proto(item) for item in items]
    field = _FIELDS.get(kind, kind)
    return {"list": {field: items}} if is_list else {field: items[0]}


def _describe_argument(argument: _engine.Argument) -> dict[str, Any]:
    fields = ("name", "type_attr", "number_attr", "type_list_attr", "is_ref")
    described = {field: getattr(argument, field) for field in fields}
    return described | {"type": argument.dtype}


def _describe_attr(spec: _engine.AttrSpec) -> dict[str, Any]:
    described: dict[str, Any] = {"name": spec.name}
    described["type"] = f"list({spec.kind})" if spec.is_list else spec.kind
    if spec.has_default:
        described["default_value"] = _as_attr(spec.kind, spec.default, spec.is_list)
    if spec.choices:
        described["allowed_values"] = _as_attr(spec.kind, spec.choices, True)
    return described


def op_to_proto(op_type: str) -> Any:
    op = _engine.find_op(op_type)
    if op is None:
        raise KeyError(f"There is no op '{op_type}'")
    return _messages.message_class("OpDef")(
        name=op.name,
        input_arg=map(_describe_argument, op.arguments),
        output_arg=map(_describe_argument, op.results),
        attr=map(_describe_attr, op.attrs),
        is_stateful=op.is_stateful,
    )
