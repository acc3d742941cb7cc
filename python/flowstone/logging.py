"""`tf.logging`."""

import collections
import logging as _logging
import sys
from typing import Any

from flowstone._logger import handler as _handler
from flowstone._logger import logger as _logger
from flowstone._namespace import lazy_namespace as _lazy_namespace

DEBUG, INFO, WARN = _logging.DEBUG, _logging.INFO, _logging.WARNING
ERROR, FATAL = _logging.ERROR, _logging.FATAL

debug = _logger.debug
info = _logger.info
warn = warning = _logger.warning
error = _logger.error
fatal = _logger.critical
log = vlog = _logger.log
flush = _handler.flush
get_verbosity = _logger.getEffectiveLevel

_calls: collections.Counter[tuple[str, int]] = collections.Counter()


def set_verbosity(v: int | str) -> None:
    _logger.setLevel(v)


def _earlier_calls() -> int:
    """How often the line that called our caller has done so before."""
    frame = sys._getframe(2)
    line = frame.f_code.co_filename, frame.f_lineno
    _calls[line] += 1
    return _calls[line] - 1


def log_if(level: int, msg: Any, condition: Any, *args: Any) -> None:
    if condition:
        log(level, msg, *args, stacklevel=2)


def log_every_n(level: int, msg: Any, n: int, *args: Any) -> None:
    if _earlier_calls() % n == 0:
        log(level, msg, *args, stacklevel=2)


def log_first_n(level: int, msg: Any, n: int, *args: Any) -> None:
    if _earlier_calls() < n:
        log(level, msg, *args, stacklevel=2)


def TaskLevelStatusMessage(msg: Any) -> None:
    error(msg, stacklevel=2)


__getattr__, __dir__ = _lazy_namespace(__name__)
