"""The threads that keep queues filled."""

from __future__ import annotations

import atexit
import contextlib
import sys
import threading
import time
import weakref
from typing import Any

import flowstone as tf
from flowstone import errors
from flowstone._framework.collections import GraphKeys
from flowstone._framework.session import Session

__all__ = ["QueueRunner", "add_queue_runner", "start_queue_runners"]

_EXIT_GRACE_SECONDS = 2.0

_registry_lock = threading.Lock()
_runners: weakref.WeakSet[QueueRunner] = weakref.WeakSet()
_crews: weakref.WeakSet[_Crew] = weakref.WeakSet()


def _engine_name(queue: Any) -> str:
    """What the engine's messages call a queue, which an imported runner holds as an operation."""
    op = getattr(queue, "queue_ref", queue)
    op = getattr(op, "op", op)
    is_queue = isinstance(op, tf.Operation) and op.type.removesuffix("V2").endswith("Queue")
    return (tf.compat.as_str(op.get_attr("shared_name")) if is_queue else "") or str(op.name)


def _may_reach(fetches: list[Any], queue: str) -> bool:
    """Whether running these involves the queue, or Python code that might."""
    pending, seen = [getattr(fetch, "op", fetch) for fetch in fetches], set()
    while pending:
        op = pending.pop()
        if op not in seen:
            seen.add(op)
            if "PyFunc" in op.type or "Iterator" in op.type or _engine_name(op) == queue:
                return True
            pending += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
    return False


class _Crew:
    """The threads of one runner in one session. The last to end closes the queue."""

    def __init__(self, runner: QueueRunner, sess: Any, coord: Any) -> None:
        self.runner, self.sess, self.coord = runner, sess, coord
        self.is_cancelled = False
        self.unfinished = len(runner.enqueue_ops)
        self.lock = threading.Lock()
        self.workers = [
            threading.Thread(target=self.work, args=(op,), name=f"QueueRunner {op.name}")
            for op in runner.enqueue_ops
        ]
        self.threads = list(self.workers)
        if coord is not None:
            name = f"Closer {runner.name}"
            self.threads.append(threading.Thread(target=self.cancel_on_stop, name=name))
        _crews.add(self)

    @property
    def is_working(self) -> bool:
        return any(thread.is_alive() for thread in self.workers)

    def should_stop(self) -> bool:
        return self.is_cancelled or (self.coord is not None and self.coord.should_stop())

    def work(self, op: Any) -> None:
        # Anything that wraps or overrides `run` must see every call.
        step = self.sess._repeat if type(self.sess).run is Session.run else self.sess.run
        try:
            while not self.should_stop():
                step(op)
        except self.runner.queue_closed_exception_types as end:
            self.blame(end.__cause__, is_reported=True)
        except Exception as failure:
            self.fail(failure)
        finally:
            with self.lock:
                self.unfinished -= 1
                is_last = self.unfinished == 0
            if is_last:
                self.close(self.runner.close_op)

    def fail(self, failure: Exception) -> None:
        if self.is_cancelled or getattr(self.sess, "_closed", False):
            return
        if self.coord is not None:
            self.coord.request_stop(failure)
            return
        self.runner.exceptions_raised.append(failure)
        if not isinstance(failure, errors.CancelledError):  # else the program closed the queue
            self.blame(failure, is_reported=False)
        raise failure

    def blame(self, cause: BaseException | None, is_reported: bool) -> None:
        if cause is not None and isinstance(self.sess, Session):
            self.sess._queue_failures.setdefault(
                _engine_name(self.runner.queue), (cause, is_reported)
            )

    def close(self, op: Any) -> None:
        self.blame(getattr(self.coord, "_failure", None), is_reported=True)
        # This fails if the session is closed or the queue cannot be made, which its users hear of.
        with contextlib.suppress(RuntimeError, errors.OpError):
            self.sess.run(op)

    def cancel(self) -> None:
        self.is_cancelled = True
        self.close(self.runner.cancel_op)

    def cancel_on_stop(self) -> None:
        self.coord.wait_for_stop()
        self.cancel()


@atexit.register
def _stop_all() -> None:
    """Keeps threads from being inside the engine while the process is taken apart."""
    crews = [crew for crew in _crews if crew.is_working]
    for crew in crews:
        crew.is_cancelled = True
    deadline = time.monotonic() + _EXIT_GRACE_SECONDS
    for crew in crews:
        crew.cancel()
    for thread in (thread for crew in crews for thread in crew.workers if thread.is_alive()):
        thread.join(deadline - time.monotonic())


def check_starved(graph: Any, queue: str) -> None:
    """The engine calls this now and then from a thread that has long been waiting to dequeue."""
    with _registry_lock:
        runners, crews = list(_runners), list(_crews)
    runners = [r for r in runners if r.close_op.graph is graph and _engine_name(r.queue) == queue]
    if not runners or any(crew.runner in runners and crew.is_working for crew in crews):
        return
    message = (
        f"This run waits for the queue '{queue}', whose queue runner has not been started. "
        "Call tf.train.start_queue_runners(sess) after building the pipeline and before reading it."
    )
    # Runners that were started before this part of the pipeline was built are no help to it.
    unrelated = [crew for crew in crews if not _may_reach(crew.runner.enqueue_ops, queue)]
    helpless = {thread.ident for crew in unrelated for thread in crew.threads if thread.is_alive()}
    if set(sys._current_frames()) - helpless == {threading.get_ident()}:
        raise errors.FailedPreconditionError(None, None, message)
    # Any other thread may yet start the runner or fill the queue.
    if not runners[0]._has_warned:
        runners[0]._has_warned = True
        print(f"flowstone: {message}", file=sys.stderr)


class QueueRunner:
    """Runs each of a queue's enqueue ops over and over, in a thread of its own."""

    def __init__(
        self,
        queue: Any = None,
        enqueue_ops: Any = None,
        close_op: Any = None,
        cancel_op: Any = None,
        queue_closed_exception_types: Any = None,
        queue_runner_def: Any = None,
        import_scope: str | None = None,
    ) -> None:
        types = queue_closed_exception_types
        if queue_runner_def is not None:
            if queue is not None or enqueue_ops:
                raise ValueError("Give either a queue_runner_def or a queue and its enqueue_ops")
            from flowstone._meta_graph.names import with_scope

            def find(name: str) -> Any:
                return tf.get_default_graph().as_graph_element(with_scope(name, import_scope))

            stored = queue_runner_def
            queue = find(stored.queue_name)
            enqueue_ops = [find(name) for name in stored.enqueue_op_name]
            close_op, cancel_op = find(stored.close_op_name), find(stored.cancel_op_name)
            codes = stored.queue_closed_exception_types
            types = tuple(map(errors.exception_type_from_error_code, codes)) or None
        if queue is None or not enqueue_ops:
            raise ValueError("A QueueRunner needs a queue and enqueue_ops")
        if types is not None and not (
            isinstance(types, tuple) and types and all(issubclass(t, errors.OpError) for t in types)
        ):
            raise TypeError(f"queue_closed_exception_types must be a tuple of OpErrors: {types!r}")
        self.queue = queue
        self.enqueue_ops = enqueue_ops
        self.close_op = queue.close() if close_op is None else close_op
        self.cancel_op = queue.close(True) if cancel_op is None else cancel_op
        self.queue_closed_exception_types: tuple[type[errors.OpError], ...] = types or (
            errors.OutOfRangeError,
        )
        self.exceptions_raised: list[Exception] = []
        self._has_warned = False
        with _registry_lock:
            _runners.add(self)

    @property
    def name(self) -> str:
        return str(self.queue.name)

    def create_threads(
        self, sess: Any, coord: Any = None, daemon: bool = False, start: bool = False
    ) -> list[threading.Thread]:
        """The threads for `sess`, or none if it has them already.

        Whatever `daemon` says, they end with the program, when nobody is left to read the queue.
        """
        with _registry_lock:
            if any(c.runner is self and c.sess is sess and c.unfinished for c in _crews):
                return []
            self.exceptions_raised = []
            crew = _Crew(self, sess, coord)
        for thread in crew.threads:
            thread.daemon = True
            if coord is not None:
                coord.register_thread(thread)
            if start:
                thread.start()
        return list(crew.threads)

    def to_proto(self, export_scope: str | None = None) -> Any:
        from flowstone import _messages
        from flowstone._meta_graph.names import is_in_scope, without_scope

        if not is_in_scope(self.name, export_scope):
            return None
        types: Any = self.queue_closed_exception_types
        return _messages.message_class("QueueRunnerDef")(
            queue_name=without_scope(self.name, export_scope),
            enqueue_op_name=[without_scope(op.name, export_scope) for op in self.enqueue_ops],
            close_op_name=without_scope(self.close_op.name, export_scope),
            cancel_op_name=without_scope(self.cancel_op.name, export_scope),
            queue_closed_exception_types=map(errors.error_code_from_exception_type, types),
        )

    @staticmethod
    def from_proto(queue_runner_def: Any, import_scope: str | None = None) -> QueueRunner:
        return QueueRunner(queue_runner_def=queue_runner_def, import_scope=import_scope)


def add_queue_runner(qr: QueueRunner, collection: str = GraphKeys.QUEUE_RUNNERS) -> None:
    tf.add_to_collection(collection, qr)


def start_queue_runners(
    sess: Any = None,
    coord: Any = None,
    daemon: bool = True,
    start: bool = True,
    collection: str = GraphKeys.QUEUE_RUNNERS,
) -> list[threading.Thread]:
    """Starts the threads of all runners in the session's graph, and returns them."""
    sess = tf.get_default_session() if sess is None else sess
    if sess is None:
        raise ValueError("There is no default session: pass one to start_queue_runners")
    if not isinstance(sess, Session):
        if type(sess).__name__ in ("MonitoredSession", "SingularMonitoredSession"):
            return []  # it has started them itself
        raise TypeError(f"sess must be a tf.Session, not {sess!r}")
    with sess.graph.as_default():
        return [
            thread
            for runner in sess.graph.get_collection(collection)
            for thread in runner.create_threads(sess, coord=coord, daemon=daemon, start=start)
        ]
