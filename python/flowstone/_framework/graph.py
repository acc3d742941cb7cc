"""The graph: its nodes, their Python wrappers, its scopes and its collections."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from flowstone import _engine
from flowstone._framework.build_state import BuildState, ControlBlock
from flowstone._framework.composite import Composite
from flowstone._framework.defaults import pushed, stacks
from flowstone._framework.device_spec import DeviceSpec, device_name, merge_devices
from flowstone._framework.operand import Operand
from flowstone._framework.operation import Operation
from flowstone._framework.tensor import Tensor

if TYPE_CHECKING:
    from flowstone._engine import Endpoint

__all__ = ["Graph", "get_default_graph", "reset_default_graph"]

_is_top_level_name = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-/]*").fullmatch
_is_inner_name = re.compile(r"[A-Za-z0-9_.\-/]*").fullmatch


class Graph:
    """A set of operations that only grows. Each thread has scopes of its own on it."""

    building_function = False
    _outer: Graph | None = None  # of a function's body

    def __init__(self) -> None:
        self.seed: int | None = None
        self._engine_graph = _engine.Graph()
        self._state = BuildState()
        self._finalized = False
        self._collections: dict[Any, list[Any]] = {}
        # Wrappers are made on demand and then kept, so that each is the only one of its node.
        self._operations: dict[int, Operation] = {}
        self._tensors: dict[Endpoint, Tensor] = {}
        self._unfeedable: set[Tensor] = set()
        self._unfetchable: set[Operation] = set()
        self._py_funcs: list[object] = []
        self._custom_gradients: dict[str, Callable[..., Any]] = {}

    # Nodes.

    @property
    def version(self) -> int:
        return len(self._engine_graph)

    @property
    def _last_id(self) -> int:
        return len(self._engine_graph)

    @property
    def finalized(self) -> bool:
        return self._finalized

    def finalize(self) -> None:
        """Makes any further change to the graph a RuntimeError."""
        self._finalized = True

    def _unsafe_unfinalize(self) -> None:
        self._finalized = False

    def _check_not_finalized(self) -> None:
        if self._finalized:
            raise RuntimeError("Graph is finalized and cannot be modified.")

    def _operation(self, node_id: int) -> Operation:
        return self._operations.get(node_id) or self._operations.setdefault(
            node_id, Operation(self, self._engine_graph.node(node_id))
        )

    def _tensor(self, endpoint: Endpoint) -> Tensor:
        tensor = self._tensors.get(endpoint)
        if tensor is None:
            node = self._engine_graph.node(endpoint[0])
            tensor = self._tensors.setdefault(endpoint, Tensor(self, node, endpoint))
        return tensor

    def _site(self) -> _engine.Site:
        """Where the engine is to put nodes that it adds on this thread's behalf."""
        state = self._state
        return _engine.Site(state.scope, state.device, state.context, state.control_inputs(()))

    def _add_node(
        self, op_type: str, name: str, inputs: Sequence[Endpoint], attrs: dict[str, Any]
    ) -> _engine.Node:
        """Adds a node of exactly this name under the open scopes."""
        self._check_not_finalized()
        state = self._state
        blocks = state.control_blocks
        if op_type in state.gradient_overrides:
            attrs["_gradient_op_type"] = state.gradient_overrides[op_type].encode()
        site = _engine.Site(
            name + "/", state.device, state.context, state.control_inputs(inputs) if blocks else ()
        )
        node = self._engine_graph.add_node(op_type, name, inputs, attrs, site)
        for block in blocks:
            block.members.add(node.id)
        if state.outer_devices or state.colocated:
            state.place(self._operation(node.id))
        return node

    def create_op(
        self,
        op_type: str,
        inputs: Sequence[Tensor],
        dtypes: Sequence[Any] | None = None,
        input_types: Sequence[Any] | None = None,
        name: str | None = None,
        attrs: dict[str, Any] | None = None,
        op_def: Any = None,
        compute_shapes: bool = True,
        compute_device: bool = True,
    ) -> Operation:
        """Adds a node. `attrs` holds AttrValue messages; types follow from them and the inputs."""
        from flowstone._framework.dtypes import as_dtype
        from flowstone._op_def import attr_from_proto

        if not all(isinstance(tensor, Tensor) for tensor in inputs):
            raise TypeError(f"The inputs of {op_type} must be tensors, not {inputs!r}")
        endpoints = [self.as_graph_element(tensor)._endpoint for tensor in inputs]
        values = {key: attr_from_proto(key, value) for key, value in (attrs or {}).items()}
        with self.device("" if compute_device else None):
            node = self._add_node(op_type, self._claim_name(name or op_type), endpoints, values)
        operation = self._operation(node.id)
        found = [tensor.dtype.base_dtype for tensor in operation.outputs]
        if dtypes is not None and found != [as_dtype(dtype).base_dtype for dtype in dtypes]:
            raise TypeError(f"With these inputs and attrs, {op_type} gives {found}, not {dtypes}")
        return operation

    def as_graph_def(self, from_version: int | None = None, add_shapes: bool = False) -> Any:
        from flowstone._graph_def import graph_to_proto

        proto = graph_to_proto(self, add_shapes=add_shapes)
        del proto.node[: from_version or 0]
        return proto

    @property
    def graph_def_versions(self) -> Any:
        return Graph().as_graph_def().versions

    # Lookup.

    def get_operations(self) -> list[Operation]:
        return [self._operation(node_id) for node_id in range(self.version)]

    def get_operation_by_name(self, name: str) -> Operation:
        op: Operation = self.as_graph_element(_checked_name(name), allow_tensor=False)
        return op

    def get_tensor_by_name(self, name: str) -> Tensor:
        tensor: Tensor = self.as_graph_element(_checked_name(name), allow_operation=False)
        return tensor

    def as_graph_element(
        self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True
    ) -> Any:
        """The Tensor or Operation of this graph that `obj` is, names or stands for."""
        allowed: list[Any] = [Tensor] * allow_tensor + [Operation] * allow_operation
        wanted = " or ".join(kind.__name__ for kind in allowed)
        if not allowed:
            raise ValueError("One of allow_tensor and allow_operation must be true")
        if hasattr(obj, "_as_graph_element"):
            obj = obj._as_graph_element()
        if isinstance(obj, (str, bytes)):
            name = obj if isinstance(obj, str) else obj.decode()
            if not (allow_tensor if ":" in name else allow_operation):
                raise ValueError(
                    f"'{name}' cannot be the name of a {wanted}: "
                    "an operation is named like 'add', and its first output like 'add:0'"
                )
            return self._element_named(name)
        if not isinstance(obj, (Tensor, Operation)) or type(obj) not in allowed:
            raise TypeError(f"Cannot convert a {type(obj).__name__} into a {wanted}")
        return obj if obj.graph is self else self._capture(obj)

    def _sees(self, graph: Graph) -> bool:
        """Whether nodes here can use the tensors of `graph`."""
        return graph is self

    def _capture(self, element: Tensor | Operation) -> Tensor:
        """What stands here for an element of another graph."""
        raise ValueError(f"{element!r} is not an element of this graph")

    def _element_named(self, name: str) -> Tensor | Operation:
        node_name, colon, index = name.partition(":")
        if colon and not index.isdecimal():
            raise ValueError(f"'{name}' is not a tensor's name, which looks like 'add:0'")
        node = self._engine_graph.find(node_name)
        if node is None:
            raise KeyError(f"The graph has no operation named '{node_name}'")
        if not colon:
            return self._operation(node.id)
        if int(index) >= node.num_outputs:
            raise KeyError(f"There is no '{name}': the operation has {node.num_outputs} outputs")
        return self._tensor((node.id, int(index)))

    def prevent_feeding(self, tensor: Tensor) -> None:
        self._unfeedable.add(tensor)

    def is_feedable(self, tensor: Tensor) -> bool:
        return tensor not in self._unfeedable

    def prevent_fetching(self, op: Operation) -> None:
        self._unfetchable.add(op)

    def is_fetchable(self, tensor_or_op: Tensor | Operation) -> bool:
        """False inside a branch or a loop, and after `prevent_fetching`."""
        op = tensor_or_op.op if isinstance(tensor_or_op, Tensor) else tensor_or_op
        return op._node.context is None and op not in self._unfetchable

    # Names.

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        return self._engine_graph.unique_name(self._state.scope + name, mark_as_used)

    def _claim_name(self, name: str) -> str:
        """The full name for a new node or scope. One that ends in "/" is that name already."""
        scope = self._state.scope
        if not isinstance(name, str):
            name = _checked_name(name.decode() if isinstance(name, bytes) else name)
        if not (_is_inner_name if scope else _is_top_level_name)(name):
            raise ValueError(f"'{name}' is not a valid name for a node or a scope")
        if name.endswith("/"):
            return name[:-1]
        return self._engine_graph.unique_name(scope + name, True)

    def get_name_scope(self) -> str:
        return self._state.scope[:-1]

    # Scopes.

    def as_default(self) -> AbstractContextManager[Graph]:
        return pushed(stacks.graphs, self)

    @contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        """Prefixes new names. "a/b/" re-enters that scope; None or "" returns to the top level."""
        scope = self._claim_name(name) + "/" if name else ""
        with self._state.changed(scope=scope):
            yield scope

    def control_dependencies(
        self, control_inputs: Iterable[Any] | None
    ) -> AbstractContextManager[None]:
        """Makes new nodes wait for these. None leaves all such blocks, branches and loops."""
        if control_inputs is None:
            return self._state.changed(control_blocks=(), context=None)
        elements = (
            c.op if isinstance(c, Composite) or getattr(c, "_is_resource", False) else c
            for c in control_inputs
        )
        block = ControlBlock([self.as_graph_element(c)._endpoint[0] for c in elements])
        return self._inside(block)

    @contextmanager
    def _inside(self, block: ControlBlock) -> Iterator[None]:
        with self._state.changed(control_blocks=(*self._state.control_blocks, block)):
            yield

    @contextmanager
    def device(
        self, device_name_or_function: str | DeviceSpec | Callable[[Operation], Any] | None
    ) -> Iterator[None]:
        """Places new nodes. Inner scopes win part by part; None ignores the outer ones."""
        state, device = self._state, device_name_or_function
        name, outer = "", state.outer_devices
        if device is None:
            outer = ()
        elif callable(device):
            outer = (device, state.device, *outer)
        elif isinstance(device, (str, DeviceSpec)):
            name = merge_devices(state.device, device_name(device))
        else:
            raise TypeError(f"A device is a name, a DeviceSpec or a function, not {device!r}")
        with state.changed(device=name, outer_devices=outer):
            yield

    @contextmanager
    def colocate_with(self, op: Any, ignore_existing: bool = False) -> Iterator[None]:
        """Puts new nodes on the device of `op`, whatever device scopes are open."""
        if op is None and not ignore_existing:
            raise ValueError("colocate_with(None) needs ignore_existing=True")
        colocated = () if ignore_existing else self._state.colocated
        if op is not None:
            colocated = (*colocated, op if isinstance(op, Operation) else op.op)
        with self._state.changed(colocated=colocated, device="", outer_devices=()):
            yield

    @contextmanager
    def container(self, container_name: str) -> Iterator[str]:
        """Sets the `container` attr of new stateful nodes."""
        with self._state.changed(container=container_name):
            yield container_name

    @contextmanager
    def gradient_override_map(self, op_type_map: dict[str, str]) -> Iterator[None]:
        """Gives new nodes of each type the gradient registered under another name."""
        if not isinstance(op_type_map, dict) or not all(
            isinstance(name, str) for pair in op_type_map.items() for name in pair
        ):
            raise TypeError("op_type_map must be a dict from op types to names of gradients")
        with self._state.changed(gradient_overrides=self._state.gradient_overrides | op_type_map):
            yield

    def switch_to_thread_local(self) -> None:
        """Does nothing, because scopes always belong to one thread."""

    # Collections.

    @property
    def collections(self) -> list[Any]:
        return list(self._collections)

    def get_all_collection_keys(self) -> list[str]:
        return [key for key in self._collections if isinstance(key, str)]

    def add_to_collection(self, name: Any, value: Any) -> None:
        self._check_not_finalized()
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: str | Iterable[Any], value: Any) -> None:
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    def get_collection_ref(self, name: Any) -> list[Any]:
        """The collection itself, which the caller may edit."""
        return self._collections.setdefault(name, [])

    def get_collection(self, name: Any, scope: str | None = None) -> list[Any]:
        """A copy of the collection, or of the items whose names start with the pattern `scope`."""
        items = self._collections.get(name, [])
        if scope is None:
            return list(items)
        matches = re.compile(scope).match
        return [item for item in items if hasattr(item, "name") and matches(item.name)]

    def clear_collection(self, name: Any) -> None:
        self._check_not_finalized()
        self._collections.pop(name, None)


def _checked_name(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"A name must be a string, not {name!r}")
    return name


def get_default_graph() -> Graph:
    """The innermost `as_default` graph. Outside any, each thread has a graph of its own."""
    if graphs := stacks.graphs:
        return graphs[-1]
    if stacks.base_graph is None:
        stacks.base_graph = Graph()
    return stacks.base_graph


def reset_default_graph() -> None:
    """Replaces this thread's default graph with an empty one."""
    if stacks.graphs:
        raise AssertionError(
            "reset_default_graph() cannot be used inside `with graph.as_default()` or "
            "`with tf.Session()`; leave the block first"
        )
    stacks.base_graph = None


def graph_of(values: Iterable[Any]) -> Graph:
    """The one graph that the graph elements among `values` belong to, or else the default.

    While a function is built, the elements of the graphs around it count as its own.
    """
    default, first = get_default_graph(), None
    for value in values:
        if isinstance(value, (Operand, Operation, Composite)):
            if default.building_function and default._sees(value.graph):
                continue
            if first is None:
                first = value
            elif value.graph is not first.graph:
                raise ValueError(f"{value!r} must be from the same graph as {first!r}")
    return default if first is None else first.graph
