"""The base class of optimizers. Subclasses use its underscored methods by these names."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import flowstone as tf
from flowstone import nest
from flowstone._framework import raw
from flowstone._framework.graph import Graph
from flowstone._framework.indexed_slices import IndexedSlices
from flowstone._framework.operation import Operation
from flowstone._variables.lists import trainable_variables_behind
from flowstone._variables.variable import Variable
from flowstone.train import _slots

__all__ = ["Optimizer"]


class Optimizer:
    """Turns a loss into an op that changes variables so as to reduce it.

    A subclass makes its state in `_create_slots`, its tensors in `_prepare`, and the update of one
    variable in `_apply_dense` and `_apply_sparse`, or for resource variables in
    `_resource_apply_dense` and `_resource_apply_sparse`.
    """

    GATE_NONE = 0
    GATE_OP = 1
    GATE_GRAPH = 2

    def __init__(self, use_locking: bool, name: str) -> None:
        if not name:
            raise ValueError("An optimizer needs a name.")
        self._use_locking = use_locking
        self._name = name
        self._slots: dict[str, dict[Operation, Variable]] = {}
        self._non_slot_dict: dict[tuple[str, Graph | None], Variable] = {}

    def get_name(self) -> str:
        return self._name

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Any:
        """compute_gradients, then apply_gradients."""
        pairs = self.compute_gradients(
            loss,
            var_list=var_list,
            gate_gradients=gate_gradients,
            aggregation_method=aggregation_method,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
            grad_loss=grad_loss,
        )
        if all(gradient is None for gradient, _ in pairs):
            raise ValueError(
                f"No gradients provided for any variable: nothing differentiable leads from "
                f"{[variable.name for _, variable in pairs]} to the loss {loss}."
            )
        return self.apply_gradients(pairs, global_step=global_step, name=name)

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Any, Any]]:
        """A (gradient or None, variable) pair for each of `var_list`, by default the trainable.

        `loss` may be a function that builds it. Then the default is those that it depends on.
        """
        if callable(loss):
            loss = loss()
            if var_list is None:
                var_list = trainable_variables_behind([loss])
        if gate_gradients not in (self.GATE_NONE, self.GATE_OP, self.GATE_GRAPH):
            raise ValueError(
                f"gate_gradients must be GATE_NONE, GATE_OP or GATE_GRAPH, not {gate_gradients}."
            )
        self._assert_valid_dtypes([loss] if grad_loss is None else [loss, grad_loss])
        variables = tf.trainable_variables() if var_list is None else nest.flatten(var_list)
        if not variables:
            raise ValueError("No variables to optimize.")
        gradients = tf.gradients(
            loss,
            variables,
            grad_ys=grad_loss,
            gate_gradients=gate_gradients == self.GATE_OP,
            aggregation_method=aggregation_method,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
        )
        if gate_gradients == self.GATE_GRAPH:
            gradients = tf.tuple(gradients)
        pairs = list(zip(gradients, variables, strict=True))
        self._assert_valid_dtypes([v for gradient, v in pairs if gradient is not None])
        return pairs

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, Any]],
        global_step: Any = None,
        name: str | None = None,
    ) -> Any:
        """An op that updates each variable that has a gradient, then adds 1 to `global_step`."""
        pairs = _usable_pairs(list(grads_and_vars))
        with tf.init_scope():
            self._create_slots([variable for _, variable in pairs])
        with tf.name_scope(name, self._name) as scope:
            self._prepare()
            updates = []
            for gradient, variable in pairs:
                with tf.name_scope(f"update_{variable.op.name}"), tf.colocate_with(variable):
                    updates.append(self._update(gradient, variable))
            if global_step is None:
                step = self._finish(updates, scope)
            else:
                finished = self._finish(updates, "update")
                with tf.control_dependencies([finished]), tf.colocate_with(global_step):
                    if isinstance(global_step, Variable) and global_step._is_resource:
                        step = global_step.assign_add(1, name=scope, read_value=False)
                    else:
                        step = tf.assign_add(global_step, 1, name=scope)
        op = step.op if isinstance(step, tf.Tensor) else step
        tf.add_to_collection(tf.GraphKeys.TRAIN_OP, op)
        return op

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        return self._slots.get(name, {}).get(var.op)

    def get_slot_names(self) -> list[str]:
        return sorted(self._slots)

    def variables(self) -> list[Variable]:
        """The optimizer's own state in the default graph, by name."""
        graph = tf.get_default_graph()
        slots = [slot for table in self._slots.values() for slot in table.values()]
        ours = (v for v in [*self._non_slot_variables(), *slots] if v.graph is graph)
        return sorted(ours, key=lambda variable: variable.name)

    def _update(self, gradient: Any, variable: Variable) -> Any:
        if isinstance(gradient, IndexedSlices):
            if variable.constraint is not None:
                raise RuntimeError(f"{variable.name} has a constraint, but a sparse gradient.")
            if variable._is_resource:
                return self._resource_apply_sparse_duplicate_indices(
                    gradient.values, variable, gradient.indices
                )
            return self._apply_sparse_duplicate_indices(gradient, variable)
        apply = self._resource_apply_dense if variable._is_resource else self._apply_dense
        update = apply(gradient, variable)
        if variable.constraint is None:
            return update
        with tf.control_dependencies([update]):
            return variable.assign(variable.constraint(variable))

    def _valid_dtypes(self) -> set[Any]:
        return {tf.float16, tf.bfloat16, tf.float32, tf.float64}

    def _assert_valid_dtypes(self, tensors: Iterable[Any]) -> None:
        valid = self._valid_dtypes()
        for tensor in tensors:
            if tensor.dtype.base_dtype not in valid:
                raise ValueError(
                    f"{tensor.name} has type {tensor.dtype.base_dtype.name}, but the optimizer "
                    f"needs one of {sorted(dtype.name for dtype in valid)}."
                )

    def _create_slots(self, var_list: list[Variable]) -> None:
        """Makes the state for these variables, unless it exists."""

    def _prepare(self) -> None:
        """Makes the tensors that all updates share."""

    def _apply_dense(self, grad: Any, var: Variable) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define _apply_dense.")

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        """No row of `grad` repeats."""
        raise NotImplementedError(f"{type(self).__name__} does not define _apply_sparse.")

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        sums, rows = _sum_repeated_rows(grad.values, grad.indices)
        return self._apply_sparse(IndexedSlices(sums, rows, grad.dense_shape), var)

    def _resource_apply_dense(self, grad: Any, handle: Variable) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define _resource_apply_dense.")

    def _resource_apply_sparse(self, grad: Any, handle: Variable, indices: Any) -> Any:
        """None of `indices` repeats."""
        raise NotImplementedError(f"{type(self).__name__} does not define _resource_apply_sparse.")

    def _resource_apply_sparse_duplicate_indices(
        self, grad: Any, handle: Variable, indices: Any
    ) -> Any:
        sums, rows = _sum_repeated_rows(grad, indices)
        return self._resource_apply_sparse(sums, handle, rows)

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        return tf.group(*update_ops, name=name_scope)

    def _slot_dict(self, slot_name: str) -> dict[Operation, Variable]:
        return self._slots.setdefault(slot_name, {})

    def _slot(self, var: Variable, slot_name: str, make: Callable[[], Variable]) -> Variable:
        slots = self._slot_dict(slot_name)
        if var.op not in slots:
            slots[var.op] = make()
        return slots[var.op]

    def _get_or_make_slot(self, var: Variable, val: Any, slot_name: str, op_name: str) -> Variable:
        return self._slot(var, slot_name, lambda: _slots.create_slot(var, val, op_name))

    def _get_or_make_slot_with_initializer(
        self, var: Variable, initializer: Any, shape: Any, dtype: Any, slot_name: str, op_name: str
    ) -> Variable:
        return self._slot(
            var,
            slot_name,
            lambda: _slots.create_slot_with_initializer(var, initializer, shape, dtype, op_name),
        )

    def _zeros_slot(self, var: Variable, slot_name: str, op_name: str) -> Variable:
        return self._slot(var, slot_name, lambda: _slots.create_zeros_slot(var, op_name))

    def _create_non_slot_variable(
        self, initial_value: Any, name: str, colocate_with: Variable
    ) -> Variable:
        key = (name, colocate_with.graph)
        if key not in self._non_slot_dict:
            with tf.colocate_with(colocate_with):
                self._non_slot_dict[key] = Variable(
                    initial_value,
                    trainable=False,
                    name=name,
                    use_resource=colocate_with._is_resource,
                )
        return self._non_slot_dict[key]

    def _get_non_slot_variable(self, name: str, graph: Graph | None = None) -> Variable | None:
        return self._non_slot_dict.get((name, graph))

    def _non_slot_variables(self) -> Iterable[Variable]:
        return self._non_slot_dict.values()

    def _call_if_callable(self, param: Any) -> Any:
        return param() if callable(param) else param


def _sum_repeated_rows(values: Any, indices: Any) -> tuple[Any, Any]:
    rows, positions = raw.Unique(indices)
    return raw.UnsortedSegmentSum(values, positions, tf.shape(rows)[0]), rows


def _usable_pairs(pairs: list[tuple[Any, Any]]) -> list[tuple[Any, Variable]]:
    """Those that have a gradient, converted to a tensor or to IndexedSlices."""
    if not pairs:
        raise ValueError("No variables provided.")
    usable = []
    for gradient, variable in pairs:
        if gradient is None:
            continue
        if not isinstance(variable, Variable):
            raise NotImplementedError(f"An optimizer updates variables, not {variable!r}.")
        usable.append((tf.convert_to_tensor_or_indexed_slices(gradient), variable))
    if not usable:
        raise ValueError(f"No gradients provided for any variable: {[v.name for _, v in pairs]}.")
    return usable
