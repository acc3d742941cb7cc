"""`tf.contrib.tpu`: its estimator, as it behaves without a TPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import flowstone as tf
from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone.estimator import _run_config
from flowstone.estimator._estimator import Estimator
from flowstone.estimator._spec import EstimatorSpec, ModeKeys
from flowstone.train._one_replica import OneReplicaOptimizer
from flowstone.train._session_run_hook import SessionRunArgs, SessionRunHook

__getattr__, __dir__ = _lazy_namespace(__name__)


class InputPipelineConfig:
    PER_SHARD_V1, PER_HOST_V1, PER_HOST_V2, BROADCAST, SLICED = range(1, 6)


class TPUConfig(NamedTuple):
    """None of this bears on a run without a TPU."""

    iterations_per_loop: int = 2
    num_shards: int | None = None
    num_cores_per_replica: int | None = None
    per_host_input_for_training: int = InputPipelineConfig.PER_HOST_V1
    tpu_job_name: str | None = None
    initial_infeed_sleep_secs: float | None = None
    input_partition_dims: Any = None
    eval_training_input_configuration: int = InputPipelineConfig.PER_HOST_V1


class RunConfig(_run_config.RunConfig):
    cluster = None

    def __init__(
        self,
        tpu_config: TPUConfig | None = None,
        evaluation_master: str | None = None,
        master: str | None = None,
        cluster: Any = None,
        **kwargs: Any,
    ) -> None:
        if remote := master or evaluation_master or cluster:
            raise NotImplementedError(f"flowstone runs in this process only, not at {remote!r}.")
        super().__init__(**kwargs)
        self.tpu_config = tpu_config or TPUConfig()

    def replace(self, **kwargs: Any) -> Any:
        tpu_config = kwargs.pop("tpu_config", self.tpu_config)
        changed: Any = super().replace(**kwargs)
        changed.tpu_config = tpu_config
        return changed


def _call(function_and_tensors: tuple[Callable[..., Any], Any]) -> Any:
    function, tensors = function_and_tensors
    return function(**tensors) if isinstance(tensors, dict) else function(*tensors)


class _HostCallHook(SessionRunHook):
    def __init__(self, fetches: Any) -> None:
        self._fetches = fetches

    def before_run(self, run_context: Any) -> SessionRunArgs:
        return SessionRunArgs(self._fetches)


class TPUEstimatorSpec(NamedTuple):
    """`eval_metrics` and `host_call` are each a function and a list or dict of its arguments."""

    mode: str
    predictions: Any = None
    loss: Any = None
    train_op: Any = None
    eval_metrics: Any = None
    export_outputs: Any = None
    scaffold_fn: Any = None
    host_call: Any = None
    training_hooks: Any = None
    evaluation_hooks: Any = None
    prediction_hooks: Any = None

    def as_estimator_spec(self) -> EstimatorSpec:
        metrics = None if self.eval_metrics is None else _call(self.eval_metrics)
        host = [] if self.host_call is None else [_HostCallHook(_call(self.host_call))]
        return EstimatorSpec(
            self.mode,
            self.predictions,
            self.loss,
            self.train_op,
            metrics,
            self.export_outputs,
            scaffold=self.scaffold_fn() if self.scaffold_fn else None,
            training_hooks=[*(self.training_hooks or ()), *host],
            evaluation_hooks=[*(self.evaluation_hooks or ()), *host],
            prediction_hooks=[*(self.prediction_hooks or ()), *host],
        )


class TPUEstimator(Estimator):
    """An estimator that hands its functions each mode's batch size as `params["batch_size"]`."""

    def __init__(
        self,
        model_fn: Any = None,
        model_dir: Any = None,
        config: RunConfig | None = None,
        params: Any = None,
        use_tpu: bool = True,
        train_batch_size: int | None = None,
        eval_batch_size: int | None = None,
        predict_batch_size: int | None = None,
        batch_axis: Any = None,
        eval_on_tpu: bool = True,
        export_to_tpu: bool = True,
        export_to_cpu: bool = True,
        warm_start_from: Any = None,
        experimental_export_device_assignment: bool = False,
        embedding_config_spec: Any = None,
        export_saved_model_api_version: Any = 1,
    ) -> None:
        if use_tpu or embedding_config_spec is not None or not export_to_cpu:
            raise NotImplementedError(
                "flowstone does not run on TPUs: pass use_tpu=False, and nothing that needs one."
            )
        if not isinstance(config, RunConfig):
            raise ValueError(f"config must be a tf.contrib.tpu.RunConfig, not {config!r}.")
        if params is not None and "batch_size" in params:
            raise ValueError("params cannot hold 'batch_size', which TPUEstimator sets.")
        super().__init__(model_fn, model_dir, config, params, warm_start_from)
        self._batch_sizes = {
            ModeKeys.TRAIN: train_batch_size,
            ModeKeys.EVAL: eval_batch_size,
            ModeKeys.PREDICT: predict_batch_size,
        }

    def _create_global_step(self) -> Any:
        with tf.variable_scope(
            tf.get_variable_scope(), use_resource=True, auxiliary_name_scope=False
        ):
            return tf.train.create_global_step()

    def _params_for(self, mode: str) -> Any:
        params, added = self.params, {"use_tpu": False, "batch_size": self._batch_sizes[mode]}
        for name, value in added.items():
            if value is not None and isinstance(params, dict):
                params[name] = value
            elif value is not None:
                (params.set_hparam if name in params else params.add_hparam)(name, value)
        return params

    def _as_spec(self, result: Any) -> EstimatorSpec:
        is_ours = isinstance(result, TPUEstimatorSpec)
        return super()._as_spec(result.as_estimator_spec() if is_ours else result)


class CrossShardOptimizer(OneReplicaOptimizer):
    """The sum and the mean over one shard are that shard's gradients."""

    def __init__(
        self,
        opt: Any,
        reduction: str = "weighted_mean",
        name: str = "CrossShardOptimizer",
        group_assignment: Any = None,
    ) -> None:
        if reduction not in (tf.losses.Reduction.SUM, tf.losses.Reduction.MEAN):
            raise ValueError(f"Unsupported reduction: {reduction}.")
        super().__init__(opt, name)
