"""The interface through which code takes part in each run of a monitored session."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

__all__ = [
    "SecondOrStepTimer",
    "SessionRunArgs",
    "SessionRunContext",
    "SessionRunHook",
    "SessionRunValues",
]


class SessionRunArgs(NamedTuple):
    fetches: Any
    feed_dict: Any = None
    options: Any = None


class SessionRunValues(NamedTuple):
    results: Any
    options: Any
    run_metadata: Any


class SessionRunContext:
    """What the program asked of one run, and the plain session beneath."""

    def __init__(self, original_args: SessionRunArgs, session: Any) -> None:
        self.original_args = original_args
        self.session = session
        self.stop_requested = False

    def request_stop(self) -> None:
        self.stop_requested = True


class SessionRunHook:
    def begin(self) -> None:
        """Called once, at the last moment when nodes can be added."""

    def after_create_session(self, session: Any, coord: Any) -> None:
        """Called once the variables have their values."""

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        """Returns what to add to the coming run."""
        return None

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        """Receives the values that `before_run` asked for."""

    def end(self, session: Any) -> None:
        """Called before the session closes, unless an error is what closes it."""

    def _agree_on_skipping(self, decision: bool) -> bool:
        """Whether an Estimator skips training as finished. Ranks must all decide alike."""
        return decision


def checked_hooks(hooks: Any) -> tuple[SessionRunHook, ...]:
    found = tuple(hooks or ())
    for hook in found:
        if not isinstance(hook, SessionRunHook):
            raise TypeError(f"Hooks must be SessionRunHook instances, not {hook!r}.")
    return found


class SecondOrStepTimer:
    """Is due at first, and then every so many seconds or steps."""

    def __init__(self, every_secs: float | None = None, every_steps: int | None = None) -> None:
        if (every_secs is None) == (every_steps is None):
            raise ValueError("Give exactly one of a number of seconds and a number of steps.")
        self._every_secs, self._every_steps = every_secs, every_steps
        self.reset()

    def reset(self) -> None:
        self._last_step: int | None = None
        self._last_time = 0.0

    def should_trigger_for_step(self, step: int) -> bool:
        if self._last_step is None:
            return True
        if step == self._last_step:
            return False
        if self._every_secs is not None:
            return time.monotonic() >= self._last_time + self._every_secs
        return step >= self._last_step + (self._every_steps or 0)

    def update_last_triggered_step(self, step: int) -> tuple[Any, Any]:
        """Returns the seconds and the steps since the call before, or two Nones."""
        then, before = self._last_time, self._last_step
        self._last_time, self._last_step = time.monotonic(), step
        return (None, None) if before is None else (self._last_time - then, step - before)

    def last_triggered_step(self) -> int | None:
        return self._last_step
