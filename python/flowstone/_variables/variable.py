"""`tf.Variable`: what is common to every kind of variable."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection
from typing import Any, NoReturn

import flowstone as tf
from flowstone._framework.collections import GraphKeys, add_to_collections
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.dtypes import DType
from flowstone._framework.graph import Graph
from flowstone._framework.operand import Operand
from flowstone._framework.operation import Operation
from flowstone._framework.scopes import init_scope, name_scope, outside_functions
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape, as_shape
from flowstone._variables.graph_state import state_of
from flowstone._variables.slices import SaveSliceInfo

__all__ = [
    "Variable",
    "VariableAggregation",
    "VariableSynchronization",
    "disable_resource_variables",
    "enable_resource_variables",
    "resource_variables_enabled",
]


class VariableSynchronization(enum.Enum):
    """When the replicas of a distributed variable meet."""

    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


class VariableAggregation(enum.Enum):
    """How the replicas of a distributed variable are combined."""

    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3


def is_trainable(trainable: bool | None, synchronization: VariableSynchronization) -> bool:
    if synchronization is not VariableSynchronization.ON_READ:
        return trainable is None or trainable
    if trainable:
        raise ValueError("A variable that is synchronized ON_READ cannot be trainable.")
    return False


_resource_by_default = False


def enable_resource_variables() -> None:
    """Makes resource variables wherever neither the call nor its scope says `use_resource`."""
    global _resource_by_default
    _resource_by_default = True


def disable_resource_variables() -> None:
    global _resource_by_default
    _resource_by_default = False


def resource_variables_enabled() -> bool:
    return _resource_by_default


def uses_resource(requested: bool | None) -> bool:
    if requested is None:
        return _resource_by_default or tf.get_default_graph().building_function
    return requested


def _kind_of_variable(use_resource: bool | None) -> type[Variable]:
    if use_resource is None:
        use_resource = tf.get_variable_scope().use_resource
    if uses_resource(use_resource):
        from flowstone._variables.resource_variable import ResourceVariable

        return ResourceVariable
    from flowstone._variables.ref_variable import RefVariable

    return RefVariable


class Variable(Operand):
    """A tensor whose value each session keeps from run to run.

    `initial_value` is a tensor, something that converts to one, or a function without arguments
    that returns either. Calling this class gives an instance of the subclass for the wanted kind.
    """

    SaveSliceInfo = SaveSliceInfo

    _is_resource = False

    # Each kind's _add_nodes sets these.
    _variable: Tensor
    _snapshot: Tensor
    _initializer_op: Operation

    def __new__(cls, *args: Any, **kwargs: Any) -> Variable:
        if cls is not Variable:
            return super().__new__(cls)
        proto = args[6] if len(args) > 6 else kwargs.get("variable_def")
        if proto is not None:
            return super().__new__(_kind_of_variable(proto.is_resource))
        use_resource = args[11] if len(args) > 11 else kwargs.get("use_resource")
        return super().__new__(_kind_of_variable(use_resource))

    def __init__(
        self,
        initial_value: TensorLike = None,
        trainable: bool | None = None,
        collections: Collection[str] | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        expected_shape: Any = None,
        import_scope: str | None = None,
        constraint: Callable[[Any], Any] | None = None,
        use_resource: bool | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        shape: Any = None,
    ) -> None:
        if variable_def is not None:
            from flowstone._variables.stored_form import adopt

            if initial_value is not None:
                raise ValueError("Pass either variable_def or initial_value, not both.")
            adopt(self, variable_def, import_scope)
            return
        if initial_value is None:
            raise ValueError("initial_value must be specified.")
        if collections is None:
            collections = [GraphKeys.GLOBAL_VARIABLES]
        if not isinstance(collections, list | tuple | set):
            raise ValueError(f"collections must be a list, tuple or set, not {collections!r}.")
        if constraint is not None and not callable(constraint):
            raise ValueError(f"The constraint must be callable, but is {constraint!r}.")
        self._trainable = is_trainable(trainable, synchronization)
        self._synchronization = synchronization
        self._aggregation = aggregation
        self._constraint = constraint
        self._caching_device = caching_device
        self._save_slice_info: Any = None

        values = [] if callable(initial_value) else [initial_value]
        with outside_functions(), name_scope(name, "Variable", values) as scope, init_scope():
            self._initial_value = _initial_tensor(initial_value, dtype, scope, self._is_resource)
            # A resource variable takes whatever is known of its initial value's shape.
            validate_shape = validate_shape and not self._is_resource
            if validate_shape and not self._initial_value.shape.is_fully_defined():
                raise ValueError(
                    f"initial_value must have a shape specified: {self._initial_value}"
                )
            if shape is None and (validate_shape or self._is_resource):
                shape = self._initial_value.shape
            self._add_nodes(scope, as_shape(shape), validate_shape)
            extra = [GraphKeys.TRAINABLE_VARIABLES] if self._trainable else []
            add_to_collections([*collections, *extra], self)
        if {GraphKeys.GLOBAL_VARIABLES, GraphKeys.LOCAL_VARIABLES} & set(collections):
            self._own_node()

    def _own_node(self) -> None:
        state_of(self.graph).owners[self.op] = self

    def to_proto(self, export_scope: str | None = None) -> Any:
        """A VariableDef, or None if the variable lies outside `export_scope`."""
        from flowstone._variables.stored_form import to_proto

        return to_proto(self, export_scope)

    @staticmethod
    def from_proto(variable_def: Any, import_scope: str | None = None) -> Variable:
        """The variable whose nodes, which the default graph has already, a VariableDef names."""
        return Variable(variable_def=variable_def, import_scope=import_scope)

    def _adopt_snapshot(self, snapshot: Tensor | None) -> None:
        """`_add_nodes` for a variable whose nodes exist. Old files may name no snapshot."""
        self._snapshot = self.read_value() if snapshot is None else snapshot

    def _add_nodes(self, scope: str, shape: TensorShape, validate_shape: bool) -> None:
        raise NotImplementedError

    def read_value(self) -> Tensor:
        """The value at this point of the graph, under the current control dependencies."""
        raise NotImplementedError

    def _is_initialized(self) -> Tensor:
        raise NotImplementedError

    def _write(self, op_type: str, *inputs: TensorLike, **attrs: Any) -> Tensor:
        """Adds this kind's form of an op such as "AssignAdd", and returns the new value."""
        raise NotImplementedError

    def _write_op(self, op_type: str, *inputs: TensorLike, **attrs: Any) -> Operation:
        """`_write` for when the new value is not wanted."""
        return self._write(op_type, *inputs, **attrs).op

    def _set_save_slice_info(self, save_slice_info: Any) -> None:
        self._save_slice_info = save_slice_info

    def _check_conversion(self, dtype: DType | None) -> None:
        if dtype is not None and not dtype.is_compatible_with(self.dtype):
            raise ValueError(
                f"Incompatible type conversion requested to type '{dtype.name}' for "
                f"variable '{self.name}' of type '{self.dtype.name}'"
            )

    @property
    def name(self) -> str:
        return self._variable.name

    @property
    def op(self) -> Operation:
        return self._variable.op

    @property
    def graph(self) -> Graph:
        return self._variable.graph

    @property
    def device(self) -> str:
        return self._variable.device

    @property
    def dtype(self) -> DType:
        return self._variable.dtype

    @property
    def shape(self) -> TensorShape:
        return self._variable.shape

    @property
    def initializer(self) -> Operation:
        return self._initializer_op

    @property
    def initial_value(self) -> Tensor:
        return self._initial_value

    @property
    def trainable(self) -> bool:
        return self._trainable

    @property
    def constraint(self) -> Callable[[Any], Any] | None:
        return self._constraint

    @property
    def synchronization(self) -> VariableSynchronization:
        return self._synchronization

    @property
    def aggregation(self) -> VariableAggregation:
        return self._aggregation

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        self._variable.set_shape(shape)
        self._snapshot.set_shape(shape)

    def value(self) -> Tensor:
        """The tensor that stands for this variable wherever an op takes it."""
        return self._snapshot

    def initialized_value(self) -> Tensor:
        """The variable's value if it has one, and otherwise its initial value."""
        with self.graph.as_default(), init_scope():
            value: Tensor = tf.cond(
                self._is_initialized(), self.read_value, lambda: self.initial_value
            )
        return value

    def eval(self, session: Any = None) -> Any:
        return self._as_graph_element().eval(session=session)

    def load(self, value: Any, session: Any = None) -> None:
        """Writes `value` in a session without adding to the graph."""
        session = session or tf.get_default_session()
        if session is None:
            raise ValueError("Variable.load needs a session, and there is no default one.")
        session.run(self.initializer, {self.initializer.inputs[1]: value})

    def assign(
        self,
        value: TensorLike,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        write = self._write if read_value else self._write_op
        return write("Assign", value, use_locking=use_locking, name=name)

    def assign_add(
        self,
        delta: TensorLike,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        write = self._write if read_value else self._write_op
        return write("AssignAdd", delta, use_locking=use_locking, name=name)

    def assign_sub(
        self,
        delta: TensorLike,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        write = self._write if read_value else self._write_op
        return write("AssignSub", delta, use_locking=use_locking, name=name)

    def _scatter(self, op_type: str, rows: Any, use_locking: bool, name: str | None) -> Tensor:
        if not isinstance(rows, tf.IndexedSlices):
            raise ValueError(f"sparse_delta must be an IndexedSlices, not {rows!r}.")
        return self._write(op_type, rows.indices, rows.values, use_locking=use_locking, name=name)

    def scatter_update(
        self, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Tensor:
        return self._scatter("ScatterUpdate", sparse_delta, use_locking, name)

    def scatter_add(
        self, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Tensor:
        return self._scatter("ScatterAdd", sparse_delta, use_locking, name)

    def scatter_sub(
        self, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Tensor:
        return self._scatter("ScatterSub", sparse_delta, use_locking, name)

    def batch_scatter_update(
        self, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Any:
        return tf.batch_scatter_update(
            self, sparse_delta.indices, sparse_delta.values, use_locking, name
        )

    def scatter_nd_update(
        self, indices: TensorLike, updates: TensorLike, name: str | None = None
    ) -> Tensor:
        return self._write("ScatterNdUpdate", indices, updates, use_locking=True, name=name)

    def scatter_nd_add(
        self, indices: TensorLike, updates: TensorLike, name: str | None = None
    ) -> Tensor:
        return self._write("ScatterNdAdd", indices, updates, use_locking=True, name=name)

    def scatter_nd_sub(
        self, indices: TensorLike, updates: TensorLike, name: str | None = None
    ) -> Tensor:
        return self._write("ScatterNdSub", indices, updates, use_locking=True, name=name)

    def count_up_to(self, limit: int) -> Tensor:
        """Adds 1 and gives the value before. At `limit` it raises OutOfRangeError instead."""
        return self._write("CountUpTo", limit=limit)

    def _as_graph_element(self) -> Tensor:
        return self._variable

    def __iter__(self) -> NoReturn:
        raise TypeError("'Variable' object is not iterable.")

    def __repr__(self) -> str:
        return f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype.name}>"


def _initial_tensor(value: TensorLike, dtype: Any, scope: str, is_resource: bool) -> Tensor:
    with name_scope("Initializer" if callable(value) or is_resource else scope):
        tensor = convert_to_tensor(value() if callable(value) else value, dtype, "initial_value")
    if not callable(value) and tensor.op._node.context is not None:
        raise ValueError(
            f"The initial value of variable {scope[:-1]} was made inside a branch or a loop, where "
            "it may never be computed. Pass a function that returns it instead."
        )
    return tensor
