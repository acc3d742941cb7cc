"""The older spelling of `tf.estimator.RunConfig`."""

from typing import Any

import flowstone as tf
from flowstone.estimator import _run_config
from flowstone.train._monitored_session import UNSET

__all__ = ["RunConfig"]


class RunConfig(_run_config.RunConfig):
    def __init__(
        self,
        master: str | None = None,
        num_cores: int = 0,
        log_device_placement: bool = False,
        gpu_memory_fraction: float = 1,
        tf_random_seed: int | None = None,
        save_summary_steps: int | None = 100,
        save_checkpoints_secs: float | None = UNSET,
        save_checkpoints_steps: int | None = None,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000,
        log_step_count_steps: int | None = 100,
        protocol: str | None = None,
        evaluation_master: str = "",
        model_dir: Any = None,
        session_config: Any = None,
    ) -> None:
        if remote := master or evaluation_master:
            raise NotImplementedError(f"flowstone trains in this process, not at {remote!r}.")
        self.tf_config = tf.ConfigProto(
            log_device_placement=log_device_placement,
            inter_op_parallelism_threads=num_cores,
            intra_op_parallelism_threads=num_cores,
            gpu_options=tf.GPUOptions(per_process_gpu_memory_fraction=gpu_memory_fraction),
        )
        if session_config is None and (num_cores or log_device_placement):
            session_config = self.tf_config
            session_config.allow_soft_placement = True
        super().__init__(
            model_dir,
            tf_random_seed,
            save_summary_steps,
            UNSET if save_checkpoints_steps is None else save_checkpoints_steps,
            save_checkpoints_secs,
            session_config,
            keep_checkpoint_max,
            keep_checkpoint_every_n_hours,
            log_step_count_steps,
            protocol=protocol,
        )
