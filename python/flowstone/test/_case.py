"""`tf.test.TestCase`: sessions, folders and threads for a test."""

import contextlib
import random
import re
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from absl.testing import absltest

import flowstone as tf
from flowstone.test._assertions import Assertions
from flowstone.test._machine import get_temp_dir

__all__ = ["TestCase", "assert_equal_graph_def", "main"]

# TensorFlow's, so that tests see the numbers they were written for.
_SEED = 87654321


def main(argv: list[str] | None = None) -> None:
    absltest.main(argv=argv)


def assert_equal_graph_def(actual: Any, expected: Any, checkpoint_v2: bool = False) -> None:
    """Compares the nodes, in any order. `checkpoint_v2` leaves out savers' random file names."""

    def nodes(graph_def: Any) -> dict[str, str]:
        if not isinstance(graph_def, tf.GraphDef):
            raise TypeError(f"Expected a GraphDef, got {type(graph_def).__name__}")
        ignored = r"_temp_[0-9a-z]{32}/part" if checkpoint_v2 else "^$"
        return {node.name: re.sub(ignored, "", str(node)) for node in graph_def.node}

    Assertions().assertEqual(nodes(expected), nodes(actual))


def _new_session(graph: Any, config: Any, force_gpu: bool) -> Any:
    if config is None:
        config = tf.ConfigProto(allow_soft_placement=not force_gpu)
    elif force_gpu and config.allow_soft_placement:
        config = tf.ConfigProto.FromString(config.SerializeToString())
        config.allow_soft_placement = False
    return tf.Session(graph=graph, config=config)


class _CheckedThread(threading.Thread):
    """A thread whose failure `join` reports."""

    error: Exception | None = None

    def run(self) -> None:
        try:
            super().run()
        except Exception as error:
            self.error = error

    def join(self, timeout: float | None = None) -> None:
        super().join(timeout)
        if error := self.error:
            self.error = None
            raise AssertionError(f"Error in checkedThread: {error}") from error


class TestCase(Assertions):
    _session: Any = None
    _temp_dir: str | None = None

    def setUp(self) -> None:
        super().setUp()
        random.seed(_SEED)
        np.random.seed(_SEED)
        tf.reset_default_graph()
        tf.set_random_seed(_SEED)

    def get_temp_dir(self) -> str:
        self._temp_dir = self._temp_dir or tempfile.mkdtemp(dir=get_temp_dir())
        return self._temp_dir

    @contextlib.contextmanager
    def session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = False, force_gpu: bool = False
    ) -> Iterator[Any]:
        """A new default session, closed on leaving."""
        session = _new_session(graph, config, force_gpu)
        with session, self._using(session, use_gpu, force_gpu):
            yield session

    @contextlib.contextmanager
    def cached_session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = False, force_gpu: bool = False
    ) -> Iterator[Any]:
        """The same default session each time, until the test ends."""
        if self._session is None:
            self._session = _new_session(graph, config, force_gpu)
            self._session_arguments = graph, config, force_gpu
            self.addCleanup(delattr, self, "_session")
            self.addCleanup(self._session.close)
        elif self._session_arguments != (graph, config, force_gpu):
            raise ValueError(
                "The cached session has another graph, config or force_gpu: use session()."
            )
        with self._using(self._session, use_gpu, force_gpu):
            yield self._session

    def test_session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = False, force_gpu: bool = False
    ) -> Any:
        if self._testMethodName == "test_session":
            self.skipTest("Not a test.")
        enter = self.cached_session if graph is None and config is None else self.session
        return enter(graph, config, use_gpu, force_gpu)

    @contextlib.contextmanager
    def _using(self, session: Any, use_gpu: bool, force_gpu: bool) -> Iterator[None]:
        if force_gpu and not tf.test.is_gpu_available():
            raise tf.errors.InvalidArgumentError(None, None, "force_gpu is set, with no GPU")
        device = "/device:GPU:0" if force_gpu else "" if use_gpu else "/device:CPU:0"
        with session.graph.as_default(), session.as_default(), session.graph.device(device):
            yield

    def evaluate(self, tensors: Any) -> Any:
        if session := tf.get_default_session():
            return session.run(tensors)
        with self.test_session() as session:
            return session.run(tensors)

    def checkedThread(
        self, target: Callable[..., Any], args: Any = None, kwargs: Any = None
    ) -> threading.Thread:
        thread = _CheckedThread(target=target, args=args or (), kwargs=kwargs)
        self.addCleanup(lambda: thread.join() if thread.ident else None)
        return thread
