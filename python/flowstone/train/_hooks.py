"""The standard hooks that stop, feed, fetch and log."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import flowstone as tf
from flowstone.train._session_run_hook import (
    SecondOrStepTimer,
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)

__all__ = [
    "FeedFnHook",
    "FinalOpsHook",
    "GlobalStepWaiterHook",
    "LoggingTensorHook",
    "NanLossDuringTrainingError",
    "NanTensorHook",
    "ProfilerHook",
    "StopAtStepHook",
]


class GlobalStepHook(SessionRunHook):
    """A hook that follows the global step."""

    def begin(self) -> None:
        self._global_step_tensor = tf.train.get_global_step()
        if self._global_step_tensor is None:
            raise RuntimeError(f"Global step should be created to use {type(self).__name__}.")

    def _step(self, session: Any) -> int:
        # A run of its own, because the training step could read it before or after its update.
        return int(session.run(self._global_step_tensor))


class StopAtStepHook(GlobalStepHook):
    """Stops after `num_steps` further steps, or once the global step is `last_step`."""

    def __init__(self, num_steps: int | None = None, last_step: int | None = None) -> None:
        if (num_steps is None) == (last_step is None):
            raise ValueError("Give exactly one of num_steps and last_step.")
        self._num_steps: Any = num_steps
        self._last_step: Any = last_step

    def after_create_session(self, session: Any, coord: Any) -> None:
        if self._last_step is None:
            self._last_step = self._step(session) + self._num_steps

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._step(run_context.session) >= self._last_step:
            run_context.request_stop()


class GlobalStepWaiterHook(GlobalStepHook):
    """Holds runs back until another thread has brought the global step this far."""

    def __init__(self, wait_until_step: int) -> None:
        self._wait_until_step = wait_until_step

    def before_run(self, run_context: SessionRunContext) -> None:
        while self._step(run_context.session) < self._wait_until_step:
            time.sleep(0.5)


class LoggingTensorHook(SessionRunHook):
    """Logs tensors, given by themselves or by name, in a list or under labels in a dict."""

    def __init__(
        self,
        tensors: Any,
        every_n_iter: int | None = None,
        every_n_secs: float | None = None,
        at_end: bool = False,
        formatter: Callable[[dict[Any, Any]], str] | None = None,
    ) -> None:
        if every_n_iter is not None and every_n_iter <= 0:
            raise ValueError(f"every_n_iter must be positive, not {every_n_iter}.")
        only_at_end = at_end and every_n_iter is None and every_n_secs is None
        self._timer = None if only_at_end else SecondOrStepTimer(every_n_secs, every_n_iter)
        if isinstance(tensors, Mapping):
            self._tensors = {label: tensors[label] for label in sorted(tensors)}
        else:
            self._tensors = {tensor: tensor for tensor in tensors}
        self._at_end, self._formatter = at_end, formatter

    def begin(self) -> None:
        if self._timer:
            self._timer.reset()
        self._runs = 0
        graph = tf.get_default_graph()
        self._fetches = {}
        for label, item in self._tensors.items():
            name = f"{item}:0" if isinstance(item, str) and ":" not in item else item
            self._fetches[label] = graph.as_graph_element(name)

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        is_due = self._timer and self._timer.should_trigger_for_step(self._runs)
        return SessionRunArgs(self._fetches) if is_due else None

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._timer and run_values.results is not None:
            self._log(run_values.results, self._timer.update_last_triggered_step(self._runs)[0])
        self._runs += 1

    def end(self, session: Any) -> None:
        if self._at_end:
            self._log(session.run(self._fetches), None)

    def _log(self, values: dict[Any, Any], seconds: float | None) -> None:
        with np.printoptions(suppress=True):
            if self._formatter:
                line = self._formatter(values)
            else:
                line = ", ".join(f"{label} = {values[label]!s}" for label in self._tensors)
                line += "" if seconds is None else f" ({seconds:.3f} sec)"
        tf.logging.info("%s", line)


class NanLossDuringTrainingError(RuntimeError):
    def __str__(self) -> str:
        return "NaN loss during training."


class NanTensorHook(SessionRunHook):
    """Raises, or else stops the training, when the loss is NaN."""

    def __init__(self, loss_tensor: Any, fail_on_nan_loss: bool = True) -> None:
        self._loss_tensor, self._fail_on_nan_loss = loss_tensor, fail_on_nan_loss

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(self._loss_tensor)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if np.isnan(run_values.results).any():
            if self._fail_on_nan_loss:
                raise NanLossDuringTrainingError
            tf.logging.warning("The loss is NaN, so training stops.")
            run_context.request_stop()


class FeedFnHook(SessionRunHook):
    """Feeds each run the dict that `feed_fn` returns."""

    def __init__(self, feed_fn: Callable[[], Any]) -> None:
        self.feed_fn = feed_fn

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(None, self.feed_fn())


class FinalOpsHook(SessionRunHook):
    """Runs `final_ops` as the session ends, and keeps the result in `final_ops_values`."""

    def __init__(self, final_ops: Any, final_ops_feed_dict: Any = None) -> None:
        self._final_ops, self._feeds = final_ops, final_ops_feed_dict
        self.final_ops_values: Any = None

    def end(self, session: Any) -> None:
        if self._final_ops is not None:
            self.final_ops_values = session.run(self._final_ops, self._feeds)


class ProfilerHook(GlobalStepHook):
    """Traces a run every so often, for `timeline-STEP.json` and for TensorBoard."""

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: str | os.PathLike[str] = "",
        show_dataflow: bool = True,
        show_memory: bool = False,
    ) -> None:
        self._timer = SecondOrStepTimer(save_secs, save_steps)
        self._folder = os.fspath(output_dir) or os.curdir
        self._shown = show_dataflow, show_memory
        self._writer = tf.summary.FileWriterCache.get(self._folder)

    def begin(self) -> None:
        super().begin()
        self._next_step: int | None = None

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        # The first run is not typical: it makes the plan.
        step = self._next_step
        self._is_due = step is not None and self._timer.should_trigger_for_step(step)
        if not self._is_due:
            return None
        return SessionRunArgs(None, options=tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE))

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        from flowstone._profiling.timeline import Timeline

        step = self._step(run_context.session)
        if self._next_step is None:
            self._timer.update_last_triggered_step(step - 1)
        self._next_step = step + 1
        if not self._is_due:
            return
        self._timer.update_last_triggered_step(step)
        path = os.path.join(self._folder, f"timeline-{step}.json")
        tf.logging.info("Saving timeline for %d into '%s'.", step, path)
        timeline = Timeline(run_values.run_metadata.step_stats)
        with open(path, "w", encoding="utf-8") as file:
            file.write(timeline.generate_chrome_trace_format(*self._shown))
        self._writer.add_run_metadata(run_values.run_metadata, f"step_{step}")
