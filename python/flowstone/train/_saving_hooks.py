"""The standard hooks that write checkpoints and summaries."""

from __future__ import annotations

import os
from typing import Any

import flowstone as tf
from flowstone.train._hooks import GlobalStepHook
from flowstone.train._session_run_hook import (
    SecondOrStepTimer,
    SessionRunArgs,
    SessionRunContext,
    SessionRunValues,
)

__all__ = ["CheckpointSaverHook", "CheckpointSaverListener", "StepCounterHook", "SummarySaverHook"]


def scalar_summary(tag: str, value: float) -> Any:
    return tf.Summary(value=[tf.Summary.Value(tag=tag, simple_value=value)])


def log_checkpoint(writer: Any, path: str, step: int) -> None:
    writer.add_session_log(
        tf.SessionLog(status=tf.SessionLog.CHECKPOINT, checkpoint_path=path), step
    )


def write_graph_files(graph: Any, saver: Any, folder: str | None, writer: Any) -> None:
    """Puts the graph where TensorBoard and the freezing tools look for it."""
    graph_def = graph.as_graph_def(add_shapes=True)
    if folder:
        tf.train.write_graph(graph_def, folder, "graph.pbtxt")
    if writer is not None:
        writer.add_graph(graph)
        saver_def = saver.saver_def if saver else None
        writer.add_meta_graph(
            tf.train.export_meta_graph(graph_def=graph_def, saver_def=saver_def, graph=graph)
        )


def _writer(given: Any, folder: Any) -> Any:
    return tf.summary.FileWriterCache.get(folder) if given is None and folder else given


class CheckpointSaverListener:
    def begin(self) -> None:
        """Called when the hook begins."""

    def before_save(self, session: Any, global_step_value: int) -> None:
        """Called before each checkpoint."""

    def after_save(self, session: Any, global_step_value: int) -> bool | None:
        """Called after each checkpoint. A true result stops the training."""
        return None

    def end(self, session: Any, global_step_value: int) -> None:
        """Called after the last checkpoint."""


class CheckpointSaverHook(GlobalStepHook):
    """Saves at the start, at intervals and at the end."""

    def __init__(
        self,
        checkpoint_dir: Any,
        save_secs: float | None = None,
        save_steps: int | None = None,
        saver: Any = None,
        checkpoint_basename: str = "model.ckpt",
        scaffold: Any = None,
        listeners: Any = None,
    ) -> None:
        if saver is not None and scaffold is not None:
            raise ValueError("Give a saver or a scaffold, not both.")
        self._checkpoint_dir = os.fsdecode(checkpoint_dir)
        self._save_path = os.path.join(self._checkpoint_dir, checkpoint_basename)
        self._timer = SecondOrStepTimer(save_secs, save_steps)
        self._saver, self._scaffold = saver, scaffold
        self._listeners = list(listeners or ())

    def begin(self) -> None:
        super().begin()
        self._summary_writer = tf.summary.FileWriterCache.get(self._checkpoint_dir)
        for listener in self._listeners:
            listener.begin()

    def after_create_session(self, session: Any, coord: Any) -> None:
        saver = self._get_saver(session.graph)
        write_graph_files(session.graph, saver, self._checkpoint_dir, self._summary_writer)
        self._save(session, self._step(session))

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step = self._step(run_context.session)
        if self._timer.should_trigger_for_step(step) and self._save(run_context.session, step):
            run_context.request_stop()

    def end(self, session: Any) -> None:
        step = self._step(session)
        if step != self._timer.last_triggered_step():
            self._save(session, step)
        for listener in self._listeners:
            listener.end(session, step)

    def _get_saver(self, graph: Any) -> Any:
        if self._saver is not None or self._scaffold is not None:
            return self._saver or self._scaffold.saver
        savers = graph.get_collection(tf.GraphKeys.SAVERS)
        if len(savers) != 1:
            raise RuntimeError(f"Pass a saver: the 'savers' collection holds {len(savers)}.")
        return savers[0]

    def _save(self, session: Any, step: int) -> bool:
        """Returns whether a listener wants to stop."""
        tf.logging.info("Saving checkpoints for %d into %s.", step, self._save_path)
        self._timer.update_last_triggered_step(step)
        for listener in self._listeners:
            listener.before_save(session, step)
        self._get_saver(session.graph).save(session, self._save_path, global_step=step)
        log_checkpoint(self._summary_writer, self._save_path, step)
        wishes = [listener.after_save(session, step) for listener in self._listeners]
        return any(wishes)


class StepCounterHook(GlobalStepHook):
    """Logs and records the steps per second."""

    def __init__(
        self,
        every_n_steps: int | None = 100,
        every_n_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: Any = None,
    ) -> None:
        self._timer = SecondOrStepTimer(every_n_secs, every_n_steps)
        self._output_dir, self._summary_writer = output_dir, summary_writer

    def begin(self) -> None:
        super().begin()
        self._summary_writer = _writer(self._summary_writer, self._output_dir)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step = self._step(run_context.session)
        if not self._timer.should_trigger_for_step(step):
            return
        seconds, steps = self._timer.update_last_triggered_step(step)
        if seconds:
            tag = f"{self._global_step_tensor.op.name}/sec"
            if self._summary_writer is not None:
                self._summary_writer.add_summary(scalar_summary(tag, steps / seconds), step)
            tf.logging.info("%s: %g", tag, steps / seconds)


class SummarySaverHook(GlobalStepHook):
    """Adds the summaries to a training step now and then, and writes them."""

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: Any = None,
        scaffold: Any = None,
        summary_op: Any = None,
    ) -> None:
        if (scaffold is None) == (summary_op is None):
            raise ValueError("Give exactly one of scaffold and summary_op.")
        self._timer = SecondOrStepTimer(save_secs, save_steps)
        self._output_dir, self._summary_writer = output_dir, summary_writer
        self._scaffold, self._summary_op = scaffold, summary_op

    def begin(self) -> None:
        super().begin()
        self._summary_writer = _writer(self._summary_writer, self._output_dir)
        self._next_step: int | None = None

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        if self._next_step is not None and not self._timer.should_trigger_for_step(self._next_step):
            return None
        ops = self._summary_op if self._scaffold is None else self._scaffold.summary_op
        return SessionRunArgs([] if ops is None else tf.nest.flatten(ops))

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._summary_writer is None:
            return
        step = self._step(run_context.session)
        if self._next_step is None:
            self._summary_writer.add_session_log(tf.SessionLog(status=tf.SessionLog.START), step)
        if run_values.results is not None:
            self._timer.update_last_triggered_step(step)
            for summary in run_values.results:
                self._summary_writer.add_summary(summary, step)
        self._next_step = step + 1
