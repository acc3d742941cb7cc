"""Sessions that start themselves and call hooks around each run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import flowstone as tf
from flowstone.train._saving_hooks import CheckpointSaverHook, StepCounterHook, SummarySaverHook
from flowstone.train._scaffold import Scaffold
from flowstone.train._session_manager import SessionManager
from flowstone.train._session_run_hook import SessionRunArgs, SessionRunContext, SessionRunValues

__all__ = [
    "ChiefSessionCreator",
    "MonitoredSession",
    "MonitoredTrainingSession",
    "SessionCreator",
    "SingularMonitoredSession",
    "WorkerSessionCreator",
]

UNSET: Any = object()


class SessionCreator:
    def create_session(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define create_session.")


def _manager_of(scaffold: Scaffold) -> SessionManager:
    scaffold.finalize()
    return SessionManager(
        scaffold.local_init_op, scaffold.ready_op, scaffold.ready_for_local_init_op
    )


class ChiefSessionCreator(SessionCreator):
    """Restores or initialises the variables."""

    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
    ) -> None:
        self._scaffold = scaffold or Scaffold()
        self._master, self._config = master, config
        self._checkpoint = (checkpoint_dir, checkpoint_filename_with_path)

    def create_session(self) -> Any:
        scaffold = self._scaffold
        return _manager_of(scaffold).prepare_session(
            self._master,
            scaffold.init_op,
            scaffold.saver,
            *self._checkpoint,
            config=self._config,
            init_feed_dict=scaffold.init_feed_dict,
            init_fn=scaffold.init_fn,
        )


class WorkerSessionCreator(SessionCreator):
    """Expects the variables to have their values already."""

    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        max_wait_secs: float = 1800,
    ) -> None:
        self._scaffold = scaffold or Scaffold()
        self._arguments = (master, config, max_wait_secs)

    def create_session(self) -> Any:
        return _manager_of(self._scaffold).wait_for_session(*self._arguments)


def _merged_feeds(feed_dict: Any, requests: list[SessionRunArgs]) -> dict[Any, Any]:
    feeds = dict(feed_dict or {})
    for request in requests:
        if twice := feeds.keys() & (request.feed_dict or {}).keys():
            raise RuntimeError(f"A hook feeds what is fed already: {list(twice)}")
        feeds.update(request.feed_dict or {})
    return feeds


def _merged_options(options: Any, requests: list[SessionRunArgs]) -> Any:
    given = [each for each in (options, *(r.options for r in requests)) if each is not None]
    return tf.RunOptions(
        trace_level=max((each.trace_level for each in given), default=0),
        timeout_in_ms=max((each.timeout_in_ms for each in given), default=0),
    )


class MonitoredSession:
    """A ready session with running queues. As a context, it ends quietly with its input."""

    class StepContext:
        def __init__(self, session: Any, run_with_hooks_fn: Callable[..., Any]) -> None:
            self.session = session
            self.run_with_hooks = run_with_hooks_fn

        def request_stop(self) -> None:
            raise StopIteration("step_fn has requested the iterations to stop.")

    def __init__(
        self, session_creator: Any = None, hooks: Any = None, stop_grace_period_secs: float = 120
    ) -> None:
        self._graph_was_finalized = tf.get_default_graph().finalized
        self._hooks = list(hooks or ())
        self._stop_grace_period_secs = stop_grace_period_secs
        self._stop_requested = False
        self._coord = tf.train.Coordinator(clean_stop_exception_types=[])
        for hook in self._hooks:
            hook.begin()
        self._sess = (session_creator or ChiefSessionCreator()).create_session()
        try:
            tf.train.start_queue_runners(self._sess, self._coord)
            for hook in self._hooks:
                hook.after_create_session(self._sess, self._coord)
        except BaseException:
            self._close(call_hooks=False)
            raise

    @property
    def graph(self) -> Any:
        return None if self._sess is None else self._sess.graph

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        if self._sess is None or self._stop_requested:
            raise RuntimeError("Run called even after should_stop requested.")
        context = SessionRunContext(SessionRunArgs(fetches, feed_dict), self._sess)
        answers = enumerate([hook.before_run(context) for hook in self._hooks])
        requests = {index: request for index, request in answers if request is not None}
        extra = {index: r.fetches for index, r in requests.items() if r.fetches is not None}
        feeds = _merged_feeds(feed_dict, list(requests.values()))
        options = _merged_options(options, list(requests.values()))
        run_metadata = tf.RunMetadata() if run_metadata is None else run_metadata
        try:
            result, results = self._sess.run((fetches, extra), feeds, options, run_metadata)
        except tf.errors.OpError:
            self._coord.raise_requested_exception()  # a failed queue runner is the real cause
            raise
        for index, hook in enumerate(self._hooks):
            hook.after_run(context, SessionRunValues(results.get(index), options, run_metadata))
        self._stop_requested |= context.stop_requested
        return result

    def run_step_fn(self, step_fn: Callable[[StepContext], Any]) -> Any:
        return step_fn(self.StepContext(self._sess, self.run))

    def should_stop(self) -> bool:
        self._coord.raise_requested_exception()
        return self._sess is None or self._stop_requested or self._coord.should_stop()

    def close(self) -> None:
        self._close(call_hooks=True)

    def __enter__(self) -> MonitoredSession:
        return self

    def __exit__(self, kind: type | None, *details: object) -> bool:
        is_clean = kind in (None, tf.errors.OutOfRangeError, StopIteration)
        self._close(call_hooks=is_clean)
        return is_clean

    def _tf_sess(self) -> Any:
        return self._sess

    def _close(self, call_hooks: bool) -> None:
        sess = self._sess
        if sess is None:
            raise RuntimeError("Session is already closed.")
        try:
            for hook in self._hooks if call_hooks else ():
                hook.end(sess)
        finally:
            self._sess = None
            self._coord.request_stop()
            try:
                self._coord.join(None, self._stop_grace_period_secs, ignore_live_threads=True)
            finally:
                sess.close()
                if not self._graph_was_finalized:
                    sess.graph._unsafe_unfinalize()


class SingularMonitoredSession(MonitoredSession):
    def __init__(
        self,
        hooks: Any = None,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        checkpoint_dir: Any = None,
        stop_grace_period_secs: float = 120,
        checkpoint_filename_with_path: Any = None,
    ) -> None:
        creator = ChiefSessionCreator(
            scaffold, master, config, checkpoint_dir, checkpoint_filename_with_path
        )
        super().__init__(creator, hooks, stop_grace_period_secs)

    def raw_session(self) -> Any:
        return self._sess


def _interval(secs: Any, steps: Any, default: dict[str, int]) -> dict[str, Any]:
    """A saving hook's keywords, or none if it is turned off."""
    if secs is UNSET and steps is UNSET:
        return default
    given = {"save_secs": secs, "save_steps": steps}
    return {key: every for key, every in given.items() if every not in (UNSET, None) and every > 0}


def MonitoredTrainingSession(
    master: str = "",
    is_chief: bool = True,
    checkpoint_dir: Any = None,
    scaffold: Scaffold | None = None,
    hooks: Any = None,
    chief_only_hooks: Any = None,
    save_checkpoint_secs: float | None = UNSET,
    save_summaries_steps: int | None = UNSET,
    save_summaries_secs: float | None = UNSET,
    config: Any = None,
    stop_grace_period_secs: float = 120,
    log_step_count_steps: int | None = 100,
    max_wait_secs: float = 7200,
    save_checkpoint_steps: int | None = UNSET,
    summary_dir: Any = None,
) -> MonitoredSession:
    """A monitored session that resumes from `checkpoint_dir`, and saves and summarises there."""
    scaffold = scaffold or Scaffold()
    if not is_chief:
        worker = WorkerSessionCreator(scaffold, master, config, max_wait_secs)
        return MonitoredSession(worker, hooks, stop_grace_period_secs)
    own = list(chief_only_hooks or ())
    if summary_dir := summary_dir or checkpoint_dir:
        if log_step_count_steps and log_step_count_steps > 0:
            own.append(StepCounterHook(log_step_count_steps, output_dir=summary_dir))
        if every := _interval(save_summaries_secs, save_summaries_steps, {"save_steps": 100}):
            own.append(SummarySaverHook(output_dir=summary_dir, scaffold=scaffold, **every))
    every = _interval(save_checkpoint_secs, save_checkpoint_steps, {"save_secs": 600})
    if checkpoint_dir and every:
        own.append(CheckpointSaverHook(checkpoint_dir, scaffold=scaffold, **every))
    chief = ChiefSessionCreator(scaffold, master, config, checkpoint_dir)
    return MonitoredSession(chief, [*own, *(hooks or ())], stop_grace_period_secs)
