"""Making a session whose variables are restored or initialised."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import flowstone as tf

__all__ = ["SessionManager"]


def _unready(sess: Any, op: Any) -> str:
    """What a readiness op reports as missing; empty if all is ready."""
    if op is None:
        return ""
    try:
        names = sess.run(op)
    except tf.errors.FailedPreconditionError as failure:
        return str(failure.message)
    if names is None or names.dtype.kind != "O" or names.size == 0:
        return ""
    return "Variables not initialized: " + ", ".join(map(os.fsdecode, names))


class SessionManager:
    def __init__(
        self,
        local_init_op: Any = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        graph: Any = None,
        recovery_wait_secs: float = 30,
        local_init_run_options: Any = None,
    ) -> None:
        if ready_for_local_init_op is not None and local_init_op is None:
            raise ValueError("A ready_for_local_init_op needs a local_init_op.")
        self._local_init_op = local_init_op
        self._ready_op = ready_op
        self._ready_for_local_init_op = ready_for_local_init_op
        self._graph = graph or tf.get_default_graph()
        self._recovery_wait_secs = recovery_wait_secs
        self._local_init_run_options = local_init_run_options

    def prepare_session(
        self,
        master: str,
        init_op: Any = None,
        saver: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: Any = None,
        init_feed_dict: Any = None,
        init_fn: Callable[[Any], Any] | None = None,
    ) -> Any:
        """Restores a checkpoint if there is one, and otherwise runs `init_op` and `init_fn`."""
        patience = max_wait_secs if wait_for_checkpoint else 0
        with self._new_session(master, config) as sess:
            if not self._restore(
                sess, saver, checkpoint_dir, checkpoint_filename_with_path, patience
            ):
                if init_op is None and not init_fn and self._local_init_op is None:
                    raise RuntimeError("There is no checkpoint, init_op, init_fn or local_init_op.")
                if init_op is not None:
                    sess.run(init_op, init_feed_dict)
                if init_fn:
                    init_fn(sess)
            if missing := self._finish(sess):
                raise RuntimeError(f"Init operations did not make model ready. {missing}")
        return sess

    def recover_session(
        self,
        master: str,
        saver: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: Any = None,
    ) -> tuple[Any, bool]:
        """Returns a session, and whether a checkpoint has made it ready."""
        patience = max_wait_secs if wait_for_checkpoint else 0
        with self._new_session(master, config) as sess:
            is_restored = self._restore(
                sess, saver, checkpoint_dir, checkpoint_filename_with_path, patience
            )
            missing = self._finish(sess)
        return sess, is_restored and not missing

    def wait_for_session(
        self, master: str, config: Any = None, max_wait_secs: float | None = float("inf")
    ) -> Any:
        """A session whose variables are ready. There is no other process to wait for."""
        with self._new_session(master, config) as sess:
            if missing := self._finish(sess):
                message = "flowstone trains in one process, which must be the chief. "
                raise tf.errors.UnimplementedError(None, None, message + missing)
        return sess

    @contextlib.contextmanager
    def _new_session(self, master: str, config: Any) -> Iterator[Any]:
        sess = tf.Session(master, self._graph, config)
        try:
            yield sess
        except BaseException:
            sess.close()
            raise

    def _restore(self, sess: Any, saver: Any, folder: Any, prefix: Any, patience: float) -> bool:
        if folder and prefix:
            raise ValueError("Give checkpoint_dir or checkpoint_filename_with_path, not both.")
        if not saver or not (folder or prefix):
            return False
        if prefix:
            saver.restore(sess, prefix)
            return True
        deadline = time.monotonic() + patience
        while not (state := tf.train.get_checkpoint_state(folder)):
            if time.monotonic() >= deadline:
                return False
            time.sleep(self._recovery_wait_secs)
        saver.restore(sess, state.model_checkpoint_path)
        saver.recover_last_checkpoints(state.all_model_checkpoint_paths)
        return True

    def _finish(self, sess: Any) -> str:
        """Initialises what is local, and returns what is still missing."""
        if self._local_init_op is not None:
            if missing := _unready(sess, self._ready_for_local_init_op):
                return missing
            sess.run(self._local_init_op, options=self._local_init_run_options)
        return _unready(sess, self._ready_op)
