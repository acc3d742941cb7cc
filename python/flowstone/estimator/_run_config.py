"""Where and how often an estimator saves."""

from __future__ import annotations

import copy
import json
import os
from typing import Any

import flowstone as tf
from flowstone.train._monitored_session import UNSET

__all__ = ["RunConfig"]

_COUNTS = (
    "save_summary_steps",
    "save_checkpoints_steps",
    "save_checkpoints_secs",
    "keep_checkpoint_max",
    "keep_checkpoint_every_n_hours",
    "log_step_count_steps",
)
_STRATEGIES = ("train_distribute", "eval_distribute", "experimental_distribute")
_OTHERS = ("model_dir", "tf_random_seed", "session_config", "device_fn", "protocol")


class RunConfig:
    # This process is the whole cluster.
    master = evaluation_master = ""
    is_chief = True
    task_type = "worker"
    task_id = global_id_in_cluster = num_ps_replicas = 0
    num_worker_replicas = 1
    service = None

    def __init__(
        self,
        model_dir: Any = None,
        tf_random_seed: int | None = None,
        save_summary_steps: int | None = 100,
        save_checkpoints_steps: int | None = UNSET,
        save_checkpoints_secs: float | None = UNSET,
        session_config: Any = None,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000,
        log_step_count_steps: int | None = 100,
        train_distribute: Any = None,
        device_fn: Any = None,
        protocol: str | None = None,
        eval_distribute: Any = None,
        experimental_distribute: Any = None,
        experimental_max_worker_delay_secs: float | None = None,
    ) -> None:
        environment = json.loads(os.environ.get("TF_CONFIG") or "{}")
        cluster = environment.get("cluster") or {}
        if "ps" in cluster or sum(map(len, cluster.values())) > 1:
            raise NotImplementedError(
                f"flowstone trains in one process, but TF_CONFIG names the cluster {cluster}."
            )
        if save_checkpoints_secs is UNSET:
            save_checkpoints_secs = 600 if save_checkpoints_steps is UNSET else None
        if save_checkpoints_steps is UNSET:
            save_checkpoints_steps = None
        self.model_dir: Any = environment.get("model_dir") if model_dir is None else model_dir
        self.tf_random_seed = tf_random_seed
        self.save_summary_steps = save_summary_steps
        self.save_checkpoints_steps = save_checkpoints_steps
        self.save_checkpoints_secs = save_checkpoints_secs
        self.session_config = session_config
        self.keep_checkpoint_max = keep_checkpoint_max
        self.keep_checkpoint_every_n_hours = keep_checkpoint_every_n_hours
        self.log_step_count_steps = log_step_count_steps
        self.train_distribute = train_distribute
        self.device_fn = device_fn
        self.protocol = protocol
        self.eval_distribute = eval_distribute
        self.experimental_distribute = experimental_distribute
        self.experimental_max_worker_delay_secs = experimental_max_worker_delay_secs
        self._check()

    @property
    def cluster_spec(self) -> Any:
        return tf.train.ClusterSpec({})

    def replace(self, **kwargs: Any) -> RunConfig:
        """A copy with other values. One kind of checkpoint interval displaces the other."""
        if unknown := kwargs.keys() - {*_COUNTS, *_STRATEGIES, *_OTHERS}:
            raise ValueError(f"These cannot be replaced: {sorted(unknown)}")
        changed = copy.copy(self)
        if any(kwargs.get(f"save_checkpoints_{unit}") is not None for unit in ("steps", "secs")):
            changed.save_checkpoints_steps = changed.save_checkpoints_secs = None
        vars(changed).update(kwargs)
        changed._check()
        return changed

    def _check(self) -> None:
        if self.model_dir is not None:
            self.model_dir = os.fsdecode(self.model_dir)
            if not self.model_dir:
                raise ValueError("model_dir should be non-empty.")
        if self.save_checkpoints_steps is not None and self.save_checkpoints_secs is not None:
            raise ValueError("Give save_checkpoints_steps or save_checkpoints_secs, not both.")
        for name in _COUNTS:
            if (getattr(self, name) or 0) < 0:
                raise ValueError(f"{name} should be >= 0, not {getattr(self, name)}.")
        for name in _STRATEGIES:
            if getattr(self, name) is not None:
                raise NotImplementedError(f"flowstone has no distribution strategies for {name}.")
