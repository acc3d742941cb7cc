"""Optimizers that combine the gradients of replicas, of which there is one."""

from __future__ import annotations

from typing import Any

import flowstone as tf
from flowstone.train._optimizer import Optimizer
from flowstone.train._session_run_hook import SessionRunHook

__all__ = ["SyncReplicasOptimizer"]


class OneReplicaOptimizer(Optimizer):
    """Leaves everything to the optimizer that it wraps."""

    def __init__(self, opt: Optimizer, name: str) -> None:
        super().__init__(False, name)
        self._opt = opt

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        return self._opt.compute_gradients(*args, **kwargs)

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> Any:
        return self._opt.apply_gradients(grads_and_vars, global_step, name)

    def get_slot(self, var: Any, name: str) -> Any:
        return self._opt.get_slot(var, name)

    def get_slot_names(self) -> list[str]:
        return self._opt.get_slot_names()

    def variables(self) -> list[Any]:
        return self._opt.variables()


class SyncReplicasOptimizer(OneReplicaOptimizer):
    def __init__(
        self,
        opt: Optimizer,
        replicas_to_aggregate: int,
        total_num_replicas: int | None = None,
        variable_averages: Any = None,
        variables_to_average: Any = None,
        use_locking: bool = False,
        name: str = "sync_replicas",
    ) -> None:
        if replicas_to_aggregate != 1 or total_num_replicas not in (None, 1):
            raise NotImplementedError(
                "flowstone trains in one process, so SyncReplicasOptimizer takes only one replica."
            )
        super().__init__(opt, name)
        self._averages, self._averaged = variable_averages, variables_to_average

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> Any:
        if global_step is None:
            raise ValueError("SyncReplicasOptimizer needs a global_step.")
        step = super().apply_gradients(grads_and_vars, global_step, name)
        if self._averages is None:
            return step
        with tf.control_dependencies([step]), tf.name_scope(""):
            return self._averages.apply(self._averaged)

    def make_session_run_hook(self, is_chief: bool, num_tokens: int = -1) -> SessionRunHook:
        """A hook with nothing to do, because one replica waits for no other."""
        return SessionRunHook()
