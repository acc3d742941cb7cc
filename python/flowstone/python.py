"""`tensorflow.python`, whose modules are listed in `_module_paths`."""

import functools as _functools

from flowstone._module_paths import look_up as _look_up

__path__: list[str] = []
__getattr__ = _functools.partial(_look_up, __name__)
