"""What Matplotlib has removed."""

import functools
from typing import Any


def accept_lists(matplotlib: Any) -> None:
    def join_lines(validate: Any, value: Any) -> Any:
        return validate("\n".join(value) if isinstance(value, (list, tuple)) else value)

    validators = matplotlib.rcParams.validate
    for key in ("pgf.preamble", "text.latex.preamble"):
        validators[key] = functools.partial(join_lines, validators[key])


def accept_projection(module: Any) -> None:
    current_axes = module.Figure.gca

    @functools.wraps(current_axes)
    def gca(self: Any, projection: str | None = None) -> Any:
        if projection is None or (self.axes and current_axes(self).name == projection):
            return current_axes(self)
        return self.add_subplot(projection=projection)

    module.Figure.gca = gca
