"""The message classes under TensorFlow's module names, as in `core.framework.graph_pb2`."""

import functools
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from flowstone import _messages
from flowstone._namespace import lazy_namespace, missing_name

# Each package's modules, by the schema in proto/ that they stand for.
_SCHEMAS = {
    "example": "example feature",
    "framework": "allocation_description attr_value cost_graph function graph node_def op_def "
    "resource_handle step_stats summary tensor tensor_description tensor_shape types variable "
    "versions",
    "protobuf": "cluster config control_flow debug meta_graph queue_runner rewriter_config "
    "saved_model saver verifier_config",
    "util": "event",
}


def _look_up(module: str, schema: str, name: str) -> Any:
    from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

    file = _messages._pool().FindFileByName(f"{schema}.proto")
    if name == "DESCRIPTOR":
        return file
    if name in file.message_types_by_name:
        return _messages.message_class(name)
    for enum in file.enum_types_by_name.values():
        if name == enum.name:
            return EnumTypeWrapper(enum)
        if name in enum.values_by_name:
            return enum.values_by_name[name].number
    if name == "__all__":
        enums = file.enum_types_by_name
        values = [value for enum in enums.values() for value in enum.values_by_name]
        return [*file.message_types_by_name, *enums, *values]
    raise missing_name(module, name)


def _add_module(parent: str, name: str, is_package: bool) -> ModuleType:
    module = module_from_spec(ModuleSpec(f"{parent}.{name}", None, is_package=is_package))
    sys.modules[module.__name__] = module
    setattr(sys.modules[parent], name, module)
    return module


def _add_modules() -> None:
    for name, schemas in _SCHEMAS.items():
        package = _add_module(__name__, name, is_package=True)
        for schema in schemas.split():
            module = _add_module(package.__name__, f"{schema}_pb2", is_package=False)
            vars(module)["__getattr__"] = functools.partial(_look_up, module.__name__, schema)


_add_modules()
__getattr__, __dir__ = lazy_namespace(__name__)
