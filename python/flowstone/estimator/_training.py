"""Training that evaluates and exports as checkpoints appear."""

from __future__ import annotations

import os
import time
from collections import namedtuple
from collections.abc import Callable
from typing import Any

from flowstone.estimator._estimator import Estimator
from flowstone.estimator._exporters import Exporter
from flowstone.train._saving_hooks import CheckpointSaverListener
from flowstone.train._session_run_hook import checked_hooks

__all__ = ["EvalSpec", "TrainSpec", "train_and_evaluate"]


def _check_input(input_fn: Any, steps: int | None) -> None:
    if not callable(input_fn):
        raise TypeError(f"input_fn must be callable, not {input_fn!r}.")
    if steps is not None and steps <= 0:
        raise ValueError(f"The number of steps must be positive, not {steps}.")


class TrainSpec(namedtuple("TrainSpec", "input_fn max_steps hooks")):
    def __new__(
        cls, input_fn: Callable[..., Any], max_steps: int | None = None, hooks: Any = None
    ) -> TrainSpec:
        _check_input(input_fn, max_steps)
        return super().__new__(cls, input_fn, max_steps, checked_hooks(hooks))


class EvalSpec(
    namedtuple("EvalSpec", "input_fn steps name hooks exporters start_delay_secs throttle_secs")
):
    def __new__(
        cls,
        input_fn: Callable[..., Any],
        steps: int | None = 100,
        name: str | None = None,
        hooks: Any = None,
        exporters: Any = None,
        start_delay_secs: float = 120,
        throttle_secs: float = 600,
    ) -> EvalSpec:
        _check_input(input_fn, steps)
        exporters = (exporters,) if isinstance(exporters, Exporter) else tuple(exporters or ())
        if not all(isinstance(exporter, Exporter) for exporter in exporters):
            raise TypeError(f"exporters must be Exporters, not {exporters!r}.")
        names = [exporter.name for exporter in exporters]
        if not all(names) or len(set(names)) < len(names):
            raise ValueError(f"Each exporter needs a name of its own, but they are {names}.")
        if min(start_delay_secs, throttle_secs) < 0:
            raise ValueError("start_delay_secs and throttle_secs cannot be negative.")
        delays = (start_delay_secs, throttle_secs)
        return super().__new__(cls, input_fn, steps, name, checked_hooks(hooks), exporters, *delays)


class _Evaluator(CheckpointSaverListener):
    def __init__(self, estimator: Estimator, spec: EvalSpec, max_steps: int | None) -> None:
        self._estimator, self._spec, self._max_steps = estimator, spec, max_steps
        self._has_trained = False
        self._last_step, self._last_time = -1, float("-inf")
        self.result: tuple[Any, Any] = (None, None)

    def after_save(self, session: Any, global_step_value: int) -> None:
        # The first checkpoint is the one that training starts from.
        if self._has_trained and time.monotonic() >= self._last_time + self._spec.throttle_secs:
            self._evaluate(global_step_value)
        self._has_trained = True

    def end(self, session: Any, global_step_value: int) -> None:
        if global_step_value != self._last_step:
            self._evaluate(global_step_value)

    def _evaluate(self, step: int) -> None:
        self._last_step, self._last_time = step, time.monotonic()
        estimator, spec = self._estimator, self._spec
        checkpoint = estimator.latest_checkpoint()
        metrics = estimator.evaluate(spec.input_fn, spec.steps, spec.hooks, checkpoint, spec.name)
        is_final = self._max_steps is not None and step >= self._max_steps
        exports = [
            exporter.export(
                estimator=estimator,
                export_path=os.path.join(estimator.model_dir, "export", exporter.name),
                checkpoint_path=checkpoint,
                eval_result=metrics,
                is_the_final_export=is_final,
            )
            for exporter in spec.exporters
        ]
        self.result = (metrics, exports)


def train_and_evaluate(
    estimator: Estimator, train_spec: TrainSpec, eval_spec: EvalSpec
) -> tuple[Any, Any]:
    """Returns the last evaluation, and what each exporter made of it."""
    for given, kind in ((estimator, Estimator), (train_spec, TrainSpec), (eval_spec, EvalSpec)):
        if not isinstance(given, kind):
            raise TypeError(f"Expected a tf.estimator.{kind.__name__}, not {given!r}.")
    evaluator = _Evaluator(estimator, eval_spec, train_spec.max_steps)
    estimator.train(
        train_spec.input_fn,
        train_spec.hooks,
        max_steps=train_spec.max_steps,
        saving_listeners=[evaluator],
    )
    return evaluator.result
