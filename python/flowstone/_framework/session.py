"""Sessions, which hold a graph's state and run it."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NoReturn, TypeVar

from flowstone import _engine
from flowstone._framework import devices
from flowstone._framework.defaults import pushed, stacks, withdraw
from flowstone._framework.fetches import flatten_feeds, flatten_fetches, nest_results, resolve
from flowstone._framework.graph import Graph, get_default_graph
from flowstone.errors import AbortedError, OpError, OutOfRangeError, UnimplementedError

__all__ = ["InteractiveSession", "OpError", "Session"]

_OPT_LEVEL_L0 = -1

# The `tf.train.Server`s of this process, by target.
local_servers: dict[str, Any] = {}

SessionT = TypeVar("SessionT", bound="Session")


def _check_message(value: Any, name: str, argument: str) -> None:
    if getattr(getattr(value, "DESCRIPTOR", None), "name", None) != name:
        raise TypeError(f"{argument} must be a tf.{name}, not a {type(value).__name__}")


def _engine_options(config: Any) -> dict[str, Any]:
    optimize = os.environ.get("FLOWSTONE_OPTIMIZE") != "0"
    if config is None:
        return {"optimize": optimize}
    _check_message(config, "ConfigProto", "config")
    return {
        "threads": max(config.intra_op_parallelism_threads, 0),
        "allow_soft_placement": config.allow_soft_placement,
        "log_device_placement": config.log_device_placement,
        "timeout_ms": config.operation_timeout_in_ms,
        "optimize": optimize and config.graph_options.optimizer_options.opt_level != _OPT_LEVEL_L0,
    }


def _refuse_closed(*arguments: Any) -> NoReturn:
    raise RuntimeError("Attempted to use a closed Session.")


class Session:
    """Runs parts of one graph and owns its variables' values. Threads may share a session."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        if not isinstance(target, (str, bytes, type(None))):
            raise TypeError(f"target must be a string, not {target!r}; pass a graph as graph=")
        self._target = os.fsdecode(target or "")
        self._server = local_servers.get(self._target)
        if target and self._server is None:
            raise UnimplementedError(
                None, None, f"flowstone runs sessions in this process only, not at {target!r}"
            )
        if graph is None:
            graph = get_default_graph()
        elif not isinstance(graph, Graph):
            raise TypeError(f"graph must be a tf.Graph, not a {type(graph).__name__}")
        if self._server is not None and config is None:
            config = self._server._config
        self._job: str = self._server._job if self._server else "localhost"
        self._host = f"/job:{self._job}/replica:0/task:0"
        options = {**_engine_options(config), "job": self._job}
        options["check_numerics"] = os.environ.get("FLOWSTONE_CHECK_NUMERICS") == "1"
        self._graph = graph
        self._config = config
        self._cpus = options["cpu_devices"] = devices.count_cpus(config)
        self._gpus = options["gpus"] = devices.choose_gpus(config)
        devices.limit_memory(config, self._gpus)
        self._engine_session: _engine.Session | None = _engine.Session(
            graph._engine_graph, functools.partial(resolve, graph), graph._operation, **options
        )
        self._run: Callable[..., Any] = self._engine_session.run
        # For each queue that a runner's failure has closed: that, and whether a coordinator has it.
        self._queue_failures: dict[str, tuple[BaseException, bool]] = {}
        if self._server is not None:
            self._server._attach(self)

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def graph_def(self) -> Any:
        return self._graph.as_graph_def(
            add_shapes=self._config is not None and self._config.graph_options.infer_shapes
        )

    @property
    def sess_str(self) -> str:
        return self._target

    @property
    def _closed(self) -> bool:
        return self._engine_session is None

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """Computes `fetches`, which may be nested, and returns their values nested alike."""
        if run_metadata is not None:
            return self._run_with_metadata(fetches, feed_dict, options, run_metadata)
        timeout_ms = 0
        if options is not None:
            _check_message(options, "RunOptions", "options")
            timeout_ms = options.timeout_in_ms
        try:
            result = self._run(fetches, feed_dict, timeout_ms)
            if result is not NotImplemented:
                return result
            values = self._run(flatten_fetches(fetches), flatten_feeds(feed_dict), timeout_ms)
        except OutOfRangeError as end:
            self._raise_if_runner_failed(end)
            raise
        return nest_results(fetches, iter(values))

    def _run_with_metadata(self, fetches: Any, feed_dict: Any, options: Any, metadata: Any) -> Any:
        _check_message(metadata, "RunMetadata", "run_metadata")
        metadata.Clear()
        if not getattr(options, "trace_level", 0):
            return Session.run(self, fetches, feed_dict, options)
        from flowstone._profiling.step_stats import tracing

        with tracing(metadata, self._host):
            return Session.run(self, fetches, feed_dict, options)

    def _repeat(self, fetch: Any) -> None:
        """Runs `fetch` over and over for some milliseconds, without coming back to Python."""
        try:
            (self._engine_session or _refuse_closed()).repeat(fetch)
        except OutOfRangeError as end:
            self._raise_if_runner_failed(end)
            raise

    def _raise_if_runner_failed(self, end: OutOfRangeError) -> None:
        for queue, (cause, is_reported) in self._queue_failures.copy().items():
            if f"'{queue}' is closed" in end.message:
                # With no coordinator to raise it later, it must not pass for the end of the data.
                kind = OutOfRangeError if is_reported else AbortedError
                reason = f"It was closed early, because of {type(cause).__name__}: {cause}"
                raise kind(None, end.op, f"{end.message}\n{reason}") from cause

    def make_callable(
        self, fetches: Any, feed_list: Sequence[Any] | None = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        """A function that runs `fetches`, and takes one value for each item of `feed_list`."""
        if not isinstance(feed_list, (list, tuple, type(None))):
            raise TypeError(f"feed_list must be a list or a tuple, not {feed_list!r}")
        keys = list(feed_list or ())
        for key in keys:
            resolve(self._graph, key, True)
        for fetch in flatten_fetches(fetches):
            resolve(self._graph, fetch, False)

        def call(*values: Any, options: Any = None, run_metadata: Any = None) -> Any:
            if len(values) != len(keys):
                raise TypeError(f"Expected {len(keys)} values to feed, got {len(values)}")
            return self.run(fetches, dict(zip(keys, values, strict=True)), options, run_metadata)

        return call

    def explain(self, fetches: Any, feed_dict: Any = None) -> str:
        """The plan that `run` would follow for these fetches and feeds, as text."""
        if self._engine_session is None:
            _refuse_closed()
        return self._engine_session.explain(flatten_fetches(fetches), flatten_feeds(feed_dict))

    def list_devices(self) -> list[devices.DeviceAttributes]:
        return devices.describe_devices(self._host, self._cpus, self._gpus)

    def partial_run_setup(self, fetches: Any, feeds: Any = None) -> NoReturn:
        raise UnimplementedError(
            None, None, "flowstone has no partial runs: fetch the value and feed it to the next run"
        )

    def close(self) -> None:
        """Cancels runs in progress and frees the session's state."""
        if self._server is not None and not self._closed:
            self._server._detach(self)
        # Letting go of the engine's session breaks any cycle through a py_func that uses this one.
        session, self._engine_session, self._run = self._engine_session, None, _refuse_closed
        if session is not None:
            session.close()

    def as_default(self: SessionT) -> AbstractContextManager[SessionT]:
        """Makes this the session of `Tensor.eval` and `Operation.run`. Leaves it open after."""
        sessions: list[Any] = stacks.sessions
        return pushed(sessions, self)

    def __enter__(self: SessionT) -> SessionT:
        stacks.graphs.append(self._graph)
        stacks.sessions.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        withdraw(stacks.sessions, self)
        withdraw(stacks.graphs, self._graph)
        self.close()


class InteractiveSession(Session):
    """A session that is the default one until it is closed, as is a graph passed to it."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        super().__init__(target, graph, config)
        # The lists themselves are kept, because another thread may be the one to close.
        self._installed: list[tuple[list[Any], Any]] = [(stacks.sessions, self)]
        if graph is not None:
            self._installed.append((stacks.graphs, graph))
        for stack, item in self._installed:
            stack.append(item)

    def close(self) -> None:
        super().close()
        while self._installed:
            withdraw(*self._installed.pop())
