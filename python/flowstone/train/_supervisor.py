"""The older way to a session that resumes, with threads that save and summarise."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import flowstone as tf
from flowstone.train._saving_hooks import log_checkpoint, scalar_summary, write_graph_files
from flowstone.train._session_run_hook import SecondOrStepTimer

__all__ = ["Supervisor", "basic_train_loop"]


def _or_default(given: Any, key: str, build: Callable[[], Any]) -> Any:
    if given is not Supervisor.USE_DEFAULT:
        return given
    if not tf.get_collection(key) and (built := build()) is not None:
        tf.add_to_collection(key, built)
    return next(iter(tf.get_collection(key)), None)


class Supervisor:
    """What is left at USE_DEFAULT comes from the collections or is built; None turns it off."""

    USE_DEFAULT = 0

    def __init__(
        self,
        graph: Any = None,
        ready_op: Any = USE_DEFAULT,
        ready_for_local_init_op: Any = USE_DEFAULT,
        is_chief: bool = True,
        init_op: Any = USE_DEFAULT,
        init_feed_dict: Any = None,
        local_init_op: Any = USE_DEFAULT,
        logdir: Any = None,
        summary_op: Any = USE_DEFAULT,
        saver: Any = USE_DEFAULT,
        global_step: Any = USE_DEFAULT,
        save_summaries_secs: float = 120,
        save_model_secs: float = 600,
        recovery_wait_secs: float = 30,
        stop_grace_secs: float = 120,
        checkpoint_basename: str = "model.ckpt",
        session_manager: Any = None,
        summary_writer: Any = USE_DEFAULT,
        init_fn: Callable[[Any], Any] | None = None,
        local_init_run_options: Any = None,
    ) -> None:
        self._graph = graph or tf.get_default_graph()
        keys = tf.GraphKeys
        with self._graph.as_default():
            self.ready_op = _or_default(ready_op, keys.READY_OP, tf.report_uninitialized_variables)
            self.ready_for_local_init_op = _or_default(
                ready_for_local_init_op, keys.READY_FOR_LOCAL_INIT_OP, lambda: None
            )
            local_init_op = _or_default(
                local_init_op, keys.LOCAL_INIT_OP, tf.train.Scaffold.default_local_init_op
            )
            self.saver = _or_default(
                saver, keys.SAVERS, lambda: tf.train.Saver() if tf.global_variables() else None
            )
            self.summary_op = _or_default(summary_op, keys.SUMMARY_OP, tf.summary.merge_all)
            self.init_op = _or_default(init_op, keys.INIT_OP, tf.global_variables_initializer)
        if global_step is self.USE_DEFAULT:
            global_step = tf.train.get_global_step(self._graph)
        self.global_step = global_step
        self.is_chief = is_chief
        self.init_feed_dict, self._init_fn = init_feed_dict, init_fn
        self.coord = tf.train.Coordinator()
        self._stop_grace_secs = stop_grace_secs
        self._logdir = os.fsdecode(logdir) if logdir and is_chief else None
        self.save_path = self._logdir and os.path.join(self._logdir, checkpoint_basename)
        self.save_summaries_secs, self.save_model_secs = save_summaries_secs, save_model_secs
        if summary_writer is self.USE_DEFAULT:
            summary_writer = self._logdir and tf.summary.FileWriter(self._logdir)
        self.summary_writer = summary_writer if is_chief else None
        self.session_manager = session_manager or tf.train.SessionManager(
            local_init_op,
            self.ready_op,
            self.ready_for_local_init_op,
            self._graph,
            recovery_wait_secs,
            local_init_run_options,
        )
        self._graph.finalize()

    def prepare_or_wait_for_session(
        self,
        master: str = "",
        config: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        start_standard_services: bool = True,
    ) -> Any:
        self.coord.clear_stop()
        if self.is_chief:
            sess = self.session_manager.prepare_session(
                master,
                init_op=self.init_op,
                saver=self.saver,
                checkpoint_dir=self._logdir,
                wait_for_checkpoint=wait_for_checkpoint,
                max_wait_secs=max_wait_secs,
                config=config,
                init_feed_dict=self.init_feed_dict,
                init_fn=self._init_fn,
            )
            write_graph_files(self._graph, self.saver, self._logdir, self.summary_writer)
        else:
            sess = self.session_manager.wait_for_session(master, config, max_wait_secs)
        if start_standard_services:
            if self.is_chief:
                self.start_standard_services(sess)
            self.start_queue_runners(sess)
        return sess

    @contextlib.contextmanager
    def managed_session(
        self,
        master: str = "",
        config: Any = None,
        start_standard_services: bool = True,
        close_summary_writer: bool = True,
    ) -> Iterator[Any]:
        """Ends quietly at the end of the input, and raises what any of its threads raised."""
        sess = self.prepare_or_wait_for_session(
            master, config, start_standard_services=start_standard_services
        )
        try:
            yield sess
        except Exception as failure:
            self.request_stop(failure)
            if not isinstance(failure, tf.errors.OpError):
                raise  # even if a stop had been requested before
        finally:
            with contextlib.closing(sess):
                self.stop(close_summary_writer=close_summary_writer)

    def start_standard_services(self, sess: Any) -> list[Any]:
        """Starts the threads that write summaries, the step rate and checkpoints."""
        if not self.is_chief:
            raise RuntimeError("Only the chief supervisor can start standard services.")
        if not self._logdir:
            return []
        services: list[tuple[Any, ...]] = []
        if self.summary_writer and self.global_step is not None:
            start = tf.SessionLog(status=tf.SessionLog.START)
            self.summary_writer.add_session_log(start, self._step(sess))
        if self.summary_writer and self.save_summaries_secs:
            if self.summary_op is not None:
                services.append((self.save_summaries_secs, self._summarize, [sess]))
            if self.global_step is not None:
                timer = SecondOrStepTimer(self.save_summaries_secs)
                services.append((self.save_summaries_secs, self._count_steps, [sess, timer]))
        if self.saver and self.save_model_secs:
            services.append((self.save_model_secs, self._save, [sess]))
        return [self.loop(*service) for service in services]

    def start_queue_runners(self, sess: Any, queue_runners: Any = None) -> list[Any]:
        if queue_runners is None:
            queue_runners = self._graph.get_collection(tf.GraphKeys.QUEUE_RUNNERS)
        crews = [runner.create_threads(sess, self.coord, True, True) for runner in queue_runners]
        return [thread for crew in crews for thread in crew]

    def loop(
        self, timer_interval_secs: float | None, target: Any, args: Any = None, kwargs: Any = None
    ) -> Any:
        return tf.train.LooperThread.loop(self.coord, timer_interval_secs, target, args, kwargs)

    def stop(
        self,
        threads: Any = None,
        close_summary_writer: bool = True,
        ignore_live_threads: bool = False,
    ) -> None:
        self.coord.request_stop()
        try:
            self.coord.join(threads, self._stop_grace_secs, ignore_live_threads)
        finally:
            if close_summary_writer and self.summary_writer:
                self.summary_writer.add_session_log(tf.SessionLog(status=tf.SessionLog.STOP))
                self.summary_writer.close()

    def request_stop(self, ex: Any = None) -> None:
        self.coord.request_stop(ex)

    def should_stop(self) -> bool:
        return bool(self.coord.should_stop())

    def stop_on_exception(self) -> Any:
        return self.coord.stop_on_exception()

    def wait_for_stop(self) -> None:
        self.coord.wait_for_stop()

    def summary_computed(self, sess: Any, summary: Any, global_step: Any = None) -> None:
        if not self.summary_writer:
            raise RuntimeError("Writing a summary requires a summary writer.")
        step = self._step(sess) if global_step is None else global_step
        self.summary_writer.add_summary(summary, step)

    PrepareSession = prepare_or_wait_for_session
    StartStandardServices, StartQueueRunners = start_standard_services, start_queue_runners
    Loop, Stop, RequestStop, ShouldStop = loop, stop, request_stop, should_stop
    StopOnException, WaitForStop = stop_on_exception, wait_for_stop
    SummaryComputed = summary_computed

    def _step(self, sess: Any) -> Any:
        return None if self.global_step is None else int(sess.run(self.global_step))

    def _summarize(self, sess: Any) -> None:
        self.summary_computed(sess, sess.run(self.summary_op))

    def _count_steps(self, sess: Any, timer: SecondOrStepTimer) -> None:
        step = self._step(sess)
        seconds, steps = timer.update_last_triggered_step(step)
        rate = steps / seconds if seconds else 0.0
        self.summary_computed(sess, scalar_summary(f"{self.global_step.op.name}/sec", rate), step)

    def _save(self, sess: Any) -> None:
        step = self._step(sess)
        self.saver.save(sess, self.save_path, global_step=self.global_step)
        if self.summary_writer and step is not None:
            log_checkpoint(self.summary_writer, str(self.save_path), step)


def basic_train_loop(
    supervisor: Supervisor,
    train_step_fn: Callable[..., Any],
    args: Any = None,
    kwargs: Any = None,
    master: str = "",
) -> None:
    with supervisor.managed_session(master) as sess:
        while not supervisor.should_stop():
            train_step_fn(sess, *(args or ()), **(kwargs or {}))
