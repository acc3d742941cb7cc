"""Keeps the ranks' variables equal: the same start, and the same gradients at each step."""

from collections.abc import Iterable, Sequence
from typing import Any

import flowstone as tf
from flowstone.horovod import _collectives, _job
from flowstone.horovod._accumulation import accumulate
from flowstone.horovod._compression import Compression
from flowstone.horovod._refusals import global_process_set, require_all_ranks
from flowstone.train import Optimizer, SessionRunHook


class BroadcastGlobalVariablesHook(SessionRunHook):  # type: ignore[misc]
    """Gives every rank `root_rank`'s variables, once they are initialised or restored."""

    def __init__(self, root_rank: int, device: str = "") -> None:
        self.root_rank = root_rank
        self.device = device
        self.bcast_op: Any = None

    def begin(self) -> None:
        if self.bcast_op is None or self.bcast_op.graph is not tf.get_default_graph():
            self.bcast_op = _collectives.broadcast_global_variables(self.root_rank)

    def after_create_session(self, session: Any, coord: Any) -> None:
        session.run(self.bcast_op)

    def _agree_on_skipping(self, decision: bool) -> bool:
        # Only the root has the checkpoint that shows training to be over.
        return bool(_collectives.broadcast_object(decision, self.root_rank, name="is_trained"))


class DistributedOptimizer(Optimizer):  # type: ignore[misc]
    """Wraps an optimizer, so that `compute_gradients` gives the average over the ranks.

    The dense gradients always travel together, whatever `num_groups` and `groups` say.
    """

    def __init__(
        self,
        optimizer: Any,
        name: str | None = None,
        use_locking: bool = False,
        device_dense: str = "",
        device_sparse: str = "",
        compression: Any = Compression.none,
        sparse_as_dense: bool = False,
        backward_passes_per_step: int = 1,
        op: Any = _collectives.Average,
        gradient_predivide_factor: float = 1.0,
        average_aggregated_gradients: bool = False,
        num_groups: int = 0,
        groups: Any = None,
        process_set: object = global_process_set,
    ) -> None:
        require_all_ranks(process_set)
        if not isinstance(optimizer, Optimizer):
            raise ValueError(f"optimizer must be a tf.train.Optimizer, not {optimizer!r}")
        if backward_passes_per_step < 1:
            raise ValueError("backward_passes_per_step must be at least 1.")
        self._average = _collectives.is_average(op)
        if gradient_predivide_factor != 1 and not self._average:
            raise ValueError("gradient_predivide_factor needs op=hvd.Average.")
        super().__init__(use_locking, name or f"Distributed{type(optimizer).__name__}")
        self._optimizer = optimizer
        self._compression = compression
        self._sparse_as_dense = sparse_as_dense
        self._predivisor = gradient_predivide_factor
        self._passes = backward_passes_per_step
        self._pass_divisor = backward_passes_per_step if average_aggregated_gradients else 1
        self._is_last_pass: dict[Any, Any] = {}  # by the variable's op

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        pairs = list(self._optimizer.compute_gradients(*args, **kwargs))
        # By name, since a list that was made from a set has another order in each process.
        order = [i for i, (gradient, _) in enumerate(pairs) if gradient is not None]
        order.sort(key=lambda i: pairs[i][1].name)
        if not order or (_job.size() == 1 and self._passes == 1 and not self._sparse_as_dense):
            return pairs
        gradients, variables = zip(*(pairs[i] for i in order), strict=True)
        with tf.name_scope(f"{self._name}_Allreduce"):
            shared = self._share(list(gradients), variables)
        for i, gradient, variable in zip(order, shared, variables, strict=True):
            pairs[i] = (gradient, variable)
        return pairs

    def _share(self, gradients: list[Any], variables: Sequence[Any]) -> list[Any]:
        def exchange(local: list[Any]) -> list[Any]:
            return _collectives.reduce_all(
                local,
                [variable.name for variable in variables],
                None,
                self._average,
                self._compression,
                prescale=1 / (self._predivisor * self._pass_divisor),
                postscale=self._predivisor,
            )

        if self._sparse_as_dense:
            gradients = [tf.convert_to_tensor(gradient) for gradient in gradients]
        if self._passes == 1:
            return exchange(gradients)
        pairs = list(zip(gradients, variables, strict=True))
        is_last, gradients = accumulate(pairs, self._passes, exchange)
        self._is_last_pass.update({variable.op: is_last for variable in variables})
        return gradients

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, Any]],
        global_step: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """Changes the variables only in the last of a step's passes. `global_step` counts all."""
        pairs = list(grads_and_vars)

        def apply() -> Any:
            return self._optimizer.apply_gradients(pairs, global_step, *args, **kwargs)

        def count() -> Any:
            return tf.no_op() if global_step is None else tf.group(tf.assign_add(global_step, 1))

        flags = [self._is_last_pass[v.op] for _, v in pairs if v.op in self._is_last_pass]
        if not flags:
            return apply()
        return tf.group(tf.cond(flags[0], lambda: tf.group(apply()), count))

    def get_slot(self, var: Any, name: str) -> Any:
        return self._optimizer.get_slot(var, name)

    def get_slot_names(self) -> Any:
        return self._optimizer.get_slot_names()

    def variables(self) -> Any:
        return self._optimizer.variables()
