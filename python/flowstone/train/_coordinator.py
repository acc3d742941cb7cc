"""Stopping a group of threads together."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from flowstone.errors import OutOfRangeError

__all__ = ["Coordinator", "LooperThread"]


class Coordinator:
    """Tells threads to stop, and hands the first failure among them to whoever joins them."""

    def __init__(self, clean_stop_exception_types: Iterable[type] | None = None) -> None:
        clean = clean_stop_exception_types
        self._clean_stop_exception_types = (OutOfRangeError,) if clean is None else tuple(clean)
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._failure: BaseException | None = None
        self._joined = False
        self._registered_threads: set[threading.Thread] = set()

    def request_stop(self, ex: Any = None) -> None:
        """`ex` is an exception or the result of `sys.exc_info()`."""
        failure = ex[1] if isinstance(ex, tuple) and len(ex) == 3 else ex
        if isinstance(failure, self._clean_stop_exception_types):
            failure = None
        if failure is not None and not isinstance(failure, BaseException):
            failure = ValueError(f"request_stop takes an exception or sys.exc_info(), not {ex!r}")
        with self._lock:
            if self._joined and failure is not None:
                raise failure  # nobody is left to report it
            if not self._stop.is_set():
                self._failure = failure
                self._stop.set()

    def clear_stop(self) -> None:
        with self._lock:
            self._joined, self._failure = False, None
            self._stop.clear()

    def should_stop(self) -> bool:
        return self._stop.is_set()

    @contextlib.contextmanager
    def stop_on_exception(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.request_stop(sys.exc_info())

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        return self._stop.wait(timeout)

    def register_thread(self, thread: threading.Thread) -> None:
        with self._lock:
            self._registered_threads.add(thread)

    def join(
        self,
        threads: Iterable[threading.Thread] | None = None,
        stop_grace_period_secs: float = 120,
        ignore_live_threads: bool = False,
    ) -> None:
        """Waits for these and the registered threads, and raises what was reported."""
        with self._lock:
            awaited = self._registered_threads.union(threads or ())
        deadline = float("inf")
        while live := [thread for thread in awaited if thread.is_alive()]:
            if self.should_stop():
                deadline = min(deadline, time.monotonic() + stop_grace_period_secs)
            if time.monotonic() > deadline:
                break
            live[0].join(0.05)
        with self._lock:
            self._joined = True
            self._registered_threads = set()
        self.raise_requested_exception()
        if live:
            names = " ".join(thread.name for thread in live)
            message = f"Coordinator stopped with threads still running: {names}"
            if not ignore_live_threads:
                raise RuntimeError(message)
            warnings.warn(message, stacklevel=2)

    @property
    def joined(self) -> bool:
        return self._joined

    def raise_requested_exception(self) -> None:
        if self._failure is not None:
            raise self._failure


class LooperThread(threading.Thread):
    """Calls `target`, or `run_loop`, at intervals or back to back until `coord` stops."""

    def __init__(
        self,
        coord: Coordinator,
        timer_interval_secs: float | None,
        target: Callable[..., Any] | None = None,
        args: Any = None,
        kwargs: Any = None,
    ) -> None:
        if not isinstance(coord, Coordinator):
            raise ValueError(f"coord must be a Coordinator, not {coord!r}")
        if target is None and (args or kwargs):
            raise ValueError("args and kwargs need a target")
        super().__init__(daemon=True)
        self._coord = coord
        self._timer_interval_secs = timer_interval_secs
        self._call = (target, args or (), kwargs or {})
        coord.register_thread(self)

    @staticmethod
    def loop(
        coord: Coordinator,
        timer_interval_secs: float | None,
        target: Callable[..., Any],
        args: Any = None,
        kwargs: Any = None,
    ) -> LooperThread:
        """Makes such a thread and starts it."""
        thread = LooperThread(coord, timer_interval_secs, target, args, kwargs)
        thread.start()
        return thread

    def run(self) -> None:
        with self._coord.stop_on_exception():
            self.start_loop()
            due = time.monotonic()
            while not self._coord.wait_for_stop(due - time.monotonic()):
                due += self._timer_interval_secs or 0
                self.run_loop()
            self.stop_loop()

    def start_loop(self) -> None:
        """Called once before the first round."""

    def stop_loop(self) -> None:
        """Called once after the last round."""

    def run_loop(self) -> None:
        target, args, kwargs = self._call
        if target is not None:
            target(*args, **kwargs)
